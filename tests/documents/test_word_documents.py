import pytest
from made_files import page, pdf
from made_office import compound, docx, text_of

OUT = "[Hidden text left out]"
STYLES = """
<w:style w:styleId="Old"><w:rPr><w:strike/></w:rPr></w:style>
<w:style w:styleId="Older"><w:basedOn w:val="Old"/></w:style>
<w:style w:styleId="Secret"><w:rPr><w:vanish/></w:rPr></w:style>
<w:style w:styleId="Banner"><w:pPr><w:shd w:fill="002060"/></w:pPr><w:rPr><w:color w:val="FFFFFF"/></w:rPr></w:style>
<w:style w:styleId="Dark"><w:tblStylePr><w:tcPr><w:shd w:fill="000000"/></w:tcPr></w:tblStylePr></w:style>
<w:style w:styleId="Clause"><w:pPr><w:numPr><w:numId w:val="1"/></w:numPr></w:pPr></w:style>"""
WHITE = '<w:color w:val="FFFFFF"/>'
RAISED = '<w:vertAlign w:val="superscript"/>'


def r(text, look=""):
    return f"<w:r><w:rPr>{look}</w:rPr><w:t>{text}</w:t></w:r>"


def p(*runs, style=""):
    return f"<w:p><w:pPr>{style}</w:pPr>{''.join(runs)}</w:p>"


def cell(text, style=""):
    return f"<w:tc><w:tcPr>{style}</w:tcPr>{text if text.startswith('<') else p(r(text))}</w:tc>"


def table(*rows):
    return "<w:tbl>" + "".join(f"<w:tr>{row}</w:tr>" for row in rows) + "</w:tbl>"


def field(data):
    return (
        f'<w:r><w:fldChar w:fldCharType="begin"><w:ffData>{data}</w:ffData></w:fldChar></w:r>'
        '<w:r><w:instrText>FORM</w:instrText></w:r><w:r><w:fldChar w:fldCharType="end"/></w:r>'
    )


def control(settings, text):
    return f"<w:sdt><w:sdtPr>{settings}</w:sdtPr><w:sdtContent>{r(text)}</w:sdtContent></w:sdt>"


def drawing(inside, look="", about=""):
    return f"<w:r><w:rPr>{look}</w:rPr><w:drawing><wp:inline><wp:docPr {about}/>{inside}</wp:inline></w:drawing></w:r>"


SHOWN = {
    "☒ Yes ☐ No": p('<w:r><w:sym w:font="Wingdings 2" w:char="F052"/></w:r>', r(" Yes \uf0a8 No")),
    "☒ Font": p(r("þ", '<w:rFonts w:ascii="Wingdings"/>'), r(" Font")),
    "5 μg": p(r("5 "), r("m", '<w:rFonts w:ascii="Symbol"/>'), r("g")),
    "☒ a ☐ b ☒ c": p(r("["), r("X"), r("] a [ ] b ☑ c")),
    "value[x] and (x)": p(r("value[x] and (x)")),
    "☒ Legacy ☐ Off": p(
        field('<w:checkBox><w:default w:val="0"/><w:checked/></w:checkBox>'),
        r("Legacy "),
        field('<w:checkBox><w:default w:val="1"/><w:checked w:val="0"/></w:checkBox>'),
        r("Off"),
    ),
    "☒ Control": p(control('<w14:checkbox><w14:checked w14:val="1"/></w14:checkbox>', "R"), r(" Control")),
    "Priority: Low": p(
        r("Priority:"), field('<w:ddList><w:listEntry w:val="Low"/><w:listEntry w:val="b"/></w:ddList>')
    ),
    "Plan:": p(r("Plan: "), control("<w:showingPlcHdr/><w:dropDownList/>", "Choose an item.")),
    "Plan: Gold": p(r("Plan: "), control("<w:dropDownList/>", "Gold")),
    "[Struck: 12] 6": p(r("1", "<w:strike/>"), r("2", "<w:dstrike/>"), r("6", '<w:strike w:val="0"/>')),
    "[Struck: a]\n[Struck: b]": p(r("a</w:t><w:br/><w:t>b"), style='<w:pStyle w:val="Older"/>'),
    f"is {OUT} covered": p(r("is "), r("not ", '<w:rStyle w:val="Secret"/>'), r("covered")),
    f"120 {OUT} due": p(r("1"), r("9", '<w:sz w:val="2"/>'), r("20 due")),
    f"a\n{OUT}": p(r("a")) + p(r("b", WHITE)) + p(r("c", '<w:highlight w:val="black"/>')),
    "Total 12": p(r("Total"), r(" ", WHITE), r("12")),
    "Banner": p(r("Banner"), style='<w:pStyle w:val="Banner"/>'),
    "Head | b": table(cell(p(r("Head", WHITE)), '<w:shd w:fill="000080"/>') + cell("b")),
    "Styled": table(cell(p(r("Styled", WHITE)))).replace(
        "<w:tr>", '<w:tblPr><w:tblStyle w:val="Dark"/></w:tblPr><w:tr>'
    ),
    "$48.75, 48^75, 1st": p(r("$48"), r("75", RAISED), r(", 48"), r("75", RAISED), r(", 1"), r("st", RAISED)),
    "48^75": p(r("48"), r("75", '<w:position w:val="8"/>')),
    "a | | b\n| | c\n| d | e": table(
        cell("a", '<w:gridSpan w:val="2"/><w:vMerge w:val="restart"/>') + cell("b"),
        cell("<w:p/>", '<w:gridSpan w:val="2"/><w:vMerge/>') + cell("c"),
        '<w:trPr><w:gridBefore w:val="1"/></w:trPr>' + cell("d") + cell("e"),
    ),
    "Lines |\na | 1\nb | 2": table(cell("Lines") + cell(table(cell("a") + cell("1"), cell("b") + cell("2")))),
    "[Hidden] a | 1": table("<w:trPr><w:hidden/></w:trPr>" + cell("a") + cell("1")),
    "See [Unread: chart]": p(r("See"), drawing('<c:chart r:id="x"/>')),
    "See [Unread: linked picture]": p(r("See"), drawing('<a:blip r:link="x"/>')),
}


@pytest.mark.parametrize("shown", SHOWN)
async def test_a_document_gives_what_word_shows(reader, shown):
    assert await text_of(reader, "a.docx", docx(SHOWN[shown], styles=STYLES)) == shown


async def test_automatic_numbers_follow_levels_restarts_and_styles(reader):
    def level(depth, form, text):
        return (
            f'<w:lvl w:ilvl="{depth}"><w:start w:val="1"/><w:numFmt w:val="{form}"/><w:lvlText w:val="{text}"/></w:lvl>'
        )

    def item(listing, depth):
        return p(r("x"), style=f'<w:numPr><w:ilvl w:val="{depth}"/><w:numId w:val="{listing}"/></w:numPr>')

    levels = level(0, "upperRoman", "%1.") + level(1, "lowerLetter", "%1(%2)") + level(2, "bullet", "\uf0b7")
    numbering = f"""<w:abstractNum w:abstractNumId="0">{levels}</w:abstractNum>
        <w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num><w:num w:numId="2"><w:abstractNumId w:val="0"/>
        <w:lvlOverride w:ilvl="0"><w:startOverride w:val="9"/></w:lvlOverride></w:num>"""
    styled = p(r("x"), style='<w:pStyle w:val="Clause"/>')
    body = item(1, 0) + item(1, 1) * 2 + item(1, 2) + styled + item(1, 1) + item(2, 0) * 2 + item(0, 0)
    text = await text_of(reader, "a.docx", docx(body, styles=STYLES, numbering=numbering))
    assert text.split("\n") == ["I. x", "I(a) x", "I(b) x", "- x", "II. x", "II(a) x", "IX. x", "X. x", "x"]


async def test_a_footnote_does_not_join_its_figure_and_a_comment_follows_its_line(reader):
    body = p(r("Due $120"), '<w:r><w:footnoteReference w:id="7"/><w:commentReference w:id="0"/></w:r>') + p(r("End"))
    footnotes = f'<w:footnote w:id="7">{p(r(" Before tax"))}</w:footnote>'
    comments = f'<w:comment w:id="0" w:author="Billing">{p(r("Paid"))}</w:comment>'
    text = await text_of(reader, "a.docx", docx(body, footnotes=footnotes, comments=comments))
    assert text == "Due $120^1\n[Note] Billing: Paid\nEnd\n\n^1 Before tax"


async def test_only_what_is_shown_follows_the_text(reader):
    files = {f"media/{name}.png": name for name in ("seen", "vanished", "hidden", "unused")}
    files |= {"media/lines.emf": "x", "embeddings/other.bin": compound({"Data": b"x"})}
    files |= {"embeddings/bill.bin": compound({"CONTENTS": pdf(page("Itemized bill"))})}
    body = p(
        r("See"),
        drawing('<a:blip r:embed="seen"/><a:blip r:embed="lines"/>'),
        drawing('<a:blip r:embed="vanished"/>', look="<w:vanish/>"),
        drawing('<a:blip r:embed="hidden"/>', about='hidden="1"'),
        *(f'<w:r><w:object><o:OLEObject r:id="{name}"/></w:object></w:r>' for name in ("other", "bill")),
    )
    text = await text_of(reader, "a.docx", docx(body, files))
    assert text == "See [Unread: drawing] [Unread: embedded object]\fseen\fItemized bill"
