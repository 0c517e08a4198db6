"""Search in plain words over a set of texts: BM25 with English stemming, in memory."""

import re
import sqlite3
import threading
import unicodedata
import weakref
from collections.abc import Iterator, Mapping

from casework.tools.base import Tool
from casework.values import Json

MAX_TERMS = 256

_TERM = re.compile(r"[^\W_]+(?:[-./][^\W_]+)*")
_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z0-9])(?=[A-Z][a-z])")
_UNSPACED = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]")


class Index:
    """Texts by key. Any thread may search it."""

    def __init__(self, documents: Mapping[str, str]) -> None:
        self._keys = list(documents)
        self._lock = threading.Lock()
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        weakref.finalize(self, self._db.close)
        with self._db:
            self._db.execute(
                "CREATE VIRTUAL TABLE texts USING fts5(text, content='', tokenize='porter unicode61 remove_diacritics 2')"
            )
            rows = enumerate(map(_normal, documents.values()))
            self._db.executemany("INSERT INTO texts (rowid, text) VALUES (?, ?)", rows)

    def search(self, query: str, limit: int) -> list[str]:
        """The keys of the texts that share a word with the query, best first. The query is words, never syntax."""
        terms = _terms(query)
        if not terms or limit <= 0:
            return []
        with self._lock:
            rows = self._db.execute(
                "SELECT rowid FROM texts WHERE texts MATCH ? ORDER BY rank, rowid LIMIT ?",
                (" OR ".join(f'"{term}"' for term in terms), min(limit, len(self._keys))),
            ).fetchall()
        return [self._keys[row] for (row,) in rows]


def rank(query: str, documents: Mapping[str, str], limit: int) -> list[str]:
    """Search once. Keep an Index to search the same texts again."""
    return Index(documents).search(query, limit)


def search_text(name: str, tool: Tool) -> str:
    """What a search for a tool looks through."""
    return _CAMEL.sub(" ", " ".join([name, tool.description, *_schema_words(tool.schema)]))


def _schema_words(schema: Json) -> Iterator[str]:
    yield from schema.get("properties", {})


def _normal(text: str) -> str:
    # Chinese and Japanese put no spaces between words, so each character counts as one.
    return _UNSPACED.sub(r" \g<0> ", unicodedata.normalize("NFKC", text)).encode(errors="replace").decode()


def _terms(query: str) -> list[str]:
    terms: list[str] = []
    for term in _TERM.findall(_normal(query).lower()):
        # A code such as ICD-10 or E11.9 matches only as a whole.
        terms += [term] if any(map(str.isdigit, term)) else re.split(r"[-./]", term)
    return list(dict.fromkeys(terms))[:MAX_TERMS]
