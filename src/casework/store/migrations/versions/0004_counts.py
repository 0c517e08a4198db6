"""What lets a batch be counted from indexes alone."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("casework_streams", sa.Column("steps", sa.LargeBinary(), nullable=True))
    op.create_index(
        "streams_for_counts", "casework_streams", ["fanout", "status", "reason", "outcome", "steps", "position"]
    )
    op.drop_index("charges_by_root", "casework_charges")
    op.create_index("charges_by_root", "casework_charges", ["root", "id", "micro_usd", "tokens"])
