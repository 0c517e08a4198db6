"""The values in an XLSX manifest's cells."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from openpyxl import load_workbook

from casework.documents import currencies, limits, zips
from casework.documents.pages import Unreadable


@dataclass(frozen=True)
class Uncomputed:
    """A formula saved without its result, as programs other than spreadsheets save them."""

    formula: str

    def __str__(self) -> str:
        return self.formula


@dataclass(frozen=True)
class ManifestSheet:
    title: str
    hidden: bool
    rows: list[tuple[int, list[object]]]
    """Each row that holds anything, with its number."""


def sheets(data: bytes) -> Iterator[ManifestSheet]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        zips.check_expansion(archive)
    with closing(_load(data, results=True)) as results, closing(_load(data, results=False)) as formulas:
        cells_left = limits.CELLS
        for sheet, source in zip(results.worksheets, formulas.worksheets, strict=True):
            # The size that a sheet declares is often wrong, and rows beyond it would be lost.
            sheet.reset_dimensions()
            source.reset_dimensions()
            rows = []
            with warnings.catch_warnings(action="ignore"):
                for number, (cells, typed) in enumerate(zip(sheet.rows, source.values, strict=True), 1):
                    if (cells_left := cells_left - max(1, len(cells))) < 0:
                        raise Unreadable(f"The workbook has more than {limits.CELLS:,} cells, the limit. Split it.")
                    values = [_value(cell, entry) for cell, entry in zip(cells, typed, strict=True)]
                    while values and values[-1] in (None, ""):
                        values.pop()
                    if values:
                        rows.append((number, values))
            yield ManifestSheet(sheet.title, sheet.sheet_state != "visible", rows)


def _load(data: bytes, *, results: bool) -> Any:
    with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
        return load_workbook(io.BytesIO(data), read_only=True, data_only=results, keep_links=False)


def _value(cell: Any, entry: object) -> object:
    value = cell.value
    if value is None:
        # A formula whose result is empty text has a type of its own.
        return Uncomputed(str(getattr(entry, "text", entry))) if entry and cell.data_type == "n" else None
    if type(value) is int and value >= 0 and (code := _as_code(value, cell.number_format or "")):
        return code
    if type(value) in (int, float) and abs(value) < 10**15 and (sign := _currency(cell.number_format or "")):
        value = currencies.Money(value)
        value.sign = sign
    return value


def _as_code(number: int, number_format: str) -> str | None:
    """With the zeros and dashes that the person sees, under a format such as `00000` or `000-00-0000`."""
    places = re.sub(r'["\\]', "", number_format)
    if not re.fullmatch("0(-?0)+", places):
        return None
    digits = list(str(number).zfill(places.count("0")))
    last = [digits.pop() if place == "0" else place for place in reversed(places)]
    return "".join([*digits, *reversed(last)])


@lru_cache(maxsize=256)
def _currency(number_format: str) -> str | None:
    """The sign that a format shows. `[$€-407]` shows one, `[$-409]` only names a locale, and `_€` is padding."""
    if tagged := re.search(r"\[\$([^\]-]+)", number_format):
        return tagged[1].strip()
    shown = re.sub(r'\[[^\]]*\]|[_*].|["\\]', "", number_format)
    return next(iter(currencies.signs(shown)), None)
