"""The list of cases finds a case by the workflow that was run, as well as by the one that has its `for_each`."""

from alembic import op

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    op.drop_index("streams_by_receipt", "casework_streams")
    columns = ["organization", "kind", "received_at", "id", "title", "counted_in"]
    op.create_index("streams_by_receipt", "casework_streams", columns)
