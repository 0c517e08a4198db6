"""Measures Casework's speed and size, against LangGraph where both can do the work. See docs/performance.md.

Postgres is the server in CASEWORK_BENCH_POSTGRES, or else one that is started from the system's programs.
"""

import argparse
import os
import platform
import sys
import time
from contextlib import ExitStack
from functools import cache
from importlib.metadata import version
from pathlib import Path

import measures
from rows import Skipped

sys.path.append(str(Path(__file__).parents[2] / "tests"))

from support import postgres

MEASURES = {each.__name__: each for each in measures.USUAL + measures.LONG}
USUAL = [each.__name__ for each in measures.USUAL]


def arguments():
    listed = (f"  {name:10}{each.__doc__}{'' if name in USUAL else ' *'}" for name, each in MEASURES.items())
    parser = argparse.ArgumentParser(
        prog="make bench ARGS=",
        description=__doc__,
        epilog="\n".join(["measures (* only by name, or with `all`):", *listed]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="MEASURE", default=USUAL)
    parser.add_argument("--runs", type=int, default=3, help="how many runs each median is of")
    options = parser.parse_args()
    options.names = list(MEASURES) if options.names == ["all"] else options.names
    if options.runs < 1 or not MEASURES.keys() >= set(options.names):
        parser.error(f"choose from {', '.join(MEASURES)} or all, with at least one run")
    return options


def main(stack):
    @cache
    def postgres_url():
        if url := os.environ.get("CASEWORK_BENCH_POSTGRES"):
            return url
        if postgres.programs() is None:
            raise Skipped("Set CASEWORK_BENCH_POSTGRES, or install Postgres's server programs.")
        return stack.enter_context(postgres.Postgres()).url

    options = arguments()
    options.postgres = postgres_url
    print(
        f"Casework {version('casework')}, LangGraph {version('langgraph')}, Python {platform.python_version()}, "
        f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}, medians of {options.runs}"
    )
    for name in options.names:
        print(f"\n{name}: {MEASURES[name].__doc__}", flush=True)
        started = time.monotonic()
        try:
            for row in MEASURES[name](options):
                verdict = f"   reach: {row.reach}, {'met' if row.met else 'MISSED'}" if row.reach else ""
                print(f"  {row.what + ':':34} {row.figure}{verdict}", flush=True)
            print(f"  (took {time.monotonic() - started:.0f} s)")
        except Skipped as reason:
            print(f"  Skipped. {reason}")


with ExitStack() as stack:
    main(stack)
