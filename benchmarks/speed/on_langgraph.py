"""The work on LangGraph, as a program: on_langgraph.py WORK_AS_JSON DATABASE_URL

Each agent of a case is a thread of its own and is told the earlier answers. That spares LangGraph the checkpoints of
an outer graph.
"""

import asyncio
import json
import sys
from contextlib import asynccontextmanager

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from work import Work, lookup, think


class Scripted(BaseChatModel):
    _llm_type = "scripted"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, *_, **__):
        raise NotImplementedError("the benchmark is async")

    async def _agenerate(self, messages, *_, **__):
        calls = [call for message in messages for call in getattr(message, "tool_calls", ())]
        reply = await think(messages[0].content, calls[-1]["args"] if calls else None)
        if isinstance(reply, str):
            message = AIMessage(reply)
        else:
            message = AIMessage("", tool_calls=[{"name": "lookup", "args": reply, "id": f"c{len(calls)}"}])
        return ChatResult(generations=[ChatGeneration(message=message)])


def model_for(work):
    if work.model_url is None:
        return Scripted()
    from langchain_openai import ChatOpenAI

    return ChatOpenAI(model="scripted", base_url=work.model_url, api_key="none", use_responses_api=False)


@asynccontextmanager
async def saver_for(url):
    if url.startswith("sqlite:///"):
        from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

        async with AsyncSqliteSaver.from_conn_string(url.removeprefix("sqlite:///")) as saver:
            yield saver
        return
    from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
    from psycopg.rows import dict_row
    from psycopg_pool import AsyncConnectionPool

    settings = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    async with AsyncConnectionPool(url, max_size=20, kwargs=settings, open=False) as pool:
        yield AsyncPostgresSaver(pool)


async def main(work, url):
    async with saver_for(url) as saver:
        await saver.setup()
        model, slots = model_for(work), asyncio.Semaphore(work.concurrency)
        agents = [
            create_agent(model, [lookup], system_prompt=work.instructions, checkpointer=saver)
            for _ in range(work.agents)
        ]

        async def review(case):
            async with slots:
                told = [f"Review case {case}."]
                for number, agent in enumerate(agents):
                    thread = {"configurable": {"thread_id": f"{case}/{number}"}}
                    state = await agent.ainvoke({"messages": [("user", "\n\n".join(told))]}, thread, durability="sync")
                    told.append(state["messages"][-1].content)

        await asyncio.gather(*map(review, range(work.cases)))


if __name__ == "__main__":
    asyncio.run(main(Work(**json.loads(sys.argv[1])), sys.argv[2]))
