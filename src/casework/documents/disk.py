"""Files on disk or in a spooled folder, never outside the input's folder."""

import os
import stat
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from casework.documents import limits, names
from casework.documents.cases import InputFile, Refused
from casework.documents.spool import SpooledPath
from casework.errors import InputError


def is_folder(path: Path) -> bool:
    """`Path.is_dir` raises where permission is lacking, and `os.path.isdir` does not see a spooled folder."""
    return path.is_dir() if isinstance(path, SpooledPath) else os.path.isdir(path)  # noqa: PTH112


def is_there(path: Path) -> bool:
    """A broken link is there too."""
    return path.exists() if isinstance(path, SpooledPath) else os.path.lexists(path)


def _real(path: Path) -> Path:
    return path.resolve() if isinstance(path, SpooledPath) else Path(os.path.realpath(path))


class Root:
    def __init__(self, folder: Path) -> None:
        self.folder = _real(folder)

    def files(self, path: Path, name: str, depth: int = 0) -> Iterator[InputFile | Refused]:
        """The file at `path`, called `name`, or all those in the folder at `path`, with `name` as their prefix."""
        try:
            _, status = self._locate(path)
            if not stat.S_ISDIR(status.st_mode):
                self._check(path, status)
                yield InputFile(name, partial(self.read, path))
                return
            if path.is_symlink():  # it could loop, or put one case's files in another
                raise self._refuse(path, "it is a link to a folder, which is not followed. Copy the folder instead.")
            if depth >= limits.FOLDER_DEPTH:
                raise self._refuse(path, f"folders nest deeper than the limit of {limits.FOLDER_DEPTH}.")
            for child in self.children(path):
                yield from self.files(child, f"{name}/{names.printable(child.name)}", depth + 1)
        except InputError as error:
            yield Refused(str(error))

    def children(self, folder: Path) -> list[Path]:
        try:
            kept = [child for child in folder.iterdir() if not names.is_litter(child.name)]
        except OSError as error:
            raise self._refuse(folder, f"{error.strerror}.") from None
        return sorted(kept, key=lambda child: names.natural(child.name))

    def read(self, path: Path) -> bytes:
        # Located and checked again, since the file may have changed after it was listed.
        real, status = self._locate(path)
        try:
            if isinstance(real, SpooledPath):
                self._check(path, status)
                return real.read_bytes()
            with os.fdopen(os.open(real, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                self._check(path, os.fstat(file.fileno()))
                return file.read()
        except OSError as error:
            raise self._refuse(path, f"{error.strerror}.") from None

    def _locate(self, path: Path) -> tuple[Path, os.stat_result]:
        real = _real(path)
        if not real.is_relative_to(self.folder):
            raise self._refuse(path, "it leads out of the input's folder. Copy the file into that folder.")
        try:
            return real, real.stat()
        except (FileNotFoundError, NotADirectoryError):
            raise self._refuse(path, "there is no such file. Add it, or correct the name.") from None
        except OSError as error:
            raise self._refuse(path, f"{error.strerror}.") from None

    def _check(self, path: Path, status: os.stat_result) -> None:
        if not stat.S_ISREG(status.st_mode):
            raise self._refuse(path, "it is not an ordinary file. Remove it.")
        if status.st_size > limits.FILE_BYTES:
            raise self._refuse(path, limits.too_large(status.st_size))

    def _refuse(self, path: Path, cause: str) -> InputError:
        shown = path.relative_to(self.folder) if self.folder in path.parents else path
        return InputError(f"{names.printable(str(shown))}: {cause}")
