"""Whether a value agrees with its label."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum

from casework.documents import currencies
from casework.scoring import readings
from casework.scoring.pairing import best_pairs
from casework.scoring.readings import Readings
from casework.values import Json


class Agreement(IntEnum):
    WRONG = 0
    AMBIGUOUS = 1
    """It is right under one reading, such as of 5/3/2018, and wrong under another."""
    RIGHT = 2


def _of(is_right: bool) -> Agreement:
    return Agreement.RIGHT if is_right else Agreement.WRONG


@dataclass(frozen=True)
class Comparer:
    """Compares one column's values, given the conventions that its labels and its values show."""

    of_labels: frozenset[str] = frozenset()
    of_values: frozenset[str] = frozenset()

    @classmethod
    def of(cls, labels: Iterable[Json], values: Iterable[Json]) -> "Comparer":
        return cls(readings.conventions(labels), readings.conventions(values))

    def compare(self, label: Json, value: Json) -> Agreement:
        if readings.is_null(label):
            return _of(value in ([], {}) or value is None or readings.text(value) in ("", readings.NULL))
        match value:
            case None:
                return _of(readings.structure(label) in ([], ""))
            case bool():
                return _of(readings.truth(label) is value)
            case list():
                return max(self._lists(items, value) for items in readings.lists(label))
            case dict():
                return self._objects(readings.structure(label), value)
            case str():
                return self._texts(label, value)
        spellings = {label, label.replace("%", "")} if isinstance(label, str) else [label]  # 12% is 0.12, or 12
        return max(self._figures(readings.numbers(each), readings.numbers(value)) for each in spellings)

    def _texts(self, label: Json, value: str) -> Agreement:
        if readings.text(label) == readings.text(value):
            return Agreement.RIGHT
        if isinstance(label, bool):  # a spreadsheet makes one of the word
            return _of(readings.truth(value) is label)
        for read in readings.time_of_day, readings.instant:
            if (meant := read(label)) and (found := read(value)):
                return _of(meant == found)
        wanted, given = readings.dates(label), readings.dates(value)
        if wanted or given:
            if readings.clock(label) not in (None, (0, 0, 0), readings.clock(value)):
                return Agreement.WRONG
            if agreement := self._figures(wanted or readings.bare_dates(label), given or readings.bare_dates(value)):
                return agreement
        if currencies.first_clash([label, value]):
            return Agreement.WRONG
        return self._figures(readings.amounts(label), readings.amounts(value))

    def _figures(self, label: Readings, value: Readings) -> Agreement:
        wanted = readings.meanings(label, self.of_labels)
        given = readings.meanings(value, self.of_values, self.of_labels)
        if wanted.isdisjoint(given):
            return Agreement.WRONG
        if min(len(wanted), len(given)) > 1:  # both are as the document has it, whatever its convention
            return _of(all(label[name] == value[name] for name in label.keys() & value.keys()))
        return Agreement.RIGHT if wanted == given else Agreement.AMBIGUOUS

    def _objects(self, label: Json, value: dict[str, Json]) -> Agreement:
        """A key that the label leaves out is unlabelled."""
        if not isinstance(label, dict) or (value and not label):
            return Agreement.WRONG
        return min((self.compare(item, value.get(name)) for name, item in label.items()), default=Agreement.RIGHT)

    def _lists(self, labels: list[Json], values: list[Json]) -> Agreement:
        if len(labels) != len(values):
            return Agreement.WRONG
        # Most lists are settled by giving each label the first value that fits, with no need to compare every pair.
        left = list(values)
        for label in labels:
            fitting = (at for at, value in enumerate(left) if self.compare(label, value) is Agreement.RIGHT)
            if (at := next(fitting, None)) is None:
                return self._paired(labels, values) if any(self.compare(label, v) for v in values) else Agreement.WRONG
            del left[at]
        return Agreement.RIGHT

    def _paired(self, labels: list[Json], values: list[Json]) -> Agreement:
        agreements = [[self.compare(label, value) for value in values] for label in labels]
        # One wrong pair costs more than all the ambiguous ones could.
        worth = {Agreement.WRONG: -len(labels) - 1, Agreement.AMBIGUOUS: -1, Agreement.RIGHT: 0}
        pairs = best_pairs([[worth[each] for each in row] for row in agreements])
        return min((row[column] for row, column in zip(agreements, pairs, strict=True)), default=Agreement.RIGHT)
