"""Drafts, reviews and what has been published. A path can name a case's file, so paths are sealed too."""

import sqlalchemy as sa

from casework.store.tables import metadata

contents = sa.Table(
    "casework_contents",  # each version of each published file, byte for byte and stored once
    metadata,
    sa.Column("organization", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("body", sa.LargeBinary, nullable=False),
)

publications = sa.Table(
    "casework_publications",
    metadata,
    sa.Column("organization", sa.Text, primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("release", sa.Text, nullable=False),
    sa.Column("about", sa.LargeBinary, nullable=False),  # who, why, and which files changed
    sa.Column("digests", sa.LargeBinary, nullable=False),  # of every file, by path
    sa.Column("created_at", sa.Double, nullable=False),
)

drafts = sa.Table(
    "casework_drafts",
    metadata,
    sa.Column("organization", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),  # of its path
    sa.Column("about", sa.LargeBinary, nullable=False),
    sa.Column("content", sa.LargeBinary),  # null for a deletion
)

waivers = sa.Table(
    "casework_waivers",  # the organizations whose publishers may publish their own drafts
    metadata,
    sa.Column("organization", sa.Text, primary_key=True),
)
