"""Collecting what a shell command wrote, within limits and without following a link."""

import os
import stat
from collections.abc import Iterator, Mapping

from casework.documents.limits import MB

WRITTEN_FILES = 200
WRITTEN_BYTES = 64 * MB
FOLDER_ENTRIES = 10_000
FOLDER_DEPTH = 32


def written_in(folder: int, top: str, given: Mapping[str, bytes]) -> tuple[dict[str, bytes], bool]:
    """The files that are new or changed in an open folder, whose path is `top`, and whether that is all of them."""
    written: dict[str, bytes] = {}
    room, all_kept = WRITTEN_BYTES, _is_open_to_us(os.fstat(folder))
    for seen, (path, parent, name) in enumerate(_walk(folder, top, FOLDER_DEPTH)):
        if seen >= FOLDER_ENTRIES:
            return written, False
        found = os.stat(name, dir_fd=parent, follow_symlinks=False)
        if stat.S_ISDIR(found.st_mode):
            all_kept &= path.count("/") - top.count("/") <= FOLDER_DEPTH and _is_open_to_us(found)
        if not stat.S_ISREG(found.st_mode):
            continue
        before = given.get(path)
        # The size is checked before reading, since a sparse file can be far larger than the folder that holds it.
        if not found.st_mode & stat.S_IRUSR or found.st_size > max(room, len(before or b"")):
            all_kept = False
            continue
        with os.fdopen(os.open(name, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=parent), "rb") as file:
            content = file.read()
        if content == before:
            continue
        if len(written) == WRITTEN_FILES or len(content) > room or not path.isprintable():
            all_kept = False
            continue
        written[path] = content
        room -= len(content)
    return written, all_kept


def _walk(folder: int, path: str, depth: int) -> Iterator[tuple[str, int, str]]:
    """Each entry's path, its folder's descriptor and its name. Links are not followed."""
    if not _is_open_to_us(os.fstat(folder)):
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            yield f"{path}/{entry.name}", folder, entry.name
            if depth and entry.is_dir(follow_symlinks=False) and _is_open_to_us(entry.stat(follow_symlinks=False)):
                inner = os.open(entry.name, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
                try:
                    yield from _walk(inner, f"{path}/{entry.name}", depth - 1)
                finally:
                    os.close(inner)


def _is_open_to_us(folder: os.stat_result) -> bool:
    return folder.st_mode & 0o500 == 0o500
