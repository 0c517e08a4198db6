"""Store what this version of Casework writes, for every later version to open: python tests/formats/make_state.py N

Make a state with the next number whenever a release changes what is stored. Never remake one that was released.
"""

import contextlib
import getpass
import json
import lzma
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

KEY = "a-test-key-that-protects-nothing"

MODEL = """\
from casework import ToolCall


def reply(request):
    if "office__send" not in request.tools:
        return f"I have seen {len(request.messages)} message(s)."
    calls = [
        ToolCall("files__read", {"path": "input/note.txt"}),
        ToolCall("files__search", {"query": "Invoice"}),
        ToolCall("office__send", {"document": "bill"}),
    ]
    return calls[len(request.results) :][:1] or "Asked for the bill."
"""
TOOLS = '''\
from pathlib import Path

from casework import tool


@tool
def send(packet: str, document: str):
    """Ask for a document."""
    with Path("sent.txt").open("a") as file:
        file.write(f"{packet} {document}\\n")
    return {"sent": document}
'''
TOOLSET = """\
type: code
module: office.py
bind: {send: {packet: "${case.id}"}}
key: {send: "${case.id}/${args.document}"}
"""
WORKFLOW = """\
steps:
  - id: packets
    for_each: input
    outcome: "'asked'"
    steps:
      - {id: work, agent: clerk, task: "Work on packet ${case.id}."}
"""
CHECKED = """\
steps:
  - id: bills
    for_each: input
    outcome: string(steps.read.output.total)
    steps:
      - {id: read, script: total.py}
      - {id: check, review: leads, of: read, decisions: [pay, refuse]}
"""
FAXES = """\
steps:
  - id: faxes
    for_each: input
    escalate: supervisors
    steps:
      - {id: file, set: {title: "Fax ${case.id}", keys: {member: M-4471}, due: 1m}}
      - {id: patience, wait: 1m}
      - {id: check, review: leads}
"""
# Its labels are drawn before its values, so that its text depends on how the version lays a page out.
FORM = """\
%PDF-1.7
1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj
2 0 obj <</Type/Pages/Count 1/Kids[3 0 R]>> endobj
3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 300 200]/Contents 4 0 R
/Resources<</Font<</F <</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>> endobj
4 0 obj <</Length 125>> stream
BT /F 10 Tf 30 150 Td (Invoice no.) Tj 0 -20 Td (Customer no.) Tj ET
BT /F 10 Tf 110 150 Td (20417) Tj 0 -20 Td (58802) Tj ET
endstream endobj
trailer <</Root 1 0 R>>
"""
PROJECT = {
    "casework.yaml": "format: 1\nmodels:\n  default: {python: 'model.py:reply'}\n",
    "model.py": MODEL,
    "policy.yaml": "rules:\n  - {subject: organization, target: 'tool:office.send', effect: approval, group: leads}\n",
    "agents/clerk.md": "---\ntools: [files.read, files.search, office.send]\n---\nAsk for the bill.\n",
    "agents/assistant.md": "---\ndescription: Answers questions.\n---\nAnswer.\n",
    "tools/office.py": TOOLS,
    "tools/office.yaml": TOOLSET,
    "workflows/batch.yaml": WORKFLOW,
    "workflows/checked.yaml": CHECKED,
    "workflows/total.py": 'def run(args):\n    return {"total": 100}\n',
    "workflows/faxes.yaml": FAXES,
    "automations/mailroom.yaml": "{type: folder, path: arrivals, workflow: faxes, user: mailroom, quiet: 1s}\n",
    "arrivals/51.txt": "The fax of member M-4471.\n",
    "labels.csv": "id,read.total\n1,100\n2,130\n",
    "bills/1.txt": "Total 120\n",
    "bills/2.txt": "Total 130\n",
    "first/11/note.txt": "The note of packet 11.\n",
    "first/12/note.txt": "The note of packet 12.\n",
    "second/37/note.txt": "The note of packet 37.\n",
    "second/37/form.pdf": FORM,
}


def write_project(folder):
    for name, text in PROJECT.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def make(folder, state):
    def casework(*arguments, code=0):
        command = [sys.executable, "-m", "casework", "--json", *arguments]
        done = subprocess.run(command, cwd=folder, env={"CASEWORK_KEY": KEY}, capture_output=True, text=True)
        if done.returncode != code:
            sys.exit(f"casework {' '.join(arguments)} exited {done.returncode}: {done.stderr}")
        return json.loads(done.stdout)

    write_project(folder)
    finished = casework("run", "batch", "--input", "first", code=3)["id"]
    casework("approvals", "approve", *(approval["id"] for approval in casework("approvals", "list")))
    casework("audit", "purge", finished, "--case", "11", "--yes")
    paused = casework("run", "batch", "--input", "second", code=3)["id"]
    reviewed = casework("run", "checked", "--input", "bills", code=3)["id"]
    [review] = (item for item in casework("inbox", "list") if item["kind"] == "review" and item["case"] == "1")
    casework("inbox", "complete", review["id"], "--decision", "pay", "--set", "total=120")
    evaluation = casework("eval", "checked", "--input", "bills", "--labels", "labels.csv")["id"]
    casework("arrivals", "poll")
    [fax] = casework("cases", "list", "--workflow", "faxes")
    casework("cases", "note", fax["run"], fax["id"], "Rang the clinic.")
    conversation = casework("ask", "assistant", "Hello.")["conversation"]
    signer = casework("audit", "export", finished, "--case", "12", "--to", "export.zip")["signer"]
    # The database itself is stored: a backup would open as restored, and hold its writes back.
    with contextlib.closing(sqlite3.connect(folder / ".casework/casework.db")) as database:
        database.executescript("DELETE FROM casework_leases")  # a lease names its machine
        database.execute("VACUUM INTO ?", [str(folder / "stored.db")])
    stored = (folder / "stored.db").read_bytes()
    for private in str(folder), sys.prefix, f"{socket.gethostname()} ", f"/{getpass.getuser()}/":
        if private.encode() in stored:
            sys.exit(f"The database holds '{private}'.")

    shutil.rmtree(state, ignore_errors=True)
    write_project(state / "project")
    shutil.copyfile(folder / "export.zip", state / "export.zip")
    (state / "casework.db.xz").write_bytes(lzma.compress(stored))
    facts = {"key": KEY, "signer": signer, "finished": finished, "paused": paused, "conversation": conversation}
    facts |= {"reviewed": reviewed, "evaluation": evaluation, "fax": fax}
    (state / "state.json").write_text(json.dumps(facts, indent=2) + "\n")


if __name__ == "__main__":
    if len(sys.argv) != 2 or not sys.argv[1].isdigit():
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        make(Path(scratch), Path(__file__).parent / sys.argv[1])
