import asyncio

import pytest

from casework.documents import Reader


@pytest.fixture(scope="module")
def reader():
    """Shared by a module's tests, each of which has an event loop of its own."""
    reader = Reader()
    yield reader
    asyncio.run(reader.close())
