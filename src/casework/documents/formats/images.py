"""Scans, faxes and photos."""

import io
from dataclasses import dataclass
from itertools import count

from PIL import Image, ImageOps

from casework.documents import limits
from casework.documents.formats import ocr
from casework.documents.formats.leaves import Items
from casework.documents.pages import Page, Unreadable

Image.MAX_IMAGE_PIXELS = None  # each frame is held to our own limit, before it is decoded

_FORMATS = ("PNG", "JPEG", "TIFF", "GIF", "WEBP", "BMP")
_LOGO_PIXELS = 150_000  # about 400 by 400: too few to hold a legible document


def read(data: bytes, *, inline: bool) -> Items:
    with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
        if inline and image.width * image.height < _LOGO_PIXELS:
            return
        yield Frame(image)
        if image.format != "TIFF":
            return  # other formats' frames are an animation, or a camera's previews
        for index in count(1):
            try:
                image.seek(index)
            except EOFError:
                return
            yield Frame(image)


def check_size(width: int, height: int) -> None:
    if width * height > limits.PIXELS:
        raise Unreadable(
            f"The image is {width:,} by {height:,} pixels, over the limit of {limits.PIXELS // 10**6} million. "
            "Scan it again at 300 dpi."
        )


@dataclass(frozen=True)
class Frame:
    image: Image.Image

    def parse(self) -> None:
        check_size(*self.image.size)

    def recognise(self) -> Page:
        return ocr.recognise(self.picture(ocr.PIXELS))

    def picture(self, pixels: int) -> Image.Image:
        check_size(*self.image.size)
        across, down = (float(dots) for dots in self.image.info.get("dpi", (1, 1)))
        picture = _on_paper(ImageOps.exif_transpose(self.image))
        if down > 0 and 1.2 < across / down < 5:  # a standard fax has half as many dots down as across
            picture = picture.resize((picture.width, round(picture.height * across / down)), Image.Resampling.BICUBIC)
        return picture


def _on_paper(image: Image.Image) -> Image.Image:
    """Eight bits of grey or colour, with white behind what is transparent."""
    if image.mode.startswith(("I", "F")):  # a plain conversion would clip sixteen bits to white
        deep = image.convert("F")
        scale = 255 / max(deep.getextrema()[1], 1)  # type: ignore[operator]
        return deep.point(lambda level: level * scale).convert("L")
    if image.has_transparency_data:
        layer = image.convert("RGBA")
        # White writing on nothing would vanish on white.
        white_ink = layer.convert("L").histogram(layer.getchannel("A"))[:224] == [0] * 224
        has_gaps = layer.getchannel("A").getextrema() == (0, 255)
        paper = Image.new("RGB", image.size, "black" if white_ink and has_gaps else "white")
        paper.paste(layer, mask=layer)
        return paper
    return image.convert("L" if image.mode in ("1", "L") else "RGB")
