"""Runs `casework eval` with a real model over labelled receipts and invoices, and prints what it says.

The folder holds `receipts`, with a `labels.csv` (id, files, company, date, total), and `invoices`, with a .json beside
each .pdf (issuer, invoice_number, date, amount). Only the documents are staged as the input.
"""

import argparse
import csv
import json
import os
import shutil
import subprocess
import sys
import tempfile
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path

PROJECT = Path(__file__).parent / "project"
URL = "http://127.0.0.1:8089/v1"


class CannotRun(Exception):
    pass


def receipts(folder):
    with (folder / "labels.csv").open(encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            yield row["id"], folder / row["files"], {name: row[name] for name in ("company", "date", "total")}


def invoices(folder):
    for document in sorted(path for path in folder.iterdir() if path.suffix == ".pdf"):
        [row] = json.loads(document.with_suffix(".json").read_text(encoding="utf-8"))
        yield document.stem, document, {name: row.get(name) for name in ("issuer", "invoice_number", "date", "amount")}


WORKFLOWS = {"receipts": receipts, "invoices": invoices}


def measure(folder=None, url=None, only=None, limit=None, keep=None):
    """Evaluate each workflow, and give the highest exit code. Raises CannotRun."""
    names = [only] if only else list(WORKFLOWS)
    with prepared(PROJECT, folder, url, keep) as (project, samples):
        for name in names:
            stage(project, name, samples / name)
        more = ["--limit", limit] if limit else []
        return max(evaluate(project, name, f"input/{name}", f"{name}.jsonl", *more) for name in names)


@contextmanager
def prepared(template, folder, url, keep):
    """A copy of a project that uses the model at `url`, and the folder of samples."""
    url = url or os.environ.get("CASEWORK_TEST_LIVE_MODEL") or URL
    if not (folder := folder or os.environ.get("CASEWORK_TEST_SAMPLES")):
        raise CannotRun("Name the folder of samples, or set CASEWORK_TEST_SAMPLES.")
    require_model(url)
    with tempfile.TemporaryDirectory() as scratch:
        project = shutil.copytree(template, Path(keep or scratch).absolute(), dirs_exist_ok=True)
        (project / ".env").write_text(f"CASEWORK_SETUP_URL={url}\n")
        yield project, Path(folder)


def require_model(url):
    """A run would wait for it without limit."""
    try:
        urllib.request.urlopen(f"{url.rstrip('/')}/models", timeout=30).close()
    except urllib.error.HTTPError:
        pass
    except (OSError, ValueError) as error:
        raise CannotRun(f"No model answers at {url}: {error}") from None


def stage(project, workflow, folder):
    """Write WORKFLOW.jsonl and input/WORKFLOW. A document is renamed, since its own name may tell a label."""
    try:
        with (project / f"{workflow}.jsonl").open("w") as labels:
            for name, document, fields in WORKFLOWS[workflow](folder):
                case = project / "input" / workflow / name
                case.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(document, case / f"{workflow.removesuffix('s')}{document.suffix}")
                print(json.dumps({"id": name} | {f"read.{field}": fields[field] for field in fields}), file=labels)
    except (OSError, ValueError, KeyError) as error:
        raise CannotRun(f"The {workflow} in {folder} cannot be read: {error!r}") from None


def evaluate(project, workflow, source, labels, *more):
    env = {name: value for name, value in os.environ.items() if not name.startswith("CASEWORK_")}
    command = [sys.executable, "-m", "casework", "eval", workflow, "--all", "--input", source, "--labels", labels]
    return subprocess.run([*command, *more], cwd=project, env=env).returncode


def command_line(description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", help="by default CASEWORK_TEST_SAMPLES")
    parser.add_argument("--url", help=f"by default CASEWORK_TEST_LIVE_MODEL, or else {URL}")
    parser.add_argument("--keep", metavar="DIR", help="keep the project here, for `casework -C DIR evals show|resume`")
    return parser


def run(parser, measure):
    try:
        sys.exit(measure(**vars(parser.parse_args())))
    except CannotRun as error:
        parser.error(str(error))


if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("--only", choices=list(WORKFLOWS))
    parser.add_argument("--limit", metavar="N", help="try only the first N documents of each kind")
    run(parser, measure)
