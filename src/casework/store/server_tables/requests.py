"""Requests that may be repeated: to start a run, and to follow one."""

import sqlalchemy as sa

from casework.store.tables import metadata

requests = sa.Table(
    "casework_requests",
    metadata,
    sa.Column("organization", sa.Text, primary_key=True),
    sa.Column("key", sa.LargeBinary, primary_key=True),  # a MAC of the user and their idempotency key
    sa.Column("request", sa.LargeBinary, nullable=False),  # a MAC of what was asked
    sa.Column("run", sa.Text, nullable=False),
)

feeds = sa.Table(
    "casework_feeds",  # one order for the entries of a run, its cases and its children, made when someone follows it
    metadata,
    sa.Column("run", sa.Text, primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("stream", sa.Text, nullable=False),
    sa.Column("seq", sa.Integer, nullable=False),
    sa.Index("feeds_by_stream", "run", "stream", "seq"),
)
