"""A database of 100,000 cases in about a minute, for benchmarks that read. See docs/performance.md.

A few hundred cases run for real. Each of the others is a copy of one of them, with its own id, title, member and times.
Its journal is sealed and chained under its own key, and its rows go in through the store's own functions.
"""

import asyncio
import json
import random
import sys
import time
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import sqlalchemy as sa
import yaml

sys.path.append(str(Path(__file__).with_name("speed")))

from running import CASEWORK

from casework.service.access import Acting
from casework.service.identity import members
from casework.service.startup import open_deployment
from casework.store import chain, tables, terms
from casework.store.database import insert_rows
from casework.store.entries import Filed, Opened
from casework.store.journal import NewStream
from casework.store.store import LOCAL, new_id

REAL = 200
AT_ONCE = 5000
DAY = 86400
WORKFLOW = "requests"
FATES = ("settled", "review", "approval", "timer")
REVIEWERS = [f"nurse{number}" for number in range(10)]
FIRST = ["Ada", "Ben", "Chloe", "Dev", "Eva", "Femi", "Gus", "Hana", "Ida", "Jon", "Kai", "Lena", "Max", "Nora", "Omar"]
LAST = [
    a + b for a in ("Ash", "Brad", "Car", "Dal", "Eller", "Fair", "Hol") for b in ("by", "ford", "ley", "ton", "wood")
]
"""Made-up names. One case in 15 has each first name, and one in 35 each last name."""

STEPS = [
    {
        "id": "file",
        "set": {
            "title": "${case.fields.name}",
            "keys": {"member": "${case.fields.member}"},
            "due": "${case.fields.due}",
        },
    },
    {"id": "nurse", "review": "nurses", "task": "Decide this request.", "when": "case.fields.fate == 'review'"},
    {"id": "lead", "approval": "leads", "task": "Sign this off.", "when": "case.fields.fate == 'approval'"},
    {"id": "patience", "wait": "30d", "when": "case.fields.fate == 'timer'"},
]


@dataclass(frozen=True)
class Caseload:
    """How many cases there are, and how many of them wait on an inbox item and on a timer. The rest are settled."""

    cases: int = 100_000
    items: int = 10_000
    timers: int = 10_000

    def fates(self):
        """Each case's, the real ones first. A third of the items are approvals, and the others reviews."""
        counts = {"review": self.items - self.items // 3, "approval": self.items // 3, "timer": self.timers}
        counts["settled"] = self.cases - self.items - self.timers
        real = {fate: min(count, REAL // len(FATES)) for fate, count in counts.items()}
        copies = [fate for fate in FATES for _ in range(counts[fate] - real[fate])]
        random.Random(0).shuffle(copies)
        return [fate for fate in FATES for _ in range(real[fate])], copies


def case_id(number):
    return f"PA-{number:07}"


def member(number):
    return f"M{number * 7919 % 10**8:08}"


def title(number):
    return f"{FIRST[number % len(FIRST)]} {LAST[number // len(FIRST) % len(LAST)]}"


def _due_days(number):
    return 3 if number % 5 == 0 else 7


def build(site, load):
    """Fill a site's database, unless it was kept and has these cases. Gives the key of a reviewer of every item."""
    kept = site.folder / f".state/caseload-{'postgres' if site.postgres else 'sqlite'}.json"
    if not kept.exists():
        real, copies = load.fates()
        print(f"Running {len(real)} cases, and storing {len(copies):,} copies...", file=sys.stderr)
        _write_project(site.folder, real)
        site.run(*CASEWORK, "run", WORKFLOW, "--input", "cases.csv", code=3 if load.items or load.timers else 0)
        key = asyncio.run(_copy_all(site, len(real), copies))
        kept.write_text(json.dumps({"load": asdict(load), "key": key}))
    found = json.loads(kept.read_text())
    if found["load"] != asdict(load):
        sys.exit(f"{site.folder} holds {found['load']}. Give those numbers, or another folder.")
    return found["key"]


def _write_project(folder, fates):
    outcome = "case.fields.due == '3d' ? 'denied' : 'approved'"
    each = {"id": "cases", "for_each": "input", "escalate": "supervisors", "outcome": outcome, "steps": STEPS}
    rows = (f"{case_id(n)},{title(n)},{member(n)},{_due_days(n)}d,{fate}" for n, fate in enumerate(fates))
    files = {
        "casework.yaml": "format: 1\n",
        "policy.yaml": "rules: []\n",
        f"workflows/{WORKFLOW}.yaml": yaml.safe_dump({"steps": [each]}),
        "cases.csv": "\n".join(["id,name,member,due,fate", *rows]),
    }
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(content)


class _Original:
    """A case that really ran."""

    def __init__(self, connection, store, row):
        self.row, stream = row, store.stream(connection, row)
        entries = [each.entry for each in chain.read(connection, stream)[0]]
        self.fate = entries[0].case.fields["fate"]
        self.entries = [(entry, chain.encode(entry)) for entry in entries]
        self.summary = stream.cipher.open(row.summary, f"summary of {row.id}")
        self.item = None
        for kind, table in ("review", tables.reviews), ("approval", tables.approvals):
            if item := connection.execute(table.select().filter_by(stream=row.id)).first():
                self.item = kind, table, item, stream.cipher.open(item.body, f"{kind} {item.id}")

    def copy(self, store, run, number, received, rows):
        """Add the rows of a copy to `rows`, by table."""
        new = NewStream.begin(store, LOCAL, run.keys, parent=run, fanout=self.row.fanout)
        stream, own, due = new.stream, self.row.position, received + _due_days(number) * DAY
        names = [(name(own), name(number)) for name in (case_id, member, title)] + [(self.row.id, stream.id)]
        if self.item:
            names.append((self.item[2].id, item_id := new_id(self.item[0])))
        swaps = [(old.encode(), name.encode()) for old, name in names]

        def renamed(plain):
            for old, name in swaps:
                plain = plain.replace(old, name)
            return plain

        entries = []
        for original, plain in self.entries:
            changed = renamed(plain)
            entry = original if changed == plain else chain.decode(original.kind, changed, "entry")
            if isinstance(entry, Opened):
                entry = entry.model_copy(update={"received_at": received})
            elif isinstance(entry, Filed):
                entry = entry.model_copy(update={"due": due})
            entries.append(entry)
        rows[tables.entries] += chain.link(stream, chain.Head(), entries)[0]
        keys, label = {"member": member(number)}, run.keys.seal_searchable
        ended = min(received + number % 100 * 3600, time.time())
        own_row = {"id": stream.id, "key": new.wrapped_key, "name": label(case_id(number)), "position": number}
        own_row |= {"received_at": received, "created_at": received, "updated_at": ended, "due_at": due}
        own_row |= {"counted_as": stream.id, "decided_at": ended if self.row.decided_at else None}
        own_row["summary"] = stream.cipher.seal(renamed(self.summary), f"summary of {stream.id}")
        own_row["filing"] = stream.cipher.seal(json.dumps([title(number), keys]).encode(), f"filing of {stream.id}")
        rows[tables.streams].append(self.row._asdict() | own_row)
        found_by = terms.of_case(run.keys, case_id(number), title(number), keys)
        rows[tables.terms] += [{"term": term, "stream": stream.id} for term in found_by]
        rows[tables.case_keys].append({"stream": stream.id, "name": label("member"), "value": label(member(number))})
        if self.fate == "settled" and number % 8 == 0:  # only for reports: its journal has no such correction
            counted = {"organization": LOCAL, "counted_in": self.row.counted_in, "counted_as": stream.id}
            field = {"stream": stream.id, "field": label(f"read.field{number % 5}"), "received_at": received}
            rows[tables.corrected_fields].append(counted | field)
        if self.item:
            kind, table, item, body = self.item
            sealed = stream.cipher.seal(renamed(body), f"{kind} {item_id}")
            own_item = {"id": item_id, "stream": stream.id, "place": stream.id, "created_at": received, "body": sealed}
            rows[table].append(item._asdict() | own_item | {"due_at": due})


async def _copy_all(site, real, fates):
    async with open_deployment(site.folder, site.env, worker=False) as deployment:
        store, now, chance = deployment.store, time.time(), random.Random(1)

        def read(connection):
            rows = connection.execute(tables.streams.select().filter_by(kind="case")).all()
            return store.stream_by_id(connection, rows[0].run), [_Original(connection, store, row) for row in rows]

        run, found = await store.db.read(read)
        originals = {(each.fate, _due_days(each.row.position)): each for each in found}
        storing = None
        for start in range(0, len(fates), AT_ONCE):
            rows = {table: [] for table in tables.metadata.tables.values()}
            for number, fate in enumerate(fates[start : start + AT_ONCE], real + start):
                received = now - chance.uniform(0, 365 if fate == "settled" else 6) * DAY
                originals[fate, _due_days(number)].copy(store, run, number, received, rows)
            if storing:
                await asyncio.wrap_future(storing)
            storing = store.db.submit(partial(_insert, rows=rows))
        if storing:
            await asyncio.wrap_future(storing)
        operator = Acting.local_admin()
        for name in REVIEWERS:
            await members.add_user(deployment, operator, name, ["reviewer"], ["nurses"])
        await members.add_user(deployment, operator, "lead", ["reviewer"], ["nurses", "leads"])
        if site.postgres:  # as autovacuum would have, had the cases come over a year
            await store.db.read(lambda connection: connection.execute(sa.text("VACUUM ANALYZE")))
        return (await members.create_key(deployment, operator, "lead"))["key"]


def _insert(connection, rows):
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("PRAGMA cache_size=-1000000")
    for table, own in rows.items():
        insert_rows(connection, table, own)
