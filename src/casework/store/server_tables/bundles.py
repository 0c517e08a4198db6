"""The bundles that are installed, and where they came from."""

import sqlalchemy as sa

from casework.store.tables import metadata

bundles = sa.Table(
    "casework_bundles",
    metadata,
    sa.Column("organization", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("record", sa.LargeBinary, nullable=False),  # its origin, and the digest of each part that it owns
)
