"""Pictures as arrays."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from casework.documents.words import Box

Grey = NDArray[Any]
"""Rows of levels from 0, black, to 255. In a mask, 255 is where the thing is."""
Quad = NDArray[Any]
"""Four corners, clockwise from the top left."""

cv2.setNumThreads(1)  # the pool of workers fills the cores


def part(grey: Grey, box: Box, margin: float = 0) -> Grey:
    """A view of what lies in the box."""
    left, top, right, bottom = box
    rows = slice(max(round(top - margin), 0), max(round(bottom + margin), 0))
    return grey[rows, max(round(left - margin), 0) : max(round(right + margin), 0)]


def grown(box: Box, margin: float) -> Box:
    return box[0] - margin, box[1] - margin, box[2] + margin, box[3] + margin


def quad_of(box: Box) -> Quad:
    left, top, right, bottom = box
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]], np.float32)


def touches(one: Box, other: Box) -> bool:
    return one[0] < other[2] and other[0] < one[2] and one[1] < other[3] and other[1] < one[3]


def kernel(width: float, height: float) -> Grey:
    """A rectangle with odd sides, so that it shifts nothing."""
    return np.ones((round(height) | 1, round(width) | 1), np.uint8)


def opened(mask: Grey, width: float, height: float) -> Grey:
    """The parts of a mask in which such a rectangle fits."""
    return cv2.morphologyEx(
        mask, cv2.MORPH_OPEN, kernel(width, height), borderType=cv2.BORDER_CONSTANT, borderValue=(0,)
    )


def above(grey: Grey, level: float) -> Grey:
    return cv2.threshold(grey, level, 255, cv2.THRESH_BINARY)[1]


def blots(mask: Grey) -> list[Box]:
    """The box of each connected part of a mask."""
    outlines, family = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    rectangles = (cv2.boundingRect(outline) for at, outline in enumerate(outlines) if family[0][at][3] < 0)
    return [(x, y, x + width, y + height) for x, y, width, height in rectangles]
