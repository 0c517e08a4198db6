import base64
import io
import json
import random
import struct
import zlib
from datetime import date

import pytest
from made_files import bytes_of, message, page, pdf, saved, scan, stream, workbook, zipped
from made_office import compound
from PIL import Image

BILL = pdf(page("Itemized bill"))
ENCODED = base64.b64encode(BILL).decode()


def summary(pages):
    return [(p.number, p.status, p.part) for p in pages]


async def text(reader, name, data):
    [found] = await reader.read(name, data if isinstance(data, bytes) else data.encode())
    assert found.status == "text", found.reason
    return found.text


@pytest.mark.parametrize("name", ["bill.pdf", "BILL.PDF", "bill.jpg", "bill.eml", "bill.html", "bill"])
async def test_content_decides_the_format(reader, name):
    assert await text(reader, name, BILL) == "Itemized bill"


async def test_a_file_attached_to_a_pdf_is_read(reader):
    portfolio = pdf(
        page("Cover"),
        catalog=b"/Names<</EmbeddedFiles<</Names[(bill.pdf)<</Type/Filespec/F(bill.pdf)/EF<</F 4 0 R>>>>]>>>>",
        objects=[stream(BILL)],
    )
    assert [(p.part, p.text) for p in await reader.read("a.pdf", portfolio)][1] == ("bill.pdf", "Itemized bill")


async def test_word_gives_tables_in_place_with_headers_and_tracked_changes_applied(reader):
    from docx import Document
    from docx.oxml import parse_xml
    from docx.oxml.ns import nsdecls

    document = Document()
    document.sections[0].header.paragraphs[0].text = "Riverside"
    paragraph = document.add_paragraph("Due: ")._p
    paragraph.append(parse_xml(f"<w:del {nsdecls('w')}><w:r><w:delText>90</w:delText></w:r></w:del>"))
    paragraph.append(parse_xml(f"<w:ins {nsdecls('w')}><w:r><w:t>80</w:t></w:r></w:ins>"))
    for cell, value in zip(document.add_table(1, 2).rows[0].cells, ["X-ray", "80.00"], strict=True):
        cell.text = value
    document.add_page_break()
    document.add_paragraph("Thanks")
    pages = await reader.read("bill.docx", bytes_of(document))
    assert [p.text for p in pages] == ["Riverside\n\nDue: 80\nX-ray | 80.00", "Thanks"]


async def test_a_workbook_gives_every_sheet(reader):
    book = workbook(Bill=[["Item", "Cost"], [], [date(2024, 1, 31), 0.1 + 0.2], ["Sum", "=B3"]], Empty=[], Old=[[1]])
    book["Old"].sheet_state = "hidden"
    assert [p.text for p in await reader.read("bill.xlsx", bytes_of(book))] == [
        "Sheet: Bill\nItem | Cost\n2024-01-31 | 0.3\nSum | =B3",
        "Sheet: Old [Hidden]\n1",
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
async def test_text_is_the_same_in_any_usual_encoding(reader, encoding):
    note = "Zoë Müller;€12\nFaë Rîvô-Maçbämâ;£5"
    assert await text(reader, "note.csv", note.replace("\n", "\r\n").encode(encoding)) == note


async def test_long_text_is_cut_between_lines_and_none_is_lost(reader):
    rows = [f"{number},some service,12.00" for number in range(2000)]
    pages = await reader.read("rows.csv", "\n".join(rows).encode())
    assert len(pages) > 1
    assert [row for p in pages for row in p.text.split("\n")] == rows


async def test_html_is_what_a_person_sees(reader):
    markup = "<html><style>p{}</style><script>x=1</script><h1>Bill &amp; note</h1><table><tr><td><p>X-ray<td>80</table>"
    assert await text(reader, "bill.txt", markup) == "Bill & note\nX-ray | 80"


async def test_a_typed_memo_is_not_taken_for_mail(reader):
    memo = "From: Billing\nTo: Claims\nMember: 12345\n\nPlease pay."
    assert await text(reader, "memo.txt", memo) == memo


async def test_x12_has_a_segment_on_each_line(reader):
    header = "ISA*00*" + "*" * 97 + ":~"
    assert (
        await text(reader, "claim.837", header + "GS*HC~CLM*26\n463774*100~") == f"{header}\nGS*HC~\nCLM*26463774*100~"
    )


async def test_pages_are_numbered_through_attachments_and_archives(reader):
    inner = zipped(
        {"b/10.txt": "ten", "b/9.pdf": BILL, "__MACOSX/b/._9.pdf": "x", "b/Thumbs.db": "x", "c.pdf": BILL[:90]}
    )
    mail = message(**{"bill.pdf": BILL, "more.zip": inner})
    mail.add_attachment(message("Forwarded", **{"../note.txt": b"hello"}))
    pages = await reader.read("mail", mail.as_bytes())
    assert summary(pages) == [
        (1, "text", None),
        (2, "text", "bill.pdf"),
        (3, "text", "more.zip/b/9.pdf"),
        (4, "text", "more.zip/b/10.txt"),
        (5, "unreadable", "more.zip/c.pdf"),
        (6, "text", "message.eml"),
        (7, "text", "message.eml/note.txt"),
    ]
    assert "Subject: Packet für Zoë" in pages[0].text


async def test_mail_gives_one_body(reader):
    mail = message("Plain twin")
    mail.add_alternative("<p>Rich <b>body</b></p>", subtype="html")
    assert (await text(reader, "a.eml", mail.as_bytes())).endswith("Zoë\n\nRich body")


async def test_mail_that_is_cut_short_says_so(reader):
    whole = message(**{"a.txt": b"one", "b.txt": b"two"}).as_bytes()
    pages = await reader.read("a.eml", whole[: whole.index(b"b25l") + 5])
    assert "cut short" in pages[-1].reason


async def test_cda_gives_its_narrative_and_its_embedded_document(reader):
    document = f"""<ClinicalDocument xmlns="urn:hl7-org:v3"><title>Summary</title><component><section>
        <title>Drugs</title><text><list><item>Aspirin <content revised="delete">100</content>81 mg</item></list></text>
        <entry><code displayName="machine data"/></entry></section></component>
        <component><nonXMLBody><text representation="B64">{ENCODED}</text></nonXMLBody></component>
        </ClinicalDocument>"""
    pages = await reader.read("a.xml", document.encode())
    assert [p.text for p in pages] == ["Summary\n\nDrugs\n- Aspirin 81 mg", "Itemized bill"]


async def test_fhir_gives_embedded_attachments_and_flags_linked_ones(reader):
    attachments = [{"data": ENCODED, "title": "bill.pdf"}, {"url": "Binary/absent", "title": "note"}]
    resource = {"resourceType": "DocumentReference", "content": [{"attachment": a} for a in attachments]}
    pages = await reader.read("a.json", json.dumps(resource).encode())
    assert summary(pages) == [(1, "text", None), (2, "text", "bill.pdf"), (3, "unreadable", "note")]
    assert ENCODED[:40] not in pages[0].text


async def test_fhir_as_xml_or_as_lines_gives_its_attachments_too(reader):
    xml = (
        f'<Binary xmlns="http://hl7.org/fhir"><contentType value="application/pdf"/><data value="{ENCODED}"/></Binary>'
    )
    line = json.dumps({"resourceType": "Binary", "contentType": "application/pdf", "data": ENCODED})
    assert [p.text for p in await reader.read("a.xml", xml.encode())][1:] == ["Itemized bill"]
    assert [p.text for p in await reader.read("a.ndjson", f"{line}\n{line}\n".encode())][1:] == ["Itemized bill"] * 2


def huge_png():
    png = saved(Image.new("1", (8, 8)))
    header = b"IHDR" + struct.pack("!II", 50_000, 50_000) + png[24:29]
    return png[:12] + header + struct.pack("!I", zlib.crc32(header)) + png[33:]


def nested(depth):
    return zipped({"inner.zip": nested(depth - 1)}) if depth else b"hello"


def patched_zip(offset, value):
    """A zip whose directory says something else about its one member."""
    data = bytearray(zipped({"a.txt": "hello"}))
    start = data.index(b"PK\x01\x02") + offset
    data[start : start + len(value)] = value
    return bytes(data)


BAD = {
    "0 bytes": lambda: b"",
    "damaged": lambda: BILL[:200],
    "not a kind of file": lambda: random.Random(1).randbytes(5000),
    "old formats": lambda: compound({"WordDocument": b"bill"}),
    "only DOCX and XLSX": lambda: zipped({"[Content_Types].xml": "", "ppt/presentation.xml": ""}),
    "holds no files": lambda: zipped({}),
    "password": lambda: patched_zip(8, b"\x01"),
    "limit of 256 MB": lambda: patched_zip(24, struct.pack("<I", 300 * 2**20)),
    "expands to 2,048 MB": lambda: patched_zip(24, struct.pack("<I", 2**31)),
    "nest deeper": lambda: nested(6),
    "limit of 120 million": huge_png,
    "5,001 pages": lambda: pdf(*[page()] * 5001),
    "XFA": lambda: pdf(page("Please wait"), catalog=b"/NeedsRendering true/AcroForm<</Fields[]/XFA[]>>"),
    "entities": lambda: b'<!DOCTYPE a [<!ENTITY b "c">]><ClinicalDocument>&b;</ClinicalDocument>',
    "kept elsewhere": lambda: b'<html><img src="bill.png"></html>',
}


@pytest.mark.parametrize("reason", BAD)
async def test_what_cannot_be_read_says_why(reader, reason):
    [found] = await reader.read("file.pdf", BAD[reason]())
    assert found.status == "unreadable"
    assert reason in found.reason


async def test_past_a_limit_the_pages_so_far_are_kept(reader):
    pages = await reader.read("many.zip", zipped({f"{n}.txt": "hello" for n in range(2005)}))
    assert [p.status for p in pages] == ["text"] * 2000 + ["unreadable"]
    assert "more than 2,000" in pages[-1].reason


async def test_a_damaged_file_never_raises_and_its_pages_are_well_formed(reader):
    chance = random.Random(5)
    originals = [BILL, zipped({"a.pdf": BILL}), message(a=BILL).as_bytes(), bytes_of(workbook(a=[[1, "b"]]))]
    for original in originals * 15:
        data = bytearray(original[: chance.choice([len(original), chance.randrange(1, len(original))])])
        for _ in range(3):
            data[chance.randrange(len(data))] = chance.randrange(256)
        pages = await reader.read("file", bytes(data))
        assert [p.number for p in pages] == list(range(1, max(len(pages), 1) + 1))
        assert all(bool(p.reason) == (p.status == "unreadable") and b"\0" not in p.text.encode() for p in pages)


async def test_a_page_has_an_image_only_where_it_has_a_look(reader):
    mail = message(**{"bill.pdf": BILL, "photo.jpg": saved(scan(size=(3000, 4000)), "JPEG")}).as_bytes()
    images = [await reader.image("a.eml", mail, number) for number in range(5)]
    assert [png and Image.open(io.BytesIO(png)).size for png in images] == [
        None,
        None,
        (1568, 1015),
        (1176, 1568),
        None,
    ]
    assert Image.open(io.BytesIO(images[2]), formats=["PNG"]).convert("L").getextrema()[0] < 100


async def test_a_comment_on_a_pdf_is_read(reader):
    note = b"/Annots[<</Subtype/Text/Contents(Paid twice)/Rect[9 9 29 29]>>]"
    assert await text(reader, "a.pdf", pdf(page("Bill", entries=note))) == "Bill\n[Note] Paid twice"


async def test_a_photo_is_shown_the_way_up_that_its_camera_recorded(reader):
    exif = Image.Exif()
    exif[0x0112] = 6
    png = await reader.image("a.jpg", saved(Image.new("L", (400, 300)), "JPEG", exif=exif), 1)
    assert Image.open(io.BytesIO(png)).size == (300, 400)
