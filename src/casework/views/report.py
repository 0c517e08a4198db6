"""A workflow's cases in figures: in all, by period and by a key's value."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import cache, partial
from itertools import chain
from typing import Literal

from typing_extensions import TypedDict

from casework.errors import UsageError
from casework.scoring.statistics import wilson
from casework.store import terms
from casework.store.keys import OrganizationKeys
from casework.views import summaries
from casework.views.report_counts import Bucket, Fate, FieldCount, Totals, Values

Period = Literal["day", "week", "month"]

MAX_PERIODS = 1000
MAX_NAMED = 100
"""How many outcomes, and how many corrected fields, are named."""
NO_OUTCOME = "completed"
RARER_OUTCOMES = "(others)"

_EPOCH = date(1970, 1, 1)


class Turnaround(TypedDict):
    """Seconds from the receipt of a case to its latest decision. They are null until one is decided."""

    median: float | None
    p95: float | None


class SampledReviews(TypedDict):
    """The cases that were reviewed only because they were in a sample, and those of them that were corrected."""

    reviewed: int
    wrong: int
    error_rate: float | None
    interval: list[float] | None
    """The 95% Wilson interval of the error rate."""


class Measures(TypedDict):
    """The figures of some cases. Each case is one of `decided`, `open`, `failed` and `cancelled`."""

    cases: int
    decided: int
    open: int
    failed: int
    cancelled: int
    outcomes: dict[str, int]
    """The decided cases by outcome, the commonest first. Those without one are `completed`."""
    straight_through: float | None
    """`untouched`, as a share of the cases that were decided, have failed, or have come to a person."""
    untouched: int
    """The decided cases in which no person completed a review, decided an approval or resolved an effect."""
    turnaround: Turnaround
    overdue: int
    """The open and the failed cases whose due time has passed."""
    late: int
    """The cases that were decided after their due time."""
    corrected: dict[str, int]
    """By `STEP.PATH`, in how many cases a reviewer changed each field. `*` stands for any row of a list."""
    sampled: SampledReviews
    usd: float | None
    """What the cases' model calls cost. It is null if a model had no price."""
    usd_per_case: float | None


class PeriodMeasures(Measures):
    start: str
    """The period's first day, in UTC. A week starts on Monday."""


class ValueMeasures(Measures):
    value: str


class ByKey(TypedDict):
    """The cases by their value of one key."""

    key: str
    distinct: int
    """How many values the key has."""
    values: list[ValueMeasures]
    """The commonest, in that order."""
    others: Measures | None
    """The cases with any rarer value."""
    without: Measures | None
    """The cases that lack the key."""


class WorkflowReport(Measures):
    """The figures of a workflow's cases, which count by when they were received."""

    workflow: str
    since: str | None
    until: str | None
    attached: int
    """The cases that joined another. Only their cost is in the other figures."""
    purged: int
    """The cases that were purged, which are in no other figure."""
    period: Period
    periods: list[PeriodMeasures]
    by: ByKey | None


Reader = Callable[[bytes | None], str | None]


@dataclass
class _Group:
    """What was counted of some cases."""

    buckets: list[Bucket] = field(default_factory=list)
    corrected: list[FieldCount] = field(default_factory=list)

    @property
    def cases(self) -> int:
        return sum(bucket.cases for bucket in self.buckets if bucket.fate != Fate.ATTACHED)

    def add(self, other: "_Group") -> None:
        self.buckets += other.buckets
        self.corrected += other.corrected


def report(
    keys: OrganizationKeys,
    workflow: str,
    totals: Totals,
    values: Values | None,
    *,
    period: Period | None,
    top: int,
    since: str | None,
    until: str | None,
) -> WorkflowReport:
    """The report. Without a `period`, the span of the cases chooses one."""
    read: Reader = cache(partial(summaries.text_of, keys))
    every = _Group(totals.by_day, totals.corrected)
    measure = partial(_measures, names=_outcome_names(every.buckets, read), read=read)
    days = [_EPOCH + timedelta(days=bucket.group) for bucket in every.buckets]
    period = period or _fitting_period(days)
    dated = defaultdict[date, _Group](_Group)
    for day, bucket in zip(days, every.buckets, strict=True):
        dated[_start(day, period)].buckets.append(bucket)
    for each in every.corrected:
        dated[_start(_EPOCH + timedelta(days=each.day), period)].corrected.append(each)
    return {
        "workflow": workflow,
        "since": since,
        "until": until,
        **measure(every),
        "attached": sum(bucket.cases for bucket in every.buckets if bucket.fate == Fate.ATTACHED),
        "purged": totals.purged,
        "period": period,
        "periods": [{"start": str(start), **measure(dated[start])} for start in _starts(days, period)],
        "by": None if values is None else _by_key(values, top, every, measure, read),
    }


def _by_key(counted: Values, top: int, every: _Group, measure: Callable[[_Group], Measures], read: Reader) -> ByKey:
    key, buckets, spellings = counted
    groups = defaultdict[bytes | None, _Group](_Group)
    for bucket in buckets:
        groups[bucket.group].buckets.append(bucket)
    for each in every.corrected:
        groups[each.value if each.value is None or each.value in groups else b""].corrected.append(each)
    others, without = groups.pop(b"", _Group()), groups.pop(None, _Group())
    values = _merged({read(value) or "": group for value, group in groups.items()})
    for _, rarer in values[top:]:
        others.add(rarer)
    return {
        "key": key,
        "distinct": spellings - len(groups) + len(values),
        "values": [{"value": value, **measure(group)} for value, group in values[:top]],
        "others": measure(others) if others.cases else None,
        "without": measure(without) if without.cases else None,
    }


def _merged(spellings: dict[str, _Group]) -> list[tuple[str, _Group]]:
    """The commonest first. `AETNA` and `Aetna` are one key, as in a search, and take the commoner spelling."""

    def rank(named: tuple[str, _Group]) -> tuple[int, str]:
        return -named[1].cases, named[0]

    values: dict[str, tuple[str, _Group]] = {}
    for spelling, group in sorted(spellings.items(), key=rank):
        values.setdefault(terms.folded(spelling), (spelling, _Group()))[1].add(group)
    return sorted(values.values(), key=rank)


def _outcome_names(buckets: Sequence[Bucket], read: Reader) -> dict[bytes | None, str]:
    """The names of the commonest outcomes. A workflow may give each case an outcome of its own."""
    counts = Counter[bytes | None]()
    for bucket in buckets:
        if bucket.fate == Fate.DECIDED:
            counts[bucket.outcome] += bucket.cases
    return {sealed: read(sealed) or NO_OUTCOME for sealed, _ in counts.most_common(MAX_NAMED)}


def _measures(group: _Group, names: dict[bytes | None, str], read: Reader) -> Measures:
    buckets, fields = group.buckets, Counter[bytes]()
    for each in group.corrected:
        fields[each.field] += each.cases
    cases, touched, past_due = Counter[int](), Counter[int](), Counter[int]()
    outcomes = Counter[str]()
    for bucket in buckets:
        cases[bucket.fate] += bucket.cases
        touched[bucket.fate] += bucket.touched
        past_due[bucket.fate] += bucket.past_due
        if bucket.fate == Fate.DECIDED:
            outcomes[names.get(bucket.outcome, RARER_OUTCOMES)] += bucket.cases
    count = group.cases
    untouched = cases[Fate.DECIDED] - touched[Fate.DECIDED]
    known = cases[Fate.DECIDED] + cases[Fate.FAILED] + touched[Fate.OPEN]
    is_priced = all(bucket.priced == bucket.cases for bucket in buckets)
    usd = sum(bucket.micro_usd for bucket in buckets) / 1e6 if is_priced else None
    return {
        "cases": count,
        "decided": cases[Fate.DECIDED],
        "open": cases[Fate.OPEN],
        "failed": cases[Fate.FAILED],
        "cancelled": cases[Fate.CANCELLED],
        "outcomes": _commonest_first(outcomes.items()),
        "straight_through": _share(untouched, known),
        "untouched": untouched,
        "turnaround": _turnaround(sorted(chain.from_iterable(bucket.milliseconds for bucket in buckets))),
        "overdue": past_due[Fate.OPEN] + past_due[Fate.FAILED],
        "late": past_due[Fate.DECIDED],
        "corrected": _commonest_first((read(name) or "", n) for name, n in fields.most_common(MAX_NAMED)),
        "sampled": _sampled(sum(bucket.wrong for bucket in buckets), sum(bucket.sampled for bucket in buckets)),
        "usd": usd,
        "usd_per_case": None if usd is None else _share(usd, count),
    }


def _turnaround(ordered: list[int]) -> Turnaround:
    """The 95th percentile is the least time within which 95% were decided. A sender's clock can be ahead of ours."""
    if not ordered:
        return {"median": None, "p95": None}
    middle = (ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2
    high = ordered[math.ceil(len(ordered) * 95 / 100) - 1]
    return {"median": max(middle, 0) / 1000, "p95": max(high, 0) / 1000}


def _sampled(wrong: int, reviewed: int) -> SampledReviews:
    interval = list(wilson(wrong, reviewed)) if reviewed else None
    return {"reviewed": reviewed, "wrong": wrong, "error_rate": _share(wrong, reviewed), "interval": interval}


def _share(part: float, whole: int) -> float | None:
    return round(part / whole, 6) if whole else None


def _commonest_first(counts: Iterable[tuple[str, int]]) -> dict[str, int]:
    return dict(sorted(counts, key=lambda item: (-item[1], item[0])))


def _fitting_period(days: Sequence[date]) -> Period:
    span = (max(days) - min(days)).days if days else 0
    if span < 45:
        return "day"
    return "week" if span < 315 else "month"


def _start(day: date, period: Period) -> date:
    if period == "month":
        return day.replace(day=1)
    return day - timedelta(days=day.weekday()) if period == "week" else day


def _starts(days: Sequence[date], period: Period) -> list[date]:
    """The first day of each period from the first case's to the last's, empty ones included."""
    if not days:
        return []
    first, last = min(days), max(days)
    starts = sorted({_start(first + timedelta(days=n), period) for n in range((last - first).days + 1)})
    if len(starts) > MAX_PERIODS:
        raise UsageError(f"A report has at most {MAX_PERIODS:,} periods. Choose a longer period, or a later start.")
    return starts
