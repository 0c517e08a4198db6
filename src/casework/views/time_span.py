"""The times between which cases were received, as people type them."""

import calendar
import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from casework.definitions import moments
from casework.documents import figures
from casework.errors import ExpressionError, UsageError
from casework.values import plain

DAY = 86400

_AGO = re.compile(r"(\d{1,9}(?:\.\d+)?) ?([a-z]+?)s?(?: ago)?")
_SECONDS = {"s": 1, "second": 1, "m": 60, "min": 60, "minute": 60, "h": 3600, "hour": 3600}
_SECONDS |= {"d": DAY, "day": DAY, "w": 7 * DAY, "week": 7 * DAY}
_MONTHS = {"mo": 1, "month": 1, "y": 12, "year": 12}
_DAYS_AGO = {"today": 0, "yesterday": 1}


class TimeSpan(NamedTuple):
    """From `start` and before `end`, in seconds since the epoch. None leaves that side open."""

    start: float | None
    end: float | None

    @classmethod
    def typed(cls, since: str, until: str, now: float) -> "TimeSpan":
        """Each is empty, a day, month or year in UTC, which is included, an ISO time, or a duration before now."""
        start, end = _named("since", since.strip(), now).start, _named("until", until.strip(), now).end
        if start is not None and end is not None and start >= end:
            raise UsageError("`since` must come before `until`.")
        return cls(start, end)


def _named(option: str, text: str, now: float) -> TimeSpan:
    """The time that a text names. A moment's start is its end."""
    if not text:
        return TimeSpan(None, None)
    said = f"`{option}` is '{plain(text[:60])}'"
    if found := re.fullmatch(r"(\d{1,9}) ?M", text):
        raise UsageError(f"{said}, which could be months or minutes. Write {found[1]}mo or {found[1]}min.")
    with suppress(ValueError, ExpressionError):
        spans = _whole_days(text.lower(), now)
        if len(spans) > 1:
            days = " or ".join(str(first) for first, _ in sorted(spans))
            raise UsageError(f"{said}, which could be {days}. Write one of those.")
        for first, last in spans:
            return TimeSpan(moments.moment(str(first), now), moments.moment(str(last), now) + DAY)
        moment = _ago(text.lower(), now) or moments.moment(text, now)
        return TimeSpan(moment, moment)
    raise UsageError(
        f"{said}. Write a day, as in 2027-03-01, a time, as in 2027-03-01T09:00:00-05:00, or how long ago, as in 30d."
    )


def _whole_days(text: str, now: float) -> set[tuple[date, date]]:
    """The first and the last day of each day, month, year or ISO week that the text can mean."""
    if text in _DAYS_AGO:
        day = datetime.fromtimestamp(now - _DAYS_AGO[text] * DAY, UTC).date()
        return {(day, day)}
    if found := re.fullmatch(r"(\d{4})(?:-(\d\d))?", text):
        year, first, last = int(found[1]), int(found[2] or 1), int(found[2] or 12)
        return {(date(year, first, 1), date(year, last, calendar.monthrange(year, last)[1]))}
    if found := re.fullmatch(r"(\d{4})-?w(\d\d)(?:-?(\d))?", text):
        day = date.fromisocalendar(int(found[1]), int(found[2]), int(found[3] or 1))
        return {(day, day if found[3] else day + timedelta(days=6))}
    if ":" in text:  # `dates` would pass over a time of day
        return set()
    days = {date(each.year, each.month, each.day) for each in figures.dates(text).values() if each.year}
    return {(day, day) for day in days}


def _ago(text: str, now: float) -> float | None:
    """The moment that is so long before now. Months and years are the calendar's."""
    found = _AGO.fullmatch(text)
    if found and found[2] in _SECONDS and not text.endswith("ms"):
        return max(now - float(found[1]) * _SECONDS[found[2]], moments.EARLIEST)
    if found and found[2] in _MONTHS:
        at = datetime.fromtimestamp(now, UTC)
        year, month = divmod(at.year * 12 + at.month - 1 - int(found[1]) * _MONTHS[found[2]], 12)
        day = min(at.day, calendar.monthrange(year, month + 1)[1])
        return max(at.replace(year=year, month=month + 1, day=day).timestamp(), moments.EARLIEST)
    return None
