"""Evaluations through a server."""

import pytest

import casework
from casework.errors import Forbidden, InputError, NotFound
from support.console import Visitor
from support.desk import ASK_FIRST
from support.scored import READ, REVIEW, Scored, counts
from support.served import Served

pytestmark = pytest.mark.slow


@pytest.fixture
def scored(desk):
    scored = Scored(desk)
    scored.gives(a=1, b=2)
    scored.label(["id", "files", "read.total"], ["a", "a", 1], ["b", "b", 31337], path="input/both.csv")
    desk.steps(READ | {"task": "Read ${case.id} ${case.fields}"}, REVIEW)
    return scored


def test_the_command_and_the_client_upload_the_input_and_the_labels(scored, project):
    both = project.folder / "input/both.csv"
    with Served(project) as server:
        found = server.cli("reviewer", "eval", "batch", "--input", both, "--labels", both, "--min", 0.9)
        with casework.Client(server.url, server.key("author")) as client:
            again = client.evaluate("batch", input=both.parent, labels=both, against=found["id"], limit=1)
            assert [each["by"] for each in client.evaluations("batch")] == ["author", "reviewer"]
            with pytest.raises(InputError, match=r"^labels\.csv: no column 'x'"):
                client.evaluate("batch", input=both.parent, labels=project.write("labels.csv", "id,x\na,1"))
        with casework.Client(server.url, server.key("viewer")) as client:
            assert client.evaluation(found["id"]) == found.json
            with pytest.raises(Forbidden):
                client.evaluate("batch")
        with casework.Client(server.url, server.key("admin", "other")) as client:
            assert client.evaluations() == []
            with pytest.raises(NotFound):
                client.evaluation(found["id"])
        assert server.cli("reviewer", "evals", "resume", found["id"]).code == 1
        looks = [entry for entry in server.cli("admin", "audit", "log").json if entry["by"] == "viewer"]

    assert (found.code, counts(found)) == (1, {"read.total": (1, 2)})
    assert (again["cases"], again["against"]["cases"]) == (1, 1)
    assert "31337" not in str([request.task for request in scored.model.requests])
    assert [entry["action"] for entry in looks] == ["view"]


def test_the_page_says_what_was_refused_for_want_of_an_approval_and_what_falls_short(scored, project):
    project.policy(ASK_FIRST | {"target": "tool:office.lookup"})
    scored.desk.steps({"id": "look", "tool": "office.lookup", "args": {"packet": "37"}, "on_error": "continue"}, READ)
    found = scored.evaluate("--min", 0.9, labels="input/both.csv")

    with Served(project) as server:
        page = Visitor(server, "viewer").read(f"/console/evaluations/{found['id']}")

    assert "2 calls of office.lookup needed an approval" in page
    assert "It is under its minimum. read.total has 1 of 2 right" in page
