"""Where a picture has marks on it, whatever they say."""

from collections.abc import Iterable

from PIL import Image, ImageChops, ImageDraw, ImageFilter, ImageStat

Box = tuple[int, int, int, int]

_PIXELS = 1100  # 100 dpi on a letter page, at which dust fades and print does not
_CELL = 8
_CONTRAST = 24
_MARGIN = 0.03


class Ink:
    def __init__(self, grey: Image.Image) -> None:
        self._size = grey.size
        self._small = grey.reduce(max(1, round(max(grey.size) / _PIXELS)))
        paper = ImageStat.Stat(self._small).median[0]
        self._is_dark = paper < 128
        self._marks = _cells(self._small.point(lambda level: 255 * (abs(level - paper) > _CONTRAST)))

    def anywhere(self) -> bool:
        return self._is_dark or self._marks.getbbox() is not None

    def inside_margins(self) -> bool:
        """Whether there is more than the shadow that a scanner leaves along the edges."""
        width, height = self._marks.size
        x, y = round(width * _MARGIN), round(height * _MARGIN)
        return self._is_dark or self._marks.crop((x, y, width - x, height - y)).getbbox() is not None

    def share_within(self, boxes: Iterable[Box]) -> float:
        """How much of the ink these boxes account for."""
        # By local contrast, so that a shadow or the table under a photographed page is not ink.
        around = self._small.filter(ImageFilter.BoxBlur(_CELL))
        strokes = _cells(ImageChops.difference(self._small, around).point(lambda level: 255 * (level > _CONTRAST)))
        before = strokes.histogram()[255]
        scale = strokes.width / self._size[0]
        draw = ImageDraw.Draw(strokes)
        for left, top, right, bottom in boxes:
            draw.rectangle((left * scale - 1, top * scale - 1, right * scale + 1, bottom * scale + 1), fill=0)
        return 1 - strokes.histogram()[255] / before if before else 1


def _cells(mask: Image.Image) -> Image.Image:
    """The cells of a coarse grid that hold more than a speck."""
    return mask.reduce(_CELL).point(lambda level: 255 * (level >= 28))
