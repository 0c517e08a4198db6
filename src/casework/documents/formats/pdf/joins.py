"""Fragments into words."""

import re
from dataclasses import replace

from casework.documents.formats.pdf.layer import Fragment
from casework.documents.layout.pieces import Piece, around

_WHOLE_AMOUNT = re.compile(r"(?!10$)\D{0,3}\d[\d,']*\.?")


def words_of(fragments: list[Fragment]) -> list[Piece]:
    words: list[Piece] = []
    before = None
    for fragment in fragments:
        piece = fragment.piece
        text = None
        if before and before.run is not fragment.run and not (before.shape or fragment.shape):
            text = _joined(words[-1], piece, fragment.is_joined)
        if text is None:
            words.append(piece)
        elif piece.turn:
            words[-1] = Piece(text, *around([words[-1].box, piece.box]), piece.style, piece.turn)
        else:
            words[-1] = replace(words[-1], text=text, right=piece.right, doubtful=words[-1].doubtful or piece.doubtful)
        before = fragment
    return words


def _joined(word: Piece, piece: Piece, is_joined: bool) -> str | None:
    """The two as one word, if they are one."""
    if word.turn or piece.turn:
        return word.text + piece.text if is_joined and word.turn == piece.turn else None
    gap, rise = piece.left - word.right, word.bottom - piece.bottom
    if not -0.4 * word.height < gap < 0.3 * word.height:
        return None
    is_raised = piece.height < 0.88 * word.height and 0.2 * word.height < rise < 0.8 * word.height
    if is_raised and piece.text[0].isdigit():
        if re.fullmatch(r"\d\d", piece.text) and _WHOLE_AMOUNT.fullmatch(word.text):
            return f"{word.text.removesuffix('.')}.{piece.text}"  # raised cents
        return f"{word.text}^{piece.text}" if is_joined or word.text[-1].isdigit() else None
    is_a_value = word.text.endswith(":") and word.style != piece.style
    if is_joined and not is_a_value and (is_raised or abs(rise) < 0.35 * max(word.height, piece.height)):
        return word.text + piece.text
    return None
