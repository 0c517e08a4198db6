"""A project's files, read in one way whether they lie in a folder or come as a mapping of paths."""

import os
import posixpath
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

from casework.errors import DefinitionError

_LITTER = ("__pycache__", "__MACOSX", "Thumbs.db")


class Tree(Protocol):
    def names(self, folder: str) -> list[str]:
        """The visible files and folders in a folder, in order."""

    def size(self, path: str) -> int | None:
        """None unless it is a file."""

    def read(self, path: str) -> bytes: ...

    def is_link(self, path: str) -> bool: ...


class Disk:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def names(self, folder: str) -> list[str]:
        found = self._folder / folder
        return sorted(p.name for p in found.iterdir() if not is_hidden(p.name)) if os.path.isdir(found) else []  # noqa: PTH112

    def size(self, path: str) -> int | None:
        found = self._folder / path
        return found.stat().st_size if os.path.isfile(found) else None  # noqa: PTH113 (Path's raises on a long name)

    def read(self, path: str) -> bytes:
        return (self._folder / path).read_bytes()

    def is_link(self, path: str) -> bool:
        return (self._folder / path).is_symlink()


class Memory:
    """Its paths are relative, and none is hidden."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        self._files = files
        self._names: dict[str, set[str]] = {}
        for path in self._files:
            while path:
                path, name = posixpath.split(path)
                self._names.setdefault(path, set()).add(name)

    def names(self, folder: str) -> list[str]:
        return sorted(self._names.get(folder, ()))

    def size(self, path: str) -> int | None:
        return len(self._files[path]) if path in self._files else None

    def read(self, path: str) -> bytes:
        if path not in self._files:
            raise DefinitionError(f"{path}:1: it must be a file, and is a folder.")
        return self._files[path]

    def is_link(self, path: str) -> bool:
        return False


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in _LITTER
