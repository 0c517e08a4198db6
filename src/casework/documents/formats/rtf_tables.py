"""Rich Text has no tables, only rows, whose cells are placed by their right edges."""

from bisect import bisect_right
from dataclasses import dataclass, field

from casework.documents.formats.flow import Cell, Flow, Row

_SAME_EDGE = 30  # in twentieths of a point
_UNKNOWN_SHADE = -1


@dataclass
class _Column:
    right: int = 0
    shade: int = 0
    is_merged: bool = False


@dataclass
class _Table:
    rows: list[tuple[list[int], list[Cell]]] = field(default_factory=list)
    cells: list[Cell] = field(default_factory=list)
    flow: Flow = field(default_factory=Flow)
    left: int = 0
    columns: list[_Column] = field(default_factory=list)
    next_column: _Column = field(default_factory=_Column)

    def end_cell(self) -> None:
        self.cells.append(self.flow.cell())
        self.flow = Flow()

    def end_row(self) -> None:
        for index, column in enumerate(self.columns[: len(self.cells)]):
            if column.is_merged:
                self.cells[index] = Cell()
        self.rows.append(([self.left, *(column.right for column in self.columns)], self.cells))
        self.cells = []

    def grid(self) -> list[Row]:
        """Rows on shared columns. A cell spans each column that another row starts inside it."""
        starts: list[int] = []
        left = min((edges[0] for edges, _ in self.rows), default=0)
        for edge in sorted({edge for edges, _ in self.rows for edge in edges[:-1]}):
            # A row that is set in a little has not skipped a column.
            if not starts or edge - starts[-1] > (_SAME_EDGE * 10 if starts[-1] == left else _SAME_EDGE):
                starts.append(edge)
        rows = []
        for edges, cells in self.rows:
            places = [max(bisect_right(starts, edge) - 1, 0) for edge in edges[:-1]]
            row = Row([Cell(columns=places[0])] if places and places[0] else [])
            for index, cell in enumerate(cells):
                span = places[index + 1] - places[index] if index + 1 < len(places) else 1
                row.cells.append(cell._replace(columns=max(span, 1)))
            rows.append(row)
        return rows


class Tables:
    """A text, and the tables in it that are still open."""

    def __init__(self) -> None:
        self.label = ""
        """The number of a list's item, which comes before it is known whether the item is in a table."""
        self._levels = [_Table()]  # the first stands for the text itself
        self._outermost = _Table()
        self._in_row = False

    def flow(self, depth: int) -> Flow:
        flow = self._level(max(depth, self._in_row)).flow
        flow.mark(self.label)
        self.label = ""
        return flow

    def shade(self, depth: int) -> int:
        """The colour of the cell, by its number. A nested row is only described after its text."""
        if not (depth or self._in_row):
            return 0
        table = self._outermost
        if depth > 1 or len(table.cells) >= len(table.columns):
            return _UNKNOWN_SHADE
        return table.columns[len(table.cells)].shade

    def control(self, word: str, number: int, depth: int) -> bool:
        """Acts on a control word, if it is one of a table's."""
        table = self._levels[depth] if 1 < depth < len(self._levels) else self._outermost
        match word:
            case "cell":
                self._level(1).end_cell()
                self._in_row = True
            case "row":
                self._level(1).end_row()
                self._in_row = False
            case "nestcell":
                self._level(max(depth, 2)).end_cell()
            case "nestrow":
                self._level(max(depth, 2)).end_row()
            case "trowd":
                table.columns, table.left = [], 0
                self._in_row = True
            case "trleft":
                table.left = number
            case "clcbpat":
                table.next_column.shade = number
            case "clmrg" | "clvmrg":
                table.next_column.is_merged = True
            case "cellx":
                table.next_column.right = number
                table.columns.append(table.next_column)
                table.next_column = _Column()
            case _:
                return False
        return True

    def text(self) -> str:
        return self._level(0).flow.text()

    def _level(self, depth: int) -> _Table:
        while len(self._levels) <= depth:
            self._levels.append(self._outermost if len(self._levels) == 1 else _Table())
        while len(self._levels) > depth + 1:
            table = self._levels.pop()
            if table.flow.text().strip():
                table.end_cell()
            if table.cells:
                table.end_row()
            self._levels[-1].flow.table(table.grid())
            table.rows, table.flow = [], Flow()
        return self._levels[depth]
