"""Whether a tick box in a picture has a mark in it."""

from collections.abc import Iterable

import numpy as np

from casework.documents import marks
from casework.documents.layout.pieces import Piece
from casework.documents.scans.pixels import Grey, grown, part, touches
from casework.documents.words import Box

SIDES = 0.6, 2.4
"""The smallest and the largest box, in heights of the page's text."""
LOOKALIKES = frozenset("xXvVyYlIJj17")
"""What OCR makes of a tick."""

# Shares of a box's inside.
_EMPTY = 0.025
_TICKED = 0.07


def tick_box(grey: Grey, box: Box) -> Piece:
    share = _share(_ink(grey, box))
    return Piece(marks.tick_box(share >= (_EMPTY + _TICKED) / 2), *box, doubtful=_EMPTY < share < _TICKED)


def is_a_box(grey: Grey, box: Box) -> bool:
    """Whether the one shape that fills this box is a hollow square."""
    ink = _ink(grey, grown(box, 1))
    if min(ink.shape) < 9 or not 0.8 < ink.shape[0] / ink.shape[1] < 1.25:
        return False
    edge = round(0.25 * ink.shape[0])
    sides = ink[:edge].any(axis=0), ink[-edge:].any(axis=0), ink[:, :edge].any(axis=1), ink[:, -edge:].any(axis=1)
    return all(along.mean() > 0.75 for along in sides) and _share(ink) < 0.55


def has_corners(ink: Grey) -> bool:
    """Whether ink reaches all four corners, as a round letter's does not."""
    reach = max(2, round(0.09 * min(ink.shape)))
    ends = slice(None, reach), slice(-reach, None)
    return all(np.count_nonzero(ink[rows, columns]) >= reach for rows in ends for columns in ends)


def inside(box: Box) -> Box:
    return grown(box, -0.24 * min(box[2] - box[0], box[3] - box[1]))


def distinct(boxes: Iterable[Box]) -> list[Box]:
    """The first of each set that lie on one another."""
    kept: list[Box] = []
    for box in boxes:
        if not any(touches(inside(box), inside(other)) for other in kept):
            kept.append(box)
    return kept


def without_their_strokes(grey: Grey, leftovers: list[Box], boxes: list[Piece], *, is_drawn: bool) -> list[Box]:
    """The leftovers that are not a tick overshooting its box.

    A stroke that only clips an empty box ticks it, and one that passes by puts it in doubt. So does either on a scan,
    where the stroke may be a piece of a letter.
    """
    rest = []
    for mark in leftovers:
        reach = max(mark[2] - mark[0], mark[3] - mark[1])
        at = [box for box in boxes if reach < 5 * box.height and touches(mark, grown(box.box, 0.45 * box.height))]
        if not at:
            rest.append(mark)
        elif all(box.text == marks.UNTICKED for box in at):
            clipped = [box for box in at if _is_crossed(grey, box.box)]
            for box in clipped or at:
                box.text = marks.tick_box(bool(clipped))
                box.doubtful = not is_drawn or len(clipped) != 1
    return rest


def _is_crossed(grey: Grey, box: Box) -> bool:
    """Whether there is ink right outside its outline."""
    ink = _ink(grey, grown(box, 3))
    return bool(np.count_nonzero(ink) - np.count_nonzero(ink[2:-2, 2:-2]) > 3)


def _ink(grey: Grey, box: Box) -> Grey:
    pixels, around = part(grey, box), part(grey, box, 0.5 * (box[2] - box[0]))
    if not pixels.size:
        return pixels
    paper = float(np.percentile(around, 90))
    return np.asarray(pixels < paper - max(0.4 * (paper - float(pixels.min())), 35))


def _share(ink: Grey) -> float:
    """How much is inked within the outline. A square's straight sides are peeled off, and a quarter off a circle."""
    quarter = max(1, round(0.24 * min(ink.shape)))

    def thickness(rows: Grey) -> int:
        sides = np.flatnonzero(rows[:quarter].mean(axis=1) > 0.7)
        return min(int(sides[-1]) + 1 + max(1, quarter // 4), quarter + 1) if len(sides) else quarter

    if min(ink.shape) < 4:
        return 0
    top, bottom, left, right = (thickness(rows) for rows in (ink, ink[::-1], ink.T, ink.T[::-1]))
    rows, columns = np.flatnonzero(ink.any(axis=1)), np.flatnonzero(ink.any(axis=0))
    if not len(rows) or not has_corners(ink[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]):
        top, bottom, left, right = (max(side, quarter) for side in (top, bottom, left, right))
    within = ink[top:-bottom, left:-right]
    return float(within.mean()) if within.size else 0
