"""Files that are stored in one transaction, and so are all in memory at once."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from casework.documents import open_files
from casework.documents.limits import MB, megabytes
from casework.errors import InputError

MAX_BYTES = 512 * MB


def contents(paths: Sequence[Path]) -> Iterator[tuple[str, bytes]]:
    """Each file's name and content, read as it is asked for."""
    size = 0
    for path in paths:
        with open_files(path) as files:
            for file in files:
                size += len(data := file.read())
                if size > MAX_BYTES:
                    raise InputError(f"These files come to over {megabytes(MAX_BYTES)}. Send fewer at a time.")
                yield file.name, data
