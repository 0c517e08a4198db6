import pytest
from made_office import text_of

OUT = "[Hidden text left out]"
START = (
    r"{\rtf1\ansi\ansicpg1252\deff0{\fonttbl{\f0\fcharset0{\*\panose 02}Arial;}{\f1\fcharset2 Wingdings;}"
    r"{\f2\fcharset204 Arial Cyr;}{\f3\fcharset128 Mincho;}{\f4\fcharset2 Symbol;}}"
    r"{\colortbl;\red255\green255\blue255;\red0\green0\blue128;}{\stylesheet{\s1\strike Old;}}{\info{\title No}}"
)


def form(code, data):
    return r"{\field{\*\fldinst{ " + code + r" }{{\*\formfield{" + data + r"}}}}{\fldrslt}}"


SHOWN = {
    "Zoë €5 {a}\nСчёт 佐藤 😀": r"Zo\'eb \u8364?5 \{a\}\par{\f2\'d1\'f7\'b8\'f2}"
    r" {\f3\'8d\'b2\'93\'a1} \u-10179?\u-8704?",
    "☒ a ☐ b ☒ c": r"{\f1\'fe} a {\f1\u-3928\'a8} b [x] c",
    "☒ d": r'{\field{\*\fldinst SYMBOL 254 \\f "Wingdings" \\s 10}{\fldrslt\f1\fs20}} d',
    "☒ Yes ☐ No": form("FORMCHECKBOX", r"\fftype1\ffres1")
    + "Yes"
    + form("FORMCHECKBOX", r"\fftype1\ffres25\ffdefres0")
    + "No",
    "Priority: Urgent": "Priority:" + form("FORMDROPDOWN", r"\fftype2\ffres1{\*\ffl Routine}{\*\ffl Urgent}"),
    "See here": r'See {\field{\*\fldinst HYPERLINK "a"}{\fldrslt here}}',
    "[Struck: 12] 6": r"\strike 12\strike0 6{\deleted 9}",
    f"is {OUT} covered": r"is {\v not }covered",
    f"Head {OUT}": r"{\cf1\highlight2 Head} {\cf1 white}{\fs2 tiny}",
    "$48.75 48^75": r"$48{\super 75} 48{\up6 75}",
    "120^1\n\n^1 Net": r"120{\super\chftn{\footnote\pard\plain{\super\chftn} Net}}",
    "2. Dental\n- Other": r"{\listtext 2.\tab}\pard\ls1 Dental\par{\pntext\f4\'b7\tab}{\*\pn\pnlvlblt}Other",
    "a | b | c\nWide | | 30\n| | 40\nEnd": r"\trowd\clcbpat2\cellx1000\cellx2000\cellx3000\intbl{\cf1 a}\cell b\cell"
    r" c\cell\row\trowd\clvmgf\cellx2000\cellx3000 Wide\cell 30\cell\row"
    r"\trowd\clvmrg\cellx2000\cellx3000\cell 40\cell\row\pard End",
    "x | y\nz": r"\pard\intbl x\cell y\cell\pard\intbl{\trowd\cellx900\cellx1800\row}\pard z",
    "Lines |\na | 1": r"\trowd\cellx900\cellx2000\intbl Lines\cell\pard\intbl\itap2 a\nestcell 1\nestcell"
    r"{\*\nesttableprops\trowd\cellx400\cellx800\nestrow}{\nonesttables\par}\pard\intbl\cell\row",
    "Top\n\nDue\n[Note] Billing: Paid": r"{\header Top\par}Due{\*\atnauthor Billing}\chatn{\*\annotation Paid}\par",
    "Box": r"{\shp{\*\shpinst{\sp{\sn fillColor}{\sv 255}}{\shptxt Box\par}}{\shprslt Box}}",
    "See [Unread: drawing]\fHi": r"See{\pict\wmetafile8 00}{\*\shppict{\pict{\*\picprop{\sp{\sn a}{\sv 1}}}\pngblip 48"
    "\n"
    r"69}}{\nonshppict{\pict\wmetafile8 00}}",
}


@pytest.mark.parametrize("shown", SHOWN)
async def test_rich_text_gives_what_a_word_processor_shows(reader, shown):
    assert await text_of(reader, "a.doc", START + SHOWN[shown] + "}") == shown


async def test_rich_text_that_is_cut_short_says_so(reader):
    first, rest = await reader.read("a.rtf", f"{START}Due 12".encode())
    assert first.text == "Due 12"
    assert "cut short" in rest.reason
