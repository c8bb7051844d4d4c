"""Numbers as people and spreadsheets write them: read right, or refused, but never guessed."""

import re
from collections.abc import Iterable

from fivesigma.core.errors import InputError

MISSING = frozenset({"", "na", "n/a", "#n/a", "null", "none"})
_TRUTHS = {"true": 1.0, "false": 0.0}
_EXPONENT = r"(?:[eEdD][+-]?\d+)?"
# By decimal mark; the other mark, a space or an apostrophe may separate thousands.
_PATTERNS = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other}'’ \xa0\u202f]\d{{3}})+)(?:[{mark}]\d*)?"
        rf"|[{mark}]\d+){_EXPONENT}|[+-]?(?:nan|inf|infinity)",
        re.ASCII | re.IGNORECASE,
    )
    for mark, other in (".,", ",.")
}
_CLEANERS = {
    mark: str.maketrans({mark: ".", "d": "e", "D": "e"} | dict.fromkeys(f"{other}'’ \xa0\u202f"))
    for mark, other in (".,", ",.")
}


def parse(cell: str, mark: str) -> float | None:
    """The cell's value for this decimal mark, or None if it is no number."""
    cell = cell.strip().replace("−", "-")
    if _PATTERNS[mark].fullmatch(cell):
        return float(cell.translate(_CLEANERS[mark]))
    return float("nan") if cell.lower() in MISSING else _TRUTHS.get(cell.lower())


def is_number(cell: str) -> bool:
    return cell.strip().lower() not in MISSING and any(parse(cell, m) is not None for m in ".,")


def decimal_mark(cells: Iterable[str], is_comma_separated: bool) -> str:
    """The mark of the first cell that has only one reading."""
    ambiguous = None
    for cell in cells:
        if "," in cell or "." in cell:
            marks = [mark for mark in ".," if parse(cell, mark) is not None]
            if len(marks) == 1:
                return marks[0]
            if marks and "," in cell:
                ambiguous = cell.strip()
    if ambiguous is not None:
        where = " in quotes" if is_comma_separated else ""
        raise InputError(
            f"{ambiguous!r}{where} could have a decimal comma or a thousands separator; save the "
            "file with decimal points and no separators."
        )
    return "."
