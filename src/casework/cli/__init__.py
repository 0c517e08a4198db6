"""The command line: parse, call the service, show. Commands import the service as they run, so help is quick."""

import sys


def main() -> None:
    from casework.cli.app import run

    sys.exit(run(sys.argv[1:]))
