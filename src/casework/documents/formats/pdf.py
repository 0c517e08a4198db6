"""PDFs: the text layer where it tells the whole page, and OCR where it does not."""

import ctypes
import re
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from casework.documents import limits
from casework.documents.formats.leaves import Items, Member
from casework.documents.pages import DAMAGED, LOCKED, Page, Unreadable, unreadable, written

if TYPE_CHECKING:
    from PIL.Image import Image

_A_HEADER = 200  # characters: no more than a fax header or a stamp
_OUTLINED_LETTERS = 2000  # segments of paths: more than a logo, and about a hundred letters drawn as shapes
# Shares of the page.
_MORE_THAN_A_LOGO = 0.12
_MOST = 0.5

_UNMAPPED = re.compile(r"[\x00-\x08\x0b\x0e-\x1f\x7f-\x9f\ue000-\uf8ff\ufffd]")


def read(data: bytes) -> Items:
    try:
        document = pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        raise Unreadable(
            LOCKED if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY) else DAMAGED
        ) from None
    with closing(document):
        if document.get_formtype() == raw.FORMTYPE_XFA_FULL:
            raise Unreadable("This is a dynamic XFA form. Open it in Adobe Reader and print it to a new PDF.")
        document.init_forms()
        if len(document) > limits.PAGES:
            raise Unreadable(f"The file has {len(document):,} pages, over the limit of {limits.PAGES:,}. Split it.")
        for index in range(len(document)):
            with closing(PdfLeaf(document, index)) as leaf:
                yield leaf
        for index in range(document.count_attachments()):
            attachment = document.get_attachment(index)
            yield Member(attachment.get_name(), partial(_attached, attachment))


def _attached(attachment: Any) -> bytes:
    return bytes(attachment.get_data())


@dataclass
class _Contents:
    texts: list[Any] = field(default_factory=list)
    paths: list[Any] = field(default_factory=list)
    pictures: list[Any] = field(default_factory=list)
    pictured: float = 0
    """The area that pictures cover, in square points."""

    def collect(self, objects: Iterator[Any], scale: float = 1) -> None:
        # Through the raw interface, since some writers make an object of every letter.
        for item in objects:
            match raw.FPDFPageObj_GetType(item):
                case raw.FPDF_PAGEOBJ_TEXT:
                    self.texts.append(item)
                case raw.FPDF_PAGEOBJ_PATH:
                    self.paths.append(item)
                case raw.FPDF_PAGEOBJ_IMAGE:
                    self.pictures.append(item)
                    self.pictured += scale * _area_scale(item)
                case raw.FPDF_PAGEOBJ_FORM:
                    inner = (raw.FPDFFormObj_GetObject(item, i) for i in range(raw.FPDFFormObj_CountObjects(item)))
                    self.collect(inner, scale * _area_scale(item))


def _area_scale(item: Any) -> float:
    matrix = raw.FS_MATRIX()
    raw.FPDFPageObj_GetMatrix(item, matrix)
    return float(abs(matrix.a * matrix.d - matrix.b * matrix.c))


class PdfLeaf:
    def __init__(self, document: Any, index: int) -> None:
        self._document = document
        self._index = index
        self._answers: list[str] = []

    def close(self) -> None:
        if "_page" in vars(self):
            self._page.close()

    def parse(self) -> Page | None:
        text, contents = self._layer, self._contents
        if not text:
            is_empty = not raw.FPDFPage_CountObjects(self._page) and not raw.FPDFPage_GetAnnotCount(self._page)
            return written("") if is_empty else None
        if self._pictured >= _MORE_THAN_A_LOGO:
            hidden = sum(
                raw.FPDFTextObj_GetTextRenderMode(t) == raw.FPDF_TEXTRENDERMODE_INVISIBLE for t in contents.texts
            )
            if hidden * 2 > len(contents.texts) and len(text) > 2 * _A_HEADER:
                return Page(0, "ocr", text)  # a scanner has recognised it already
            if self._pictured < _MOST or self._typed < _MOST:  # else the picture is only the paper
                return None
        if len(text) <= _A_HEADER and sum(map(raw.FPDFPath_CountSegments, contents.paths)) > _OUTLINED_LETTERS:
            return None
        return written(text)

    def recognise(self) -> Page:
        from casework.documents.formats import ocr

        text = self._layer
        if text:  # OCR then sees only what the layer lacks, so that a header cannot vouch for an illegible scan
            for item in self._contents.texts:
                raw.FPDFPageObj_SetIsActive(item, False)
        try:
            seen = ocr.recognise(self.picture(ocr.PIXELS))
        except Unreadable as error:
            return unreadable(str(error), text)
        if not text:
            return seen
        if seen.status == "blank":
            return written(text)
        if seen.status == "unreadable" and self._pictured < _MOST and len(text) > _A_HEADER:
            return written(f"{text}\n[A picture on this page could not be read.]")
        return Page(0, seen.status, f"{text}\n{seen.text}".strip(), seen.reason)

    def picture(self, pixels: int) -> "Image":
        from casework.documents.formats.images import check_size

        for item in self._contents.pictures:
            width, height = ctypes.c_uint(), ctypes.c_uint()
            raw.FPDFImageObj_GetImagePixelSize(item, width, height)
            check_size(width.value, height.value)
        image: Image = self._page.render(scale=pixels / max(self._page.get_size()), may_draw_forms=False).to_pil()
        return image

    @cached_property
    def _page(self) -> Any:
        page = self._document[self._index]
        if not raw.FPDFPage_GetAnnotCount(page):
            return page
        # What people typed into fields, boxes and stamps is no part of the page until it is flattened.
        with closing(page):
            self._answers = list(_answers(self._document, page))
            if raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY) == raw.FLATTEN_FAIL:
                raise Unreadable(DAMAGED)
        return self._document[self._index]

    @cached_property
    def _layer(self) -> str:
        with closing(self._page.get_textpage()) as layer:
            text: str = layer.get_text_range()
        # PDFium marks a hyphen that ends a line, and drops the break.
        text = re.sub("[\x02\ufffe]", "-\n", text.replace("\r\n", "\n")).strip()
        if len(_UNMAPPED.findall(text)) * 4 > len(text):
            return ""  # the font does not say which letters its shapes are
        return "\n".join([text, *self._answers]).strip()

    @cached_property
    def _contents(self) -> _Contents:
        page, contents = self._page.raw, _Contents()
        contents.collect(raw.FPDFPage_GetObject(page, index) for index in range(raw.FPDFPage_CountObjects(page)))
        return contents

    @property
    def _typed(self) -> float:
        """The share of the page's height that lines of text take up."""
        band = max(self._page.get_height(), 1) / 50
        with closing(self._page.get_textpage()) as layer:
            boxes = [layer.get_rect(index) for index in range(layer.count_rects())]
        return len({(bottom + top) / 2 // band for _, bottom, _, top in boxes}) / 50

    @property
    def _pictured(self) -> float:
        width, height = self._page.get_size()
        return float(self._contents.pictured / max(width * height, 1))


def _answers(document: Any, page: Any) -> Iterator[str]:
    """Filled fields by name, since flattening parts a value from its label and makes a tick a shape; and notes."""
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        try:
            kind = raw.FPDFAnnot_GetSubtype(annotation)
            if raw.FPDFAnnot_GetFlags(annotation) & raw.FPDF_ANNOT_FLAG_HIDDEN:
                continue
            if kind == raw.FPDF_ANNOT_WIDGET and document.formenv:
                yield from _field(document.formenv, annotation)
            elif kind in (raw.FPDF_ANNOT_TEXT, raw.FPDF_ANNOT_FREETEXT) and (
                note := _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
            ):
                yield f"[Note] {note}"
        finally:
            raw.FPDFPage_CloseAnnot(annotation)


def _field(form: Any, widget: Any) -> Iterator[str]:
    name = _string(raw.FPDFAnnot_GetFormFieldAlternateName, form, widget)
    name = name or _string(raw.FPDFAnnot_GetFormFieldName, form, widget)
    value = _string(raw.FPDFAnnot_GetFormFieldValue, form, widget)
    match raw.FPDFAnnot_GetFormFieldType(form, widget):
        case raw.FPDF_FORMFIELD_CHECKBOX | raw.FPDF_FORMFIELD_RADIOBUTTON:
            if raw.FPDFAnnot_IsChecked(form, widget):
                yield f"[Field] {name}: checked ({value})"
        case _ if value:
            yield f"[Field] {name}: {value}"


def _string(getter: Callable[..., int], *arguments: Any) -> str:
    size = getter(*arguments, None, 0)
    buffer = ctypes.create_string_buffer(size)
    getter(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
    return buffer.raw.decode("utf-16-le", errors="replace").rstrip("\0").strip()
