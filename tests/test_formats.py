"""What a release stored opens whole in every later one. formats/make_state.py adds a state."""

import json
import lzma
import shutil
import time
from collections import Counter
from datetime import datetime
from pathlib import Path

import pytest

from support.stored import database_file

FORMATS = Path(__file__).parent / "formats"
# Versions lay one form out differently, but citations point into the text that was stored.
BESIDE = "Invoice no. 20417\\nCustomer no. 58802"
FORM_TEXT = {"1": "Invoice no.\\nCustomer no.\\n20417\\n58802", "2": BESIDE, "3": BESIDE, "4": BESIDE}
# Case 11 was purged. Format 1 kept too little of its write to show a person, so its key alone stops the repeat.
ASKED_AGAIN = {"1": [], "2": ["11"], "3": ["11"], "4": ["11"]}


def open_state(project, number):
    stored = FORMATS / number
    facts = json.loads((stored / "state.json").read_text())
    shutil.copytree(stored / "project", project.folder, dirs_exist_ok=True)
    database_file(project).parent.mkdir()
    database_file(project).write_bytes(lzma.decompress((stored / "casework.db.xz").read_bytes()))
    project.env["CASEWORK_KEY"] = facts["key"]
    return stored, facts


@pytest.mark.parametrize("number", sorted({*FORM_TEXT, *(path.parent.name for path in FORMATS.glob("*/state.json"))}))
def test_every_stored_state_opens_verifies_and_goes_on(project, number):
    stored, facts = open_state(project, number)

    verified = project("audit", "verify", "--against", stored / "export.zip")
    assert verified.code == 0, verified
    assert verified["purged"] == 1, verified
    assert project("audit", "verify", stored / "export.zip", "--signer", facts["signer"]).code == 0
    case = project("cases", "show", facts["finished"], "12")
    assert case["outcome"] == "asked"
    assert case["steps"]["work"]["summary"] == "Asked for the bill."
    assert "The note of packet 12." in json.dumps(case["timeline"])

    listed, report = project("cases", "list", "--workflow", "batch").json, project("report", "batch")
    assert (report["cases"], report["purged"]) == (len(listed), 1)
    assert report["outcomes"] == Counter(each["outcome"] for each in listed if each["status"] == "completed")

    [approval] = project("approvals", "list").json
    assert approval["run"] == facts["paused"]
    assert approval["args"] == {"packet": "37", "document": "bill"}
    project("approvals", "approve", approval["id"])
    assert project("runs", "show", facts["paused"])["status"] == "completed"

    assert facts["finished"] in [each["run"] for each in project("cases", "list", "--search", "12").json]
    paused = project("cases", "show", facts["paused"], "37")
    assert FORM_TEXT[number] in json.dumps(paused["timeline"])

    project.policy({"subject": "organization", "target": "tool:office.send", "effect": "allow"})
    refused = project("run", "batch", "--input", "first")
    assert refused.code == 2
    assert facts["finished"] in refused.err
    project("run", "batch", "--input", "first", "--again")
    assert [approval["case"] for approval in project("approvals", "list").json] == ASKED_AGAIN[number]
    assert (project.folder / "sent.txt").read_text() == "37 bill\n"  # 11 and 12 were sent before the upgrade

    answer = project("ask", "assistant", "And now?", "--conversation", facts["conversation"])
    assert answer["answer"] == "I have seen 3 message(s)."
    assert project("audit", "verify").code == 0


@pytest.mark.parametrize("number", ["3", "4"])
def test_stored_corrections_stand_and_stored_reviews_can_be_completed(project, number):
    _, facts = open_state(project, number)

    [review] = (item for item in project("inbox", "list").json if item["kind"] == "review")
    assert review["case"] == "2"
    project("inbox", "complete", review["id"], "--decision", "pay", "--set", "total=130")

    run = project("runs", "show", facts["reviewed"])
    assert run["status"] == "completed"
    assert [case["outcome"] for case in run["cases"]] == ["120", "130"]


def test_a_stored_arrival_keeps_its_keys_deadline_note_and_wait(project, clock):
    _, facts = open_state(project, "4")
    fax = facts["fax"]
    clock.advance(datetime.fromisoformat(fax["due"]).timestamp() + 3600 - time.time())

    assert project("cases", "list", "--search", "M-4471").json == [fax | {"overdue": True}]
    assert "Rang the clinic." in project("cases", "show", fax["run"], fax["id"]).out
    project("arrivals", "poll")
    assert len(project("cases", "list", "--workflow", "faxes").json) == 1

    project("runs", "resume", fax["run"])
    [review] = (item for item in project("inbox", "list").json if item["run"] == fax["run"])
    project("inbox", "complete", review["id"])
    report = project("report", "faxes", "--by", "member")
    assert (report["decided"], report["late"]) == (1, 1)
    assert [each["value"] for each in report["by"]["values"]] == ["M-4471"]


def test_a_stored_evaluation_can_be_read_and_compared_with(project):
    _, facts = open_state(project, "4")

    total = project("evals", "show", facts["evaluation"])["fields"]["read.total"]
    assert (total["labelled"], total["right"]) == (2, 1)

    project.write("workflows/total.py", "def run(args):\n    return {'total': 130}\n")
    again = project("eval", "checked", "--cases-of", facts["evaluation"], "--against", facts["evaluation"])
    assert (again["against"]["better"], again["against"]["worse"]) == (["2"], ["1"])
