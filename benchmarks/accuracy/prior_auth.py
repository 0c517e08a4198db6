"""Runs `casework eval` with a real model on the prior-authorisation example's intake card, unchanged.

The folder holds `prior-auth`, with six fictitious requests on real payers' forms, from
Azure-Samples/autoauth-solution-accelerator (MIT). They are three patients, each twice. `prior-auth/labels.csv`, beside
this file, is model-labelled from pictures of the forms. The forms of 004a and 004b have no Urgent box.
"""

import shutil
from importlib.resources import files
from pathlib import Path

from evaluate import CannotRun, command_line, evaluate, prepared, run

PROJECT = Path(__file__).parent / "prior-auth"
CARD = files("casework.examples.prior_auth") / "project/agents/intake.md"
REQUESTS = ("001a", "001b", "003a", "003b", "004a", "004b")
FORM = "pa_form.pdf"


def measure(folder=None, url=None, form_only=False, keep=None):
    """Evaluate the card, and give the exit code. Raises CannotRun."""
    with prepared(PROJECT, folder, url, keep) as (project, samples):
        (project / "agents").mkdir(exist_ok=True)
        (project / "agents/intake.md").write_bytes(CARD.read_bytes())
        source = project / ("forms" if form_only else "requests")
        for name in REQUESTS:
            stage(samples / "prior-auth" / name, source / name, form_only)
        return evaluate(project, "requests", source, "labels.csv")


def stage(request, case, form_only):
    """Pages are shown in the order of their files' names, so the form is renamed to come first."""
    if not (request / FORM).is_file():
        raise CannotRun(f"{request} has no {FORM}.")
    case.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(request / FORM, case / "1-form.pdf")
    for document in request.glob("*.pdf"):
        if not form_only and document.name != FORM:
            shutil.copyfile(document, case / document.name)


if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("--form-only", action="store_true", help="leave out the notes and labs: about half the text")
    run(parser, measure)
