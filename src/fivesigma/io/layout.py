"""Finding the table in the first lines of a text file: its separator, header and first event."""

import csv
import re
from itertools import takewhile, zip_longest
from statistics import mode

from fivesigma.core.errors import InputError
from fivesigma.io.numerals import UNIT, are_numbers, is_number, is_value

Rows = dict[int, list[str]]  # cells, by line number

# Matches a line up to any # that stands alone, outside quotes.
BEFORE_REMARK = re.compile(r'(?:[^#"]+|"[^"]*"?|(?<=\S)#|#(?=\S))*+')
_UNIT_OR_RULE = re.compile(rf"[\[(](?![-\d.,]{{2}})|(?:1/)?{UNIT}(?:$|[/^\d])|[-=:]+$")


def split(line: str, separator: str) -> list[str]:
    line = line.replace("\t", " ").strip() if separator == " " else line
    return [*map(str.strip, next(csv.reader([line], delimiter=separator, skipinitialspace=True)))]


def find_layout(lines: list[str]) -> tuple[str, list[str], int, list[list[str]]]:
    """The separator, any header, the count of lines above the events, and each column's cells."""
    bare = {n: BEFORE_REMARK.findall(line)[0] for n, line in enumerate(lines, 1)}
    # Lines that start with # are heard only if there are no others, as when each is #mu or #pi.
    for comment in (r"\s*(#|$)", r"\s*(#[\W\d]|$)"):
        plain = {n: line for n, line in bare.items() if not re.match(comment, line)}
        # In order of preference: a comma may be a decimal mark, and a space only padding.
        separator = max("\t;|, ", key=lambda each: _evidence([*plain.values()], each))
        rows = {n: cells for n, line in plain.items() if any(cells := split(line, separator))}
        if any(is_number(cell) for cells in [*rows.values()][len(rows) // 2 :] for cell in cells):
            break
    else:
        raise InputError("the file is empty, or has no rows of numbers; give a row for each event.")
    width = mode(map(len, reversed(rows.values())))  # in a tie the events outvote a title
    header, skipped = _header(lines, rows, separator, width)
    events = [cells for n, cells in rows.items() if n > skipped and len(cells) == width]
    return separator, header, skipped, [[cells[n] for cells in events] for n in range(width)]


def _evidence(lines: list[str], separator: str) -> tuple[bool, bool, int, int]:
    """Whether it finds numbers, and names above them; how many rows agree; the numbers' digits."""
    is_used = separator == " " or separator in "".join(lines)
    rows = [cells for line in lines if is_used and any(cells := split(line, separator))] or [[]]
    if (width := mode(map(len, reversed(rows)))) < 2:
        return separator == " ", False, 0, 0
    late = [cells for cells in rows[len(rows) // 2 :] if len(cells) == width]
    numbers = "".join(cell for cells in late[-20:] for cell in cells if is_number(cell))
    has_names = not any(map(is_number, next(cells for cells in rows if len(cells) == width)))
    return bool(numbers), has_names, len(late), sum(map(str.isalnum, numbers))


def _are_words(cells: list[str]) -> bool:
    return not any(map(is_number, cells)) and 2 * sum(map(is_value, cells)) < max(len(cells), 1)


def _header(lines: list[str], rows: Rows, separator: str, width: int) -> tuple[list[str], int]:
    """And the last line of titles, names and units. Each later line must be an event."""
    (line, top), *later = rows.items()
    # pandas heads unnamed columns 0, 1, 2. Above rows with fractions, that is no event.
    counts = [cell for cell in top if is_number(cell)]
    is_counting = later and counts and counts == [*map(str, range(len(counts)))]
    fractions = (re.search(r"\d[.,]\d", " ".join(cells)) for _, cells in later)
    if is_counting and (not top[0] or (len(counts) > 1 and all(fractions))):
        return top, line
    full = [cells for cells in rows.values() if len(cells) == width]
    late = list(zip(*full[len(full) // 2 :], strict=True))
    is_text = [not are_numbers(cells) for cells in late]
    above: Rows = {}  # their cells over the columns of numbers
    for line, row in rows.items():
        cells = [cell for cell, text in zip_longest(row, is_text) if cell and not text]
        if 2 * sum(map(is_value, cells)) > len(cells) and len(row) >= min(width, 2):
            break
        above[line] = cells
    worded = [n for n, cells in above.items() if _are_words(cells)]
    used = max(place for place, cells in enumerate(late, 1) if any(cells))
    spanning = [n for n in worded if any(rows[n][1:]) or used == 1]  # a title may be padded
    fitting = [n for n in spanning if len(rows[n]) >= used and not any(rows[n][width:])]
    if not fitting:
        start = min(rows.keys() - above.keys(), default=0)
        if commented := _commented_header(lines[:start], separator, width):
            return commented
        title = max(takewhile(worded.__contains__, above), default=0)
        is_split = (separator, width) == (",", 2) and all(cell.isdecimal() for cell in late[1])
        if title and (any(rows[title][1:]) or is_split):
            raise InputError(
                f"line {title} has {len(rows[title])} names but the rows below have {width} cells; "
                "look for decimal commas or a missing or split name, or start a title with #."
            )
        return [], title
    # Of a title, names and units, the names are the row with most distinct, unbracketed cells.
    names = {n: len({cell for cell in rows[n] if cell[:1] not in "[(-="}) for n in fitting}
    best, *rivals = [n for n in fitting if names[n] == max(names.values())]
    if rivals:
        raise InputError(
            f"both line {best} and line {rivals[0]} could be the header; start the other with #, "
            "or correct it if it is an event."
        )
    units = [n for n in worded if any(map(_UNIT_OR_RULE.match, above[n]))]
    return rows[best], max(takewhile(lambda n: n <= best or n in units, above))


def _commented_header(lines: list[str], separator: str, width: int) -> tuple[list[str], int] | None:
    """As numpy.savetxt writes it. Of several comments that could be one, none is trusted."""
    comments = {n: x.lstrip(" \t#") for n, x in enumerate(lines, 1) if x.lstrip()[:1] == "#"}
    for each in (separator, ",", " "):
        rows = ((split(comment, each), n) for n, comment in comments.items())
        if found := [(c, n) for c, n in rows if len(c) == width and not any(map(is_number, c))]:
            return found[0] if len(found) == 1 else None
    return None
