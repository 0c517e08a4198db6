"""One reader of numbers and dates serves manifests and checks."""

from decimal import Decimal

import pytest

from casework.checks.ready_made import CHECKS
from casework.documents import figures
from casework.documents.figures import Day
from casework.testing import call


def read(text):
    return [(text[figure.start : figure.end], set(figure.values)) for figure in figures.find(text)]


def amounts(*texts):
    return set(map(Decimal, texts))


@pytest.mark.parametrize(
    ("written", "values"),
    [
        ("13/02/85", {Day(1985, 2, 13)}),
        ("03/04/2026", {Day(2026, 3, 4), Day(2026, 4, 3)}),
        ("24-01-02", {Day(2002, 1, 24), Day(2024, 1, 2)}),
        ("31.01.2024", {Day(2024, 1, 31)}),
        ("31-Jan-24", {Day(2024, 1, 31)}),
        ("Sept. 2nd, 2024", {Day(2024, 9, 2)}),
        ("2nd of September 2024", {Day(2024, 9, 2)}),
        ("2024年1月31日", {Day(2024, 1, 31)}),
        ("February 29", {Day(None, 2, 29)}),
        ("20240131", {Day(2024, 1, 31), Decimal(20240131)}),
        ("1.234,50", amounts("1234.5")),
        ("1,234", amounts("1234", "1.234")),
        ("1\xa0234,5", amounts("1234.5")),
        ("1’234.50", amounts("1234.5")),
        ("12,34,567.00", amounts("1234567")),
        ("-$1,250.50", amounts("-1250.5")),
        ("１２００", amounts("1200")),
        ("1" * 40, amounts("1" * 40)),
    ],
)
def test_a_figure_in_a_sentence_has_every_reading_and_its_place(written, values):
    assert read(f"It says {written}, I think.") == [(written, values)]


def test_what_stands_around_a_number_adds_a_reading():
    assert [values for _, values in read("12.5% of ($15.00), or 7.50- (3) on pages 10-12")] == [
        *(amounts("12.5", "0.125"), amounts("15", "-15"), amounts("7.5", "-7.5")),
        *(amounts("3"), amounts("10"), amounts("12")),
    ]


def test_no_digit_is_passed_over():
    assert [written for written, _ in read("99/99/2024 1,2,3 " + "7" * 200)] == [
        *["99", "99", "2024", "1", "2", "3"],
        "7" * 200,
    ]


@pytest.mark.parametrize(
    ("observed", "draft", "passes"),
    [
        ("Total 1.234,50 EUR", "It is 1234.50.", True),
        (1234.5, "It is 1.234,50 €.", True),
        ("1.234,50", "It is 50.", False),
        ("1.234,50 and 2.000", "It is 2000.", True),
        ("1,250", "It is 1.25.", False),
        (1.234, "It is 1234.", False),
        ("37,80,2024", "Packets 37 and 80.", True),
        ([3, 4], "Pages 3,4.", True),
        ("13/02/85", "Born on 2085-02-13.", False),
        ("2026-03-04", "In March 2026.", True),
        (4.5, "In March 4.50 was paid.", True),
    ],
)
def test_the_check_reads_figures_as_a_manifest_does(observed, draft, passes):
    receipt = {"outcome": "ok", "data": {"value": observed}, "args": {}}
    evidence = {"receipts": [receipt], "request": "", "established": [], "unresolved": [], "output": {}, "draft": draft}
    assert (CHECKS["numbers-in-evidence"].objection(evidence) is None) is passes


def test_an_answer_may_respell_what_was_looked_up(desk, project):
    desk.records({"37": {"born": "13/02/85", "billed": "1.234,50"}})
    project.agent("assistant", tools=["office.lookup"], checks={"draft": ["numbers-in-evidence"]})
    desk.model.on("assistant", call("office.lookup", packet="37"), "Born 1985-02-13, billed 1234.50.")

    assert project("ask", "assistant", "What about it?")["status"] == "answered"
