"""How a value is compared with its label, and the statistics."""

from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from casework.scoring import statistics
from casework.scoring.marks import Answers, mark_all
from casework.scoring.pairing import best_pairs
from casework.store.entries import Handoff

ROWS = [{"item": "X-ray", "amount": 80}, {"item": "Visit", "amount": 1200.5}]


def judged(*cases):
    """Each case is its labels by path, and its output."""
    answers = [
        Answers({f"s.{path}": label for path, label in labels.items()}, {"s": Handoff(output=output)}, None, True)
        for labels, output in cases
    ]
    return [[mark.agreement.name.lower() for mark in marks] for marks in mark_all(answers)]


def column(*pairs):
    return [marks[0] for marks in judged(*(({"v": label}, {"v": value}) for label, value in pairs))]


@pytest.mark.parametrize(
    ("label", "value"),
    [
        ("$8.20", 8.2),
        ("RM 9.00", 9),
        ("1.234,50", 1234.5),
        ("1 234,50 €", 1234.5),
        ("(12.00)", -12),
        ("12%", 0.12),
        ("12%", 12),
        ("0.3", 0.1 + 0.2),
        ("007", 7),
        (8.2, "$8.20"),
        ("1,234.50", "1234.5"),
        ("03 MAR 2018", "2018-03-03"),
        ("23/3/18", "March 23rd, 2018"),
        ("5/3/2018", "05-03-2018 21:13"),
        ("2018-03-23 9:05 pm", "2018-03-23T21:05:00"),
        ("09:05:00", "9:05 AM"),
        ("2018-03-23T01:00:00+02:00", "2018-03-22T23:00:00Z"),
        ("25032018", "25/03/2018"),
        ("KEDAI  ONE", "Kedai\none"),
        ("Café", "CAFE\u0301"),
        ("O’Neil – Ann", "O'Neil - Ann"),
        (42, "42"),
        ("Yes", True),
        ("x", True),
        (0, False),
        ("FALSE", False),
        (True, "true"),
        ("NULL", None),
        ("null", ""),
        ("[]", []),
        ("[]", None),
        ("b; A", ["a", "B"]),
        ("b, a", ["a", "b"]),
        ("Smith, John", ["smith, john"]),
        ("1,200.50; 80", [80, 1200.5]),
        ("['b', 'a']", ["a", "b"]),
        (str([{"name": "O'Neil", "paid": True, "code": None}]), [{"name": "o'neil", "paid": True}]),
        ("[{'paid': true}]", [{"paid": True}]),
        ('[{"item": "visit", "amount": "$1,200.50"}, {"amount": 80}]', ROWS),
        ([{"a": 1}, {"a": 1, "b": 2}], [{"a": 1, "b": 2}, {"a": 1, "b": 3}]),
    ],
)
def test_a_value_is_right_in_any_spelling(label, value):
    assert column((label, value)) == ["right"]


@pytest.mark.parametrize(
    ("label", "value"),
    [
        ("8.21", 8.2),
        ("-8.2", 8.2),
        ("007", "7"),
        (7, "007"),
        ("INV123", "123"),
        ("R10.84", "K10.84"),
        ("1E2", "100"),
        ("12345678901234567890", "12345678901234567891"),
        ("€5.00", "$5.00"),
        ("5/3/2018", "3/5/2018 "),
        ("5/3/2018", "2018-03-06"),
        ("2018-03-23 09:05", "2018-03-23 10:05"),
        ("09:05:00", "9:05 PM"),
        ("2018-03-23T10:00:00+02:00", "2018-03-23T10:00:00Z"),
        ("[{1, 2}]", [[1, 2]]),
        ("no", True),
        ("no", None),
        ("0", None),
        ("null", 0),
        ("null", False),
        ("[]", ["a"]),
        ("a; a; b", ["a", "b", "b"]),
        ("a", ["a", "a"]),
        ('[{"item": "Visit", "amount": 80}, {"item": "X-ray", "amount": 1200.5}]', ROWS),
    ],
)
def test_another_value_is_wrong(label, value):
    assert column((label, value)) == ["wrong"]


def test_a_date_with_two_readings_goes_by_its_column_and_is_otherwise_not_scored():
    assert column(("5/3/2018", "2018-03-05"), ("5/3/2018", "2018-05-03")) == ["ambiguous", "ambiguous"]
    day_first = ("23/3/2018", "2018-03-23")
    assert column(("5/3/2018", "2018-03-05"), ("5/3/2018", "2018-05-03"), day_first) == ["right", "wrong", "right"]
    assert column(("5/3/2018", "2018-03-05"), day_first, ("3/23/2018", "2018-03-23"))[0] == "ambiguous"
    assert column(("2018-03-05", "5/3/2018"), ("2018-03-23", "23/3/2018")) == ["right", "right"]


def test_a_number_with_two_readings_goes_by_its_column():
    assert column(("1.234", 1234)) == ["ambiguous"]
    assert column(("1.234", 1234), ("1.234", 1.234), ("8,20", 8.2)) == ["right", "wrong", "right"]


def test_columns_that_name_a_row_follow_it_together():
    labels = {"l.0.item": "Visit", "l.0.amount": "1200.50", "l.1.item": "X-ray", "l.1.amount": "81"}
    assert judged((labels, {"l": ROWS})) == [["right", "right", "right", "wrong"]]
    assert judged(({"l.0.amount": 80, "l.1.amount": 80}, {"l": ROWS})) == [["right", "wrong"]]
    assert judged(({"l.0.amount": 1, "l.1.amount": 80}, {"l": ROWS[:1]})) == [["wrong", "right"]]
    assert judged(({"l.2": "null"}, {"l": ROWS}), ({"l.1": "null"}, {"l": ROWS})) == [["right"], ["wrong"]]
    assert judged(({"l.*.amount": "1200.5;80"}, {"l": ROWS}), ({"l.*.amount": "80"}, {"l": ROWS})) == [
        ["right"],
        ["wrong"],
    ]
    assert judged(({"l.0.0": "d", "l.0.1": "c", "l.1.0": "b"}, {"l": [["a", "b"], ["c", "d"]]})) == [["right"] * 3]


@given(st.integers(1, 5).flatmap(lambda n: st.lists(st.lists(st.integers(-5, 9), min_size=n, max_size=n), max_size=n)))
def test_the_pairing_is_the_best_of_all(scores):
    def total(pairs):
        return sum(row[column] for row, column in zip(scores, pairs, strict=True))

    pairs = best_pairs(scores)
    assert len(set(pairs)) == len(scores)
    assert total(pairs) == max(map(total, permutations(range(len(scores[0]) if scores else 0), len(scores))))


def test_the_interval_and_the_sign_test_give_the_known_values():
    assert statistics.wilson(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert statistics.wilson(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)
    assert statistics.wilson(20, 20)[1] == 1
    assert [statistics.sign_test(*split) for split in ((0, 0), (5, 0), (0, 6), (8, 2))] == [
        1,
        1 / 16,
        1 / 32,
        112 / 1024,
    ]
    assert statistics.sign_test(3000, 3000) == 1
