"""Guarantee 37: the runtime computes each cited field's support, and an unsupported field is not passed on."""

import json
import os
import re
import subprocess
import sys
import zipfile

import pytest

from casework.console import card_form
from casework.examples.claims import pdf
from casework.testing import call, handoff
from support.model_server import ModelServer

pytestmark = pytest.mark.slow

NUMBER, TEXT = {"type": ["number", "null"]}, {"type": "string"}
ROW = {"type": "object", "properties": {"name": TEXT, "amount": NUMBER}}
BILL = "Payee: Ada  LOVELACE\nDated 4 March 2024\n☐ Standard ☒ Urgent\nInk | 1,200.00\nPaper | 34.50\nTotal 1,234.50\n"


def shape(**properties):
    return {"type": "object", "properties": properties}


def on_page(quote, file="input/bill.txt"):
    return {"file": file, "page": 1, "quote": quote}


def read(project, *replies, text=BILL, later=(), **card):
    project.agent("reader", **{"reads": "input", "output": shape(total=NUMBER), "cite": "all"} | card)
    project.workflow("bills", {"id": "read", "agent": "reader", "task": "Read it.", "on_error": "continue"}, *later)
    project.model.on("You are reader", *replies)
    return project("run", "bills", "--input", project.write("bill.txt", text))


def total(value, quote):
    return handoff(output={"total": value}, sources={"total": on_page(quote)})


def test_nested_fields_and_rows_each_get_their_support(project):
    schema = shape(
        payee=shape(name=TEXT),
        date=TEXT,
        urgent={"type": "boolean"},
        speed={"enum": ["slow", "fast"]},
        tip=NUMBER,
        lines={"type": "array", "items": ROW},
    )
    rows = [{"name": "Ink", "amount": 1200}, {"name": "Paper", "amount": 34.5}]
    output = {"payee": {"name": "Ada Lovelace"}, "date": "2024-03-04", "urgent": True, "speed": "fast", "tip": None}
    quotes = {"payee.name": "Payee: Ada Lovelace", "date": "4 March 2024", "urgent": "☒ Urgent", "speed": "☒ Urgent"}
    quotes |= {"lines.0.amount": "Ink | 1,200.00", "lines.1.amount": "Paper 34.50"}
    sources = {path: on_page(quote) for path, quote in quotes.items()}
    cite = ["payee", "date", "urgent", "speed", "tip", "lines.*.amount"]

    step = read(project, handoff(output=output | {"lines": rows}, sources=sources), output=schema, cite=cite)["steps"][
        "read"
    ]

    assert step["support"] == dict.fromkeys(quotes, "found") | {"urgent": "quoted", "speed": "quoted", "tip": "absent"}
    assert (step["status"], step["unsupported"], step["sources"]) == ("completed", [], sources)


def test_a_failed_source_is_handed_back_with_its_reason_and_can_be_mended(project):
    run = read(project, total(234.5, "Total 1,234.50"), total(1234.5, "Total 1,234.50"))

    assert "total (the value is not in the quotation)" in project.model.requests[1].messages[-1].text
    assert run["steps"]["read"]["output"] == {"total": 1234.5}


@pytest.mark.parametrize("has_read_it", [True, False])
def test_a_quotation_from_another_page_is_placed_if_the_agent_has_read_that_page(project, has_read_it):
    project.agent("reader", tools=["files.read"], output=shape(total=NUMBER), cite="all")
    misplaced = handoff(output={"total": 1234.5}, sources={"total": on_page("Total 1,234.50", "input/note.txt")})
    path = "input/bill.txt" if has_read_it else "input/note.txt"
    project.model.on("You are reader", call("files.read", path=path), misplaced)

    files = project.write("bill.txt", BILL), project.write("note.txt", "Please pay.")
    project("ask", "reader", "Read it.", "--file", files[0], "--file", files[1])

    said = project.model.requests[2].messages[-1].text
    assert "is not on page 1 of input/note.txt" in said
    assert ("but on page 1 of input/bill.txt" in said) == has_read_it


def test_a_source_that_fails_twice_blocks_the_step_and_shows_no_value(project):
    step = read(project, total(234.5, "Total 1,234.50"))["steps"]["read"]

    assert len(project.model.requests) == 2
    assert (step["status"], step["output"], step["support"]) == ("blocked", {}, {"total": "none"})
    assert "total (the value is not in the quotation)" in step["error"]
    assert "234" not in str(step)


@pytest.mark.parametrize(
    ("cite", "message"),
    [(["totl"], "Did you mean 'total'?"), (["lines.amount"], "Did you mean 'lines.*.amount'?"), ("total", "or a list")],
)
def test_cite_must_name_fields_of_the_output(project, cite, message):
    project.agent("reader", output=shape(total=NUMBER, lines={"type": "array", "items": ROW}), cite=cite)
    result = project.text("validate")

    assert result.code != 0
    assert message in result.out + result.err


def second_says(project, *replies):
    """A second model whose requests are told from the first's by its temperature."""
    project.settings(models={"careful": {"temperature": 0.5}})
    first, second = replies
    return lambda request: second if request.tuning.get("temperature") == 0.5 else first


def test_a_second_model_reads_blind_and_agrees_by_value(project):
    answers = second_says(project, handoff("Secret.", {"day": "4 March 2024"}), handoff(output={"day": "2024-03-04"}))
    step = read(project, answers, output=shape(day=TEXT), cite=[], second_model="careful")["steps"]["read"]

    assert (step["status"], step["output"]) == ("completed", {"day": "4 March 2024"})
    assert len(project.model.requests) == 2
    assert "Secret" not in str(project.model.requests[1])
    assert "Total 1,234.50" in project.model.requests[1].messages[0].text


def test_a_field_that_the_second_model_reads_otherwise_is_disputed(project):
    answers = second_says(project, total(1234.5, "Total 1,234.50"), total(34.5, "Paper 34.50"))
    step = read(project, answers, second_model="careful")["steps"]["read"]

    assert (step["status"], step["support"]) == ("blocked", {"total": "disputed"})


def test_a_row_that_only_the_second_model_found_disputes_the_list(project):
    ink, paper = {"name": "Ink", "amount": 1200}, {"name": "Paper", "amount": 34.5}
    answers = second_says(project, handoff(output={"lines": [ink]}), handoff(output={"lines": [ink, paper]}))
    schema = shape(lines={"type": "array", "items": ROW})

    assert read(project, answers, output=schema, cite=[], second_model="careful")["steps"]["read"]["unsupported"] == [
        "lines"
    ]


def test_nothing_passes_as_agreed_if_the_second_model_fails(project):
    answers = second_says(project, total(1234.5, "Total 1,234.50"), "I cannot.")
    step = read(project, answers, second_model="careful", limits={"turns": 2})["steps"]["read"]

    assert (step["status"], step["output"]) == ("failed", {})
    assert "The second model gave no output" in step["error"]


def test_a_card_that_can_write_may_have_no_second_model(project):
    project.agent("reader", output=shape(total=NUMBER), second_model="default", tools=["files.write"])
    result = project.text("validate")

    assert "an agent with `second_model` is read-only" in result.out + result.err


def support_of(run):
    return run["steps"]["read"]["support"]


@pytest.mark.parametrize(
    ("text", "quote", "support"),
    [
        ("Total 1,234.50", "234.50", "none"),
        ("Refund -$234.50", "$234.50", "none"),
        ("Refund -$234.50\nTotal $234.50", "$234.50", "found"),
        ("Total 234.50\nCash 300.00", "Cash 300.00", "none"),
        ("Total 234.50[?]", "Total 234.50", "doubtful"),
        ("Total [Struck: 234.50] 200.00", "Total 234.50", "none"),
        ("Total 234.50", None, "seen"),
    ],
)
def test_a_quotation_cannot_be_cut_to_hide_what_the_page_says(project, text, quote, support):
    assert support_of(read(project, total(234.5, quote), text=text)) == {"total": support}


def test_a_judgement_on_a_doubtful_tick_box_is_doubtful(project):
    reply = handoff(output={"urgent": True}, sources={"urgent": on_page("Urgent")})
    run = read(project, reply, text="☐ Standard ☒[?] Urgent", output=shape(urgent={"type": "boolean"}))

    assert support_of(run) == {"urgent": "doubtful"}


def test_a_quotation_keeps_the_marks_of_its_other_words(project):
    run = read(project, total(5, "Cash 60.00 Total 5.00"), text="Cash 60.00[?] Total 5.00")

    assert run["steps"]["read"]["sources"]["total"]["quote"] == "Cash 60.00[?] Total 5.00"


@pytest.mark.parametrize("output", [{"total": None}, {}])
def test_nothing_is_absent_from_a_page_that_was_not_wholly_read(project, output):
    assert support_of(read(project, handoff(output=output), text="Total [Unread: handwriting]")) == {"total": "none"}


def test_a_field_is_absent_only_once_the_agent_has_read_the_input(project):
    nothing = handoff(output={"total": None})
    run = read(project, nothing, call("files.read", path="input/bill.txt"), nothing, reads=None, tools=["files.read"])

    assert "page 1 of input/bill.txt was not read" in project.model.requests[1].messages[-1].text
    assert support_of(run) == {"total": "absent"}


@pytest.mark.parametrize(("value", "support"), [(34.5, "found"), (1, "none")])
def test_a_receipt_supports_only_what_its_call_found(project, value, support):
    def reply(request):
        receipt = re.search(r"receipt (r[\w-]+)", request.messages[0].text)[1]
        return handoff(output={"total": value}, sources={"total": {"receipt": receipt}})

    assert support_of(read(project, reply)) == {"total": support}


@pytest.mark.parametrize(("folder", "support"), [("policy", "found"), ("other", "none")])
def test_only_the_knowledge_on_the_card_can_be_quoted(project, folder, support):
    for name in "policy", "other":
        project.write(f"knowledge/{name}/limits.md", "The limit is $500.")
    source = on_page("The limit is $500", f"knowledge/{folder}/limits.md")
    established = [{"statement": "It is limited.", "sources": [source]}] if folder == "policy" else []
    reply = handoff(output={"total": 500}, sources={"total": source}, established=established)

    assert support_of(read(project, reply, knowledge=["policy"])) == {"total": support}


@pytest.mark.parametrize("check", ["numbers-in-evidence", "cites-a-source"])
@pytest.mark.parametrize(
    ("text", "status"),
    [("54.50", "completed"), ("54.50[?]", "blocked"), ("[Struck: 54.50]", "blocked"), ("| [Hidden] 54.50", "blocked")],
)
def test_a_doubtful_struck_or_hidden_word_passes_no_ready_made_check(project, check, text, status):
    established = [{"statement": "It has a total.", "sources": [on_page("Total 54.50")]}]
    reply = handoff(output={"total": 54.5}, established=established)
    run = read(project, reply, text=f"Total {text}", cite=[], checks={"draft": [check]})

    assert run["steps"]["read"]["status"] == status


def test_a_rewrite_gets_its_own_support(project):
    project.write("checks/small.yaml", {"type": "rule", "rule": "output.total < 100", "message": "Too much."})
    project("lock")

    def reply(request):
        return total(7 if "Your draft" in request.messages[0].text else 1234.5, "Total 1,234.50")

    assert support_of(read(project, reply, checks={"draft": ["small"], "rewrite": True})) == {"total": "none"}


def test_a_plan_with_an_answer_template_keeps_its_support_and_later_steps_see_it(project):
    project.agent("writer")
    project.model.on("You are writer", "Written.")
    later = {"id": "write", "agent": "writer", "task": "${steps.read.support.total} ${steps.read.sources.total.page}"}
    plan = [{"id": "look", "task": "Look."}, {"id": "say", "task": "Say."}]

    def reply(request):
        return total(1234.5, "Total 1,234.50") if request.task.endswith("Say.") else "Looked."

    run = read(project, reply, plan=plan, answer="It is ${output.total}.", later=[later])
    [request] = project.model.seen("You are writer")

    assert run["steps"]["read"]["summary"] == "It is 1234.5."
    assert request.task == "found 1"
    assert "span" not in request.messages[0].text


def test_a_for_each_gives_its_cases_support(project):
    read(project, total(1234.5, "Total 1,234.50"))
    project.write("bills/a/bill.txt", BILL)
    each = {"id": "each", "for_each": "input", "steps": [{"id": "read", "agent": "reader", "task": "Read it."}]}
    project.workflow("batch", each)

    assert support_of(project("run", "batch", "--input", "bills")["steps"]["each"]["output"][0]) == {"total": "found"}


def test_an_answer_with_an_unsupported_field_is_withheld(project):
    read(project, total(7, "Total 1,234.50"))
    answer = project("ask", "reader", "How much?", "--file", "bill.txt")

    assert (answer["status"], answer["output"], answer["unsupported"]) == ("blocked", {}, ["total"])


def test_a_child_with_an_unsupported_field_tells_its_caller_no_value(project):
    read(project, total(7777, "Total 1,234.50"))
    project.write("tools/reader.yaml", {"type": "agent", "agent": "reader"})
    project.agent("boss", tools=["reader.run"])
    project.policy({"subject": "organization", "effect": "allow", "target": "tool:reader.*"})
    project.model.on("You are boss", call("reader.run", task="Read it."), lambda request: request.results[-1])
    told = project.text("ask", "boss", "How much?")
    told = told.out + told.err

    assert "these fields are not supported: total" in told
    assert "7777" not in told


@pytest.mark.parametrize("checks", [{}, {"draft": ["cites-a-source"]}])
def test_a_saved_run_replays_with_its_sources_and_its_second_model(project, checks):
    reply = total(1234.5, "Total 1,234.50")
    read(project, reply, second_model="default", checks=checks)
    project("scenarios", "save", "last", "saved")
    project.model.requests.clear()

    assert [one["failures"] for one in project("test").json] == [[]]
    assert project.model.requests == []


def test_a_second_reading_that_stopped_goes_on_without_asking_the_first_model_again(project):
    answers = second_says(project, total(1234.5, "Total 1,234.50"), "I cannot.")
    read(project, answers, second_model="careful", limits={"turns": 1})
    project.workflow("bills", {"id": "read", "agent": "reader", "task": "Read it."})
    project("run", "bills", "--input", "bill.txt", "--again")
    project.model.on("You are reader", total(1234.5, "Total 1,234.50"))
    project.model.requests.clear()

    assert support_of(project("runs", "retry", "last")) == {"total": "found"}
    assert [request.tuning for request in project.model.requests] == [{"temperature": 0.5}]


def test_structured_output_has_bounded_sources_after_the_values_with_a_list_for_rows(project):
    output = {"lines": [{"amount": 1200}, {"amount": 34.5}]}
    sources = {"lines.*.amount": [on_page("1,200.00"), on_page("34.50")]}
    schema = shape(lines={"type": "array", "items": ROW})
    with ModelServer(lambda _: json.dumps({"output": output, "sources": sources, "summary": "Read."})) as server:
        project.settings(models={"default": {"model": "openai-compatible:small", "base_url": server.url}})
        run = read(project, output=schema, cite=["lines.*.amount"])
    sent = server.received[-1].body["response_format"]["json_schema"]["schema"]["properties"]

    assert support_of(run) == {"lines.0.amount": "found", "lines.1.amount": "found"}
    assert list(sent)[:2] == ["output", "sources"]
    assert sent["sources"]["properties"]["lines.*.amount"]["items"]["properties"]["quote"]["maxLength"] == 300


def test_the_card_form_writes_cite_as_a_list():
    written = card_form.applied("agents/a.md", "---\ncite: all\n---\nRead.\n", {"cite": "total, lines.*.amount"})

    assert card_form.CardForm.of("agents/a.md", written).source.value == {"cite": ["total", "lines.*.amount"]}


REVIEW = {"id": "check", "review": "clerks", "of": "read", "task": "Check it."}


def reviewed_fields(project):
    [item] = project("inbox", "list").json
    return project("inbox", "show", item["id"])["fields"]


def test_a_review_is_given_both_values_of_a_disputed_field(project):
    answers = second_says(project, total(1234.5, "Total 1,234.50"), total(34.5, "Paper 34.50"))
    run = read(project, answers, second_model="careful", later=[REVIEW])

    assert run["steps"]["read"]["output"] == {"total": 1234.5}
    assert reviewed_fields(project)["total"]["second"] == 34.5


def test_a_field_keeps_the_span_and_the_box_of_its_value(project):
    file = project.write("bill.pdf", pdf.write([pdf.PageLayout(["Cash\t$20.00", "Total\t$12.00"])]))
    source = on_page("Total $12.00", "input/bill.pdf")
    read(project, handoff(output={"total": 12}, sources={"total": source}))
    project.workflow("bills", {"id": "read", "agent": "reader", "task": "Read it."}, REVIEW)
    project("run", "bills", "--input", file)
    [page] = project("read", file, "--words")["pages"]
    field = reviewed_fields(project)["total"]

    assert page["text"][slice(*field["span"])] == "12.00"
    assert field["boxes"] == [word["box"] for word in page["words"] if word["text"] == "$12.00"]


DIES_ONCE = """
import os
from pathlib import Path

from casework.examples.claims import pdf
from casework.testing import handoff


def reply(request):
    log = Path(__file__).with_name("asked.txt")
    with log.open("a") as file:
        file.write("second " if request.tuning else "first ")
    if log.read_text() == "first second ":
        os._exit(9)
    return [handoff(output={"total": 5})]
"""


def test_a_second_reading_survives_a_crash(project):
    project.write("dying.py", DIES_ONCE)
    model = {"python": "dying.py:reply"}
    project.settings(models={"default": model, "careful": model | {"temperature": 0.5}})
    project.agent("reader", output=shape(total=NUMBER), second_model="careful")
    project.workflow("bills", {"id": "read", "agent": "reader", "task": "Read it."})
    env = {name: value for name, value in os.environ.items() if not name.startswith("CASEWORK_")}
    subprocess.run([sys.executable, "-m", "casework", "-C", project.folder, "run", "bills"], env=env)

    assert project("runs", "resume", "last")["steps"]["read"]["output"] == {"total": 5}
    assert (project.folder / "asked.txt").read_text() == "first second second "


def test_the_signed_record_shows_each_fields_support_and_quotation(project):
    read(project, total(1234.5, "Total 1,234.50"))
    project("audit", "export", "last", "--to", project.folder / "record.zip")

    with zipfile.ZipFile(project.folder / "record.zip") as record:
        account = record.read("account.html").decode()
    assert re.search(r"<td>Total</td><td>1234.5</td>.*?Found in its source.*?<q>Total 1,234.50</q>", account)


@pytest.mark.parametrize(("wanted", "status"), [("found", "completed"), ("quoted", "blocked")])
def test_a_checks_rule_sees_each_fields_support(project, wanted, status):
    project.write("checks/shown.yaml", {"type": "rule", "rule": f"support.total == '{wanted}'", "message": "No."})
    project("lock")

    run = read(project, total(1234.5, "Total 1,234.50"), checks={"draft": ["shown"]})

    assert run["steps"]["read"]["status"] == status


def test_a_source_may_name_an_input_file_without_its_folder(project):
    source = on_page("Total 1,234.50", file="bill.txt")
    said = [{"statement": "It has a total.", "sources": [source]}]

    step = read(project, handoff(output={"total": 1234.5}, sources={"total": source}, established=said))["steps"][
        "read"
    ]

    assert step["support"] == {"total": "found"}
    assert step["sources"]["total"]["file"] == "input/bill.txt"
    assert len(project.model.requests) == 1


@pytest.mark.parametrize(
    ("field", "is_told"),
    [
        (TEXT, False),
        ({"type": "string", "description": "The first visit after today."}, True),
        ({"type": ["boolean", "null"]}, True),
        ({"type": "array", "items": shape(state={"enum": ["current", "lapsed"]})}, True),
    ],
)
def test_an_agent_that_only_copies_from_pages_is_given_no_date_to_copy(project, field, is_told):
    read(project, total(1234.5, "Total 1,234.50"), output=shape(total=NUMBER, other=field))

    assert ("Today is" in project.model.requests[0].messages[0].text) == is_told
