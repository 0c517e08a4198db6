"""The inbox and the case page, in a browser."""

from playwright.sync_api import expect

from support.console import MARKUP, assert_accessible
from support.reviewing import batch, rested, seen, sent


def test_a_reviewer_works_through_the_inbox_by_keyboard(server, ben, browser, tmp_path):
    run, pages = batch(server, tmp_path, "edited", "lost", "rejected", "x", "y")
    page = browser.open(server, "reviewer", f"/console/inbox?run={run}")

    def arrives(address):
        page.wait_for_url(f"**{address}?run={run}")

    expect(page.locator("[data-count]")).not_to_be_empty()
    assert_accessible(page)
    page.get_by_role("link", name="Case edited").click()
    arrives(pages["edited"])
    assert_accessible(page)
    page.keyboard.press("e")
    page.get_by_label("Amount").fill("many")
    page.get_by_label("Document").fill("a note")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Amount must be a number")
    assert_accessible(page)
    page.get_by_label("Amount").fill("7")
    page.keyboard.press("Enter")
    page.wait_for_url(lambda url: "/approvals/" in url and pages["edited"] not in url)

    page.goto(f"{pages['rejected']}?run={run}")
    page.keyboard.press("r")
    page.keyboard.type("A bill is not required.")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.wait_for_url(lambda url: pages["rejected"] not in url)

    page.goto(f"/console/inbox?run={run}")
    page.keyboard.type("jx")
    expect(page.locator(".bulk")).to_contain_text("1 chosen")
    ben.do(pages["y"], decision="reject", reason="No.", seen=seen(ben, pages["y"]))
    page.keyboard.type("*a")
    page.keyboard.press("Enter")
    expect(page.locator("#results")).to_contain_text("2 of 3 decided")
    expect(page.locator("#results")).to_contain_text("already rejected, by ben")

    rested(server, run)
    page.goto(f"/console/inbox?run={run}")
    page.keyboard.press("o")
    page.wait_for_url("**/effects/*")
    assert_accessible(page)
    page.keyboard.press("y")
    page.keyboard.press("Enter")
    arrives("/console/inbox")
    rested(server, run)
    assert [sent(server, case) for case in pages if case in ("rejected", "y")] == [[], []]
    assert [sent(server, case) for case in ("edited", "lost", "x")] == [[("a note", 7)], [("lost", 0)], [("bill", 0)]]


def test_markup_in_a_name_a_document_and_a_reply_stays_text_on_every_page(server, browser, tmp_path):
    run, _ = batch(server, tmp_path, MARKUP, files={f"{MARKUP}.txt": MARKUP.encode()})
    page = browser.open(server, "admin", f"/console/inbox?run={run}")

    def holds(selector):
        expect(page.locator(selector).filter(has_text=MARKUP).first).to_be_visible()
        assert not page.locator("#planted").count()

    holds(".proposal")
    page.get_by_role("link", name="Start reviewing").click()
    for part in ".arguments", ".handoff", ".files":
        holds(part)
    page.get_by_role("link", name="Whole timeline").click()
    page.wait_for_url("**/cases/*")
    for part in "h1", ".moment.asserted", ".files":
        holds(part)
    page.locator(".receipt summary", has_text="note.txt").click()
    holds(".receipt[open] .facts")
    assert_accessible(page)
    page.get_by_role("button", name="Reveal drafts").click()
    page.get_by_role("button", name="Reveal, on the record").click()
    expect(page.get_by_role("dialog")).to_contain_text("Your look is in the audit trail")
    page.keyboard.press("Escape")
    page.locator("a.source").click()
    page.wait_for_url("**/file?*")
    holds(".page-text")
    expect(page.locator("mark")).to_contain_text("$1,250.50")
    assert_accessible(page)
