"""Which case each row of a labels file means."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath

from casework.documents import InputCase
from casework.documents.label_tables import LabelTable
from casework.errors import InputError, unknown

MOST_NAMED = 10


class _Spellings:
    """The ways in which people write a case's id."""

    def __init__(self, cases: Sequence[InputCase]) -> None:
        self.ids = {case.id for case in cases}
        self._shortened = defaultdict[str, set[str]](set)
        self._by_file = defaultdict[str, set[str]](set)
        for case in cases:
            if case.id.isdigit():
                self._shortened[case.id.lstrip("0") or "0"].add(case.id)
            for file in (PurePosixPath(each.name) for each in case.files):
                if case.id in (file.stem.strip(), file.name):
                    self._shortened[file.stem].add(case.id)
                    self._by_file[file.name.casefold()].add(case.id)

    def fitting(self, written: str) -> list[str]:
        """A spreadsheet drops leading zeros. A case that is named for its file may be written as that file."""
        if written in self.ids:
            return [written]
        file = re.split(r"[/\\]", written)[-1].casefold()
        return sorted(self._shortened.get(written) or self._by_file.get(file) or ())


def meant(table: LabelTable, cases: Sequence[InputCase]) -> list[str]:
    """The case of each row. Raises `InputError` unless each row means just one, and no two rows the same."""
    spellings = _Spellings(cases)
    rows: dict[str, int] = {}
    strangers = []
    for index, written in enumerate(table.ids):
        fitting = spellings.fitting(written)
        if len(fitting) > 1:
            way = "Write it in full."
            if fitting[0].isdigit():
                way = "Format the column as text, and enter its leading zeros again."
            raise InputError(f"{table.at(index)}: the id '{written}' could be {' or '.join(map(repr, fitting))}. {way}")
        if not fitting:
            strangers.append(index)
        elif (other := rows.setdefault(fitting[0], index)) != index:
            raise InputError(
                f"{table.at(index)}: '{written}' and '{table.ids[other]}' are both the case '{fitting[0]}'. "
                "Give each case one row."
            )
    if strangers:
        first, *more = (table.ids[index] for index in strangers)
        left = spellings.ids - rows.keys() or spellings.ids
        also = f" Nor has it {len(more):,} more: {', '.join(more[:MOST_NAMED])}." if more else ""
        raise InputError(f"{table.at(strangers[0])}: the input has {unknown('case', first, left)}{also}")
    return list(rows)
