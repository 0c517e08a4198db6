"""The work that both runtimes do: one scripted model, one tool and one count of their calls."""

import asyncio
import itertools
import os
import random
import re
from dataclasses import dataclass
from functools import cache

MESSAGE_BYTES = 2048
TALLY = "BENCH_TALLY"
"""Names a file that gains a byte for each call, from whichever process makes it."""
MODEL_CALL, TOOL_CALL = b"m", b"t"


@dataclass(frozen=True)
class Work:
    cases: int = 200
    agents: int = 3
    turns: int = 3
    """Model calls of each agent. All but the last ask for a tool call."""
    concurrency: int = 50
    latency: float = 0
    """Seconds that a model call takes."""
    model_url: str | None = None
    """Where the model is served. Without it, the model runs in the process."""
    rule: dict | None = None
    """A further rule for Casework's policy."""

    @property
    def instructions(self):
        return f"Reply {self.turns} times, each after {self.latency} seconds."

    @property
    def calls(self):
        return self.cases * self.agents * self.turns, self.cases * self.agents * (self.turns - 1)


def _prose():
    """Made-up words at the frequencies of real ones. Repeated text would flatter a store that compresses."""
    chance = random.Random(1)
    letters = "eeeeeetttttaaaaooooiiiinnnssshhhrrrddllcumwfgypbvk"
    words = ["".join(chance.choices(letters, k=chance.randint(2, 9))) for _ in range(5000)]
    return " ".join(chance.choices(words, [1 / rank for rank in range(1, 5001)], k=40_000))


_PROSE, _STARTS = _prose(), itertools.count(0, MESSAGE_BYTES + 1)


def message():
    start = next(_STARTS) % (len(_PROSE) - MESSAGE_BYTES)
    return _PROSE[start : start + MESSAGE_BYTES]


@cache
def _tally():
    return os.open(os.environ[TALLY], os.O_WRONLY | os.O_APPEND)


async def think(instructions, last_call):
    """The model: given the arguments of its last tool call, those of the next one, or its answer."""
    os.write(_tally(), MODEL_CALL)
    turns, latency = re.match(r"Reply (\d+) times, each after (\S+) seconds", instructions).groups()
    await asyncio.sleep(float(latency))
    turn = last_call["turn"] + 1 if last_call else 1
    return {"turn": turn, "note": message()} if turn < int(turns) else message()


async def lookup(turn: int, note: str) -> str:
    """Look a record up."""
    os.write(_tally(), TOOL_CALL)
    return message()
