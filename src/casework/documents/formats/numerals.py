"""The numbers of a list's items."""

_NUMERALS = ("m", "cm", "d", "cd", "c", "xc", "l", "xl", "x", "ix", "v", "iv", "i")
_VALUES = (1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1)
_LARGEST = 3999


def numeral(number: int, style: str) -> str:
    """`style` is how the list writes one: `1`, `01`, `1st`, `a`, `A`, `i` or `I`. After `z` Word has `aa`, `bb`."""
    if style == "01":
        return f"{number:02}"
    if style == "1st":
        ending = {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
        return f"{number}th" if number % 100 in (11, 12, 13) else f"{number}{ending}"
    if style.lower() not in ("a", "i") or not 0 < number <= _LARGEST:
        return str(number)
    if style.lower() == "a":
        repeats, letter = divmod(number - 1, 26)
        return chr(ord(style) + letter) * (repeats + 1)
    roman = ""
    for letters, value in zip(_NUMERALS, _VALUES, strict=True):
        count, number = divmod(number, value)
        roman += letters * count
    return roman.upper() if style == "I" else roman


def column_letters(number: int, style: str) -> str:
    """Letters as a browser counts them: after `z` come `aa` and `ab`."""
    letters = ""
    while number > 0:
        number, letter = divmod(number - 1, 26)
        letters = chr(ord(style) + letter) + letters
    return letters or str(number)
