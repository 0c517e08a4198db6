"""What a PDF's page is drawn from, placed by hand. A page is 612 by 396 points, and y grows upward."""

from made_files import page, pdf


def at(x, y, text, size=10, how=b""):
    return b" q BT %s /F %g Tf %g %g Td (%s) Tj ET Q" % (how, size, x, y, text.encode("latin-1"))


def row(y, *cells):
    """Each cell is its x and its text."""
    return b"".join(at(x, y, text) for x, text in cells)


def line(x, y, end_x, end_y):
    return b" %g %g m %g %g l S" % (x, y, end_x, end_y)


def square(x, y, side=10):
    return b" %g %g %g %g re S" % (x, y, side, side)


def cover(x, y, width, height, grey=1):
    return b" q %g g %g %g %g %g re f Q" % (grey, x, y, width, height)


def drawn(*parts, entries=b"", image=None, **options):
    return pdf(page(drawing=b"".join(parts), entries=entries, image=image), **options)


async def lines_of(reader, data, name="file"):
    [found] = await reader.read(name, data)
    assert found.status != "unreadable", found.reason
    return found.text.split("\n")


async def scanned(reader, data):
    """The page as a scanner would give it: a picture, with no text."""
    return await reader.image("file", data, 1)
