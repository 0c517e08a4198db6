"""A server with agents to chat with, whose models speak real wires on loopback."""

from contextlib import contextmanager

from casework.testing import Project
from support.audio_server import VOICE, AudioServer
from support.desk import ALLOW, ASK_FIRST, Desk
from support.model_server import ModelServer
from support.served import Served

FALLBACK = "I could not verify that against the records."


@contextmanager
def chatting(folder):
    """`open` is unchecked and needs approval to send, `careful` is checked and has a voice, `front-desk` delegates."""
    desk = Desk(project := Project(folder / "project"))
    with ModelServer(desk.model) as model, AudioServer() as audio:
        project.settings(models={"default": {"model": "openai-compatible:a", "base_url": model.url}} | audio.models())
        project.write(
            "checks/supported.yaml", {"type": "rule", "rule": "!draft.contains('WITHHELD')", "message": FALLBACK}
        )
        project.write("tools/batch.yaml", {"type": "agent", "workflow": "batch", "wait_seconds": 3600})
        project.agent("open", description="Answers questions, and asks providers for documents.", tools=["office.*"])
        project.agent(
            "careful",
            description="Says what a packet lacks, and only what the records support.",
            tools=["office.lookup", "files.read", "cases.get"],
            checks={"draft": ["supported"]},
            voice=VOICE,
        )
        project.agent(
            "front-desk", description="Takes a batch of packets, and starts their review.", tools=["batch.run"]
        )
        desk.toolset(bind={})
        project.policy(ALLOW, ASK_FIRST, ALLOW | {"target": "tool:batch.run"}, ALLOW | {"target": "tool:cases.get"})
        project("lock")
        hosts = " ".join(each.url.removeprefix("http://") for each in (model, audio))
        with Served(project, env={"CASEWORK_ALLOWED_HOSTS": hosts}) as server:
            server.script, server.model, server.audio = desk.model, model, audio
            yield server
