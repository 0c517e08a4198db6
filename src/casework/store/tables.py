"""The schema. Every `LargeBinary` column is ciphertext or a MAC; no other column holds case content.

Names are prefixed because on SQLite DBOS keeps its own tables, one of them `streams`, in the same file.
"""

import time

import sqlalchemy as sa

metadata = sa.MetaData()

Serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def today() -> str:
    return time.strftime("%Y-%m-%d", time.gmtime())


def _organization(*, primary_key: bool = False) -> sa.Column[str]:
    return sa.Column("organization", sa.Text, nullable=False, primary_key=primary_key)


organizations = sa.Table(
    "casework_organizations",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("secret", sa.LargeBinary, nullable=False),
    sa.Column("release", sa.Text),  # the release whose policy is current
    sa.Column("concurrency", sa.Integer),  # that policy's cap on cases, kept here for admission
)

releases = sa.Table(
    "casework_releases",
    metadata,
    _organization(primary_key=True),
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("files", sa.LargeBinary, nullable=False),
)

_HAS_OUTCOME = sa.text("outcome IS NOT NULL")
_IS_COUNTED = sa.text("counted_in IS NOT NULL")
_IS_DUE = sa.text("due_at IS NOT NULL")
_ESCALATES = sa.text("escalate_to IS NOT NULL")
_TO_ESCALATE = sa.text("escalate_to IS NOT NULL AND due_at > escalated_at")

streams = sa.Table(
    "casework_streams",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    _organization(),
    sa.Column("kind", sa.Text, nullable=False),  # run, case or audit
    sa.Column("root", sa.Text, nullable=False),  # the run that a person started
    sa.Column("run", sa.Text, nullable=False),  # the nearest run: a run's own id
    sa.Column("parent", sa.Text),
    sa.Column("fanout", sa.Text),
    sa.Column("position", sa.Integer, nullable=False),
    sa.Column("conversation", sa.Text),
    sa.Column("title", sa.Text, nullable=False),  # workflow:NAME or agent:NAME
    sa.Column("trial", sa.Boolean, nullable=False),  # a dry run or a scenario, which `cases.*` never reports
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("reason", sa.Text),  # why it is paused or waiting
    sa.Column("halted", sa.Text),  # on a root: why none of its streams may start
    sa.Column("again", sa.Boolean, nullable=False),  # woken while it ran, so it must look again before it parks
    sa.Column("leg", sa.Text),
    sa.Column("wake_at", sa.Double),
    sa.Column("held", sa.Boolean, nullable=False),  # under legal hold
    sa.Column("key", sa.LargeBinary),  # null once purged
    sa.Column("name", sa.LargeBinary),  # a case's id
    sa.Column("outcome", sa.LargeBinary),
    sa.Column("summary", sa.LargeBinary),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("updated_at", sa.Double, nullable=False),
    sa.Column("steps", sa.LargeBinary),  # a case's steps' statuses when it last stopped, as a searchable value
    sa.Column("outdated", sa.Text),  # suspended or dropped: what it was started from no longer stands
    sa.Column("epoch", sa.Integer, nullable=False, server_default="0"),  # on a root: goes up when any such mark changes
    sa.Column("received_at", sa.Double),  # what a deadline counts from
    sa.Column("due_at", sa.Double),
    sa.Column("filing", sa.LargeBinary),  # a case's title and keys
    sa.Column(
        "escalate_to", sa.LargeBinary
    ),  # the group that an overdue case goes to, sealed so that it can be searched
    sa.Column("escalated_at", sa.Double, nullable=False, server_default="0"),  # when that was last recorded
    sa.Column("counted_in", sa.Text),  # the title of the workflow whose reports count it
    sa.Column("counted_as", sa.Text),  # the first part of the case that it is a part of
    sa.Column("part", sa.Integer),  # from 0; null if it is not counted, or was purged
    sa.Column("decided_at", sa.Double),  # when its work last ended
    sa.Column("touched", sa.Integer, nullable=False, server_default="0"),  # 1 once a person decided something in it
    sa.Column("sampled", sa.Integer),  # once it is reviewed as a sample: 1 if it was corrected, and else 0
    sa.Column("micro_usd", sa.BigInteger, server_default="0"),  # a part's cost at its last stop; null with no price
    sa.Index(
        "streams_for_reports",
        *("counted_in", "organization", "part", "received_at", "id", "counted_as", "status", "reason", "outdated"),
        *("outcome", "due_at", "decided_at", "touched", "sampled", "micro_usd"),
        sqlite_where=_IS_COUNTED,
        postgresql_where=_IS_COUNTED,
    ),
    sa.Index("streams_by_fanout", "fanout", "status", "position"),
    sa.Index("streams_for_counts", "fanout", "status", "reason", "outcome", "steps", "position"),
    sa.Index("streams_by_status", "status", "organization"),
    sa.Index("streams_by_root", "root", "status"),
    sa.Index("streams_by_parent", "parent", "position"),
    sa.Index("streams_by_kind", "organization", "kind", "created_at"),
    sa.Index("streams_by_name", "name"),
    sa.Index("streams_by_conversation", "conversation"),
    sa.Index("streams_by_wake_at", "wake_at"),
    sa.Index("streams_by_receipt", "organization", "kind", "received_at", "id", "title", "counted_in"),
    sa.Index(
        "streams_by_outcome",
        "outcome",
        "organization",
        "received_at",
        "id",
        sqlite_where=_HAS_OUTCOME,
        postgresql_where=_HAS_OUTCOME,
    ),
    sa.Index("streams_by_due", "organization", "status", "due_at", sqlite_where=_IS_DUE, postgresql_where=_IS_DUE),
    sa.Index(
        "streams_by_escalation",
        "organization",
        "escalate_to",
        "status",
        "due_at",
        sqlite_where=_ESCALATES,
        postgresql_where=_ESCALATES,
    ),
    sa.Index("streams_to_escalate", "status", "due_at", sqlite_where=_TO_ESCALATE, postgresql_where=_TO_ESCALATE),
)

terms = sa.Table(
    "casework_terms",  # keyed hashes of the words of each case's id, title and keys
    metadata,
    sa.Column("term", sa.LargeBinary, primary_key=True),
    sa.Column("stream", sa.Text, primary_key=True, index=True),
    sqlite_with_rowid=False,
)

case_keys = sa.Table(
    "casework_case_keys",  # each case's keys, sealed so that equal ones stay equal, for counting by a key
    metadata,
    sa.Column("stream", sa.Text, primary_key=True),
    sa.Column("name", sa.LargeBinary, primary_key=True),
    sa.Column("value", sa.LargeBinary, nullable=False),
    sqlite_with_rowid=False,
)

corrected_fields = sa.Table(
    "casework_corrected_fields",  # the fields that reviewers changed in a stream, with the case that they count for
    metadata,
    sa.Column("stream", sa.Text, primary_key=True),
    sa.Column("field", sa.LargeBinary, primary_key=True),  # sealed so that equal ones stay equal
    _organization(),
    sa.Column("counted_in", sa.Text, nullable=False),
    sa.Column("counted_as", sa.Text, nullable=False),
    sa.Column("received_at", sa.Double, nullable=False),
    sqlite_with_rowid=False,
)

uncounted = sa.Table(
    "casework_uncounted",  # an earlier version's runs, whose rows lack the facts that reports count
    metadata,
    _organization(primary_key=True),
    sa.Column("root", sa.Text, primary_key=True),
)

entries = sa.Table(
    "casework_entries",
    metadata,
    sa.Column("stream", sa.Text, primary_key=True),
    sa.Column("seq", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("at", sa.BigInteger, nullable=False),  # milliseconds
    sa.Column("body", sa.LargeBinary, nullable=False),
    sa.Column("mac", sa.LargeBinary, nullable=False),
)

blobs = sa.Table(
    "casework_blobs",
    metadata,
    sa.Column("stream", sa.Text, primary_key=True),
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("body", sa.LargeBinary),  # null when it is in the object store
)

signals = sa.Table(
    "casework_signals",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("stream", sa.Text, nullable=False, index=True),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
    sa.Column("mac", sa.LargeBinary, nullable=False),
)

fanouts = sa.Table(
    "casework_fanouts",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    _organization(),
    sa.Column("root", sa.Text, nullable=False, index=True),
    sa.Column("step", sa.Text, nullable=False),
    sa.Column("concurrency", sa.Integer, nullable=False),
    sa.Column("queued_at", sa.Double, index=True),  # set while cases wait to be admitted
)


def _for_inbox(name: str, status: str, *more: str) -> list[sa.schema.SchemaItem]:
    """What the inbox sorts a kind of item by. The index holds it all, so that a list reads no item's body."""
    waits, has_home = sa.text(f"status = '{status}'"), sa.text("home IS NOT NULL")
    columns = "organization", "status", "place", "home", "deciders", "due_at", "created_at", "id", "stream", *more
    return [
        sa.Column("deciders", sa.LargeBinary),  # who can decide it; null until an older release's item is sorted
        sa.Column("place", sa.Text),  # its case or, outside any, its root
        sa.Column("home", sa.Text),  # the outermost case, if its own is inside another
        sa.Column("due_at", sa.Double),  # the sooner of those two cases' due times
        sa.Index(f"{name}_by_home", "home", sqlite_where=has_home, postgresql_where=has_home),
        sa.Index(f"{name}_waiting", *columns, sqlite_where=waits, postgresql_where=waits),
    ]


approvals = sa.Table(
    "casework_approvals",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    _organization(),
    sa.Column("stream", sa.Text, nullable=False, index=True),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("expires_at", sa.Double),
    sa.Column("body", sa.LargeBinary, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Index("approvals_by_status", "organization", "status", "created_at"),
    *_for_inbox("approvals", "pending", "expires_at"),
)

reviews = sa.Table(
    "casework_reviews",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    _organization(),
    sa.Column("stream", sa.Text, nullable=False, index=True),
    sa.Column("status", sa.Text, nullable=False),  # pending, completed or void
    sa.Column("reviewers", sa.LargeBinary, nullable=False),  # the group's name, sealed so that it can be searched
    sa.Column("body", sa.LargeBinary, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Index("reviews_by_status", "organization", "status", "created_at"),
    *_for_inbox("reviews", "pending"),
)

evaluations = sa.Table(
    "casework_evaluations",  # the dry runs that are scored
    metadata,
    sa.Column("stream", sa.Text, primary_key=True),
    _organization(),
    sa.Column("body", sa.LargeBinary, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Index("evaluations_by_age", "organization", "created_at"),
)

labels = sa.Table(
    "casework_labels",  # a row for each case of an evaluation
    metadata,
    sa.Column("stream", sa.Text, primary_key=True),
    sa.Column("origin", sa.Text),  # the reviewed case that this is a copy of, and is purged with
    sa.Column("body", sa.LargeBinary, nullable=False),
    sa.Index("labels_by_origin", "origin"),
)

effects = sa.Table(
    "casework_effects",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),  # the idempotency key
    sa.Column("id", sa.Text, nullable=False, unique=True),
    _organization(),
    sa.Column("stream", sa.Text, nullable=False),
    sa.Column("status", sa.Text, nullable=False),  # intended, unknown, done or purged
    sa.Column("body", sa.LargeBinary, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Index("effects_by_status", "organization", "status", "created_at"),
    *_for_inbox("effects", "unknown"),
)

assignments = sa.Table(
    "casework_assignments",  # who holds a case or, outside any, a root run
    metadata,
    sa.Column("stream", sa.Text, primary_key=True),
    sa.Column("holder", sa.LargeBinary, primary_key=True),  # a user's name, sealed so that it can be searched
    sa.Column("since", sa.Double, nullable=False),
    sa.Column("until", sa.Double),  # when a claim lapses; null for an assignment
    sa.Index("assignments_by_holder", "holder", "until"),
)

charges = sa.Table(
    "casework_charges",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    _organization(),
    sa.Column("root", sa.Text, nullable=False),
    sa.Column("home", sa.Text),  # the case that it was spent for
    sa.Column("month", sa.Text, nullable=False),
    sa.Column("subjects", sa.Text, nullable=False),
    sa.Column("micro_usd", sa.BigInteger),  # null when the model has no price
    sa.Column("tokens", sa.BigInteger, nullable=False),
    sa.Column("day", sa.Text, default=today),
    sa.Index("charges_by_month", "organization", "month"),
    sa.Index("charges_by_root", "root", "id", "micro_usd", "tokens"),  # sums a run alone, and grows at its end
    sa.Index("charges_by_home", "home"),
)

budgets = sa.Table(
    "casework_budgets",
    metadata,
    _organization(primary_key=True),
    sa.Column("period", sa.Text, primary_key=True),  # a month, a run's id or a case's
    sa.Column("subject", sa.Text, primary_key=True),
    sa.Column("micro_usd", sa.BigInteger, nullable=False),
    sa.Column("tokens", sa.BigInteger, nullable=False),
    sa.Column("reserved_micro_usd", sa.BigInteger, nullable=False),
    sa.Column("reserved_tokens", sa.BigInteger, nullable=False),
)

rates = sa.Table(
    "casework_rates",
    metadata,
    _organization(primary_key=True),
    sa.Column("model", sa.Text, primary_key=True),
    sa.Column("next_at", sa.Double, nullable=False),
)

readers = sa.Table(
    "casework_readers",  # who holds a copy of a case's content, and so is purged with it
    metadata,
    sa.Column("stream", sa.Text, primary_key=True),
    sa.Column("reader", sa.Text, primary_key=True),
)

attachments = sa.Table(
    "casework_attachments",  # the cases that were attached to a case, and so are purged with it
    metadata,
    sa.Column("stream", sa.Text, primary_key=True),
    sa.Column("source", sa.Text, primary_key=True),
)

lookups = sa.Table(
    "casework_lookups",  # who read a case, or a run's list of cases, and must hear when it changes
    metadata,
    sa.Column("stream", sa.Text, primary_key=True),
    sa.Column("reader", sa.Text, primary_key=True),
    sa.Column("call", sa.Text, primary_key=True),
    sa.Column("status", sa.Text, nullable=False),  # fresh, told, or missed by a reader whose run had ended
    sa.Index("lookups_by_status", "status"),
)

subjects = sa.Table(
    "casework_subjects",  # the writes that other streams made about a case
    metadata,
    sa.Column("stream", sa.Text, primary_key=True),
    sa.Column("writer", sa.Text, primary_key=True),
    sa.Column("call", sa.Text, primary_key=True),
)

sent_mails = sa.Table(
    "casework_sent_mails",  # it outlasts a purge, so that a late bounce or our own copy is still known for what it is
    metadata,
    sa.Column("mark", sa.Text, primary_key=True),  # a keyed digest of the Message-ID
    sa.Column("stream", sa.Text, nullable=False),  # the outermost case that it was sent for, or else its run
)

refresh_tokens = sa.Table(
    "casework_refresh_tokens",  # the newest that a mail account's provider has given
    metadata,
    sa.Column("mark", sa.Text, primary_key=True),  # a keyed digest of the one in the set-up
    sa.Column("token", sa.LargeBinary, nullable=False),
)

leases = sa.Table(
    "casework_leases",
    metadata,
    sa.Column("worker", sa.Text, primary_key=True),
    sa.Column("owner", sa.Text, nullable=False),  # the worker itself, or the one that is taking over its work
    sa.Column("standing", sa.Boolean, nullable=False),  # `casework worker`, not a command that works while it runs
    sa.Column("host", sa.Text, nullable=False),
    sa.Column("pid", sa.Integer, nullable=False),
    sa.Column("expires_at", sa.Double, nullable=False),
)

carriers = sa.Table(
    "casework_carriers",  # the runs that each command's worker works on
    metadata,
    sa.Column("root", sa.Text, primary_key=True),
    sa.Column("worker", sa.Text, primary_key=True),
)

inputs = sa.Table(
    "casework_inputs",  # what has been run for real. It outlasts a purge, as an effect's key does
    metadata,
    sa.Column("mark", sa.Text, primary_key=True),  # a keyed digest of a workflow's name, a case's id and its files
    sa.Column("run", sa.Text, primary_key=True, index=True),
    sa.Column("writes", sa.Boolean, nullable=False),  # whether the workflow could write then
)

unmarked = sa.Table(
    "casework_unmarked",  # streams whose files are not in `inputs` yet: an earlier version's, and revised cases
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("stream", sa.Text, nullable=False),
)

origin = sa.Table(
    "casework_origin",  # one row, which tells this database from a restored copy of it
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("place", sa.Text, nullable=False),
)

restored = sa.Table(
    "casework_restored",  # the runs, arrivals and answers that may have gone on after a restored backup
    metadata,
    sa.Column("root", sa.Text, primary_key=True),
    sa.Column("restore", sa.Text, nullable=False),
)

unconfirmed = sa.Table(
    "casework_unconfirmed",  # the organizations in which nobody has confirmed the holds since a restore
    metadata,
    _organization(primary_key=True),
    sa.Column("restore", sa.Text, nullable=False),
    sa.Column("since", sa.Double, nullable=False),  # the last entry of any audit log in the backup
    sa.Column("replayed", sa.Boolean),  # whether a ledger went back to then; null until it has been looked for
)
