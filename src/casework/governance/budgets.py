"""Spend and token caps and request rates, shared by every worker through the database."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import sqlalchemy as sa

from casework.definitions.policy import Cap
from casework.definitions.settings import ModelDefinition
from casework.governance.policy import Actor, covers
from casework.store import signals
from casework.store.database import clock, insert_new, lock
from casework.store.entries import Entry, SpendReserved, SpendSettled
from casework.store.journal import Journal
from casework.store.pauses import Interruption, Pause
from casework.store.store import Stream
from casework.store.tables import budgets, charges, rates
from casework.values import canonical


def micro_usd(usd: float | None) -> int | None:
    return None if usd is None else math.ceil(round(usd * 1_000_000, 3))


class Crowded(Pause):
    """The call fits under its caps, once those in flight have settled."""

    def __init__(self) -> None:
        super().__init__("backoff", "other calls have reserved the rest of a cap", until=time.time() + 1)


class HeldOff(Interruption):
    """The provider has asked, in its answer to some other request, not to be sent more for a while."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds


@dataclass(frozen=True)
class Endpoint:
    name: str
    """The model's, for messages."""
    key: str
    """What its rate is kept under: one name at two addresses, or with two keys, has two rates."""

    @classmethod
    def of(cls, journal: Journal, model: ModelDefinition) -> "Endpoint":
        return cls(model.name, journal.stream.keys.name(canonical([model.name, model.base_url, model.api_key])))

    @property
    def hold(self) -> str:
        return f"{self.key} retry-after"


async def reserve(
    journal: Journal, step: str, actor: Actor, caps: Sequence[Cap], model: Endpoint, usd: float | None, tokens: int
) -> None:
    """Take the most that a call can cost from every cap that covers it, or pause."""
    stream, month = journal.stream, datetime.now(UTC).strftime("%Y-%m")
    periods = _periods(journal, month)
    covering = [(period, cap) for cap in caps if cap.per and (period := periods[cap.per])]
    if usd is None and any(cap.usd is not None for _, cap in covering):
        advice = (
            f"model '{model.name}' has no known price, so a spend cap refuses it. Give it a `price` in casework.yaml"
        )
        raise Pause("cap", advice, halts=True)
    held = tuple(dict.fromkeys((period, cap.subject) for period, cap in covering))
    entry = SpendReserved(
        step=step, micro_usd=micro_usd(usd), tokens=tokens, subjects=actor.subjects, month=month, budgets=held
    )

    def take(connection: sa.Connection) -> None:
        signals.yield_to_urgent(connection, stream)
        until = connection.scalar(_NEXT_AT, {"organization": stream.organization, "model": model.hold})
        if until and (seconds := until - clock(connection)) > 0:
            raise HeldOff(seconds)
        if held:
            lock(connection, stream.organization)
            # Every cap is looked at before any is waited for, so that one that is reached pauses at once.
            totals = [(_budget(connection, stream.organization, period, cap), cap) for period, cap in covering]
            if False in [_has_room(budget, cap, entry) for budget, cap in totals]:
                raise Crowded
            _hold(connection, stream.organization, entry, +1)

    await journal.append(entry, also=take)


async def settle(journal: Journal, micro: int | None, tokens: int, *with_it: Entry) -> None:
    """Replace the stream's reservation with what was spent, in the transaction that records the reply."""
    stream, reserved = journal.stream, journal.state.reservation
    if reserved is None:
        return
    periods = _periods(journal, reserved.month)

    def charge(connection: sa.Connection) -> None:
        if reserved.budgets:
            lock(connection, stream.organization)
            _hold(connection, stream.organization, reserved, -1)
        if not tokens:
            return
        row = {
            "organization": stream.organization,
            "root": stream.root,
            "home": periods["case"],
            "month": reserved.month,
        }
        connection.execute(
            _CHARGE, {**row, "subjects": "\n".join(reserved.subjects), "micro_usd": micro, "tokens": tokens}
        )
        # Every budget that exists stays current, even one whose cap is not in force for this call.
        for budget in connection.execute(_BUDGETS, {"organization": stream.organization, **periods}).all():
            if covers(budget.subject, reserved.subjects):
                update = _update(stream.organization, budget.period, budget.subject)
                spent = {"micro_usd": budgets.c.micro_usd + (micro or 0), "tokens": budgets.c.tokens + tokens}
                connection.execute(update.values(spent))

    await journal.append(SpendSettled(step=reserved.step, micro_usd=micro, tokens=tokens), *with_it, also=charge)


async def settle_in_full(journal: Journal) -> None:
    """A call that may have been made but gave no reply, as when its worker died, spends its whole reservation."""
    if reserved := journal.state.reservation:
        await settle(journal, reserved.micro_usd, reserved.tokens)


def prepay(
    connection: sa.Connection, stream: Stream, actor: Actor, caps: Sequence[Cap], model: str, usd: float | None
) -> int:
    """For a call that is made for a turn but in no leg. Gives the charge's id, or pauses.

    It has no next owner to settle it after a crash, so the most that it can cost is spent at once, and corrected after.
    """
    month = datetime.now(UTC).strftime("%Y-%m")
    periods = {"month": month, "run": stream.root}
    covering = [(periods[cap.per], cap) for cap in caps if cap.per in periods and cap.usd is not None]
    if usd is None and covering:
        raise Pause("cap", f"model '{model}' has no price, so a spend cap refuses it. Give it one in casework.yaml")
    wanted = SpendReserved(step="", micro_usd=micro_usd(usd), tokens=0, subjects=actor.subjects, month=month)
    lock(connection, stream.organization)
    if False in [_has_room(_budget(connection, stream.organization, at, cap), cap, wanted) for at, cap in covering]:
        raise Crowded
    row = {"organization": stream.organization, "root": stream.root, "subjects": "\n".join(actor.subjects)}
    charge: int = connection.execute(
        charges.insert().returning(charges.c.id), {**row, "month": month, "tokens": 0}
    ).scalar_one()
    correct(connection, charge, usd)
    return charge


def correct(connection: sa.Connection, charge: int, usd: float | None) -> None:
    """Say what a prepaid call cost."""
    row, micro = connection.execute(charges.select().filter_by(id=charge)).one(), micro_usd(usd)
    lock(connection, row.organization)
    connection.execute(charges.update().filter_by(id=charge).values(micro_usd=micro))
    total = budgets.c.micro_usd + (micro or 0) - (row.micro_usd or 0)
    periods = {"month": row.month, "run": row.root, "case": None}
    for budget in connection.execute(_BUDGETS, {"organization": row.organization, **periods}).all():
        if covers(budget.subject, row.subjects.split("\n")):
            connection.execute(_update(row.organization, budget.period, budget.subject).values(micro_usd=total))


def next_slot(connection: sa.Connection, organization: str, model: Endpoint, per_minute: int) -> float:
    """Book a model's next request, and give the seconds until it may be sent."""
    insert_new(connection, rates, organization=organization, model=model.key, next_at=0)
    now, gap = clock(connection), 60 / per_minute
    booked = sa.case((rates.c.next_at > now, rates.c.next_at), else_=now) + gap
    update = rates.update().filter_by(organization=organization, model=model.key).values(next_at=booked)
    return float(connection.execute(update.returning(rates.c.next_at)).scalar_one()) - gap - now


def hold_off(connection: sa.Connection, organization: str, model: Endpoint, seconds: float) -> None:
    """Honour a `Retry-After` for every case and worker, and not only for the request that was given it."""
    insert_new(connection, rates, organization=organization, model=model.hold, next_at=0)
    until, update = clock(connection) + seconds, rates.update().filter_by(organization=organization, model=model.hold)
    connection.execute(update.where(rates.c.next_at < until).values(next_at=until))


_NEXT_AT = sa.select(rates.c.next_at).filter_by(organization=sa.bindparam("organization"), model=sa.bindparam("model"))
_CHARGE = charges.insert()
_BUDGETS = sa.select(budgets.c.period, budgets.c.subject).where(
    budgets.c.organization == sa.bindparam("organization"),
    budgets.c.period.in_([sa.bindparam(per, type_=sa.Text) for per in ("month", "run", "case")]),
)


def _periods(journal: Journal, month: str) -> dict[str, str | None]:
    return {"month": month, "run": journal.stream.root, "case": journal.state.opened.home}


def _update(organization: str, period: str, subject: str) -> sa.Update:
    return budgets.update().filter_by(organization=organization, period=period, subject=subject)


def _budget(connection: sa.Connection, organization: str, period: str, cap: Cap) -> sa.RowMapping:
    """A cap's running totals. A new one starts from what its period has already cost."""
    key = {"organization": organization, "period": period, "subject": cap.subject}
    if row := connection.execute(budgets.select().filter_by(**key)).mappings().first():
        return row
    query = sa.select(charges.c.subjects, sa.func.sum(charges.c.micro_usd), sa.func.sum(charges.c.tokens))
    if cap.per == "month":
        query = query.filter_by(organization=organization, month=period)
    elif cap.per == "run":
        query = query.filter_by(root=period)
    else:
        query = query.filter_by(home=period)
    sums = [
        row for row in connection.execute(query.group_by(charges.c.subjects)) if covers(cap.subject, row[0].split("\n"))
    ]
    totals = {"micro_usd": sum(int(row[1] or 0) for row in sums), "tokens": sum(int(row[2]) for row in sums)}
    insert = budgets.insert().values(**key, **totals, reserved_micro_usd=0, reserved_tokens=0)
    return connection.execute(insert.returning(budgets)).mappings().one()


def _has_room(budget: sa.RowMapping, cap: Cap, entry: SpendReserved) -> bool:
    """Beside the calls in flight. Pauses if the call would not fit even without them."""
    unit, limit = ("tokens", cap.tokens) if cap.usd is None else ("micro_usd", micro_usd(cap.usd))
    needed = budget[unit] + getattr(entry, unit)
    if needed > limit:
        amount = f"{cap.tokens:,} tokens" if cap.usd is None else f"${cap.usd:,.6f}".rstrip("0").rstrip(".")
        advice = (
            f"the next model call could pass the cap of {amount} a {cap.per} for {cap.subject}. Raise it in policy.yaml"
        )
        raise Pause("cap", advice, halts=cap.per != "case")
    return bool(needed + budget[f"reserved_{unit}"] <= limit)


def _hold(connection: sa.Connection, organization: str, entry: SpendReserved, sign: int) -> None:
    change = {
        "reserved_micro_usd": budgets.c.reserved_micro_usd + sign * (entry.micro_usd or 0),
        "reserved_tokens": budgets.c.reserved_tokens + sign * entry.tokens,
    }
    for period, subject in entry.budgets:
        connection.execute(_update(organization, period, subject).values(change))
