"""RapidOCR's two networks: one finds lines of text in a picture, and the other reads a line.

They are run here, and not through RapidOCR's own pipeline, which gives one confidence for a whole line, pads every
short line to 320 pixels, and can download other models.
"""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import cv2
import numpy as np

from casework.documents.scans.pixels import Grey, Quad

LINE_HEIGHT = 48
_STRIDE = 8  # pixels of a line for each step of the reading
_WIDEST = 6_000
_BLANK = 0


@dataclass(frozen=True)
class Character:
    text: str
    x: float
    """Its middle, as a share of the line's width."""
    confidence: float
    space_after: float = 0
    """The chance of a space between it and the next, where none was read."""


@cache
def _network(name: str) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # the pool of workers fills the cores
    options.enable_mem_pattern = False  # no two inputs have one shape
    options.enable_cpu_mem_arena = name != "det"  # it would keep what the largest picture needed
    model = files("rapidocr") / "models" / f"PP-OCRv6_{name}_small.onnx"
    return onnxruntime.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])


@cache
def alphabet() -> list[str]:
    return ["", *_network("rec").get_modelmeta().custom_metadata_map["character"].splitlines(), " "]


def _run(name: str, grey: Grey) -> Any:
    levels = grey.astype(np.float32) / 127.5 - 1
    return _network(name).run(None, {"x": np.repeat(levels[None, None], 3, axis=1)})[0]


def lines_in(grey: Grey, scale: float) -> list[Quad]:
    """The corners of each line of text, which is looked for in the picture at this scale."""
    from rapidocr.ch_ppocr_det.utils import DBPostProcess

    height, width = grey.shape
    size = [max(1, round(side * scale / 32)) * 32 for side in (width, height)]
    scaled = cv2.resize(grey, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)
    outlines = DBPostProcess(thresh=0.3, box_thresh=0.4, max_candidates=5_000, unclip_ratio=1.6, use_dilation=True)
    quads, _ = outlines(_run("det", scaled), (height, width))
    return [quad.astype(np.float32) for quad in quads]


def read(line: Grey, stretch: float = 0.9) -> list[Character]:
    """The characters of one upright line, spaces included. A tenth narrower, it reads as well and faster."""
    width = min(max(round(line.shape[1] * stretch * LINE_HEIGHT / line.shape[0]), _STRIDE), _WIDEST)
    shrinks = line.shape[0] > LINE_HEIGHT
    scaled = cv2.resize(line, (width, LINE_HEIGHT), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC)
    padded = cv2.copyMakeBorder(scaled, 0, 0, 0, 2 * _STRIDE + -width % _STRIDE, cv2.BORDER_CONSTANT, value=(128,))
    chances = _run("rec", padded)[0]
    best = chances.argmax(axis=1)
    starts = np.flatnonzero(np.diff(best, prepend=-1))
    runs = [(start, end) for start, end in zip(starts, [*starts[1:], len(best)], strict=True) if best[start] != _BLANK]
    characters = []
    for at, (start, end) in enumerate(runs):
        confidence, space = chances[start:end, best[start]].max(), 0
        if at + 1 < len(runs) and end < (following := runs[at + 1][0]):
            # A character that was nearly read between two others, such as a faint decimal point, casts doubt too.
            harmless = list({_BLANK, best[start], best[following], chances.shape[1] - 1})
            confidence = min(confidence, chances[end:following, harmless].sum(axis=1).min())
            space = chances[end:following, -1].max()
        x = (start + end) / 2 * _STRIDE / width
        characters.append(Character(alphabet()[best[start]], float(x), float(confidence), float(space)))
    return characters
