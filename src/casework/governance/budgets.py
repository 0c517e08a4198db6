"""Spend and token caps and request rates, shared by every worker through the database."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import sqlalchemy as sa

from casework.definitions.policy import Cap
from casework.definitions.settings import ModelDefinition
from casework.errors import Tampered
from casework.governance.policy import Actor, covers
from casework.store import chain, signals, tables
from casework.store.database import clock, insert_new, insert_rows, lock
from casework.store.entries import Entry, Opened, SpendReserved, SpendSettled
from casework.store.groups import Part
from casework.store.journal import Journal
from casework.store.pauses import Interruption, Pause
from casework.store.store import Stream
from casework.store.tables import budgets, charges, rates, today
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


@dataclass(frozen=True)
class _Reserving:
    stream: Stream
    entry: SpendReserved
    covering: list[tuple[str, Cap]]
    """Each cap with its period."""
    model: Endpoint


@dataclass(frozen=True)
class _Settling:
    stream: Stream
    reserved: SpendReserved
    spent: SpendSettled
    home: str | None

    @cached_property
    def periods(self) -> dict[str, str | None]:
        return _periods(self.stream, self.home, self.reserved.month)


async def reserve(
    journal: Journal, step: str, actor: Actor, caps: Sequence[Cap], model: Endpoint, usd: float | None, tokens: int
) -> None:
    """Take the most that a call can cost from every cap that covers it, or pause."""
    stream, month = journal.stream, datetime.now(UTC).strftime("%Y-%m")
    periods = _periods(stream, journal.state.opened.home, month)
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

    await journal.append(entry, also=Part(_account, [_Reserving(stream, entry, covering, model)]))


async def settle(journal: Journal, micro: int | None, tokens: int, *with_it: Entry) -> None:
    """Replace the stream's reservation with what was spent, in the transaction that records the reply."""
    if reserved := journal.state.reservation:
        spent = SpendSettled(step=reserved.step, micro_usd=micro, tokens=tokens)
        settling = _Settling(journal.stream, reserved, spent, journal.state.opened.home)
        await journal.stage(spent, *with_it, also=Part(_account, [settling]))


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
    changes, which = _Changes(Counter), {"organization": row.organization, "periods": [row.month, row.root]}
    for budget in connection.execute(_BUDGETS, which).all():
        if covers(budget.subject, row.subjects.split("\n")):
            changes[budget.period, budget.subject].update(micro_usd=(micro or 0) - (row.micro_usd or 0))
    _add(connection, row.organization, changes)


def settle_abandoned(connection: sa.Connection, stream: Stream) -> None:
    """`settle_in_full`, for a journal that cannot be folded. Raises Tampered if the reservation is what was altered."""
    reserved = chain.latest(connection, stream, SpendReserved, SpendSettled)
    if not isinstance(reserved, SpendReserved):
        return
    opened = None
    with suppress(Tampered):
        opened = chain.latest(connection, stream, Opened)
    spent = SpendSettled(step=reserved.step, micro_usd=reserved.micro_usd, tokens=reserved.tokens)
    chain.extend(connection, stream, [spent])  # or a journal that is restored would settle it again
    _account(connection, [_Settling(stream, reserved, spent, opened.home if isinstance(opened, Opened) else None)])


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


_NEXT_AT = sa.select(sa.func.max(rates.c.next_at)).where(
    rates.c.organization == sa.bindparam("organization"), rates.c.model.in_(sa.bindparam("models", expanding=True))
)
# Most commits meet none of these, and so need only this statement.
_ANY = sa.select(
    sa.exists().where(budgets.c.organization == sa.bindparam("organization")).label("budgets"),
    sa.exists().where(rates.c.organization == sa.bindparam("organization")).label("rates"),
    tables.signals.select().exists().label("signals"),
)
_BUDGETS = budgets.select().where(
    budgets.c.organization == sa.bindparam("organization"),
    budgets.c.period.in_(sa.bindparam("periods", expanding=True)),
)
_TOTALS = "micro_usd", "tokens", "reserved_micro_usd", "reserved_tokens"
_ADD = (
    budgets.update()
    .filter_by(**{name: sa.bindparam(f"of_{name}") for name in ("organization", "period", "subject")})
    .values({total: budgets.c[total] + sa.bindparam(f"more_{total}") for total in _TOTALS})
)

_Changes = defaultdict[tuple[str, str], Counter[str]]
"""What to add to each total of each budget, by period and subject."""


def _account(connection: sa.Connection, items: list[_Reserving | _Settling]) -> None:
    """One organization's. Settlements go first, since they make room."""
    organization, changes = items[0].stream.organization, _Changes(Counter)
    charged = _charge(connection, organization, [item for item in items if isinstance(item, _Settling)], changes)
    reserving = [item for item in items if isinstance(item, _Reserving)]
    there_are = connection.execute(_ANY, {"organization": organization}).one()
    if charged and there_are.budgets:
        _count(connection, organization, charged, changes)
    if reserving and there_are.signals:
        signals.yield_to_urgent(connection, *(item.stream for item in reserving))
    if reserving and there_are.rates:
        holds = {"organization": organization, "models": list({item.model.hold for item in reserving})}
        if (until := connection.scalar(_NEXT_AT, holds)) and (seconds := until - clock(connection)) > 0:
            raise HeldOff(seconds)
    if capped := [item for item in reserving if item.covering]:
        lock(connection, organization)
        _take(connection, organization, capped, changes)
    elif changes:
        lock(connection, organization)
    _add(connection, organization, changes)


def _charge(connection: sa.Connection, organization: str, items: list[_Settling], changes: _Changes) -> list[_Settling]:
    """Gives those that spent anything."""
    for item in items:
        _hold(changes, item.reserved, -1)
    items, day = [item for item in items if item.spent.tokens], today()
    if changes and items:
        lock(connection, organization)  # or a budget that is being started could miss these charges
    rows = [
        {
            "organization": organization,
            "root": item.stream.root,
            "home": item.home,
            "month": item.reserved.month,
            "subjects": "\n".join(item.reserved.subjects),
            "micro_usd": item.spent.micro_usd,
            "tokens": item.spent.tokens,
            "day": day,
        }
        for item in items
    ]
    insert_rows(connection, charges, rows)
    return items


def _count(connection: sa.Connection, organization: str, items: list[_Settling], changes: _Changes) -> None:
    """Every budget that exists stays current, even one whose cap is not in force for these calls."""
    periods = list({period for item in items for period in item.periods.values() if period})
    for budget in connection.execute(_BUDGETS, {"organization": organization, "periods": periods}).all():
        for item in items:
            if budget.period in item.periods.values() and covers(budget.subject, item.reserved.subjects):
                changes[budget.period, budget.subject].update(
                    micro_usd=item.spent.micro_usd or 0, tokens=item.spent.tokens
                )


def _take(connection: sa.Connection, organization: str, items: list[_Reserving], changes: _Changes) -> None:
    caps = {(period, cap.subject): cap for item in items for period, cap in item.covering}
    stored = {key: _budget(connection, organization, key[0], cap) for key, cap in caps.items()}

    def totals(period: str, subject: str) -> dict[str, int]:
        return {total: stored[period, subject][total] + changes[period, subject][total] for total in _TOTALS}

    for item in items:
        # Every cap is looked at before any is waited for, so that one that is reached pauses at once.
        if False in [_has_room(totals(period, cap.subject), cap, item.entry) for period, cap in item.covering]:
            raise Crowded
        _hold(changes, item.entry, +1)


def _periods(stream: Stream, home: str | None, month: str) -> dict[str, str | None]:
    return {"month": month, "run": stream.root, "case": home}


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


def _has_room(budget: Mapping[Any, Any], cap: Cap, entry: SpendReserved) -> bool:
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


def _hold(changes: _Changes, entry: SpendReserved, sign: int) -> None:
    for key in entry.budgets:
        changes[key].update(reserved_micro_usd=sign * (entry.micro_usd or 0), reserved_tokens=sign * entry.tokens)


def _add(connection: sa.Connection, organization: str, changes: _Changes) -> None:
    rows = [
        {"of_organization": organization, "of_period": period, "of_subject": subject}
        | {f"more_{total}": change[total] for total in _TOTALS}
        for (period, subject), change in changes.items()
    ]
    if rows:
        connection.execute(_ADD, rows)
