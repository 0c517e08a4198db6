import re

import pytest
from playwright.sync_api import expect

from casework.models.sounds import Wave
from casework.testing import call
from support.chatting import FALLBACK, chatting
from support.clocks import eventually
from support.console import MARKUP, assert_accessible
from support.model_server import HangUp, Held

NOTE_THE_SOUND = """() => {
  const { play } = Audio.prototype;
  Audio.prototype.play = function () { return play.call((window.sound = this)); };
}"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with chatting(tmp_path_factory.mktemp("chat")) as server:
        yield server


def say(page, text):
    page.get_by_label("Message", exact=True).fill(text)
    page.keyboard.press("Enter")


def test_an_unchecked_answer_streams_in_as_text_and_a_broken_stream_leaves_nothing(server, browser):
    whole, broken, again = Held(f"It lacks {MARKUP}", " the bill."), Held("It is complete", HangUp()), Held("No", ".")
    replies = iter([whole, broken, again])
    server.script.on("You are open", lambda request: next(replies)(request))
    page = browser.open(server, "reviewer", "/console/chat?agent=open")
    notes = [{"name": name, "mimeType": "text/plain", "buffer": b"A note."} for name in ("bill.txt", "wrong.txt")]
    page.locator("[name=files]").set_input_files(notes)
    page.get_by_label("Remove wrong.txt").click()

    say(page, "Is 37 complete?")

    expect(page.locator(".so-far")).to_have_text(f"It lacks {MARKUP}")
    expect(page.get_by_role("button", name="Send")).to_be_disabled()
    expect(page.locator(".attached:visible")).to_have_text("bill.txt")
    expect(page.get_by_label("Message", exact=True)).to_have_value("")
    whole.go.set()
    expect(page.locator("[data-status=answered] .answer")).to_have_text(f"It lacks {MARKUP} the bill.")
    expect(page.locator("[data-announcer]")).to_contain_text("the bill.")
    expect(page.locator(".conversations [aria-current]")).to_contain_text("Is 37 complete?")

    say(page, "Are you sure?")
    expect(page.locator(".so-far")).to_have_text("It is complete")
    broken.go.set()
    expect(page.locator(".so-far")).to_have_count(0)
    again.go.set()
    expect(page.locator("[data-status=answered] .answer").nth(1)).to_have_text("No.")
    page.reload()
    expect(page.locator(".turn")).to_have_count(2)
    assert_accessible(page)


def test_a_withheld_draft_is_in_no_byte_that_the_browser_received(server, browser):
    held, received = Held("WITHHELD: it is ", "complete."), []
    server.script.on("You are careful", call("office.lookup", packet="WITHHELD"), held)
    page = browser.open(server, "reviewer", "/console/chat")
    assert_accessible(page)

    def keep(route):
        response = route.fetch()
        received.append(str(response.headers).encode() + response.body())
        route.fulfill(response=response)

    page.route(re.compile("/console/(?!static)"), keep)
    page.get_by_role("link", name="careful").first.click()
    page.wait_for_url("**/chat?agent=careful")
    say(page, "Is 37 complete?")
    expect(page.locator(".working")).to_contain_text("once its checks have passed")
    for _ in range(2):  # the second was surely asked for while the draft was half written
        with page.expect_response(lambda response: held.begun.is_set() and "stage=" in response.url):
            pass
    held.go.set()
    expect(page.locator(".fallback")).to_contain_text(FALLBACK)
    page.reload()

    assert any(FALLBACK.encode() in each for each in received)
    assert [each for each in received if b"WITHHELD" in each] == []
    assert_accessible(page)
    page.unroute_all(behavior="ignoreErrors")


@pytest.mark.parametrize("by", ["pointer", "keyboard", "touch"])
def test_push_to_talk_sends_a_recording_and_nothing_is_spoken_before_it_is_released(server, browser, by):
    held, audio, asked = Held("It lacks ", "the bill."), server.audio, []
    audio.spoken.clear()
    audio.recordings.clear()
    server.script.on("You are careful", held)
    page = browser.open(
        server, "reviewer", "/console/chat?agent=careful&text=Kept", options={"has_touch": by == "touch"}
    )
    page.on("request", lambda request: request.url.endswith("/speech") and asked.append(request))
    page.evaluate(NOTE_THE_SOUND)
    talk = page.get_by_role("button", name="Hold to talk")
    press, release = {
        "pointer": (lambda: (talk.hover(), page.mouse.down()), page.mouse.up),
        "keyboard": (lambda: (talk.focus(), page.keyboard.down("Space")), lambda: page.keyboard.up("Space")),
        "touch": (lambda: tap(page, talk), lambda: tap(page, talk)),
    }[by]

    press()
    expect(page.locator("[data-hint]")).to_contain_text("Listening")
    page.wait_for_timeout(500)  # any longer is as good: it only has to be more than a tap
    release()

    expect(page.locator(".question")).to_contain_text("Is packet 37 complete?")
    eventually(held.begun.is_set)
    expect(talk).to_be_disabled()
    assert (asked, audio.spoken, Wave.read(audio.recordings[0]["file"]).seconds > 0) == ([], [], True)
    held.go.set()
    page.wait_for_function("() => window.sound?.ended")
    assert [each["input"] for each in audio.spoken] == ["It lacks the bill."]
    expect(page.get_by_label("Message", exact=True)).to_have_value("Kept")


def tap(page, button):
    """Both ends of the touch carry one time, so that a slow machine cannot make a hold of it."""
    box, session = button.bounding_box(), page.context.new_cdp_session(page)
    at = page.evaluate("Date.now() / 1000")
    for kind, points in ("touchStart", [{"x": box["x"] + 20, "y": box["y"] + 10}]), ("touchEnd", []):
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points, "timestamp": at})
