"""Guarantee 39: no agent, expression or tool can see a label."""

import shutil

import pytest

from casework.testing import call, handoff
from support.desk import ALLOW
from support.scored import BILL, READ, REVIEW, counts

SECRET = "Zebulon Quill"
LABELS = f"id,read.payee,outcome\na,{SECRET},{SECRET}\n"
BOTH = f"id,files,region,read.payee,outcome\na,a,north,{SECRET},{SECRET}\n"
CASES = ALLOW | {"target": "tool:cases.*"}


@pytest.fixture
def prying(scored, project):
    """Its agent is given every page and all that expressions see, and it searches and lists its files."""
    scored.gives(a=1)
    project.agent("reader", output=BILL, reads="input", tools=["files.*"])
    project.write("workflows/echo.py", "def run(args):\n    return args\n")
    scope = {name: f"${{{name}}}" for name in ("case", "params", "steps", "run", "user")}
    echo = {"id": "echo", "script": "echo.py", "args": scope}
    scored.desk.steps(echo, READ | {"task": "Read ${steps.echo.output}"}, outcome="'done'")
    project.model.on("reader", [call("files.list"), call("files.search", query="Quill")], handoff(output={"total": 1}))
    return scored


def seen(scored):
    return str([(request.instructions, request.messages) for request in scored.model.requests])


@pytest.mark.parametrize(
    ("files", "source", "labels"),
    [
        ({"labels.csv": LABELS}, "input", "labels.csv"),
        ({"input/labels.csv": LABELS}, "input", "input/labels.csv"),
        ({"input/labels.txt": LABELS}, "input", "input/labels.txt"),
        ({"input/a/labels.csv": LABELS}, "input", "input/a/labels.csv"),
        ({"labels.csv": LABELS, "input/a/old.tsv": LABELS.replace(",", "\t")}, "input", "labels.csv"),
        ({"input/labels.csv": LABELS, "input/list.csv": "id,files\na,a\n"}, "input", "input/labels.csv"),
        ({"input/labels.csv": LABELS, "input/list.csv": "id,files\na,.\n"}, "input/list.csv", "input/labels.csv"),
        ({"input/labels.csv": LABELS}, "input.zip", "input/labels.csv"),
        ({"input/both.csv": BOTH}, "input/both.csv", "input/both.csv"),
        ({"input/both.csv": BOTH}, "input", "input/both.csv"),
        ({"input/both.csv": BOTH, "labels.csv": LABELS}, "input", "labels.csv"),
    ],
)
def test_no_label_reaches_an_agent_an_expression_or_a_tool(prying, project, files, source, labels):
    for path, text in files.items():
        project.write(path, text)
    shutil.make_archive(project.folder / "input", "zip", project.folder / "input")

    found = prying.evaluate(source=source, labels=labels)

    assert (found["cases"], found["failed"], found["wrong"][0]["label"]) == (1, 0, SECRET)
    assert "comes to 10" in seen(prying) and ("north" in seen(prying)) == ("input/both.csv" in files)
    assert "Zebulon" not in seen(prying)
    assert "Zebulon" not in project("cases", "show", found["id"], "a").out + project("runs", "show", "last").out
    assert project("runs", "export", "last", "--to", project.folder / "cases.csv").code == 0
    assert "Zebulon" not in (project.folder / "cases.csv").read_text()
    assert [file for file in (project.folder / ".casework").iterdir() if b"Zebulon" in file.read_bytes()] == []


def test_labels_that_would_be_seen_are_refused(prying, project):
    project.write("input/both.csv", BOTH.replace("outcome", "outcom"))
    assert "Did you mean 'outcome'?" in prying.evaluate(labels="input/both.csv").err
    project.write("input/both.csv", f"id,read.payee,remarks\na,{SECRET},It is {SECRET}\n")
    assert "no column 'remarks'" in prying.evaluate(labels="input/both.csv").err
    project.write("input/both.csv", BOTH)
    prying.desk.steps(READ, outcome="'done'", fields={"outcome": {}})
    assert "both a field of the workflow and a column of labels" in prying.evaluate(labels="input/both.csv").err
    project.write("knowledge/guide/answers.csv", LABELS)
    assert "knowledge/guide/answers.csv holds labels" in prying.evaluate(labels="input/both.csv").err
    assert prying.model.requests == []


def test_no_correction_reaches_an_evaluation_from_the_real_case(scored, project):
    """Not through `cases.*`, nor a write that the real case sent under the same key, nor the review."""
    scored.gives(a={"payee": "Ann"})
    scored.desk.toolset(key={"send": "${case.id}"}, bind={"send": {"packet": "${case.id}"}})
    project.policy(ALLOW, CASES)
    project.agent("looker", tools=["cases.get", "cases.find"])
    project.model.on("looker", [call("cases.get", case="a"), call("cases.find")], "Looked.")
    send = {"id": "pay", "tool": "office.send", "args": {"document": "bill"}}
    then = {"id": "then", "agent": "looker", "task": "${steps}"}
    batch = {
        "id": "packets",
        "for_each": "input",
        "outcome": "steps.read.output.payee",
        "steps": [READ, REVIEW, send, then],
    }
    project.workflow("batch", {"id": "before", "agent": "looker"}, batch)
    scored.review({"a": [f'payee="{SECRET}"']})
    scored.model.requests.clear()

    found = project("eval", "batch")

    assert counts(found)["read.payee"] == (0, 1)
    assert "Zebulon" not in seen(scored)
    assert "was not sent, because this is a dry run" in seen(scored)
    project("run", "batch", "--input", "input", "--dry-run")
    assert "Zebulon" in seen(scored) and "already done" in seen(scored)  # a plain dry run is told both


def test_labels_that_agents_can_read_are_refused_with_no_labels_file_too(scored, project):
    scored.gives(a=1)
    scored.desk.steps(READ, REVIEW)
    scored.review({})
    project.write("knowledge/guide/answers.csv", LABELS)

    assert "knowledge/guide/answers.csv holds labels" in project("eval", "batch").err
