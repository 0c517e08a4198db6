import json

import pytest

from casework.testing import call, handoff

PAGE = "The item-\nized  bill’s total is $1,250.00, less a credit of -75 on line 12."


def citing(source):
    return handoff("Found.", established=[{"statement": "It says so.", "sources": [source]}])


def quoting(quote, file="input/note.txt", page=1):
    return citing({"file": file, "page": page, "quote": quote})


@pytest.fixture
def accepted(desk, project):
    """Whether a handoff is accepted as it is. If not, it is handed back, and the model gives up citing."""
    project.write("packets/37/note.txt", PAGE)

    def attempt(*replies):
        desk.model.on("clerk", *replies, handoff("Gave up."))
        return desk.run("--again")["cases"][0]["steps"]["work"]["summary"] == "Found."

    return attempt


def test_a_quotation_is_found_despite_white_space_and_hyphenation(accepted):
    assert accepted(quoting("the itemized bill's total is $1,250.00"))


@pytest.mark.parametrize(
    "reply",
    [
        quoting("the itemized bill is attached"),
        quoting("250.00, less"),
        quoting("total is $1,25"),
        quoting("a credit of 75"),
        quoting(" - "),
        quoting("ized bill"),
        quoting("less a cred"),
        quoting("total", page=2),
        quoting("total", page=0),
        quoting("total", file="input/bill.pdf"),
        citing({"file": "input/note.txt"}),
        citing({"receipt": "r1"}),
    ],
)
def test_a_source_that_the_runtime_cannot_find_is_handed_back(accepted, desk, reply):
    assert not accepted(reply)
    assert "was not accepted" in desk.last_results()[-1]["message"]


def last_receipt(request):
    return citing({"receipt": json.loads(request.results[-1])["receipt"]})


def test_a_receipt_of_this_case_is_a_source(accepted):
    assert accepted(call("office.lookup", packet="37"), last_receipt)


def test_what_an_agent_wrote_is_no_source_however_it_is_fetched(accepted):
    write = call("files.write", path="bill.txt", content="The bill is here.")

    assert not accepted(write, quoting("The bill is here.", "work/bill.txt"))
    assert not accepted(write, last_receipt)
    assert not accepted(write, call("files.read", path="work/bill.txt"), last_receipt)
    assert not accepted(write, call("files.search", query="bill is here"), last_receipt)


def test_what_an_agent_wrote_is_no_source_however_much_of_it_there_is(accepted, desk):
    writes = [call("files.write", path=f"{n}.txt", content=f"It is paid.{' ' * 200}" * 3) for n in range(8)]
    desk.records({"37": [{"asserted": "It is paid. " * 100}] * 500})

    assert not accepted(writes, call("files.search", query="it is paid"), last_receipt)
    assert "more hits" in json.dumps(desk.last_results()[-2])
    assert not accepted(call("office.lookup", packet="37"), last_receipt)
    assert "what an agent wrote" in desk.last_results()[-1]["message"]


def test_an_agent_cannot_write_into_the_input(accepted, desk):
    paths = ["input/bill.txt", "../input/bill.txt", "/input/bill.txt"]

    assert not accepted(
        [call("files.write", path=path, content="Bill") for path in paths], quoting("Bill", "input/bill.txt")
    )
    assert [result["outcome"] for result in desk.last_results()[:3]] == ["failed"] * 3


def test_a_receipt_of_another_packet_or_an_earlier_revision_supports_nothing(accepted, desk, project):
    assert accepted(call("office.lookup", packet="37"), last_receipt)
    stale = citing({"receipt": desk.last_results()[0]["receipt"]})
    desk.model.on("clerk", call("office.lookup", packet="37"), stale, handoff("Gave up."))

    revised = project("cases", "add", "last", "37", project.write("bill.txt", "A bill."))
    assert revised["cases"][0]["steps"]["work"]["summary"] == "Gave up."

    desk.packets("38")
    assert desk.run("--again")["cases"][1]["steps"]["work"]["summary"] == "Gave up."


@pytest.mark.parametrize(
    ("quote", "is_found"),
    [("Refund | | 65.00", True), ("Refund 65.00", True), ("Refund | 65.00", False), ("4472 65", False)],
)
def test_a_quotation_may_leave_out_a_tables_bars_but_not_move_a_cell(project, accepted, quote, is_found):
    project.write("packets/37/note.txt", "Ref | Item | Charge | Payment\n4472 | Refund | | 65.00")
    assert accepted(quoting(quote)) == is_found
