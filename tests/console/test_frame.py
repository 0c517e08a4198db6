"""The frame around every page, in a browser."""

from playwright.sync_api import expect

from casework.service.identity import members, signin
from support.console import assert_accessible
from support.served import Served


def test_the_first_admin_enters_by_the_link_uses_the_keyboard_and_signs_out_and_in(desk, browser):
    with Served(desk.project, worker=False) as server:
        link = members.invitation_path(server.wait(signin.first_admin_token(server.deployment)))
        page = browser.open(server, None, link)
        assert_accessible(page)
        page.get_by_label("Name").fill("admin")
        for field in page.locator("[type=password]").all():
            field.fill("a long enough password")
        page.get_by_role("button", name="Create the admin").click()
        page.wait_for_url("**/console/inbox")

        page.keyboard.press("?")
        expect(page.get_by_role("dialog")).to_contain_text("Go to Runs")
        assert_accessible(page)
        page.keyboard.press("Escape")
        page.keyboard.type("gr")
        page.wait_for_url("**/console/runs")
        page.get_by_role("button", name="Light or dark").click()
        page.reload()
        expect(page.locator("html")).to_have_attribute("data-theme", "dark")

        page.get_by_role("button", name="Sign out").click()
        page.wait_for_url("**/console/signin")
        assert_accessible(page)
        page.get_by_label("Name", exact=True).fill("admin")
        page.get_by_label("Password").fill("a long enough password")
        page.keyboard.press("Enter")
        page.wait_for_url("**/console/inbox")
