"""Fragments into words."""

from collections.abc import Callable
from dataclasses import replace

from casework.documents.formats.pdf.layer import Fragment
from casework.documents.layout import superscripts
from casework.documents.layout.pieces import Piece, around


def words_of(fragments: list[Fragment]) -> list[Piece]:
    # Letters first, since a raised figure may come a digit at a time.
    return [fragment.piece for fragment in _merged(_merged(fragments, _level), _raised)]


def _merged(fragments: list[Fragment], join: Callable[[Piece, Fragment], str | None]) -> list[Fragment]:
    merged: list[Fragment] = []
    run = None
    for fragment in fragments:
        last, piece = merged[-1] if merged else None, fragment.piece
        if (
            last
            and run is not fragment.run
            and not (last.shape or fragment.shape)
            and (text := join(last.piece, fragment))
        ):
            word = last.piece
            box = around([word.box, piece.box]) if word.turn else (word.left, word.top, piece.right, word.bottom)
            joined = replace(word.moved(box), text=text, doubtful=word.doubtful or piece.doubtful)
            merged[-1] = replace(last, piece=joined)
        else:
            merged.append(fragment)
        run = fragment.run
    return merged


def _level(word: Piece, fragment: Fragment) -> str | None:
    """The two as one word, if they stand on one baseline with no space between."""
    piece = fragment.piece
    if word.turn or piece.turn:
        return word.text + piece.text if fragment.is_joined and word.turn == piece.turn else None
    is_a_value = word.text.endswith(":") and word.style != piece.style
    is_level = abs(word.bottom - piece.bottom) < 0.15 * word.height
    return (
        word.text + piece.text if fragment.is_joined and is_level and _abuts(word, piece) and not is_a_value else None
    )


def _raised(word: Piece, fragment: Fragment) -> str | None:
    """The two as one word, if the second is raised or lowered, or follows what was."""
    piece = fragment.piece
    if word.turn or piece.turn or not _abuts(word, piece):
        return None
    rise = (word.bottom - piece.bottom) / (word.height or 1)
    is_tight = fragment.is_joined or abs(piece.left - word.right) < 0.08 * word.height
    if piece.height < 0.88 * word.height and 0.2 < rise < 0.8 and (is_tight or word.text[-1].isdigit()):
        return superscripts.joined(word.text, piece.text)
    return word.text + piece.text if is_tight and word.style == piece.style and abs(rise) < 0.35 else None


def _abuts(word: Piece, piece: Piece) -> bool:
    return -0.4 * word.height < piece.left - word.right < 0.3 * word.height
