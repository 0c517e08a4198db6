"""Where a value stands in a page's text, and whether the words there are evidence."""

import pytest

from casework.checks import spellings
from casework.checks.passages import PageText
from casework.documents import flaws


def verdicts(page, value):
    text = PageText(page)
    return [text.flaw(span) or page[slice(*span)] for span in text.values(value)]


@pytest.mark.parametrize(
    ("page", "value", "found"),
    [
        ("Total 1,234.50", 234.5, []),
        ("Total 1,234.50", "234.50", []),
        ("Units | 12 | 34", "1234", []),
        ("Id | 1 | 2 | 3", "123", ["1 | 2 | 3"]),
        ("Total 1 234,50", 234.5, []),
        ("Total 1.234,50", 1234.5, ["1.234,50"]),
        ("Total 12,50", 50, []),
        ("Total 1.234.50", 50, []),
        ("Total 1,250", 1.25, []),
        ("Total 60.000", 60000, ["60.000"]),
        ("Total RM1,234.50", "1234.5", ["1,234.50"]),
        ("Refund -$65.00", 65, []),
        ("Refund -$65.00", "65.00", []),
        ("Refund -$65", "65", []),
        ("Refund -$65.00", -65, ["65.00"]),
        ("Refund (65.00)", 65, []),
        ("Refund (65.00)", -65, ["65.00"]),
        ("Refund –65.00", 65, []),
        ("Refund –65.00", -65, ["65.00"]),
        ("Refund -$ 65.00", 65, []),
        ("Refund -RM 65.00", 65, []),
        ("Refund RM-65.00", "65.00", []),
        ("Refund RM-65.00", -65, ["65.00"]),
        ("Refund 65.00−", 65, []),
        ("Refund (1,200)", 1200, []),
        ("Refund (1,200)", -1200, ["1,200"]),
        ("Refund (RM 65.00)", 65, []),
        ("Items (3)", 3, ["3"]),
        ("Fee – 65.00", 65, ["65.00"]),
        ("Days 10–20", 20, ["20"]),
        ("Total 1, 234.50", 234.5, []),
        ("Total 12. 50", 12, []),
        ("Total 12 .50", 0.5, []),
        ("Paid March 4, 234.50", 234.5, ["234.50"]),
        ("Fees 100.00, 234.50", 234.5, ["234.50"]),
        ("Mail jane.doe@example.com", "doe@example.com", []),
        ("Mail jane@example.com.au", "jane@example.com", []),
        ("Mail jane@example.com.", "jane@example.com", ["jane@example.com"]),
        ("The fee ($65.00) is due", 65, ["65.00"]),
        ("Cover $9 million", 9, []),
        ("Pay nine hundred dollars", 900, ["nine hundred dollars"]),
        ("On March 4, 2024", "2024-03-04", ["March 4, 2024"]),
        ("On 04/03/2024", "03/04/2024", []),
        ("On 03/04/2024", "2024-03-04", ["03/04/2024"]),
        ("On 03/04/2024, due 25/04/2024", "2024-04-03", ["03/04/2024"]),
        ("On 03/04/2024, due 25/04/2024", "2024-03-04", []),
        ("On 03/04/2024, due 25/04/2024", "04/03/2024", []),
        ("On 03/04/2024, due 25/04/2024", "3/4/2024", ["03/04/2024"]),
        ("Born 7/30/17, seen 3/4/24", "2024-04-03", []),
        ("Born 7/30/17, seen 3/4/24", "2024-03-04", ["3/4/24"]),
        ("On 03/04/2024, due 25/04/2024 or 04/25/2024", "2024-03-04", ["03/04/2024"]),
        ("On 03/04/2024, stamped 25.04.2024", "2024-03-04", ["03/04/2024"]),
        ("On 24-01-02, due 25-04-2024", "2024-01-02", ["24-01-02"]),
        ("On 4 March 2024", 2024, []),
        ("On 4 March 2024 at 2:30 pm", "2024-03-04T14:30:00", ["4 March 2024"]),
        ("On 4 March 2024 at 2:30 pm", "2024-03-04T09:00:00", []),
        ("Member 00123", "123", []),
        ("Member 123", "00123", []),
        ("Member 4471 2231", "44712231", ["4471 2231"]),
        ("Member AB-1001-02", "AB-1001", []),
        ("Member A4471", "A447", []),
        ("Name: JOSÉ  Núñez", "josé núñez", ["JOSÉ  Núñez"]),
        ("Name: José", "Jose", []),
        ("Unpaid", "paid", []),
        ("Total 54.50[?]", 54.5, ["doubtful"]),
        ("On 4[?] March 2024", "2024-03-04", ["doubtful"]),
        ("Ada[?] Lovelace", "Ada Lovelace", ["doubtful"]),
        ("☐ Standard ☒[?] Urgent", "Urgent", ["doubtful"]),
        ("☒ Standard ☐[?] Urgent", "Standard", ["Standard"]),
        ("Total [Struck: was [a] 950.00] 590.00", 950, ["struck"]),
        ("Total [Struck: 950.00] 590.00", 590, ["590.00"]),
        ("[Hidden] Fee | 7.00\nFee | 7.00", 7, ["hidden", "7.00"]),
        ("Fee | [Hidden] 7.00 | 7.00", 7, ["hidden", "7.00"]),
        ("7.00 [Hidden] | Fee | 7.00", 7, ["hidden", "7.00"]),
        ("Sheet: Old [Hidden]\nFee | 7.00", 7, ["hidden"]),
        ("Signed [Unread: handwriting]", "handwriting", ["unread"]),
    ],
)
def test_a_value_is_found_only_whole_and_with_the_doubt_on_its_words(page, value, found):
    assert verdicts(page, value) == found


@pytest.mark.parametrize(
    "page",
    [
        "Fee\n950.00 net [Hidden] | Fee",
        "Was [Struck: about 950.00] here",
        "Total 950.00[?]",
        "Sheet: Old [Hidden]\nFee\nTotal | 950.00",
    ],
)
def test_no_cut_parts_a_flawed_word_from_its_mark(page):
    start = page.index("950.00")
    for before in range(start + 1):
        for end in range(start + 6, len(page) + 1):
            assert "950.00" not in verdicts(flaws.excerpt(page, before, end), 950), (before, end)


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [(8.2, "$8.20", True), ("Kedai  ONE", "kedai one", True), (True, 1, False), (None, "", False), (5, -5, False)],
)
def test_two_readings_are_compared_by_value(first, second, same):
    assert spellings.same(first, second) is same
