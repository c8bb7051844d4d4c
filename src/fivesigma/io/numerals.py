"""Numbers as people and spreadsheets write them: read right, or refused, but never guessed."""

import re
from collections.abc import Iterable

from fivesigma.core.errors import InputError

MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "null", "none"})
UNIT = r"(?:[pnuµμmckMGT]?(?:eV|rad|Hz|[msgbVT])|fb|deg|ADC|counts|a\.u\.|%)(?![^\W\d])"
_WORDS = {"true": True, "false": False} | dict.fromkeys(MISSING, float("nan"))
# By decimal mark; the other mark, a space or an apostrophe may separate thousands.
_PATTERNS = {
    mark: re.compile(
        rf"[-+−]?(?:(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other}'’ \xa0\u202f]\d{{3}})+)(?:[{mark}]\d*)?"
        rf"|[{mark}]\d+)(?:[ed][-+−]?\d+)?|nan|inf|infinity)",
        re.ASCII | re.IGNORECASE,
    )
    for mark, other in (".,", ",.")
}
_PLAIN = {
    mark: str.maketrans(f"{mark}−dD", ".-ee", f"{other}'’ \xa0\u202f")
    for mark, other in (".,", ",.")
}
# A spoilt number, such as 1.5GeV, 5 GeV or (3). Labels, such as 4mu, 13TeV or a date, are not.
_SPOILT = re.compile(rf"[-+−<>~(]*(?:[\d,]*[.,]\d++(?![-.:/]\d)|\d+(?:[-)%]$|\s+{UNIT}))")


def parse(cell: str, mark: str | None) -> float | None:
    """The cell's value, or None if it is no number. A comma needs a known decimal mark."""
    if (mark or "," not in cell) and _PATTERNS[mark or "."].fullmatch(cell):
        plain = cell.translate(_PLAIN[mark or "."])
        return int(plain) if plain.lstrip("+-").isdecimal() and len(plain) < 40 else float(plain)
    return _WORDS.get(cell.lower())


def is_number(cell: str) -> bool:
    found = _PATTERNS["."].fullmatch(cell) or _PATTERNS[","].fullmatch(cell)
    return bool(found) or cell.lower() in ("true", "false")


def is_value(cell: str) -> bool:
    return is_number(cell) or cell.lower() in MISSING


def are_numbers(cells: Iterable[str]) -> bool:
    """Mostly: a stray word or a unit must be an error, and not make the column text."""
    looks = [is_number(c) or bool(_SPOILT.match(c)) for c in cells if c.lower() not in MISSING]
    return 2 * sum(looks) >= len(looks)


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark of the first cell that has only one reading."""
    ambiguous = None
    for cell in cells:
        marks = [mark for mark, pattern in _PATTERNS.items() if pattern.fullmatch(cell)]
        if len(marks) == 1:
            return marks[0]
        ambiguous = cell if marks and "," in cell else ambiguous
    if ambiguous:
        raise InputError(
            f"{ambiguous!r} could have a decimal comma or a thousands separator; save the file "
            "with decimal points and no separators."
        )
    return None
