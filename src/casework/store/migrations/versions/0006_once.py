"""What keeps a write from going twice: each command's runs, the input that was run, and restores."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

# Work commits its entries one after another. Only `pg_restore` writes them all in one transaction.
_RESTORED = """
    INSERT INTO casework_origin (id, place)
    SELECT 1, 'backup' WHERE EXISTS (SELECT 1 FROM casework_entries WHERE kind = 'Claimed')
        AND NOT EXISTS (SELECT 1 FROM casework_entries WHERE NOT xmin = (SELECT xmin FROM casework_entries LIMIT 1))
"""


def upgrade() -> None:
    op.create_table(
        "casework_carriers",
        sa.Column("root", sa.Text(), primary_key=True),
        sa.Column("worker", sa.Text(), primary_key=True),
    )
    op.create_table(
        "casework_inputs",
        sa.Column("mark", sa.Text(), primary_key=True),
        sa.Column("run", sa.Text(), primary_key=True),
        sa.Column("writes", sa.Boolean(), nullable=False),
    )
    op.create_index("ix_casework_inputs_run", "casework_inputs", ["run"])
    op.create_table(
        "casework_unmarked",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("stream", sa.Text(), nullable=False),
    )
    op.execute("""
        INSERT INTO casework_unmarked (stream) SELECT id FROM casework_streams
        WHERE title LIKE 'workflow:%' AND NOT trial AND key IS NOT NULL
    """)
    op.create_table(
        "casework_origin",
        sa.Column("id", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("place", sa.Text(), nullable=False),
    )
    op.create_table(
        "casework_restored",
        sa.Column("root", sa.Text(), primary_key=True),
        sa.Column("restore", sa.Text(), nullable=False),
    )
    if op.get_bind().dialect.name == "postgresql":
        op.execute(_RESTORED)
