"""The day of each charge. Earlier ones keep only their month."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("casework_charges", sa.Column("day", sa.Text(), nullable=True))
    op.create_index("charges_by_month", "casework_charges", ["organization", "month"])
