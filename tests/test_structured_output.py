"""A step that needs only its output asks for it as structured output, on each provider's wire."""

import json
import threading
import time

import pytest

from casework.definitions.schemas import faults
from casework.testing import call, handoff
from support.long_work import on_the_wire
from support.model_server import ModelServer, Status

LOCAL = "openai-compatible:local"
OUTPUT = {
    "type": "object",
    "properties": {
        "total": {"type": "number", "minimum": 0, "description": "What is owed"},
        "kind": {"enum": ["bill", "note", None]},
        "lines": {"type": "array", "items": {"$ref": "#/$defs/line"}, "maxItems": 3},
    },
    "required": ["total"],
    "$defs": {"line": {"type": "object", "properties": {"code": {"type": "string"}, "n": {"const": 1}}}},
}
GOOD = json.dumps({"output": {"total": 12.5}, "summary": "Read."})
CHECKED = {"draft": ["numbers-in-evidence"]}

WHERE = {
    "openai:gpt-5": lambda body: body["text"]["format"],
    "azure:gpt-4o": lambda body: body["response_format"]["json_schema"],
    "ollama:qwen3": lambda body: {"schema": body["format"]},
    LOCAL: lambda body: body["response_format"]["json_schema"],
    "anthropic:claude-sonnet-5-5": lambda body: body["output_config"]["format"],
    "google:gemini-2.5-pro": lambda body: {"schema": body["generationConfig"]["responseJsonSchema"]},
    "bedrock:us.anthropic.claude-sonnet-4-5-20250929-v1:0": lambda body: {
        "schema": json.loads(body["outputConfig"]["textFormat"]["structure"]["jsonSchema"]["schema"])
    },
}
KEYWORDS = {"type", "properties", "required", "additionalProperties", "items", "minItems", "anyOf", "enum", "format"}
"""Those that OpenAI's strict mode, Anthropic, Bedrock and Gemini all document."""


def nodes(schema):
    yield schema
    children = [*schema.get("properties", {}).values(), *schema.get("anyOf", ()), *filter(None, [schema.get("items")])]
    for child in children:
        yield from nodes(child)


def in_turn(*replies):
    left = list(replies)
    return lambda request: left.pop(0) if len(left) > 1 else left[0]


@pytest.fixture
def ask(project):
    def ask(reply, model=LOCAL, edit=None, **card):
        project.agent("reader", **{"reads": "input", "output": OUTPUT} | card)
        project.write("bill.txt", "Total: 12.50")
        with ModelServer(reply, edit) as server:
            if model.startswith("bedrock"):
                project.env |= {"AWS_ACCESS_KEY_ID": "k", "AWS_SECRET_ACCESS_KEY": "s", "AWS_REGION": "us-east-1"}
                project.settings({"default": {"model": model, "base_url": server.url}})
            else:
                on_the_wire(project, server, model)
            return project("ask", "reader", "Find the total.", "--file", "bill.txt"), server

    return ask


def structured(server):
    return ["response_format" in received.body for received in server.received]


@pytest.mark.parametrize("model", WHERE)
def test_each_provider_is_asked_in_its_own_way_and_a_wrong_reply_is_handed_back(ask, model):
    if extra := {"google": "google.genai", "bedrock": "boto3"}.get(model.partition(":")[0]):
        pytest.importorskip(extra, reason="the provider's extra is not installed")

    answer, server = ask(in_turn(GOOD.replace("12.5", "-1"), GOOD), model, checks=CHECKED)

    assert answer["answer"] == "Read."
    assert answer["output"] == {"total": 12.5}
    first, second = server.requests
    assert first.tools == []
    assert second.tools == []
    assert second.results == []
    assert first.instructions.count("What is owed") == 1
    assert "less than the minimum" in second.messages[-1].text
    sent = WHERE[model](server.received[0].body)
    assert list(sent["schema"]["properties"]) == ["output", "summary", "unresolved", "established"]
    assert bool(sent.get("strict")) == model.startswith(("openai:", "azure:"))
    for node in nodes(sent["schema"]):
        assert node.keys() <= KEYWORDS
        assert isinstance(node["type"], str) if "anyOf" not in node else len(node) == 1
        assert node.get("type") != "object" or node["additionalProperties"] is False
        assert not sent.get("strict") or node.get("required", []) == list(node.get("properties", ()))


def test_in_strict_mode_a_field_that_is_left_out_comes_as_null(ask):
    output = {"total": 1, "kind": None, "lines": [{"code": None, "n": 1}]}
    reply = {"output": output, "summary": "Read.", "unresolved": None}

    answer, server = ask(lambda request: json.dumps(reply), "openai:gpt-5")

    assert faults(server.received[0].body["text"]["format"]["schema"], reply) is None
    assert answer["output"] == {"total": 1, "kind": None, "lines": [{"n": 1}]}


@pytest.mark.parametrize(
    ("model", "output"),
    [
        ("anthropic:claude-3-5-haiku-latest", OUTPUT),
        ("ollama:gpt-oss:120b-cloud", OUTPUT),
        (LOCAL, {"type": "object"}),
        (LOCAL, OUTPUT | {"additionalProperties": {"type": "string"}}),
        (LOCAL, {"type": "object", "properties": {"total": {}}}),
        (LOCAL, OUTPUT | {"$defs": {"line": {"type": "array", "items": {"$ref": "#/$defs/line"}}}}),
        # Anthropic takes 24 optional fields.
        (
            "anthropic:claude-sonnet-5-5",
            {"type": "object", "properties": {f"f{n}": {"type": "string"} for n in range(30)}},
        ),
    ],
)
def test_the_tool_stays_where_the_model_has_none_or_the_schema_cannot_be_expressed(ask, model, output):
    answer, server = ask(lambda request: [handoff(output={"total": 1})], model, output=output)

    assert answer["output"] == {"total": 1}
    assert [request.tools for request in server.requests] == [["handoff"]]


@pytest.mark.parametrize("status", [400, 422, 500])
def test_an_endpoint_that_refuses_it_gets_the_tool_from_then_on(ask, status):
    refusal = Status(status, body={"error": {"message": "This response_format type is unavailable now"}})

    answer, server = ask(in_turn(refusal, [handoff(output={"total": -1})], [handoff(output={"total": 1})]))

    assert (answer["output"], structured(server)) == ({"total": 1}, [True, False, False])


@pytest.mark.parametrize(
    "text", [GOOD[:-5], f"Sure! {GOOD}", GOOD.replace("12.5", "NaN"), GOOD.replace("12.5", '1, "total": 2'), "[]", ""]
)
def test_a_reply_that_is_not_one_json_object_is_never_released(ask, text):
    answer, server = ask(lambda request: text, limits={"turns": 2})

    assert answer["status"] == "failed"
    assert structured(server) == [True, True]


@pytest.mark.parametrize("reply", [GOOD, [handoff(output={"total": 1})]])
def test_a_reply_that_was_cut_off_is_never_released_though_it_parses(ask, reply):
    def cut_off(body):
        body["choices"][0]["finish_reason"] = "length"

    answer, server = ask(lambda request: reply, edit=cut_off, limits={"turns": 2})

    assert answer["status"] == "failed"
    assert "cut off" in server.requests[1].messages[-1].text


@pytest.mark.parametrize(
    ("text", "is_asked_for_output"),
    [('{"name": "handoff", "arguments": {"established": [{"statement": "', True), ("Let me think. First,", False)],
)
def test_a_handoff_written_as_text_that_runs_on_is_asked_for_without_its_quotations(ask, text, is_asked_for_output):
    def cut_off(body):
        if body["choices"][0]["message"]["content"] == text:
            body["choices"][0]["finish_reason"] = "length"

    answer, server = ask(in_turn(text, GOOD), edit=cut_off, tools=["files.search"])

    assert answer["output"] == {"total": 12.5}
    assert structured(server)[:2] == [False, is_asked_for_output]
    assert "established" not in WHERE[LOCAL](server.received[-1].body)["schema"]["properties"]


def test_a_step_with_no_check_and_no_tool_is_asked_for_no_quotation(ask):
    _, server = ask(lambda request: GOOD)

    assert list(WHERE[LOCAL](server.received[0].body)["schema"]["properties"]) == ["output", "summary", "unresolved"]


def test_a_model_that_cannot_quote_is_in_the_end_asked_for_no_quotation(ask):
    source = {"file": "input/bill.txt", "page": 1, "quote": "Sum: 12.50"}
    misquoted = json.dumps(json.loads(GOOD) | {"established": [{"statement": "So.", "sources": [source]}]})

    answer, server = ask(lambda request: misquoted if '"established"' in request.instructions else GOOD, checks=CHECKED)

    assert answer["output"] == {"total": 12.5}
    assert len(server.requests) == 3


def test_a_model_with_tools_that_writes_its_handoff_as_text_is_asked_for_its_output(ask):
    as_text = '<tool_call>{"name": "handoff", "arguments": {"total": 12.5}}</tool_call>'

    answer, server = ask(in_turn([call("files.search", query="total")], as_text, GOOD), tools=["files.search"])

    assert (answer["output"], structured(server)) == ({"total": 12.5}, [False, False, True])
    assert any(message.text.startswith("Result of files__search: ") for message in server.requests[2].messages)


def test_one_that_writes_another_call_as_text_is_not_made_to_answer_without_its_result(ask):
    answer, server = ask(lambda request: '{"name": "files__search"}', tools=["files.search"], limits={"turns": 3})

    assert answer["status"] == "failed"
    assert structured(server) == [False] * 3


def test_a_rewrite_is_structured_too_and_the_withheld_draft_is_shown_nowhere(ask, project):
    checks = {"draft": ["numbers-in-evidence"], "rewrite": True}

    answer, server = ask(in_turn(GOOD.replace("12.5", "98765"), GOOD), checks=checks)

    assert (answer["output"], structured(server), server.streamed) == ({"total": 12.5}, [True, True], 0)
    rewrite = server.requests[1]
    assert (rewrite.instructions + rewrite.messages[0].text).count("What is owed") == 1
    assert "98765" not in answer.out + project("runs", "show", answer["run"]).out


def test_a_scenario_saved_from_structured_replies_replays_with_no_model(ask, project):
    answer, _ = ask(in_turn(GOOD.replace("12.5", "-1"), GOOD))
    project("scenarios", "save", answer["run"], "again")

    assert project("test").code == 0


def test_a_batch_finishes_on_a_server_whose_queue_is_longer_than_the_deadline(project):
    """The server has one slot, and works through every request that it was sent, even one whose sender has gone."""
    slot = threading.Lock()

    def reply(request):
        with slot:
            time.sleep(0.25)
        return GOOD

    project.agent("reader", output=OUTPUT)
    project.workflow("batch", {"id": "all", "for_each": "input", "steps": [{"id": "read", "agent": "reader"}]})
    for number in range(35):
        project.write(f"packets/{number}.txt", "Total: 12.50")
    with ModelServer(reply) as server:
        on_the_wire(project, server, LOCAL, timeout_seconds=2)
        run = project("run", "batch", "--input", "packets")

    assert run["status"] == "completed"
    assert len(server.requests) < 2 * 35, "after the first deadline, requests should wait their turn"


@pytest.mark.parametrize(
    ("field", "rule"),
    [
        ({"type": ["string", "null"], "format": "date"}, "Write a date as YYYY-MM-DD"),
        ({"type": "array", "items": {"type": "string", "format": "date-time"}}, "Write a date-time as YYYY-MM-DDT"),
        ({"type": "string"}, None),
    ],
)
def test_a_model_is_told_the_spelling_that_the_server_will_hold_it_to(ask, field, rule):
    _, server = ask(in_turn(GOOD), output=OUTPUT | {"properties": OUTPUT["properties"] | {"born": field}})

    rules = [line for line in server.requests[0].instructions.splitlines() if line.startswith("Write a ")]
    assert [line.startswith(rule) for line in rules] == ([True] if rule else [])
