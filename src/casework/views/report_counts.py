"""The queries of a report. The database adds the cases up, from one index that holds all their facts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

import sqlalchemy as sa

from casework.store import item_places, suspension
from casework.store.arrivals import BEGUN_OR_ARRIVED
from casework.store.entries import ATTACHED
from casework.store.keys import OrganizationKeys
from casework.store.streams import NOT_STAGED, STAGED
from casework.store.tables import attachments, case_keys, corrected_fields, readers, streams
from casework.views.status import WITH_OUTCOME
from casework.views.time_span import DAY

FOR_A_PERSON = "approval", "review", "effect"
"""The reasons for which a case pauses until a person decides."""

Expression = sa.ColumnElement[Any]

_RUN = streams.alias()


class Fate(IntEnum):
    """How a case stands. One with several parts stands as the highest of them."""

    DECIDED = 0
    CANCELLED = 1
    FAILED = 2
    OPEN = 3
    ATTACHED = 4


class Bucket(NamedTuple):
    """The cases that share a day or a key's value, a fate and an outcome, added up."""

    group: Any
    fate: int
    outcome: bytes | None
    cases: int
    touched: int
    """Those that a person has touched, or that wait for one."""
    past_due: int
    sampled: int
    wrong: int
    priced: int
    micro_usd: int
    milliseconds: list[int]
    """The turnaround of each that was decided."""


class FieldCount(NamedTuple):
    """In how many cases a field was corrected, of those that share a day and a key's value."""

    day: int
    value: bytes | None
    field: bytes
    cases: int


class Totals(NamedTuple):
    """All that a report counts, but for a key's values."""

    by_day: list[Bucket]
    corrected: list[FieldCount]
    purged: int


class Values(NamedTuple):
    """Buckets for the commonest values of a key, and how many values it has.

    A bucket's group is its sealed value: None for the cases without one, and empty for all the rarer values.
    """

    key: str
    buckets: list[Bucket]
    distinct: int


@dataclass
class CaseCounter:
    """Counts the cases of one workflow that were received from `since`, and before `until`."""

    connection: sa.Connection
    keys: OrganizationKeys
    organization: str
    workflow: str
    since: float
    until: float
    now: float

    def totals(self, key: str | None) -> Totals:
        return Totals(self._by_day(), self._corrected(key), self._purged())

    def values(self, key: str, most: int) -> Values:
        cases = self._cases(key).cte("cases")  # both databases work out once what a query names twice
        counts = sa.select(cases.c.value, sa.func.count().label("cases")).group_by(cases.c.value)
        values = counts.where(cases.c.value.is_not(None), cases.c.fate != Fate.ATTACHED.value).cte("counts")
        common = sa.select(values.c.value).order_by(values.c.cases.desc(), values.c.value).limit(most)
        is_shown = cases.c.value.is_(None) | cases.c.value.in_(common)
        query = self._sums(cases, sa.case((is_shown, cases.c.value), else_="" if self._has_parts else b""))
        distinct = sa.select(sa.func.count()).select_from(values).scalar_subquery()
        rows = self.connection.execute(query.add_columns(distinct)).all()
        buckets = [_bucket(_sealed(row[0]), row[1:-1]) for row in rows]
        return Values(key, buckets, rows[0][-1] if rows else 0)

    def key_names(self, latest: int) -> list[bytes]:
        """The sealed names of the keys that so many of the workflow's latest cases have."""
        own = sa.select(streams.c.id).where(*self._of(streams), streams.c.part == 0)
        recent = own.order_by(streams.c.received_at.desc()).limit(latest)
        names = sa.select(case_keys.c.name).where(case_keys.c.stream.in_(recent)).distinct()
        return list(self.connection.scalars(names))

    def has_any(self) -> bool:
        """Whether the workflow has ever had a case."""
        return self.connection.execute(sa.select(sa.exists().where(*self._of(streams)))).scalar_one()

    def _by_day(self) -> list[Bucket]:
        """Each bucket's group is a number of days since the epoch."""
        cases = self._cases().subquery()
        return [_bucket(row[0], row[1:]) for row in self.connection.execute(self._sums(cases, cases.c.day))]

    def _corrected(self, key: str | None) -> list[FieldCount]:
        """With no key, each value is None. The rows are joined here, since SQLite would compare each with each."""
        own = *self._of(corrected_fields), self._in_time(corrected_fields.c.received_at)
        names = sa.select(corrected_fields.c.counted_as).where(*own)
        fields = self.connection.execute(names.add_columns(corrected_fields.c.field).distinct()).all()
        if not fields:
            return []
        cases = self._cases(key).add_columns(streams.c.counted_as).where(streams.c.counted_as.in_(names)).subquery()
        query = sa.select(cases.c.counted_as, cases.c.day, sa.null() if key is None else cases.c.value)
        rows = self.connection.execute(query.where(cases.c.fate != Fate.ATTACHED.value)).all()
        places = {case: (day, _sealed(value)) for case, day, value in rows}
        counts = Counter((*places[case], field) for case, field in fields if case in places)
        return [FieldCount(*shared, count) for shared, count in counts.items()]

    def _purged(self) -> int:
        query = sa.select(sa.func.count(streams.c.counted_as.distinct())).where(*self._of(streams), NOT_STAGED)
        query = query.where(streams.c.part.is_(None), self._in_time(streams.c.received_at))
        return self.connection.execute(query).scalar_one()

    def _sums(self, cases: sa.FromClause, group: Expression) -> "sa.Select[*tuple[Any, ...]]":
        """A row for each bucket."""
        is_decided, case = cases.c.fate == Fate.DECIDED.value, cases.c
        turnaround = sa.cast(sa.cast((case.decided_at - case.received_at) * 1000, sa.BigInteger), sa.Text)
        rows = sa.select(
            group.label("group"),
            case.fate,
            case.outcome,
            case.touched,
            sa.case((case.due_at <= sa.case((is_decided, case.decided_at), else_=self.now), 1)).label("past_due"),
            case.sampled,
            case.micro_usd,
            sa.case((is_decided, turnaround)).label("turnaround"),
        ).subquery()
        shared, row, func = (rows.c.group, rows.c.fate, rows.c.outcome), rows.c, sa.func
        sums = func.count(), func.sum(row.touched), func.count(row.past_due), func.count(row.sampled)
        more = func.sum(row.sampled), func.count(row.micro_usd), func.sum(row.micro_usd)
        return sa.select(*shared, *sums, *more, func.aggregate_strings(row.turnaround, " ")).group_by(*shared)

    def _cases(self, key: str | None = None) -> sa.Select[Any]:
        """A row for each case, with its value of a key."""
        part, func = streams.c, sa.func
        waits_inside = (part.reason == "child") & part.id.in_(item_places.waiting(self.organization))
        waits = (part.status == "paused") & (part.reason.in_(FOR_A_PERSON) | waits_inside)
        highest = {
            "fate": self._fate(),
            "touched": sa.case((waits, 1), else_=part.touched),
            "sampled": part.sampled,
            "decided_at": part.decided_at,
        }
        lowest = {"received_at": part.received_at, "day": self._day(part.received_at), "due_at": part.due_at}
        last: dict[str, Expression] = {"outcome": part.outcome}
        query = sa.select().select_from(streams).where(*self._of(streams))
        query = query.where(part.outdated.is_distinct_from(suspension.DROPPED))
        if key is not None:
            named = (case_keys.c.stream == part.id) & (case_keys.c.name == self.keys.seal_searchable(key))
            query, last["value"] = query.outerjoin(case_keys, named), case_keys.c.value
        columns: dict[str, Expression]
        has_come = NOT_STAGED | part.id.in_(self._staged(BEGUN_OR_ARRIVED))
        if self._has_parts:
            is_ahead = (part.part > 0) & part.id.in_(self._staged(_RUN.c.status.not_in(WITH_OUTCOME)))
            query = query.where(part.part >= 0, has_come | is_ahead).group_by(part.counted_as)
            query = query.having(self._in_time(func.min(part.received_at)), func.count(sa.case((has_come, 1))) > 0)
            columns = {name: func.max(column) for name, column in highest.items()}
            columns |= {name: func.min(column) for name, column in lowest.items()}
            columns |= {name: self._of_last_part(column) for name, column in last.items()}
            columns["micro_usd"] = sa.case((func.count() == func.count(part.micro_usd), func.sum(part.micro_usd)))
        else:
            query = query.where(part.part == 0, has_come, self._in_time(part.received_at))
            columns = {**highest, **lowest, **last, "micro_usd": part.micro_usd}
        return query.add_columns(*(column.label(name) for name, column in columns.items()))

    def _fate(self) -> Expression:
        """A part that its run has not reached stands as that run does."""
        part = streams.c
        has_outcome, is_staged = part.status.in_(WITH_OUTCOME), part.status == STAGED
        # A workflow may use the same word for an outcome of its own. `readers` leads from a case to the one it joined.
        joined = (attachments.c.stream == readers.c.reader) & (attachments.c.source == readers.c.stream)
        target = sa.select(readers.c.reader).join(attachments, joined).where(readers.c.stream == part.id).limit(1)
        moved = (part.outcome == self.keys.seal_searchable(ATTACHED)) & target.scalar_subquery().is_not(None)
        fates = [(has_outcome & moved, Fate.ATTACHED.value), (has_outcome, Fate.DECIDED.value)]
        for fate, statuses in (Fate.CANCELLED, ["cancelled"]), (Fate.FAILED, ["failed", "blocked"]):
            is_stranded = is_staged & part.id.in_(self._staged(_RUN.c.status.in_(statuses)))
            fates.append((part.status.in_(statuses) | is_stranded, fate.value))
        return sa.case(*fates, else_=Fate.OPEN.value)

    def _staged(self, condition: Expression) -> sa.Select[Any]:
        """The ids of parts that their run has not reached. A query of its own, since the index names no run."""
        query = sa.select(streams.c.id).join(_RUN, _RUN.c.id == streams.c.run).correlate(None)
        is_own = streams.c.counted_in + "" == f"workflow:{self.workflow}"  # `+ ''` keeps it from going through them all
        return query.where(streams.c.status == STAGED, streams.c.organization == self.organization, is_own, condition)

    @cached_property
    def _has_parts(self) -> bool:
        further = sa.exists().where(*self._of(streams), streams.c.part > 0)
        return self.connection.execute(sa.select(further)).scalar_one()

    def _of(self, table: sa.Table) -> tuple[Expression, Expression]:
        return table.c.counted_in == f"workflow:{self.workflow}", table.c.organization == self.organization

    def _in_time(self, received: Expression) -> Expression:
        return (received >= self.since) & (received < self.until)

    @property
    def _is_sqlite(self) -> bool:
        return self.connection.dialect.name == "sqlite"

    def _day(self, time: Expression) -> Expression:
        days = time.op("/")(DAY)
        return sa.cast(days if self._is_sqlite else sa.func.floor(days), sa.Integer)  # Postgres would round

    def _of_last_part(self, sealed: Expression) -> Expression:
        """In hexadecimal, the value in the last part that has one. Postgres has no `max` of bytes."""
        text = sa.func.hex(sealed) if self._is_sqlite else sa.func.encode(sealed, "hex")
        numbered = sa.cast(streams.c.part + 1_000_000, sa.Text).concat(text)
        return sa.func.substr(sa.func.max(sa.case((sealed.is_not(None), numbered))), 8, type_=sa.Text)


def _bucket(group: Any, sums: Sequence[Any]) -> Bucket:
    fate, outcome, *numbers, times = sums
    counts = [int(number or 0) for number in numbers]
    return Bucket._make([group, fate, _sealed(outcome), *counts, list(map(int, (times or "").split()))])


def _sealed(value: bytes | str | None) -> bytes | None:
    return bytes.fromhex(value) if isinstance(value, str) else value
