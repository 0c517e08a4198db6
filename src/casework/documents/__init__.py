"""Files into pages; folders, archives and manifests into cases."""

from casework.documents.cases import InputCase, InputFile
from casework.documents.fields import Field, FieldType
from casework.documents.inputs import open_cases, open_files
from casework.documents.pages import Page
from casework.documents.reader import Reader

__all__ = ["Field", "FieldType", "InputCase", "InputFile", "Page", "Reader", "open_cases", "open_files"]
