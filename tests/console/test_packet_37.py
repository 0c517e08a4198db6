"""The reference story, all by clicking."""

import re

import pytest
from playwright.sync_api import expect

from support.claims import QUESTION, Claims
from support.console import assert_accessible
from support.served import Served


@pytest.fixture(scope="module")
def claims(tmp_path_factory):
    return Claims(tmp_path_factory.mktemp("story") / "claims", packets=2)


def ask(page):
    page.get_by_role("link", name="Chat", exact=True).click()
    page.locator(".agents").get_by_role("link", name=re.compile("^assistant")).click()
    page.wait_for_url("**/chat?agent=assistant")
    page.get_by_label("Message", exact=True).fill(QUESTION)
    page.get_by_role("button", name="Send").click()
    turn = page.locator(".turn[data-status=answered]")
    expect(turn.get_by_text("Checked", exact=True)).to_be_visible()
    return turn.locator(".answer")


def test_packet_37_goes_from_upload_through_approval_to_a_checked_answer_and_the_bills_arrival(claims, browser):
    with Served(claims.project) as server:
        page = browser.open(server, "reviewer", "/console/runs/new?workflow=review-packets", groups=["claims-leads"])
        page.get_by_label("Choose a folder").set_input_files(claims.folder / "packets")
        page.get_by_role("button", name="Start the run").click()
        expect(page.locator("[data-run-status]")).to_have_text("paused")

        page.get_by_role("link", name="Open in the inbox").click()
        page.get_by_role("link", name="Case 37").click()
        page.wait_for_url("**/approvals/*")
        expect(page.locator(".arguments")).to_contain_text("itemized bill")
        expect(page.locator(".decision")).to_contain_text("The check really-missing passed")
        quotation = page.locator("a.source q").first.inner_text()
        page.locator("a.source").first.click()
        expect(page.locator("mark")).to_have_text(quotation, ignore_case=True)
        page.wait_for_function("() => document.querySelector('.picture img')?.naturalWidth > 0")
        page.go_back()
        approval = page.url
        assert claims.outbox == []
        page.get_by_role("button", name="Approve", exact=True).click()
        page.wait_for_url(lambda url: url != approval)

        page.get_by_role("link", name="Runs", exact=True).click()
        page.get_by_role("link", name="review-packets").first.click()
        page.get_by_role("link", name="37", exact=True).click()
        expect(page.locator("#outcome")).to_have_text("incomplete")
        expect(page.locator(".moment.decided")).to_contain_text("reviewer approved Request document")
        expect(page.locator(".moment.sent")).to_contain_text("itemized bill")
        assert_accessible(page)
        assert [mail["Subject"] for mail in claims.outbox] == ["Claim packet 37: please send the itemized bill"]

        expect(ask(page)).to_have_text("Packet 37 is not complete. The itemized bill was requested, not received.")

        page.get_by_role("link", name="Case 37").click()
        page.wait_for_url("**/cases/*")
        page.get_by_role("button", name="Add files", exact=True).click()
        page.get_by_label("Files", exact=True).set_input_files(claims.folder / "arrivals/bill-37.pdf")
        page.get_by_role("button", name="Add and review again").click()
        expect(page.locator("#outcome")).to_have_text("complete")
        expect(page.get_by_role("navigation", name="Revisions")).to_contain_text("Revision 1 incomplete")

        expect(ask(page)).to_contain_text("Packet 37 is complete.")
        assert len(claims.outbox) == 1
