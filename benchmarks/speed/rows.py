"""What a measure yields."""

from dataclasses import dataclass


class Skipped(Exception):
    """The measure lacks something. The message says what."""


@dataclass(frozen=True)
class Row:
    what: str
    figure: str
    reach: str = ""
    met: bool | None = None


def at_least(what, ratio, reach):
    return Row(what, f"{ratio:.2f}×", f"{reach:g}× or more", ratio >= reach)


def at_most(what, ratio, reach):
    return Row(what, f"{ratio:.2f}×", f"{reach:.3g}× or less", ratio <= reach)


def under(what, figure, reach, unit):
    return Row(what, f"{figure:.3g} {unit}", f"under {reach:g} {unit}", figure < reach)
