"""Zips, and the Office files that are zips inside."""

import io
import zipfile
from functools import partial

from casework.documents import zips
from casework.documents.formats.leaves import Items, Member
from casework.documents.pages import Unreadable


def read(data: bytes) -> Items:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        zips.check_expansion(archive)
        if zips.is_document(archive):
            from casework.documents.formats import office

            yield from office.read(archive, data)
            return
        entries = [entry for entry in zips.entries(archive) if not zips.is_folder(entry)]
        if not entries:
            raise Unreadable("The zip holds no files. Ask the sender for another copy.")
        for entry in entries:
            yield Member(zips.name_of(entry), partial(zips.extract, archive, entry))
