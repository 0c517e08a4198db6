import base64
import json

import pytest
from made_files import message, page, pdf
from made_office import text_of

OUT = "[Hidden text left out]"
SHOWN = {
    "☒ Yes ☐ No": "<input type=CHECKBOX checked style='opacity:0'>Yes <input type=radio>No",
    "☒ a ☐ b ☒ c": "<font face=Wingdings>þ</font> a <span style='font-family:Wingdings'>o</span> b [x] c",
    "☒ Drawn": "<style>.on::before{content:'\\2611'}</style><span class=on> Drawn</span>",
    "Decision: Denied": "Decision:<select><option>Approved<optgroup><option selected>Denied</select>",
    "First a, c": "<select><option>First<option>b</select><select multiple><option selected>a<option>b"
    "<option selected>c</select>",
    "Name: Note: Seen": "Name:<input placeholder=Jane> Note:<textarea placeholder=no>Seen</textarea>",
    "[Struck: 620] 260": "<del>6</del><strike><b>20</b></strike>260",
    "[Struck: a]\n[Struck: b]": "<style>#old{text-decoration:red line-through}</style><div id=old><p>a<p>b</div>",
    "$48.75 48^75 48^75": "$48<sup>75</sup> 48<sup>75</sup> 48<span style='vertical-align:top'>75</span>",
    "$48.75 $5 12": "$48<small>75</small> $5<small> 12</small>",
    f"{OUT}\nDue": "<table style='color:white'><tr><td>a<td>b<tr><td>c<td>d</table>Due",
    "^1 120 H2O": "<sup>1</sup>120 H<sub>2</sub>O",
    "c. x\nj. y\ni. z\n- w\nk. v": "<ol type=a start=3><li><p>x<li value=10>y<ol style='list-style:lower-roman'>"
    "<li>z</ol><ul><li>w</ul><li>v</ol>",
    "2. a\n1. b": "<ol reversed><li>a<li>b</ol>",
    "a | | b\n| | c\nd | e | f": "<table><tr><td colspan=2 rowspan=2>a<td>b<tr><td>c<tr><td>d<td>e<td>f</table>",
    "Dear Bo\nYour bill:\na | 1\nb | 2": "<table><tr><td><td><p>Dear Bo<p>Your bill:<td><tr><td><td>"
    "<table><tr><td>a<td>1<tr><td>b<td>2</table><td></table>",
    "a | 1\n[Hidden] b | 2": "<table><tr><td>a<td>1<tr hidden><td>b<td>2</table>",
    f"a | 1 | {OUT}": "<table><tr><td>a<td style='display:none'>9<td>1</table>",
    "Total 12.00": "<div style='display:flex'><div>Total</div><div>12.00</div></div>",
    "Bill [Unread: linked picture] [Unread: drawing]": "Bill<img src='a.png'><img src=t.gif width=1 height=1>"
    "<img src=b.png hidden><svg><text>9</text></svg>",
}
HIDDEN = [
    "<span hidden>",
    "<span style='DISPLAY: none !important'>",
    "<span style='visibility:hidden'>",
    "<span style='opacity:0'>",
    "<span style='font-size:1px'>",
    "<span style='font:0/0 a'>",
    "<span style='color:#fefefe'>",
    "<span style='color:transparent'>",
    "<font color=white>",
    "<select hidden><option>",
    "<span style='background:navy'><span style='color:rgb(0,0,128)'>",
    "<div style='max-height:0;overflow:hidden'>",
    "<div style='position:absolute;left:-9999px'>",
    "<style><!-- p>.a{display:none} --></style><p><b class='z a'>",
    "<style>#a{display:none}.b{display:block}</style><p id=a class=b>",
    "<style>@media screen and (min-width:600px){.a{display:none}}</style><p class=a>",
]
VISIBLE = [
    "<table bgcolor=003366><tr><td><font color=white>",
    "<div style='background:url(a.png)'><p style='color:#fff'>",
    "<div style='font-size:0'><p style='font-size:14px'>",
    "<div style='visibility:hidden'><p style='visibility:visible'>",
    "<div style='max-height:0'>",
    "<style>@media only screen and (max-width:600px){.a{display:none}}@media print{p{display:none}}</style><p class=a>",
    "<style>.a{display:block!important}</style><p class=a style='display:none'>",
    "<style>@media (prefers-color-scheme:dark){p{color:#fff}} p:hover,p::after{display:none}</style><p>",
    "<div style='color:white'><a href=x>",
    "<noscript><b>",
]


@pytest.mark.parametrize("shown", SHOWN)
async def test_a_page_gives_what_a_browser_shows(reader, shown):
    assert await text_of(reader, "a.html", SHOWN[shown]) == shown


@pytest.mark.parametrize("start", HIDDEN)
async def test_hidden_text_is_left_out(reader, start):
    assert await text_of(reader, "a.html", f"<p>Due</p>{start}Paid") == f"Due\n{OUT}"


@pytest.mark.parametrize("start", VISIBLE)
async def test_text_that_only_seems_hidden_is_given(reader, start):
    assert await text_of(reader, "a.html", f"<p>Due</p>{start}Paid") == "Due\nPaid"


async def test_deep_nesting_is_read_up_to_its_limit(reader):
    assert await text_of(reader, "a.html", "<style>p div{color:red}</style>" + "<div>" * 1900 + "Deep") == "Deep"
    [refused] = await reader.read("a.html", b"<div>" * 2100)
    assert "nests deeper" in refused.reason


async def test_a_huge_span_is_cut_as_a_browser_cuts_it(reader):
    text = await text_of(reader, "a.html", "<table><tr><td colspan=1000000 rowspan=1000000>a<td>b</table>")
    assert text.count("|") == 1000


async def test_mail_leaves_out_a_picture_that_its_body_hides(reader):
    mail = message()
    mail.add_alternative("<p>Hello<img src='cid:a'><img src='cid:b' style='display:none'>", subtype="html")
    for name in "ab":
        mail.get_payload()[1].add_related(f"Content {name}".encode(), "image", "png", cid=f"<{name}>")
    assert (await text_of(reader, "a.eml", mail.as_bytes())).endswith("Hello\fContent a")


async def test_typed_boxes_are_marks_in_mail_and_stay_as_written_in_data(reader):
    assert (await text_of(reader, "a.eml", message("[x] Urgent [ ] Routine").as_bytes())).endswith("☒ Urgent ☐ Routine")
    assert await text_of(reader, "a.csv", "urgent,[x]") == "urgent,[x]"


async def test_cda_numbers_its_lists_and_keeps_its_columns(reader):
    document = """<ClinicalDocument xmlns="urn:hl7-org:v3"><section><title>Plan</title><text>
        <list listType="ordered" styleCode="BigAlpha"><item>Rest</item><item>[x] 10<sup>3</sup></item></list>
        <table><tbody><tr><td rowspan="2">a</td><td>1</td></tr><tr><td>2<footnote>3 days</footnote></td></tr></tbody>
        </table><renderMultiMedia referencedObject="m"/></text>
        <entry><observationMedia ID="m"><value><reference value="a.png"/></value></observationMedia></entry>
        </section></ClinicalDocument>"""
    assert (await text_of(reader, "a.xml", document)).endswith(
        "Plan\nA. Rest\nB. ☒ 10^3\na | 1\n| 2 (3 days)\n[Unread: linked picture]"
    )


async def test_a_fhir_narrative_is_read_as_html(reader):
    narrative = '<div><s>5</s> 10 mg<span style="display:none"/> daily</div>'
    resource = json.dumps({"resourceType": "Basic", "text": {"div": narrative}})
    assert (await text_of(reader, "a.json", resource)).endswith("div: [Struck: 5] 10 mg daily")


@pytest.mark.parametrize("form", ["{}\n{}", "\ufeff{}\r\n\r\n{}\r\n", "[{},{}]"])
async def test_fhir_ndjson_gives_an_outline_of_each_resource(reader, form):
    resources = (json.dumps({"resourceType": "Patient", "id": name}) for name in "ab")
    text = await text_of(reader, "a.ndjson", form.format(*resources))
    assert text == "resourceType: Patient\nid: a\n\nresourceType: Patient\nid: b"


@pytest.mark.parametrize(
    "element",
    ['<b:AttachmentBinaryObject mimeCode="application/pdf">{}</b:AttachmentBinaryObject>', "<a><![CDATA[{}]]></a>"],
)
async def test_a_file_in_xml_is_read_and_a_signature_stays(reader, element):
    encoded = base64.encodebytes(pdf(page("Timesheet"))).decode().replace("\n", "&#13;\n")
    signature = f"<SignatureValue>{'QUJD' * 40}</SignatureValue>"
    xml, attached = (await text_of(reader, "a.xml", f"<Invoice>{element.format(encoded)}{signature}</Invoice>")).split(
        "\f"
    )
    assert attached == "Timesheet"
    assert "JVBER" not in xml
    assert signature in xml


async def test_json_that_is_not_fhir_stays_as_written(reader):
    log = '[{"resourceType": "AWS::S3", "entry": ["x"]}]'
    assert await text_of(reader, "a.json", log) == log
