"""Word, Excel and Outlook files for the tests, written from their specifications."""

import io
import struct
import zipfile
from itertools import count

from made_files import zipped

NAMESPACES = " ".join(
    f'xmlns:{prefix}="{address}"'
    for prefix, address in {
        "w": "http://schemas.openxmlformats.org/wordprocessingml/2006/main",
        "w14": "http://schemas.microsoft.com/office/word/2010/wordml",
        "r": "http://schemas.openxmlformats.org/officeDocument/2006/relationships",
        "wp": "http://schemas.openxmlformats.org/drawingml/2006/wordprocessingDrawing",
        "a": "http://schemas.openxmlformats.org/drawingml/2006/main",
        "c": "http://schemas.openxmlformats.org/drawingml/2006/chart",
        "v": "urn:schemas-microsoft-com:vml",
        "o": "urn:schemas-microsoft-com:office:office",
        "x": "urn:schemas-microsoft-com:office:excel",
    }.items()
)


async def text_of(reader, name, data):
    pages = await reader.read(name, data if isinstance(data, bytes) else data.encode())
    assert [page.reason for page in pages] == [None] * len(pages)
    return "\f".join(page.text for page in pages)


def relations(**targets):
    """Each is named for its kind, which is its id too."""
    kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    each = (f'<Relationship Id="{kind}" Type="{kinds}/{kind}" Target="{path}"/>' for kind, path in targets.items())
    return f"<Relationships>{''.join(each)}</Relationships>"


def docx(body, files=None, **parts):
    files = files or {}
    targets = {kind: f"{kind}.xml" for kind in parts} | {name.split("/")[1].split(".")[0]: name for name in files}
    return zipped(
        {
            "[Content_Types].xml": "<Types/>",
            "word/document.xml": f"<w:document {NAMESPACES}><w:body>{body}</w:body></w:document>",
            "word/_rels/document.xml.rels": relations(**targets),
            **{f"word/{kind}.xml": f"<w:{kind} {NAMESPACES}>{xml}</w:{kind}>" for kind, xml in parts.items()},
            **{f"word/{name}": content for name, content in files.items()},
        }
    )


def unzipped(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def compound(tree):
    """A compound file, by [MS-CFB], from nested dictionaries of streams. All of them fit the mini stream."""
    end, free = 0xFFFFFFFE, 0xFFFFFFFF
    entries, mini, mini_table = [], bytearray(), []

    def chain(table, sectors):
        start = len(table)
        table += [*range(start + 1, start + sectors), end] if sectors else []
        return start if sectors else end

    def add(name, content):
        entry = {"name": name, "kind": 1, "right": free, "child": free, "start": 0, "size": 0}
        entries.append(entry)
        if isinstance(content, bytes):
            assert len(content) < 4096
            entry |= {"kind": 2, "start": chain(mini_table, -(-len(content) // 64)), "size": len(content)}
            mini.extend(content + bytes(-len(content) % 64))
            return entry
        before, link = entry, "child"
        for inner in sorted(content, key=lambda each: (len(each), each.upper())):
            before[link] = len(entries)
            before, link = add(inner, content[inner]), "right"
        return entry

    root = add("Root Entry", tree)
    table, body = [0xFFFFFFFD], bytearray()

    def store(content, filler=b"\0"):
        body.extend(content + filler * (-len(content) % 512))
        return chain(table, -(-len(content) // 512))

    root |= {"kind": 5, "start": store(bytes(mini)), "size": len(mini)}
    mini_start = store(struct.pack(f"<{len(mini_table)}I", *mini_table), b"\xff")
    directory = b"".join(
        struct.pack(
            "<64sHBB3I36xIQ",
            *(each["name"].encode("utf-16-le"), len(each["name"]) * 2 + 2, each["kind"], 1),
            *(free, each["right"], each["child"], each["start"], each["size"]),
        )
        for each in entries
    )
    header = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(16) + struct.pack("<5H6x", 0x3E, 3, 0xFFFE, 9, 6)
    header += struct.pack("<10I", 0, 1, store(directory), 0, 4096, mini_start, -(-len(mini_table) // 128), end, 0, 0)
    return header.ljust(512, b"\xff") + struct.pack(f"<{len(table)}I", *table).ljust(512, b"\xff") + body


def storage(properties, header=8, recipients=(), attachments=()):
    """A message, a recipient or an attachment, by [MS-OXMSG]. A key is a property's number and its type."""
    tree, listing = {}, bytes(header)
    for tag, content in properties.items():
        if not isinstance(content, int):
            tree[f"__substg1.0_{tag:08X}"] = content.encode("utf-16-le") if isinstance(content, str) else content
        listing += struct.pack("<IIQ", tag, 6, content if isinstance(content, int) else len(content))
    for kind, parts in (("recip", recipients), ("attach", attachments)):
        tree |= {f"__{kind}_version1.0_#{number:08X}": storage(part) for number, part in zip(count(), parts)}
    return tree | {"__properties_version1.0": listing}


def msg(properties, **parts):
    return compound(storage(properties, 32, **parts))


def tnef(properties, *attachments):
    """By [MS-OXTNEF]. An attachment is a name and its bytes, or its properties."""

    def record(level, name, content):
        return struct.pack("<BII", level, name, len(content)) + content + struct.pack("<H", sum(content) % 65536)

    def listed(properties):
        data = struct.pack("<I", len(properties))
        for tag, content in properties.items():
            content = f"{content}\0".encode("utf-16-le") if isinstance(content, str) else content
            data += struct.pack("<3I", tag, 1, len(content)) + content + bytes(-len(content) % 4)
        return data

    data = b"\x78\x9f\x3e\x22\x01\x00" + record(1, 0x89006, b"\0\0\1\0")
    data += record(1, 0x69007, struct.pack("<II", 1252, 0)) + record(1, 0x69003, listed(properties))
    for attachment in attachments:
        data += record(2, 0x69002, bytes(14))
        if isinstance(attachment, dict):
            data += record(2, 0x69005, listed(attachment))
        else:
            data += record(2, 0x18010, attachment[0].encode("cp1252") + b"\0") + record(2, 0x6800F, attachment[1])
    return data
