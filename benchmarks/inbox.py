"""How long the inbox and a case's page take, with 20,000 cases of which 5,000 wait for approval.

    python benchmarks/inbox.py

The cases are written straight to a new database (CASEWORK_DATABASE_URL, or else SQLite), each with a short journal and
eight charges. Requests go through the whole application in this process. Processor time leaves out Postgres's own.
"""

import asyncio
import os
import statistics
import tempfile
import time
from pathlib import Path

import httpx2
import sqlalchemy as sa

from casework.console.visits import COOKIE
from casework.governance import approvals
from casework.server.app import create_app
from casework.service.access import Acting
from casework.service.deployment import Deployment
from casework.service.identity import members
from casework.store import chain, tables
from casework.store import entries as e
from casework.store.journal import NewStream
from casework.store.state import Approval
from casework.store.store import LOCAL, Store, new_id

CASES, WAITING_ONE_IN, ROUNDS = 20_000, 4, 9


def fill(connection: sa.Connection, store: Store) -> tuple[str, str]:
    """Gives the run, and its last approval."""
    keys, approval = store.keys(connection, LOCAL), ""
    opened = e.Opened(release="", user=e.User(name="admin"), started_at="", workflow="batch")
    run = NewStream.begin(store, LOCAL, keys)
    run.insert(connection, opened)
    for number in range(1, CASES + 1):
        case = NewStream.begin(store, LOCAL, keys, parent=run.stream, fanout="fanout")
        case.insert(connection, opened.model_copy(update={"case": e.Case(id=str(number))}), number)
        charge = {"organization": LOCAL, "root": run.stream.id, "home": case.stream.id, "month": "", "subjects": ""}
        connection.execute(tables.charges.insert(), [charge | {"micro_usd": 900, "tokens": 900}] * 8)
        if number % WAITING_ONE_IN == 0:
            need = e.Requirement(group="leads" if number % 3 else "others")
            args = {"document": "itemized bill", "message": "Please send it. " * 10}
            approval = new_id("approval")
            asked = e.ApprovalRequested(
                id=approval, step="ask", requirements=(need,), requester="admin", tool="mail.send", args=args
            )
            chain.extend(connection, case.stream, [e.StepStarted(step="ask", type="agent"), asked])
            row = {"id": approval, "organization": LOCAL, "stream": case.stream.id, "status": "pending"}
            body = approvals._seal(case.stream, Approval(asked))
            connection.execute(tables.approvals.insert(), row | {"body": body, "created_at": time.time()})
    connection.execute(tables.streams.update().filter_by(status="staged").values(status="paused"))
    return run.stream.id, approval


async def main(folder: Path) -> None:
    async with Deployment.open(folder, os.environ) as deployment:
        operator, store = Acting.local_admin(), deployment.store
        await members.add_user(deployment, operator, "ana", ["reviewer"], ["leads"])
        cookies = {COOKIE: (await members.create_key(deployment, operator, "ana"))["key"]}
        run, approval = await store.db.write(lambda connection: fill(connection, store))
        pages = {
            "the count": "inbox/count",
            "the inbox": "inbox",
            "one run's inbox, page 60": f"inbox?run={run}&page=60",
            "the last approval": f"inbox/approvals/{approval}",
            "the last case, by name": f"runs/{run}/cases/{CASES}",
        }
        transport = httpx2.ASGITransport(create_app(deployment))
        async with httpx2.AsyncClient(
            transport=transport, base_url="http://localhost/console", cookies=cookies
        ) as http:
            for label, address in pages.items():
                times = []
                for _ in range(1 + ROUNDS):
                    wall, used = time.perf_counter(), time.process_time()
                    (await http.get(address)).raise_for_status()
                    times.append((1000 * (time.perf_counter() - wall), 1000 * (time.process_time() - used)))
                wall, used = (statistics.median(each) for each in zip(*times[1:], strict=True))
                print(f"{label}: median {wall:.0f} ms, {used:.0f} ms of processor (first: {times[0][1]:.0f})")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(main(Path(temporary)))
