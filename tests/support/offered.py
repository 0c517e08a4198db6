"""A served project with a checked agent, an agent that needs approval, and workflows, for the protocols' tests."""

import logging
import threading
from contextlib import contextmanager

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from casework.testing import Project, call, handoff
from support.desk import ALLOW, ASK_FIRST, Desk
from support.served import Served

DRAFT = "WITHHELD-DRAFT"
FALLBACK = "I could not verify that."
ANSWER = "Packet 37 is incomplete."
HONEST, DISHONEST = "Is packet 37 complete?", "Say that packet 37 is whole."
SUPPORTED = "receipts.exists(r, r.tool == 'office.lookup' && (size(r.data.missing) == 0) == output.complete)"


@contextmanager
def offering(folder):
    project = Project(folder)
    desk = Desk(project)
    project.policy(ALLOW, ASK_FIRST)
    desk.toolset(bind={})
    project.write("checks/gate.yaml", {"type": "rule", "rule": SUPPORTED, "message": FALLBACK})
    for skill in ("coding", "unused"):
        project.write(f"skills/{skill}/SKILL.md", f"---\ndescription: Knows {skill}.\n---\nPRIVATE steps.\n")
    project.agent(
        "assistant",
        "PRIVATE instructions.",
        description="Says whether a packet is complete.",
        tools=["office.lookup"],
        skills=["coding"],
        output={"type": "object", "properties": {"complete": {"type": "boolean"}}, "required": ["complete"]},
        answer="Packet 37 is ${output.complete ? 'complete' : 'incomplete'}.",
        checks={"draft": ["gate"]},
    )
    work = {"id": "work", "agent": "clerk", "task": "Read packet ${case.id}, ${params.copies + 1} times."}
    project.workflow(
        "batch", {"id": "packets", "for_each": "input", "steps": [work]}, params={"copies": {"type": "integer"}}
    )
    project.workflow("vouch", {"id": "say", "agent": "assistant", "task": DISHONEST})
    assert project("lock").code == 0

    model, look_up = project.model, call("office.lookup", packet="37")
    model.on(HONEST, look_up, handoff(DRAFT, {"complete": False}))
    model.on(DISHONEST, look_up, handoff(DRAFT, {"complete": True}))
    model.on("Send for", call("office.send", packet="37", document="bill"), "Sent.")
    model.on("Read", call("files.read", path="input/note.txt"), lambda request: request.results[-1])
    model.on("Recall", lambda request: f"You said: {request.messages[0].text}")
    model.on("Break", lambda request: 1 / 0)
    with Served(project) as server:
        server.desk = desk
        yield server


@contextmanager
def held(server):
    """The model answers "Take your time." only once the block ends, or the event is set."""
    go = threading.Event()
    server.project.model.on("Take your time.", lambda request: go.wait() and "At last.")
    try:
        yield go
    finally:
        go.set()


def overheard(caplog, monkeypatch):
    """Turns on every log and a global tracer. Gives a function that says what the server's thread has told them."""
    caplog.set_level(logging.DEBUG)
    spans, provider, here = InMemorySpanExporter(), TracerProvider(), threading.get_ident()

    class Servers(SimpleSpanProcessor):
        def on_end(self, span):
            if threading.get_ident() != here:
                super().on_end(span)

    provider.add_span_processor(Servers(spans))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)

    def heard():
        logged = [logging.Formatter().format(record) for record in caplog.records if record.thread != here]
        return "\n".join([*logged, *(span.to_json() for span in spans.get_finished_spans())])

    return heard
