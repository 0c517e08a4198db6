"""Temporary files and folders for case content, which is never on disk unsealed.

Names are kept in memory. Contents go to one nameless file, under a key that is only in memory, so a process that is
killed leaves nothing, and what stays on the disk's blocks cannot be read.
"""

import errno
import io
import os
import secrets
import stat
import tempfile
import weakref
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import IO, TYPE_CHECKING, Any, BinaryIO, Self

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

_BLOCK = 16
_BUFFER = 1 << 16
_NAME_BYTES = 255
# Nothing can exist under this, so code that hands such a path to the system fails, and never writes in clear.
_NOWHERE = Path(os.devnull)


class _Spool:
    """AES-CTR, which can be read from any place, as a zip needs."""

    def __init__(self) -> None:
        self._key, self._lock = algorithms.AES(secrets.token_bytes(32)), Lock()
        self.end = 0

    @cached_property
    def _file(self) -> BinaryIO:
        file = tempfile.TemporaryFile(prefix="casework-")  # noqa: SIM115 (a download reads it after its folder has gone)
        weakref.finalize(self, file.raw.close)
        return file

    def read(self, at: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(at)
            return self._crypt(at, self._file.read(size))

    def write(self, at: int, data: bytes) -> None:
        with self._lock:
            self._file.seek(at)
            self._file.write(self._crypt(at, data))
            self._file.flush()
            self.end = max(self.end, at + len(data))

    def _crypt(self, at: int, data: bytes) -> bytes:
        block, skipped = divmod(at, _BLOCK)
        stream = Cipher(self._key, modes.CTR(block.to_bytes(_BLOCK))).encryptor()
        stream.update(bytes(skipped))
        return stream.update(data)


@dataclass(slots=True)
class _Extent:
    """Where one file's content is."""

    spool: _Spool
    start: int = 0
    size: int = 0


class _File(io.RawIOBase):
    def __init__(self, extent: _Extent) -> None:
        self._extent, self._at = extent, 0

    def readable(self) -> bool:
        return True

    writable = seekable = readable

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        at = offset + (0, self._at, self._extent.size)[whence]
        if at < 0:
            raise _error(errno.EINVAL)
        self._at = at
        return at

    def readall(self) -> bytes:
        return self._take(self._extent.size)

    def readinto(self, buffer: Any) -> int:
        data = self._take(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def write(self, data: Any) -> int:
        extent, end = self._extent, self._at + len(data)
        if not extent.size:
            extent.start = extent.spool.end
        if end > extent.size and extent.start + extent.size != extent.spool.end:
            raise io.UnsupportedOperation("A spooled folder's files are written one after another.")
        extent.spool.write(extent.start + self._at, data)
        extent.size, self._at = max(extent.size, end), end
        return len(data)

    def _take(self, most: int) -> bytes:
        extent = self._extent
        size = min(most, extent.size - self._at)
        data = extent.spool.read(extent.start + self._at, size) if size > 0 else b""
        self._at += len(data)
        return data


_Folder = dict[str, "_Folder | _Extent"]
_folders: _Folder = {}
_spools: dict[str, _Spool] = {}

if TYPE_CHECKING:
    _Path = Path
else:
    _Path = type(Path())  # Python 3.11 cannot subclass Path itself


class SpooledPath(_Path):
    """A path in a spooled folder. Use its own methods: `os` and `shutil` find nothing there."""

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        found = self._find()
        mode, size = (stat.S_IFREG | 0o600, found.size) if isinstance(found, _Extent) else (stat.S_IFDIR | 0o700, 0)
        return os.stat_result((mode, 0, 0, 1, 0, 0, size, 0, 0, 0))

    def exists(self, *, follow_symlinks: bool = True) -> bool:
        return self._peek() is not None

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return isinstance(self._peek(), dict)

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return isinstance(self._peek(), _Extent)

    def is_symlink(self) -> bool:
        return False

    def resolve(self, strict: bool = False) -> Self:
        return type(self)(os.path.normpath(self))

    def iterdir(self) -> Generator[Self, None, None]:
        return (self / name for name in list(self._entries()))

    def mkdir(self, mode: int = 0o777, parents: bool = False, exist_ok: bool = False) -> None:
        if exist_ok and self.is_dir():
            return
        if parents and _NOWHERE in self.parent.parents:
            self.parent.mkdir(parents=True, exist_ok=True)
        self._put({})

    def open(  # type: ignore[override]
        self,
        mode: str = "r",
        buffering: int = -1,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
    ) -> IO[Any]:
        if "a" in mode:
            raise io.UnsupportedOperation("A spooled file cannot be appended to.")
        if "w" in mode and self.is_file():
            self.unlink()
        if "r" not in mode:
            self.parent._entries()
            self._put(_Extent(_spools[self.relative_to(_NOWHERE).parts[0]]))
        if not isinstance(found := self._find(), _Extent):
            raise _error(errno.EISDIR)
        binary = io.BufferedRandom(_File(found), _BUFFER)
        return binary if "b" in mode else io.TextIOWrapper(binary, encoding, errors, newline)

    def unlink(self, missing_ok: bool = False) -> None:
        if self.exists() or not missing_ok:
            self._find()
            del self.parent._entries()[self.name]

    def replace(self, target: Any) -> Self:
        moved = type(self)(target)
        moved.parent._entries()[moved.name] = self._find()
        if moved != self:
            self.unlink()
        return moved

    rename = replace

    def _find(self) -> "_Folder | _Extent":
        depth, parts = len(_NOWHERE.parts), self.resolve().parts if ".." in self.parts else self.parts
        if parts[:depth] != _NOWHERE.parts or len(parts) == depth:
            raise _error(errno.ENOENT)
        found: _Folder | _Extent = _folders
        for name in parts[depth:]:
            if isinstance(found, _Extent):
                raise _error(errno.ENOTDIR)
            if name not in found:
                raise _error(errno.ENOENT)
            found = found[name]
        return found

    def _peek(self) -> "_Folder | _Extent | None":
        try:
            return self._find()
        except OSError:
            return None

    def _entries(self) -> _Folder:
        if isinstance(found := self._find(), _Extent):
            raise _error(errno.ENOTDIR)
        return found

    def _put(self, new: "_Folder | _Extent") -> None:
        if len(self.name.encode(errors="replace")) > _NAME_BYTES:
            raise _error(errno.ENAMETOOLONG)
        if self.exists():
            raise _error(errno.EEXIST)
        self.parent._entries()[self.name] = new


def _error(number: int) -> OSError:
    return OSError(number, os.strerror(number))


@contextmanager
def folder() -> Iterator[Path]:
    """An empty folder that lasts as long as the block. A file that was opened in it can be read afterwards too."""
    name = secrets.token_hex(16)
    _folders[name], _spools[name] = {}, _Spool()
    try:
        yield SpooledPath(_NOWHERE, name)
    finally:
        del _folders[name], _spools[name]


def fill(root: Path, files: Mapping[str, bytes]) -> None:
    for name, data in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)


def file() -> BinaryIO:
    """An empty file with no name, to write and read back."""
    return io.BufferedRandom(_File(_Extent(_Spool())), _BUFFER)
