"""A file's pages, as an agent will get them."""

from pathlib import Path

from casework.documents import Reader, open_files
from casework.errors import InputError
from casework.values import JsonObject


async def read_file(path: Path) -> JsonObject:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give one file.")
    with open_files(path) as [file]:
        data = file.read()
    reader = Reader()
    try:
        pages = await reader.read(path.name, data)
    finally:
        await reader.close()
    return {"pages": [{key: value for key, value in vars(page).items() if value is not None} for page in pages]}
