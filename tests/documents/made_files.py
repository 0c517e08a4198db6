"""Small real files, made on the spot."""

import io
import random
import zipfile
import zlib
from email.message import EmailMessage

from PIL import Image, ImageDraw, ImageFont

BILL = ["Final bill from Riverside Hospital", "Patient name Maria Lopez", "Total charges 1,250.00 dollars"]
FAX_HEADER = "From Riverside Hospital records office, page 2 of 7"


def scan(lines=BILL, size=(2100, 1360)):
    image = Image.new("L", size, 255)
    for index, line in enumerate(lines):
        ImageDraw.Draw(image).text((120, 120 + 70 * index), line, font=ImageFont.load_default(40), fill=0)
    return image


def scribbles(header=()):
    """Lines of what could be handwriting."""
    image, chance = scan(header), random.Random(7)
    for y in range(320, 1000, 90):
        points = [(x + chance.randint(-14, 14), y + chance.randint(-22, 22)) for x in range(120, 1500, 11)]
        ImageDraw.Draw(image).line(points, fill=0, width=3)
    return image


def saved(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def stream(content, entries=b""):
    return b"<<%s/Length %d>>stream\n%s\nendstream" % (entries, len(content), content)


def page(*lines, image=None, drawing=b"", entries=b"", share=1):
    """One page for `pdf`: lines of text over a picture that covers `share` of its height."""
    content = (b"q 612 0 0 %d 0 0 cm /Scan Do Q " % (396 * share) if image else b"") + drawing
    if lines:
        content += b" BT /F 8 Tf 10 TL 30 390 Td " + b" ".join(b"(%s)'" % line.encode() for line in lines) + b" ET"
    return content, image, entries


def pdf(*pages, catalog=b"", objects=()):
    """`objects` are numbered from 4."""
    body = [b"<</Type/Catalog/Pages 2 0 R%s>>" % catalog, b"", b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>"]
    body += objects
    kids = []
    for content, image, entries in pages:
        resources = b"/Font<</F 3 0 R>>"
        if image:
            kind = b"/Subtype/Image/Width %d/Height %d/ColorSpace/DeviceGray/BitsPerComponent 8" % image.size
            body.append(stream(zlib.compress(image.tobytes()), kind + b"/Filter/FlateDecode"))
            resources += b"/XObject<</Scan %d 0 R>>" % len(body)
        body.append(stream(content))
        body.append(
            b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 396]/Resources<<%s>>/Contents %d 0 R%s>>"
            % (resources, len(body), entries)
        )
        kids.append(b"%d 0 R" % len(body))
    body[1] = b"<</Type/Pages/Count %d/Kids[%s]>>" % (len(kids), b" ".join(kids))
    file, table = bytearray(b"%PDF-1.7\n"), b""
    for number, item in enumerate(body, 1):
        table += b"%010d 00000 n \n" % len(file)
        file += b"%d 0 obj\n%s\nendobj\n" % (number, item)
    size = len(body) + 1
    trailer = b"trailer<</Size %d/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF" % (size, len(file))
    return bytes(file) + b"xref\n0 %d\n0000000000 65535 f \n" % size + table + trailer


def zipped(files):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def workbook(**sheets):
    from openpyxl import Workbook

    book = Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


def bytes_of(document):
    file = io.BytesIO()
    document.save(file)
    return file.getvalue()


def message(body="See the bill.", **attachments):
    mail = EmailMessage()
    mail["From"], mail["Subject"] = "billing@example.com", "Packet für Zoë"
    mail.set_content(body)
    for name, content in attachments.items():
        mail.add_attachment(content, "application", "octet-stream", filename=name)
    return mail
