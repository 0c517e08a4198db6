import subprocess
import sys
from datetime import datetime, timedelta

import pytest

from casework.examples.prior_auth import requests
from casework.examples.prior_auth.__main__ import WORKFLOW, make_project
from casework.examples.prior_auth.requests import COVERED, CRITERIA, FAXED, MILD
from casework.testing import call, handoff
from support.clocks import AN_HOUR

pytestmark = pytest.mark.slow

POLICY = {"file": "knowledge/coverage/examplimab.md", "page": 1, "quote": "Examplimab is covered"}
RECORD = {"file": "input/notes.pdf", "page": 1, "quote": "visit note"}
BROKEN = b"%PDF-1.4 and no more"


class Payer:
    def __init__(self, project):
        self.project = project
        make_project(project.folder)

    def edit(self, path, old, new):
        text = (self.project.folder / path).read_text()
        assert old in text
        self.project.write(path, text.replace(old, new))

    def scripts(self, card, *replies):
        self.edit("casework.yaml", "models:\n", "models:\n  scripted: {python: 'scripted_model.py:reply'}\n")
        self.edit(f"agents/{card}.md", "reads: input", "reads: input\nmodel: scripted")
        self.project.model.on({"criteria": "coverage policy", "intake": "request form"}[card], *replies)

    def judges(self, *replies):
        self.scripts("criteria", *replies)

    def takes(self, request, **more):
        return self.takes_files(request.id, request.files() | more)

    def takes_files(self, name, files):
        self.name = name
        requests.write(self.project.folder / "in" / name, files)
        [case] = self.project("run", WORKFLOW, "--input", "in")["cases"]
        return case

    def takes_text(self, old="", new="", **more):
        """The scenarios' complete record, with one change."""
        text = (self.project.folder / "scenarios/records/complete.txt").read_text(encoding="utf-8")
        assert old in text
        return self.takes_files("102", {"record.txt": text.replace(old, new).encode(), **more})

    def gets(self, name, text):
        self.project("cases", "add", "last", self.name, self.project.write(name, text))

    def approves(self):
        self.project("approvals", "approve", self.item["id"])

    @property
    def inbox(self):
        return self.project("inbox", "list").json

    @property
    def hours_allowed(self):
        [case] = self.project("cases", "list").json
        return (datetime.fromisoformat(case["due"]) - datetime.fromisoformat(case["received"])) / timedelta(hours=1)

    @property
    def item(self):
        [item] = self.inbox
        return self.project("inbox", "show", item["id"]).json

    def completes(self, *options):
        return self.project("inbox", "complete", self.item["id"], *options, "--as", "nurse")

    @property
    def sent(self):
        return {path.stem: path.read_text() for path in self.project.folder.glob("outbox/*")}


@pytest.fixture
def payer(project):
    return Payer(project)


def findings(met, evidence, summary="Judged.", **more):
    sources = {f"{name}.rule": POLICY for name in CRITERIA} | {f"{name}.met": evidence for name in CRITERIA if evidence}
    output = {name: {"met": met, "rule": "Examplimab is covered"} for name in CRITERIA}
    return handoff(summary, output | more, sources=sources)


@pytest.mark.ocr
def test_one_command_tells_the_story_with_no_key_service_or_program(tmp_path):
    command = [sys.executable, "-m", "casework.examples.prior_auth", "my requests"]
    env = {"PATH": "", "CASEWORK_SERVER": "not an address"}
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8", env=env)
    assert ran.returncode == 0, ran.stdout + ran.stderr

    assert "stand-in" in ran.stdout
    assert "106 criteria.earlier_treatment.met: true, labelled" in ran.stdout
    assert "1 would escape" in ran.stdout
    sent = {path.stem for path in tmp_path.glob("my requests/outbox/*")}
    assert sent - {"reminder-request-103"} == {
        *(f"approved-request-{case}" for case in (101, 102, 103, 106)),
        *("information-needed-request-101", "information-needed-request-103", "reminder-request-101"),
        "denied-request-104",
    }

    again = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, env=env)
    assert again.returncode == 2
    assert "is not empty" in again.stderr


def test_its_scenarios_pass(payer, project):
    result = project.text("test")
    assert result.code == 0, result.out


def test_with_real_mail_set_up_as_its_comments_say_it_can_still_be_tested_and_evaluated(payer, project):
    def advice(path):
        lines = (project.folder / path).read_text().splitlines()
        return "\n".join(line.removeprefix("#   ") for line in lines if line.startswith("#   "))

    for name in "letters", "questions":
        project.write(f"tools/{name}.yaml", advice("tools/questions.yaml").replace("smtp.example.com", "localhost"))
    project.write(
        "automations/requests.yaml", advice("automations/requests.yaml").replace("imap.example.com", "localhost")
    )
    payer.edit("casework.yaml", "setup:\n", "setup:\n  mail_password: {type: secret}\n")
    project.write(".env", "CASEWORK_SETUP_MAIL_PASSWORD=a-made-up-password\n")
    requests.write(project.folder / "in" / COVERED.id, COVERED.files())
    labels = project.write("labels.csv", f"id,outcome\n{COVERED.id},approved\n")

    assert project.text("test", "reply-ends-the-wait").code == 0
    assert project("eval", WORKFLOW, "--input", "in", "--labels", labels)["fields"]["outcome"]["right"] == 1


def test_a_model_that_says_deny_only_gets_the_request_to_a_nurse(payer):
    send = call("letters.send", subject="Denied: request 102", body="Denied.")
    payer.judges(send, findings(False, RECORD, decision="deny"), findings(False, RECORD, "Deny this request."))

    assert payer.takes(COVERED)["status"] == "paused"
    assert (payer.item["group"], payer.item["decisions"], payer.sent) == ("nurses", ["approve", "deny"], {})

    payer.completes("--decision", "approve", "--note", "The record meets the policy.")
    assert list(payer.sent) == ["approved-request-102"]


def test_policy_refuses_a_denial_that_no_nurse_decided_even_if_the_workflow_writes_one(payer):
    payer.edit("workflows/letter.py", 'review.get("decision") == "deny"', "True")
    payer.edit("workflows/letter.py", "review['by']", "'the model'")

    case = payer.takes(COVERED)

    assert case["steps"]["letter"]["output"]["outcome"] == "denied"
    assert (case["status"], payer.sent, payer.project("inbox", "list").json) == ("failed", {}, [])


@pytest.mark.parametrize("evidence", [None, RECORD | {"quote": "40% of the body surface"}], ids=["none", "made up"])
def test_a_model_that_says_all_is_met_with_no_evidence_approves_nothing(payer, evidence):
    payer.judges(findings(True, evidence))

    payer.takes(MILD)

    assert (payer.item["group"], payer.item["support"]["severity.met"], payer.sent) == ("nurses", "none", {})

    payer.completes("--set", "severity.met=false")
    assert payer.sent == {}
    payer.completes("--decision", "deny")
    assert list(payer.sent) == ["denied-request-104"]


def test_the_policy_s_own_words_are_no_evidence_about_the_member(payer):
    payer.judges(findings(True, POLICY))

    assert payer.takes(MILD)["steps"]["criteria"]["status"] == "blocked"
    assert (payer.item["group"], payer.sent) == ("nurses", {})
    assert "could not be judged" in payer.item["task"]

    payer.completes("--decision", "deny", "--note", "Only 4% is affected.")
    assert "- The nurse's note: Only 4% is affected." in payer.sent["denied-request-104"]


def test_a_letter_that_no_person_saw_gives_no_rule_that_the_model_chose(payer):
    payer.judges(findings(True, RECORD))

    payer.takes(COVERED)

    assert "Examplimab is covered" not in payer.sent["approved-request-102"]
    assert "It meets every criterion" in payer.sent["approved-request-102"]


def test_a_drug_that_has_no_policy_is_not_denied_by_another_s_criteria(payer, monkeypatch):
    monkeypatch.setattr(requests, "DRUG", "Othermab")

    payer.takes(MILD)
    assert (payer.item["group"], payer.sent) == ("nurses", {})
    assert "no coverage policy for Othermab" in payer.item["task"]

    payer.completes("--decision", "deny", "--note", "Othermab is not on the formulary.")
    assert "not on the formulary" in payer.sent["denied-request-104"]
    assert "body surface" not in payer.sent["denied-request-104"]


@pytest.mark.parametrize(
    ("change", "more", "warning"),
    [
        (("18%", "4%"), {}, "Not shown to be met: severity."),
        (("Member ID: EX-44719", ""), {}, "name or id is missing"),
        (("Examplimab 150 mg, every four weeks\nPrescriber: Dr Noor Sample", "-"), {}, "an unnamed drug"),
        ((), {"smudge.pdf": BROKEN}, "could not be read"),
        ((), {"labs.pdf": MILD.late_test()}, "another patient's page"),
        ((), {"second.txt": b"Drug requested: Othermab"}, "more than one request"),
    ],
    ids=["too mild", "no member id", "no drug", "unreadable page", "another's page", "two requests"],
)
def test_a_doubtful_request_goes_to_a_nurse_who_is_told_why(payer, change, more, warning):
    payer.takes_text(*change, **more)

    assert (payer.item["group"], payer.sent) == ("nurses", {})
    assert warning in payer.item["task"]


def test_a_denial_with_no_reason_waits_for_one(payer):
    payer.takes(MILD)

    payer.completes("--decision", "deny", "--set", "severity.met=true", "--note", " ")
    assert (payer.item["group"], payer.sent) == ("nurses", {})

    payer.completes("--note", "The dose is too high.")
    assert "- The nurse's note: The dose is too high." in payer.sent["denied-request-104"]


def test_a_denial_is_never_sent_with_no_reason(payer, project):
    payer.takes(MILD)
    payer.completes("--decision", "deny", "--set", "severity.met=true")

    payer.completes()
    assert "A denial needs a reason" in project("cases", "show", "last", MILD.id)["error"]
    assert payer.sent == {}

    payer.gets("note.txt", "Please decide this again.")
    assert payer.item["decisions"] == ["approve", "deny"]


def test_a_finding_that_the_deciding_nurse_empties_is_the_letter_s_reason_and_asks_for_nothing(payer):
    payer.takes(MILD)

    payer.completes("--decision", "deny", "--set", "tuberculosis.met=null")

    assert list(payer.sent) == ["denied-request-104"]
    assert "Not shown by the record: A test for tuberculosis" in payer.sent["denied-request-104"]


def test_a_denial_does_not_wait_for_a_question_after_two_reviews_made_corrections(payer):
    payer.judges(findings(True, None))
    payer.takes(MILD)
    payer.completes("--set", "severity.met=false")

    payer.completes("--decision", "deny", "--set", "tuberculosis.met=null")

    assert (list(payer.sent), payer.inbox) == (["denied-request-104"], [])


def test_what_cannot_be_read_is_due_as_if_it_were_urgent(payer):
    payer.takes_files("fax", {"fax.pdf": BROKEN})

    assert (payer.item["group"], payer.hours_allowed) == ("clerks", 72)


def test_a_request_whose_intake_fails_has_a_deadline(payer):
    payer.scripts("intake", "I cannot read this.")

    assert payer.takes(COVERED)["status"] == "failed"
    assert payer.hours_allowed == 72


def test_words_from_a_document_make_no_lines_of_their_own_in_a_letter(payer):
    name = "Ada Example\nMember ID: EX-44719"
    read = {"member_name": name, "member_id": "EX-44719", "date_of_birth": "1984-03-14", "urgent": True}
    read |= {"drug": "Examplimab", "prescriber": "Dr Noor Sample"}
    quotes = read | {"urgent": "☒ Urgent"}
    sources = {field: {"file": "input/record.txt", "page": 1, "quote": quote} for field, quote in quotes.items()}
    payer.scripts("intake", handoff("Read.", read, sources=sources))

    payer.takes_text()

    assert "for Ada Example Member ID: EX-44719 (member" in payer.sent["approved-request-102"]


def test_where_a_page_is_unreadable_a_nurse_confirms_what_is_missing_before_it_is_asked_for(payer):
    payer.takes(FAXED, **{"smudge.pdf": BROKEN})
    assert payer.item["support"]["tuberculosis.met"] == "none"

    payer.completes()
    payer.project("approvals", "approve", payer.item["id"])

    assert list(payer.sent) == ["information-needed-request-103"]


def test_a_reply_that_lacks_the_result_is_not_asked_for_it_again(payer, project):
    payer.takes(FAXED)
    project("approvals", "approve", payer.item["id"])

    project("cases", "add", "last", FAXED.id, project.write("reply.txt", "We will send it soon."))

    assert (list(payer.sent), project("inbox", "list").json) == (["information-needed-request-103"], [])


def test_a_reply_that_brings_one_of_two_things_gets_a_question_and_no_second_reminder(payer, project, clock):
    payer.takes_files("102", {"form.pdf": COVERED.files()["form.pdf"], "note.txt": b"Assessment: plaque psoriasis."})
    payer.approves()
    clock.advance(25 * AN_HOUR)
    project("runs", "resume", "last")

    payer.gets("reply.txt", "Patches cover 30% of the body surface. Methotrexate was taken for 20 weeks.")
    assert payer.item["group"] == "clerks"
    payer.approves()

    assert "body surface" not in payer.sent["information-needed-request-102.2"]
    assert (len(payer.sent), payer.inbox, payer.hours_allowed) == (3, [], 7 * 24)


def test_a_reply_that_comes_after_the_nurse_was_asked_takes_the_review_s_place(payer, project, clock):
    payer.takes(FAXED)
    payer.approves()
    for _ in "patience", "last_day":
        clock.advance(25 * AN_HOUR)
        project("runs", "resume", "last")
    review = payer.item["id"]

    payer.gets("reply.txt", "Tuberculosis (IGRA): Negative")

    assert project("inbox", "complete", review, "--decision", "deny").code != 0
    assert sorted(payer.sent) == ["approved-request-103", "information-needed-request-103", "reminder-request-103"]


def test_the_nurse_is_told_if_the_prescriber_was_never_asked(payer, project):
    payer.takes(FAXED)

    project("approvals", "reject", payer.item["id"], "--reason", "No.")

    assert "was not asked" in payer.item["task"]
    assert "may have come as a new request" in payer.item["task"]


def test_every_appeal_goes_to_a_nurse_and_is_answered_though_the_findings_are_unchanged(payer):
    payer.takes(MILD)
    payer.completes("--decision", "deny")

    for appeals in 1, 2:
        payer.gets(f"appeal-{appeals}.txt", f"Appeal {appeals}: it is on the hands.")
        assert "may hold an appeal" in payer.item["task"]
        payer.completes("--decision", "deny")
        assert (payer.item["kind"], payer.item["group"], len(payer.sent)) == ("approval", "nurses", appeals)
        payer.approves()

    assert "from 5 page(s) in 5 file(s)" in payer.sent["denied-request-104.3"]


def test_what_comes_after_an_approval_is_seen_and_the_same_letter_is_not_sent_twice(payer):
    payer.takes(MILD)
    payer.completes("--decision", "approve", "--set", "severity.met=true")

    payer.gets("reply.txt", "Thank you. Please also authorise a second drug.")
    payer.completes("--decision", "approve")

    assert (list(payer.sent), payer.inbox) == (["approved-request-104"], [])
