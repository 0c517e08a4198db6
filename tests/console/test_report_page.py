"""The Reports page, and the same figures against a server."""

import pytest

import casework
from support.console import MARKUP, Visitor, assert_accessible
from support.filed import FACTS, FILE, INTAKE, NURSE, SIGN, Requests
from support.served import Served, settled, start

pytestmark = pytest.mark.slow


@pytest.fixture
def server(desk, project):
    """Two cases go straight through. Of two that are reviewed, one is corrected, and the other waits and is overdue."""
    requests = Requests(desk)
    file = {"id": "file", "set": FILE["set"] | {"due": "${steps.intake.output.urgent ? '2026-01-05' : '7d'}"}}
    desk.steps(INTAKE, file, NURSE | {"when": "steps.intake.output.late"}, outcome="steps.intake.output.name")
    facts = {
        "pa_1": {},
        "pa_2": {"name": MARKUP, "member": MARKUP},
        "pa_3": {"late": True, "member": "Blue Cross"},
        "pa_4": {"late": True, "urgent": True},
    }
    requests.facts = {name: FACTS | own for name, own in facts.items()}
    with Served(project) as server:
        http = server.http("admin")
        run = start(http, *facts).json()["run"]
        settled(http, run)
        with casework.Client(server.url, server.key("reviewer", name="ana", groups=["nurses"])) as client:
            client.complete(client.inbox(search="pa_3")[0]["id"], corrections={"name": "Bo"})
        settled(http, run)
        yield server


def test_the_command_and_the_client_give_one_report_and_another_organization_has_none(server):
    shown = server.cli("viewer", "report", "batch", "--by", "member").json

    assert (shown["cases"], shown["straight_through"], shown["corrected"]) == (4, 0.5, {"intake.name": 1})
    with casework.Client(server.url, server.key("viewer")) as client:
        assert client.report("batch", by="member") == shown
    assert "no workflow 'batch'" in server.cli("viewer", "report", "batch", organization="other")["error"]
    assert "No cases to report on" in Visitor(server, "viewer", "other").read("/console/reports")
    assert "viewed the report of batch" in Visitor(server, "admin").read("/console/audit")


def test_the_client_exports_cases(server, tmp_path):
    with casework.Client(server.url, server.key("viewer")) as client:
        assert client.export_cases(tmp_path / "late.csv", workflow="batch", overdue=True) == 1
        assert client.export_run(client.cases()[0]["run"], tmp_path / "all.jsonl") == 4
    assert (tmp_path / "late.csv").read_text().splitlines()[1].startswith("pa_4,paused")
    assert len((tmp_path / "all.jsonl").read_text().splitlines()) == 4


def test_a_manager_reads_the_figures_and_exports_the_cases_behind_one(server, browser):
    page = browser.open(server, "viewer")
    page.get_by_role("link", name="Reports").click()
    page.get_by_role("img", name="Volume by day").wait_for()
    assert "50%" in page.locator(".stats").inner_text()
    assert "intake.name" in page.get_by_role("region", name="Corrected most").inner_text()

    page.get_by_label("By key").select_option("member")
    page.get_by_role("button", name="Show", exact=True).click()
    page.get_by_role("heading", name="By member").wait_for()
    assert_accessible(page)

    page.get_by_label("From").fill("2026-03-02")
    page.get_by_label("To", exact=True).fill("2026-03-01")
    page.get_by_role("button", name="Show", exact=True).click()
    page.get_by_text("“From” must come before “To”.").wait_for()
    page.get_by_label("To", exact=True).fill("")
    page.get_by_role("button", name="Show", exact=True).click()
    page.get_by_role("heading", name="By member").wait_for()
    page.get_by_role("button", name="Export").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="JSON Lines").click()
    assert len(download.value.path().read_text().splitlines()) == 4

    for link, cases in ("1 overdue case", ["pa_4"]), ("Ann Lee", ["pa_1"]), ("Blue Cross", ["pa_3"]):
        page.goto("/console/reports?by=member")
        page.get_by_role("link", name=link).click()
        page.get_by_role("searchbox").wait_for()
        assert page.locator("tbody th small").all_inner_texts() == cases
    assert "Blue" not in page.url

    page.get_by_role("button", name="Export").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    assert [line[:4] for line in download.value.path().read_text().splitlines()[1:]] == ["pa_3"]
    assert "exported a list of cases" in Visitor(server, "admin").read("/console/audit")


def test_the_page_of_a_workflow_without_for_each_leads_to_its_runs(desk, project):
    project.workflow("single", SIGN)
    with Served(project) as server:
        with casework.Client(server.url, server.key("admin")) as client:
            run = client.run("single")["id"]
        viewer = Visitor(server, "viewer")
        assert "See its runs" in viewer.read("/console/reports?workflow=single")
        assert run in viewer.read("/console/runs?workflow=single")
