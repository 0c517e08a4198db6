"""A scenario's stand-ins. They sit behind the gate, so policy, checks and approvals are the real ones."""

from dataclasses import dataclass, replace

from casework.definitions.scenario import Script, ScriptedReply
from casework.definitions.toolset import AgentDefinition
from casework.errors import ToolError
from casework.models.messages import AssistantMessage, BadRequest, ModelReply, ModelRequest, ToolCall
from casework.store.state import State
from casework.tools.base import Asserted, Listing, Tool, ToolContext
from casework.tools.offered import Source
from casework.values import Json, JsonObject


@dataclass(frozen=True)
class ScriptedToolset:
    name: str
    real: Source
    script: Script
    state: State

    async def listing(self) -> Listing:
        try:
            return await self.real.toolset.listing()
        except ToolError:  # its server need not be there
            names = [tool.partition(".")[2] for tool in self.script.tools if tool.startswith(self.name + ".")]
            return Listing({name: Tool(name, "", {"type": "object"}) for name in names})

    async def call(self, tool: str, args: JsonObject, context: ToolContext) -> Json:
        name = f"{self.name}.{tool}"
        scripted = [r for r in self.script.tools.get(name, ()) if all(args.get(k) == v for k, v in r.args.items())]
        if scripted:
            # The same call again gets the next result, and then the last one for ever.
            made = [
                c for c in self.state.calls.values() if c.receipt and (c.receipt.tool, c.receipt.args) == (name, args)
            ]
            result = scripted[min(len(made), len(scripted) - 1)]
            if result.error is not None:
                raise ToolError(result.error)
            return Asserted(result.result) if isinstance(self.real.definition, AgentDefinition) else result.result
        acts = self.real.definition.effect_of(tool) != "read" and not self.real.inward
        if name in self.script.tools:
            raise ToolError("The scenario has no result for these arguments.")
        # A write with no scripted result is not sent, and is taken to have worked.
        return {"scenario": "not sent"} if acts else await self.real.toolset.call(tool, args, context)

    async def close(self) -> None:
        pass


def with_script(name: str, source: Source, script: Script, state: State) -> Source:
    return replace(source, toolset=ScriptedToolset(name, source, script, state))


def replies_key(state: State, step: str, check: str | None = None) -> str:
    case = f"{state.opened.case.id}:" if state.opened.case else ""
    return f"{case}{step}@{check}" if check else f"{case}{step}"


@dataclass(frozen=True)
class Recording:
    """A model that gives one recorded reply."""

    replies: tuple[ScriptedReply, ...]
    index: int

    async def reply(self, request: ModelRequest) -> ModelReply:
        if self.index >= len(self.replies):
            raise BadRequest("the scenario's recorded replies ran out. Save it again, or test it with --live.")
        reply = self.replies[self.index]
        return ModelReply(AssistantMessage(reply.text, tuple(ToolCall(c.name, c.args) for c in reply.calls)), 0, 0, 0)

    def most_usd(self, input_tokens: int, output_tokens: int) -> float:
        return 0

    async def close(self) -> None:
        pass
