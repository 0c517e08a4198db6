"""The procedures of docs/storage.md, performed."""

import contextlib
import shutil
import sqlite3
import subprocess

import pytest

from casework.testing import call
from support.desk import ALLOW, ASK_FIRST
from support.stored import database_file, sql


@pytest.fixture
def gated(desk, project):
    project.policy(ALLOW, ASK_FIRST)
    desk.model.on("clerk", call("office.send", document="bill"), call("files.read", path="input/note.txt"), "Asked.")
    return desk


def finish(desk):
    assert desk.project("audit", "verify").code == 0
    [approval] = desk.pending
    desk.project("approvals", "approve", approval["id"])
    assert desk.project("runs", "show", "last")["status"] == "completed"


def assert_sent_again_with_the_same_key(desk):
    """The backup knows nothing of a write sent since. Only its key lets the receiver tell."""
    first, second = desk.calls("send")
    assert first == second


def test_a_sqlite_backup_taken_while_in_use_restores_a_paused_run(gated, project, tmp_path):
    backup, live = tmp_path / "backup.db", database_file(project)
    project("runs", "list")
    with contextlib.closing(sqlite3.connect(live)) as other:
        other.execute("SELECT * FROM casework_streams").fetchall()  # so the run stays in the log, as with a worker
        gated.run()
        assert project("audit", "backup", "--to", backup).code == 0
    assert backup.stat().st_mode & 0o777 == 0o600
    assert "replaces nothing" in project("audit", "backup", "--to", live).err
    finish(gated)
    project("audit", "export", "last", "--case", "37", "--to", tmp_path / "later.zip")

    for file in live.parent.glob("casework.db*"):
        file.unlink()
    shutil.copy(backup, live)

    assert "older backup" in project("audit", "verify", "--against", tmp_path / "later.zip").out
    assert [each["action"] for each in project("audit", "log").json] == ["backup"]
    finish(gated)
    assert_sent_again_with_the_same_key(gated)


@pytest.mark.skipif(not shutil.which("pg_dump"), reason="needs pg_dump")
def test_a_postgres_dump_restores_a_paused_run(gated, project, postgres_url, tmp_path):
    project.env |= {"CASEWORK_DATABASE_URL": postgres_url, "CASEWORK_KEY": "k" * 32}
    gated.run()
    assert "pg_dump" in project("audit", "backup", "--to", tmp_path / "backup").err
    subprocess.run(["pg_dump", "--format=custom", f"--file={tmp_path / 'backup'}", postgres_url], check=True)
    finish(gated)

    for statement in "DROP SCHEMA dbos CASCADE", "DROP SCHEMA public CASCADE", "CREATE SCHEMA public":
        sql(project, statement)
    restore = ["pg_restore", "--single-transaction", "--no-owner", f"--dbname={postgres_url}", tmp_path / "backup"]
    subprocess.run(restore, check=True)

    finish(gated)
    assert_sent_again_with_the_same_key(gated)
