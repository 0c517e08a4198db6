"""What a zip holds, whether it is a batch, an attachment or an Office file."""

import stat
import zipfile
import zlib
from contextlib import suppress

from casework.documents import limits, names
from casework.documents.pages import DAMAGED, LOCKED, Unreadable

ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, NotImplementedError)
_ENCRYPTED, _UTF8_NAME = 0x1, 0x800


def name_of(entry: zipfile.ZipInfo) -> str:
    if not entry.flag_bits & _UTF8_NAME:
        with suppress(UnicodeError):  # macOS writes UTF-8 without saying so
            return entry.filename.encode("cp437").decode()
    return entry.filename


def entries(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    kept = (entry for entry in archive.infolist() if not any(map(names.is_litter, names.split(entry.filename))))
    return sorted(kept, key=lambda entry: names.natural(name_of(entry)))


def is_folder(entry: zipfile.ZipInfo) -> bool:
    return entry.filename.endswith(("/", "\\"))


def is_document(archive: zipfile.ZipFile) -> bool:
    """Whether this is an Office or OpenDocument file rather than a folder of files."""
    return not {"[Content_Types].xml", "mimetype"}.isdisjoint(archive.namelist())


def check_expansion(archive: zipfile.ZipFile) -> None:
    if (size := sum(entry.file_size for entry in archive.infolist())) > limits.EXPANDED_BYTES:
        raise Unreadable(
            f"The file expands to {limits.megabytes(size)}, over the limit of "
            f"{limits.megabytes(limits.EXPANDED_BYTES)}. Split it."
        )


def check(entry: zipfile.ZipInfo) -> None:
    if entry.flag_bits & _ENCRYPTED:
        raise Unreadable(LOCKED)
    if stat.S_ISLNK(entry.external_attr >> 16):
        raise Unreadable("It is a link, and links in a zip are not followed. Zip the file itself.")
    if entry.file_size > limits.FILE_BYTES:
        raise Unreadable(f"The file was not read: {limits.too_large(entry.file_size)}")
    # zipfile expands bzip2 and LZMA without a bound, whatever size the entry declares.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise Unreadable("The zip uses an unusual compression method. Zip it again with the standard one, Deflate.")


def extract(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    check(entry)
    try:
        with archive.open(entry) as member:
            return member.read(entry.file_size + 1)
    except ERRORS:
        raise Unreadable(DAMAGED) from None
