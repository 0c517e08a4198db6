"""The prior-authorisation example from arrival to evaluation, with real mail servers in place of its folders."""

from datetime import datetime

import pytest
import yaml

from casework.examples.prior_auth.__main__ import CORRECTION, WORKFLOW, make_project
from casework.examples.prior_auth.requests import FAXED, STORY
from support.clocks import AN_HOUR, eventually
from support.mails import DOCTOR, mail

pytestmark = [pytest.mark.process, pytest.mark.ocr]

BETTER = """
# A stand-in that knows the policy's exception for a side effect.
from prior_auth_stand_in import reply as plain


def reply(request):
    [call] = plain(request)
    if "earlier_treatment" in call.args.get("output", ()) and "harmed" in request.messages[0].text:
        call.args["output"]["earlier_treatment"]["met"] = True
    return [call]
"""


@pytest.fixture
def payer(room, project):
    """The example, with the changes that its manual gives for real mail."""
    secrets = yaml.safe_load((project.folder / "casework.yaml").read_text())["setup"]
    make_project(project.folder)
    settings = yaml.safe_load((project.folder / "casework.yaml").read_text())
    settings["setup"] |= secrets
    settings["models"]["better"] = {"python": "better.py:reply"}
    project.write("casework.yaml", settings)
    project.write("better.py", BETTER)
    sending = project.folder / "tools/mail.yaml"
    comment = (project.folder / "tools/questions.yaml").read_text().splitlines()
    advised = yaml.safe_load("\n".join(line.removeprefix("#   ") for line in comment if line.startswith("#   ")))
    for name in "questions", "letters":
        project.write(f"tools/{name}.yaml", yaml.safe_load(sending.read_text()) | {"bind": advised["bind"]})
    for path in sending, project.folder / "workflows/requests.yaml", project.folder / "automations/requests.yaml":
        path.unlink()
    room.automation(workflow=WORKFLOW)
    return room


def hours_allowed(case):
    return (datetime.fromisoformat(case["due"]) - datetime.fromisoformat(case["received"])).total_seconds() / AN_HOUR


def test_a_request_goes_from_its_mail_to_a_letter_and_its_correction_scores_the_next_model(payer, project, clock):
    def sent(subject):
        found = eventually(lambda: [one for one in payer.smtp.sent if one.message["Subject"].startswith(subject)])
        return found[-1].message

    def inbox(count):
        return eventually(lambda: len(items := server.cli("admin", "inbox", "list").json) == count and items)

    with payer.served() as server:
        server.key("reviewer", name="clerk", groups=["clerks"])
        server.key("reviewer", name="nurse", groups=["nurses"])

        # Two requests arrive. The scan with Urgent ticked by hand is due sooner.
        urgent, standard = payer.take(mail(files=STORY.files()), mail(files=FAXED.files()))
        asks = {item["run"]: item["id"] for item in inbox(2)}
        assert [hours_allowed(payer.case(arrival)) for arrival in (urgent, standard)] == [72, 7 * 24]

        # Each lacks a lab result, which is asked for only once a clerk approves.
        assert payer.smtp.sent == []
        server.cli("reviewer", "approvals", "approve", asks[urgent["run"]], name="clerk")
        question = sent("Information needed")
        assert question["To"] == DOCTOR
        assert "tuberculosis" in question.get_content()

        # A day later it is reminded.
        eventually(lambda: payer.case(urgent)["steps"].get("patience", {}).get("status") == "paused")
        assert len(payer.smtp.sent) == 1
        clock.advance(25 * AN_HOUR)
        reminder = sent("Reminder")

        # The reply joins its case by its headers, and a fax joins the other by its keys.
        [reply] = payer.take(mail("Re: Reminder", files={"result.pdf": STORY.late_test()}, answers=reminder))
        assert (reply["status"], reply["case"]) == ("joined", urgent["case"])
        [fax] = payer.take(mail("Fax", files={"fax.pdf": FAXED.late_test()}, From="gateway@fax.example"))
        assert payer.ended(fax)["outcome"] == "attached"
        assert payer.ended(standard, revision=2)["outcome"] == "approved"
        assert sent("Approved")["To"] == DOCTOR

        # The model finds a criterion unmet, so a nurse sees each finding with its sources, corrects one, and decides.
        [item] = inbox(1)
        review = server.cli("reviewer", "inbox", "show", item["id"], name="nurse").json
        assert review["output"]["earlier_treatment"]["met"] is False
        assert "harmed the liver" in review["sources"]["earlier_treatment.met"]["quote"]
        assert review["sources"]["earlier_treatment.rule"]["file"] == "knowledge/coverage/examplimab.md"
        decide = ("inbox", "complete", item["id"], "--decision", "approve", *CORRECTION)
        assert server.cli("reviewer", *decide, name="clerk").code != 0
        assert server.cli("reviewer", *decide, name="nurse").code == 0
        case = payer.ended(urgent, revision=2)
        assert (case["outcome"], hours_allowed(case)) == ("approved", 72)
        letter = sent("Approved").get_content()
        assert f"for {STORY.member} (member {STORY.member_id}) is approved" in letter
        assert "- Met: Methotrexate was taken for at least 12 weeks" in letter

        report = server.cli("admin", "report", WORKFLOW).json
        assert (report["outcomes"], report["overdue"]) == ({"approved": 2}, 0)
        assert report["corrected"] == {"criteria.earlier_treatment.met": 1}

        # Her correction is a label, which the model as it stands gets wrong and a better one right.
        before = server.cli("admin", "eval", WORKFLOW).json
        assert before["fields"]["criteria.earlier_treatment.met"]["right"] == 0
        after = server.cli("admin", "eval", WORKFLOW, "--model", "better", "--against", before["id"]).json
        assert (len(after["against"]["better"]), after["against"]["worse"]) == (1, [])
        assert len(payer.smtp.sent) == 4
