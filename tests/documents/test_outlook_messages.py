import pytest
from compressed_rtf import compress
from made_files import page, pdf, zipped
from made_office import msg, storage, text_of, tnef

SUBJECT, PLAIN, RTF, HTML = 0x0037001F, 0x1000001F, 0x10090102, 0x10130102
NAME, DATA, OBJECT = 0x3707001F, 0x37010102, 0x3701000D
WRAPPED = (
    rb"{\rtf1\ansi\fromhtml1{\*\htmltag19 <p>}\htmlrtf{\b\htmlrtf0 Zo\'eb: {\*\htmltag84 <s>}\htmlrtf{\strike\htmlrtf0 "
    rb"620\htmlrtf}\htmlrtf0{\*\htmltag92 </s>} 260\htmlrtf only in RTF\par}\htmlrtf0}"
)
BODIES = {
    "plain": {PLAIN: "Zoë: [Struck: 620] 260"},
    "HTML": {PLAIN: "Twin", HTML: "<p>Zoë: <s>620</s> 260".encode("cp1252")},
    "RTF": {PLAIN: "Twin", RTF: compress(rb"{\rtf1 Zo\'eb: {\strike 620} 260}")},
    "HTML in RTF": {PLAIN: "Twin", RTF: compress(WRAPPED)},
}


@pytest.mark.parametrize("body", BODIES)
@pytest.mark.parametrize("form", [msg, tnef])
async def test_the_richest_body_is_read(reader, form, body):
    text = await text_of(reader, "a", form({SUBJECT: "Für Sie", **BODIES[body]}))
    assert text == "Subject: Für Sie\n\nZoë: [Struck: 620] 260"


async def test_a_msg_gives_its_people_its_attachments_and_the_messages_in_it(reader):
    inner = storage({SUBJECT: "Inner", PLAIN: "Hello"}, 24, attachments=[{NAME: "note.txt", DATA: b"A note"}])
    data = msg(
        {0x0C1A001F: "Müller, Zoë", 0x5D01001F: "zoe@example.com", 0x00390040: 133511328000000000, PLAIN: "See"},
        recipients=[
            {0x3001001F: "Claims", 0x39FE001F: "claims@example.org", 0x0C150003: 1},
            {0x3001001F: "Audit", 0x3003001F: "/O=EXCHANGE/CN=AUDIT", 0x0C150003: 2},
        ],
        attachments=[{NAME: "bill.pdf", DATA: pdf(page("Bill"))}, {NAME: "Fw", OBJECT: inner}, {NAME: "link.pdf"}],
    )
    pages = await reader.read("a.msg", data)
    assert pages[0].text.split("\n")[:4] == [
        'From: "Müller, Zoë" <zoe@example.com>',
        "To: Claims <claims@example.org>",
        "Cc: Audit <>",
        "Date: Wed, 31 Jan 2024 00:00:00 +0000",
    ]
    assert [(each.part, each.status, each.text[-6:]) for each in pages[1:]] == [
        ("bill.pdf", "text", "Bill"),
        ("Fw", "text", "\nHello"),
        ("Fw/note.txt", "text", "A note"),
        ("link.pdf", "unreadable", ""),
    ]


async def test_an_old_msg_is_read_in_its_code_page(reader):
    data = msg({0x3FFD0003: 1251, 0x0037001E: "Да".encode("cp1251"), 0x1000001E: "Счёт".encode("cp1251")})
    assert await text_of(reader, "a.msg", data) == "Subject: Да\n\nСчёт"


async def test_winmail_gives_every_attachment_whole(reader):
    message_id = b"\x07\x03\x02\0\0\0\0\0\xc0\0\0\0\0\0\0\x46"
    data = tnef(
        {PLAIN: "See"},
        ("reçu.txt", b"Receipt"),
        {NAME: "more.zip", DATA: zipped({"a.txt": "Zipped"})},
        {NAME: "Fw", OBJECT: message_id + tnef({PLAIN: "Inner"})},
    )
    pages = await reader.read("winmail.dat", data)
    assert [(each.part, each.text) for each in pages[1:]] == [
        ("reçu.txt", "Receipt"),
        ("more.zip/a.txt", "Zipped"),
        ("Fw", "Inner"),
    ]


async def test_winmail_that_is_cut_short_says_so(reader):
    pages = await reader.read("winmail.dat", tnef({PLAIN: "See"}, ("a.txt", b"A long receipt" * 9))[:-40])
    assert "cut short" in pages[-1].reason


async def test_an_odd_code_page_or_address_does_not_lose_the_message(reader):
    data = msg({0x3FDE0003: 50227, 0x3FFD0003: 0, 0x0C1A001F: "Bo", 0x5D01001F: "a@[b", PLAIN: "Due"})
    assert await text_of(reader, "a.msg", data) == "From: Bo <>\n\nDue"
