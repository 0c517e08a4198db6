"""Take off a grey scan what stops tesseract: grain, shading, tilt and the rules of tables.

Sizes are in pixels, on a page at about 300 dpi.
"""

from PIL import Image, ImageChops, ImageFilter, ImageOps, ImageStat

_GRAIN = 1.4
_RULE = 70  # half the length of the shortest rule, which is longer than a stroke of any letter


def cleaned(grey: Image.Image) -> Image.Image:
    if ImageStat.Stat(grey).median[0] < 64:
        grey = ImageOps.invert(grey)  # light writing on a dark ground
    return _unruled(straightened(_unshaded(grey.filter(ImageFilter.GaussianBlur(_GRAIN)))))


def _unshaded(grey: Image.Image) -> Image.Image:
    paper = grey.reduce(8).filter(ImageFilter.MaxFilter(5)).filter(ImageFilter.MinFilter(5))
    ink = ImageChops.subtract(paper.resize(grey.size, Image.Resampling.BILINEAR), grey)
    return ImageOps.autocontrast(ImageOps.invert(ink))


def straightened(grey: Image.Image) -> Image.Image:
    ink = ImageOps.invert(grey.reduce(5))

    def stripes(degrees: float) -> float:
        """Greatest where the lines of text lie level."""
        rows = ink.rotate(degrees, Image.Resampling.BILINEAR).resize((1, ink.height), Image.Resampling.BOX)
        return ImageStat.Stat(rows).sum2[0]

    rough = max(sorted(range(-10, 11), key=abs), key=stripes)
    degrees = max((rough + step for step in (0, -0.25, 0.25, -0.5, 0.5)), key=stripes)
    paper = ImageStat.Stat(grey).median[0]
    return grey.rotate(degrees, Image.Resampling.BICUBIC, expand=True, fillcolor=paper) if degrees else grey


def _unruled(grey: Image.Image) -> Image.Image:
    ink = grey.point(lambda level: 255 * (level < 215))
    for x, y in ((1, 0), (0, 1)):
        thick = _where(ink, (y, x), at_least=1)
        middles = _where(thick, (x * _RULE, y * _RULE), at_least=250)
        grey = ImageChops.lighter(grey, _where(middles, (x * _RULE, y * _RULE), at_least=1))
    return grey


def _where(mask: Image.Image, radius: tuple[int, int], *, at_least: int) -> Image.Image:
    return mask.filter(ImageFilter.BoxBlur(radius)).point(lambda level: 255 * (level >= at_least))
