import asyncio

import pytest

from casework.documents import Reader
from support.clocks import AN_HOUR


@pytest.fixture(scope="module")
def reader():
    """Shared by a module's tests, each of which has an event loop of its own."""
    reader = Reader(page_seconds=AN_HOUR)
    yield reader
    asyncio.run(reader.close())


@pytest.fixture
async def own_reader():
    readers = []
    yield lambda **options: readers.append(Reader(**options)) or readers[-1]
    for reader in readers:
        await reader.close()
