"""A report's figures as people read them, on the command line and in the console."""

from collections.abc import Mapping
from typing import Any

NONE = "–"
_UNITS = (2 * 86400, 86400, "days"), (2 * 3600, 3600, "h"), (120, 60, "min"), (0, 1, "s")


def percent(share: float | None) -> str:
    """Only all is 100%, and only none is 0%."""
    if share is None:
        return NONE
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return ">99.9%"
    return f"{share * 100:.1f}".removesuffix(".0") + "%"


def time_unit(seconds: float) -> tuple[int, str]:
    """The unit that suits a length of time: its seconds, and its name."""
    return next((size, name) for least, size, name in _UNITS if seconds >= least)


def duration(seconds: float | None) -> str:
    if seconds is None:
        return NONE
    size, name = time_unit(seconds)
    return f"{seconds / size:,.1f}".removesuffix(".0") + f" {name}"


def dollars(usd: float | None) -> str:
    if usd is None:
        return NONE
    if 0 < usd < 0.0001:
        return f"${usd:.6f}"
    return f"${usd:.4f}" if 0 < usd < 1 else f"${usd:,.2f}"


def error_rate(sampled: Mapping[str, Any]) -> str:
    """The rate, with what it rests on and how sure it is."""
    if not sampled["reviewed"]:
        return NONE
    low, high = map(percent, sampled["interval"])
    counts = f"{sampled['wrong']:,} of {sampled['reviewed']:,}"
    return f"{percent(sampled['error_rate'])} ({counts}; 95% interval {low} to {high})"


def rows_by_period(report: Mapping[str, Any]) -> list[tuple[str, Mapping[str, Any]]]:
    """Each period's figures under its first day or, of a month, under the month."""
    is_month = report["period"] == "month"
    return [(each["start"].removesuffix("-01") if is_month else each["start"], each) for each in report["periods"]]


def rows_by_key(by: Mapping[str, Any]) -> list[tuple[str, Mapping[str, Any]]]:
    """Each value's figures under its name, and then those of the rarer values and of the cases without one."""
    rarer = by["distinct"] - len(by["values"])
    rest = (f"({rarer:,} other value{'' if rarer == 1 else 's'})", by["others"]), ("(none)", by["without"])
    return [*((each["value"], each) for each in by["values"]), *((name, each) for name, each in rest if each)]
