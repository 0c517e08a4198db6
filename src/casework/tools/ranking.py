"""Search in plain words over a set of texts: BM25 with English stemming, in memory."""

import re
import sqlite3
import threading
import unicodedata
import weakref
from collections.abc import Mapping

from casework.tools.base import Tool

MAX_TERMS = 256

_TOKENIZER = "porter unicode61 remove_diacritics 2"
_TERM = re.compile(r"[^\W_]+(?:[-./][^\W_]+)*")
_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z0-9])(?=[A-Z][a-z])")
_UNSPACED = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]")

# Among a few dozen texts these words are rare enough for BM25 to take them for telling ones.
_FILLER = re.compile(
    "a|about|after|all|already|also|am|an|and|any|are|as|at|be|because|been|before|being|but|by|can|could|did|do|does|"
    "for|from|had|has|have|he|her|here|him|his|i|if|in|into|is|it|its|me|my|of|on|or|our|out|please|s|she|should|so|"
    "some|than|that|the|their|them|then|there|these|they|this|those|to|up|us|was|we|were|will|with|would|yet|you|your|"
    "how|what|when|where|which|who|why"
)

# The verbs that tools of every kind are named with, and how else a person asks for the same.
_VERBS = {
    "get fetch read retrieve": "show view open load see",
    "list": "show browse",
    "search find query": "lookup look",
    "create add": "make new start open",
    "generate compose": "write draft",
    "update edit": "change modify fix correct",
    "delete remove": "drop erase",
    "save store": "record enter",
    "submit send": "",
    "respond reply": "answer",
    "validate verify": "check",
    "upload attach": "",
}


class Index:
    """Texts by key. Any thread may search it."""

    def __init__(self, documents: Mapping[str, str]) -> None:
        self._keys = list(documents)
        self._lock = threading.Lock()
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        weakref.finalize(self, self._db.close)
        with self._db:
            self._db.execute(f"CREATE VIRTUAL TABLE texts USING fts5(text, content='', tokenize='{_TOKENIZER}')")
            rows = enumerate(map(_normal, documents.values()))
            self._db.executemany("INSERT INTO texts (rowid, text) VALUES (?, ?)", rows)

    def search(self, query: str, limit: int) -> list[str]:
        """The keys of the texts that share a word with the query, best first. The query is words, never syntax."""
        words = _words(query)
        if not words or limit <= 0:
            return []
        required = [f'"{word}"' for word in words]
        # These only order the texts that hold a whole word. A word's start joins "decide" to "decision",
        # which the stemmer leaves apart.
        ordering = [f'"{word[:4]}"*' if len(word) > 3 and word.isalpha() else f'"{word}"' for word in words]
        match = f"({' OR '.join(required)}) AND ({' OR '.join(required + ordering)})"
        with self._lock:
            rows = self._db.execute(
                "SELECT rowid FROM texts WHERE texts MATCH ? ORDER BY rank, rowid LIMIT ?",
                (match, min(limit, len(self._keys))),
            ).fetchall()
        return [self._keys[row] for (row,) in rows]


def rank(query: str, documents: Mapping[str, str], limit: int) -> list[str]:
    """Search once. Keep an Index to search the same texts again."""
    return Index(documents).search(query, limit)


def search_text(name: str, tool: Tool) -> str:
    """What a search for a tool looks through."""
    action = set(re.findall(r"[a-z]+", _CAMEL.sub(" ", name.rpartition(".")[2]).lower()))
    verbs = [f"{named} {asked}" for named, asked in _VERBS.items() if action & set(named.split())]
    other_verbs = [verb for verb in dict.fromkeys(" ".join(verbs).split()) if verb not in action]
    text = " ".join([name, tool.description, *tool.schema.get("properties", {}), *other_verbs])
    # `GitHub` and `getPet` are found both whole and by their parts.
    parts = [_CAMEL.sub(" ", word) for word in _TERM.findall(text) if _CAMEL.search(word)]
    return " ".join([text, *parts])


def _normal(text: str) -> str:
    # Chinese and Japanese put no spaces between words, so each character counts as one.
    return _UNSPACED.sub(r" \g<0> ", unicodedata.normalize("NFKC", text)).encode(errors="replace").decode()


def _words(query: str) -> list[str]:
    terms: list[str] = []
    for term in _TERM.findall(_normal(query).lower()):
        # A code such as ICD-10 or E11.9 matches only as a whole.
        terms += [term] if any(map(str.isdigit, term)) else re.split(r"[-./]", term)
    terms = list(dict.fromkeys(terms))
    return ([term for term in terms if not _FILLER.fullmatch(term)] or terms)[:MAX_TERMS]
