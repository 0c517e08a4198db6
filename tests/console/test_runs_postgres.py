"""The queries behind the pages of runs, on Postgres."""

from support.batches import batch_desk, begin, folder, link, listed, settled, step_counts
from support.console import Visitor, words
from support.served import Served


def test_on_postgres_the_pages_say_the_same(project, postgres_url):
    batch_desk(project)
    env = {"CASEWORK_DATABASE_URL": postgres_url, "CASEWORK_KEY": "k" * 32}
    with Served(project, env=env) as server:
        ana = Visitor(server, "reviewer")
        page = ana.get(address := settled(server, begin(ana, folder("1", "9", "37"), limit="3"))).text

        assert step_counts(page)["packets/ask"] == "1 paused 1 skipped" and "1 approval waits" in words(page)
        assert [row.split()[0] for row in listed(ana.get(link(page, "whole 1")).text)] == ["1"]
        assert ana.post(f"{address}/find", case="37").headers["hx-redirect"] == link(page, "37")
        assert "2 of 3" in ana.read("/console/runs", status="paused")
