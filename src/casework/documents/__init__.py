"""Files into pages; folders, archives and manifests into cases."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from casework.documents.cases import InputCase, InputFile
    from casework.documents.fields import Field, FieldType
    from casework.documents.inputs import open_cases, open_files
    from casework.documents.pages import Page
    from casework.documents.reader import Reader

__all__ = ["Field", "FieldType", "InputCase", "InputFile", "Page", "Reader", "open_cases", "open_files"]

_HOMES = {
    **dict.fromkeys(("InputCase", "InputFile"), "cases"),
    **dict.fromkeys(("Field", "FieldType"), "fields"),
    **dict.fromkeys(("open_cases", "open_files"), "inputs"),
    "Page": "pages",
    "Reader": "reader",
}


def __getattr__(name: str) -> Any:
    # Imported on use, because a reader's worker process needs none of them and would take twice as long to start.
    if name not in _HOMES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
