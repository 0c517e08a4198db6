"""A case's page shows what other work sent about it."""

from casework.testing import call
from support.console import Visitor
from support.desk import ALLOW
from support.served import Served


def test_a_reminder_that_a_question_sent_shows_on_the_cases_page(desk, project):
    desk.toolset(bind={})
    project.policy(ALLOW, ALLOW | {"target": "tool:cases.get"})
    project.agent("chaser", tools=["cases.get", "office.send"])
    desk.model.on("clerk", "Done.")
    desk.model.on("Chase", call("cases.get", case="37"), call("office.send", packet="37", document="reminder"), "Sent.")
    run = desk.run()["id"]
    project("ask", "chaser", "Chase it.")

    with Served(project) as server:
        page = Visitor(server, "reviewer").read(f"/console/runs/{run}/cases/37")

    assert "Sent about this case 1 Send 37 · reminder" in page
