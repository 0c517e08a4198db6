from casework.testing import call


def test_calls_past_the_limit_of_a_reply_are_answered_and_can_be_made_again(desk):
    calls = [call("office.lookup", packet=str(number)) for number in range(130)]
    desk.model.on("clerk", calls, calls[128:], "Done.")

    assert desk.run()["status"] == "completed"

    told = desk.model.requests[1].results
    assert [index for index, text in enumerate(told) if "only the first 128 calls" in text] == [128, 129]
    assert sorted(int(made["packet"]) for made in desk.calls("lookup")) == list(range(130))
