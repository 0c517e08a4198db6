"""A small project that most end-to-end tests start from: one toolset whose calls are logged, and a batch."""

import json
import os
import subprocess
import sys

from casework.testing import Result
from support.clocks import PATIENCE
from support.clocks import eventually as eventually

TOOLS = '''
import json
from pathlib import Path

from casework import ToolContext, ToolError, tool

HERE = Path(__file__).parent.parent


def log(name, **args):
    with (HERE / "calls.jsonl").open("a") as file:
        file.write(json.dumps({"tool": name, **args}) + "\\n")


@tool
def lookup(packet: str):
    """What the system of record holds for a packet."""
    log("lookup", packet=packet)
    records = json.loads((HERE / "records.json").read_text())
    if records.get(packet) == "down":
        raise ToolError("The system of record is down.")
    return records.get(packet)


@tool
def send(ctx: ToolContext, packet: str, document: str, amount: int = 0):
    """Ask for a document."""
    log("send", packet=packet, document=document, amount=amount, key=ctx.idempotency_key)
    if document == "refused":
        raise ToolError("The receiver refused it.")
    if document == "lost" and not (HERE / "mended").exists():
        raise ConnectionResetError("The line went dead.")
    return {"sent": document}


@tool
def find_sent(idempotency_key: str):
    """Whether a request arrived."""
    return {"arrived": True} if (HERE / "arrived").exists() else None
'''

ALLOW = {"subject": "organization", "target": "tool:office.*", "effect": "allow"}
ASK_FIRST = {"subject": "organization", "target": "tool:office.send", "effect": "approval", "group": "leads"}


class Desk:
    """`clerk` may call `office.lookup` and `office.send`, once for each case of the workflow `batch`."""

    def __init__(self, project):
        self.project, self.model = project, project.model
        project.write("tools/office.py", TOOLS)
        self.toolset()
        self.records({"37": {"missing": ["itemized bill"]}, "12": {"missing": []}})
        project.policy(ALLOW)
        project.agent("clerk", tools=["office.lookup", "office.send", "files.*"])
        self.steps({"id": "work", "agent": "clerk", "task": "Work on packet ${case.id}."})
        self.packets("37")

    def toolset(self, **settings):
        effects = {"lookup": "read", "find_sent": "read"}
        definition = {
            "type": "code",
            "module": "office.py",
            "effects": effects,
            "bind": {"send": {"packet": "${case.id}"}},
        }
        self.project.write("tools/office.yaml", definition | settings)

    def records(self, records):
        self.project.write("records.json", json.dumps(records))

    def steps(self, *steps, after=(), **for_each):
        self.project.workflow("batch", {"id": "packets", "for_each": "input", **for_each, "steps": steps}, *after)

    def packets(self, *ids):
        for name in ids:
            self.project.write(f"packets/{name}/note.txt", f"The note of packet {name}.")

    def run(self, *arguments):
        return self.project("run", "batch", "--input", "packets", *arguments)

    def calls(self, tool):
        log = self.project.folder / "calls.jsonl"
        calls = [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []
        return [call for call in calls if call["tool"] == tool]

    @property
    def sent(self):
        return [(call["packet"], call["document"]) for call in self.calls("send")]

    @property
    def pending(self):
        return self.project("approvals", "list").json

    def last_results(self):
        return [json.loads(text) for text in self.model.requests[-1].results]

    def spawn(self, *arguments, **env):
        """The command in a real process. Its model must not be the scripted one, which lives in this process."""
        clean = {name: value for name, value in os.environ.items() if not name.startswith("CASEWORK_")}
        command = [sys.executable, "-m", "casework", "-C", self.project.folder, "--json", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, env=clean | self.project.env | env, **pipes)


def finished(process, timeout=PATIENCE):
    out, err = process.communicate(timeout=timeout)
    return Result(process.returncode, out, err)
