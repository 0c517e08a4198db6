"""The work as a Casework project, for `casework run`."""

import yaml

RUN = ("run", "review", "--input", "cases.csv")

_MODEL = """\
from work import think

from casework import ToolCall


async def reply(request):
    calls = [call for message in request.messages for call in getattr(message, "calls", ())]
    reply = await think(request.instructions, calls[-1].args if calls else None)
    return reply if isinstance(reply, str) else [ToolCall("records__lookup", reply)]
"""

_TOOL = """\
import work

from casework import tool

lookup = tool(work.lookup)
"""


def write_project(folder, work):
    served = {"model": "openai-compatible:scripted", "base_url": work.model_url}
    model = (served if work.model_url else {"python": "model.py:reply"}) | {"price": {"input": 3, "output": 15}}
    card = yaml.safe_dump({"tools": ["records.lookup"], "limits": {"turns": work.turns}})
    steps = [{"id": f"s{n}", "agent": f"agent-{n}", "task": "Review case ${case.id}."} for n in range(work.agents)]
    allow = {"subject": "organization", "target": "tool:records.*", "effect": "allow"}
    files = {
        "casework.yaml": {"format": 1, "models": {"default": model}},
        "policy.yaml": {"rules": [allow, *filter(None, [work.rule])]},
        "model.py": _MODEL,
        "tools/records.yaml": {"type": "code", "module": "records.py", "effects": {"lookup": "read"}},
        "tools/records.py": _TOOL,
        "workflows/review.yaml": {
            "steps": [{"id": "cases", "for_each": "input", "concurrency": work.concurrency, "steps": steps}]
        },
        "cases.csv": "\n".join(["id", *map(str, range(work.cases))]),
        **{f"agents/agent-{n}.md": f"---\n{card}---\n{work.instructions}\n" for n in range(work.agents)},
    }
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(content if isinstance(content, str) else yaml.safe_dump(content))
