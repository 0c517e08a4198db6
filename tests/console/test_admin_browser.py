"""The admins' pages in a browser."""

from playwright.sync_api import expect

from casework.service.identity import members
from casework.store.tables import charges
from support.console import MARKUP, assert_accessible
from support.served import Served, gate, settled, start

PAGES = [
    *("policy", "policy?tab=checks", "policy?tab=rules", "policy?tab=publishing", "spend?month=2024-02", "secrets"),
    *("people?tab=groups", "people?tab=keys", "people/admin", "account", "audit", "audit/verify", "audit/retention"),
    *("bundles", "bundles?tab=catalogue", "bundles?tab=automations", "bundles/install?entry=starter"),
]


def test_a_person_is_invited_from_a_dialog_and_every_page_is_accessible(desk, browser):
    project = gate(desk).project
    project.settings(setup={"token": {"type": "secret", "label": MARKUP}})
    daily = {
        "type": "cron",
        "cron": "0 8 * * *",
        "user": "desk",
        "agent": "helper",
        "task": "Go",
        "description": MARKUP,
    }
    project.write("automations/daily.yaml", daily)
    with Served(project, worker=False) as server:
        page = browser.open(server, "admin", "/console/people")
        server.call(members.create_key, "admin", MARKUP)
        spent = {"organization": "local", "root": "run_gone", "month": "2024-02", "day": "2024-02-03", "tokens": 9}
        insert = charges.insert().values(**spent, subjects="organization\nagent:clerk", micro_usd=1_500_000)
        server.wait(server.deployment.store.db.write(lambda connection: connection.execute(insert)))

        page.keyboard.press("n")
        dialog = page.get_by_role("dialog")
        dialog.get_by_role("textbox").first.fill("eve adams")
        dialog.get_by_role("button", name="Add", exact=True).click()
        expect(dialog.get_by_role("alert")).to_contain_text("A user's name is")
        assert_accessible(page)
        dialog.get_by_role("textbox").first.fill("eve")
        page.keyboard.press("Enter")
        assert "/auth/invitation?token=" in dialog.get_by_label("Invitation link").input_value()
        with page.expect_navigation():
            dialog.get_by_role("button", name="Done").click()
        expect(page.get_by_role("link", name="eve", exact=True)).to_be_visible()
        assert "token=" not in page.content()

        for address in PAGES:
            assert page.goto(f"/console/{address}").ok, address
            assert_accessible(page)


def test_a_purge_lists_its_scenarios_and_what_it_does_not_reach(desk, project, browser):
    project.write("workflows/report.py", "def run(args):\n    return args\n")
    report = {"id": "report", "script": "report.py", "args": {"all": "${steps.packets.output}"}}
    desk.steps({"id": "work", "agent": "clerk", "task": "Work."}, after=[report])
    desk.model.on("clerk", "Done.")
    with Served(project) as server:
        http = server.http("admin")
        run = settled(http, start(http, "37", "12").json()["run"])
        http.post("/api/v1/drafts/scenario", json={"run": run, "name": "missing-bill", "case": "37"})
        page = browser.open(server, "admin", f"/console/audit/retention?run={run}&case=37")

        page.locator("form[hx-post$=purge]").first.get_by_role("button").click()

        dialog = page.get_by_role("dialog")
        expect(dialog).to_contain_text("The scenario missing-bill, from the drafts")
        expect(dialog).to_contain_text(f"The run {run}. Its later step report may have copied")
        dialog.get_by_role("textbox").fill("purge 2 records")
        with page.expect_navigation():
            dialog.get_by_role("button", name="Purge for good").click()
        assert http.get("/api/v1/drafts").json() == []
