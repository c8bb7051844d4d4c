"""Finding the table in the first lines of a text file: separator, header and first row."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

from fivesigma.core.errors import InputError
from fivesigma.io.numerals import MISSING, decimal_mark, is_number
from fivesigma.io.source import Kind

# In order of preference: a comma may be a decimal mark, and a space only padding.
_SEPARATORS = ("\t", ";", "|", ",", None)
_STARTS_AS_NUMBER = re.compile(r"\s*[-+−<>~(]?[.,]?\d")
_SPACED_CELL = re.compile(r'"([^"]*)"|([^ \t\r\n]+)')
_COMMENT = re.compile(r'((?:"[^"]*"|[^"#]|(?<=\S)#|#(?:N/A|[A-Z/0]+[!?]))*)')


@dataclass(frozen=True)
class Layout:
    separator: str | None  # None for runs of spaces
    kinds: dict[str, Kind]
    positions: dict[str, int]
    has_names: bool
    first_line: int  # of the data, counted from 0
    width: int  # cells in a row
    decimal_mark: str


def split(line: str, separator: str | None) -> list[str]:
    """A line's cells, without any comment. None at all for a blank row."""
    if "#" in line and (uncommented := _COMMENT.match(line)):
        line = uncommented.group()
    if separator is None:
        cells = [quoted or bare for quoted, bare in _SPACED_CELL.findall(line)]
    else:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    cells = [cell.strip() for cell in cells]
    return cells if any(cells) else []


def find_layout(lines: list[str]) -> Layout:
    separator, width = _separator(lines)
    rows = [
        (number, cells) for number, line in enumerate(lines) if (cells := split(line, separator))
    ]
    body = [cells for _, cells in rows if len(cells) == width]
    numeric = [
        _is_numeric([cells[column] for cells in body[len(body) // 2 :]]) for column in range(width)
    ]

    def is_data(cells: list[str]) -> bool:
        if len(cells) != width:
            return len(cells) > 1 and all(is_number(cell) for cell in cells if cell)
        filled = [cell for cell, wanted in zip(cells, numeric, strict=True) if wanted and cell]
        numbers = sum(is_number(cell) or cell.lower() in MISSING for cell in filled)
        return bool(filled) and 2 * numbers >= len(filled)

    start = next((index for index, (_, cells) in enumerate(rows) if is_data(cells)), None)
    if start is None:
        raise InputError("found no rows of numbers; is it a table with a row for each event?")
    if _is_counting_header(rows[start][1], rows[start + 1 :]):
        start += 1
    first_line = rows[start][0]
    header = _header([cells for _, cells in rows[:start]], lines[:first_line], separator, width)
    data = [cells for _, cells in rows[start:] if len(cells) == width]
    if (
        header is None
        and start
        and len(rows[start - 1][1]) > (0 if _is_split_decimal(data, separator) else 1)
    ):
        _refuse_header(rows[start - 1], width, data, separator)
    positions = _positions(header or [str(column) for column in range(width)])
    kinds: dict[str, Kind] = {
        name: _kind([cells[column] for cells in data]) for name, column in positions.items()
    }
    wanted = [positions[name] for name, kind in kinds.items() if kind == "number"]
    mark = decimal_mark((cells[column] for cells in data for column in wanted), separator == ",")
    return Layout(separator, kinds, positions, header is not None, first_line, width, mark)


def _separator(lines: list[str]) -> tuple[str | None, int]:
    """The one that cuts most lines into the same number of cells, most of them numbers."""
    candidates = []
    for separator in _SEPARATORS:
        rows = [cells for line in lines[-100:] if (cells := split(line, separator))]
        if not rows:
            continue
        # From the end, so that in a tie the data outvote a title.
        width, count = Counter(len(cells) for cells in reversed(rows)).most_common(1)[0]
        cells = [cell for row in rows[len(rows) // 2 :] if len(row) == width for cell in row]
        if width == 1 and separator is not None:
            continue
        # Tabs that only line columns up, or commas inside numbers, leave spaces in the cells.
        glued = sum(
            len(parts := cell.split()) > 1 and any(map(is_number, parts)) and not is_number(cell)
            for cell in cells
        )
        is_clean = separator is None or 4 * glued < len(cells)
        candidates.append(
            ((any(map(is_number, cells)), 2 * count > len(rows), is_clean), separator, width)
        )
    if not candidates:
        raise InputError("the file is empty.")
    _, separator, width = max(candidates, key=lambda candidate: candidate[0])
    return separator, width


def _is_numeric(cells: list[str]) -> bool:
    """Mostly numbers, or numbers with units: a stray word must be an error, not a text column."""
    filled = [cell for cell in cells if cell.lower() not in MISSING]
    looks = sum(bool(_STARTS_AS_NUMBER.match(cell)) or is_number(cell) for cell in filled)
    return bool(filled) and 2 * looks >= len(filled)


def _kind(cells: list[str]) -> Kind:
    is_blank = all(cell.lower() in MISSING for cell in cells)
    return "number" if is_blank or _is_numeric(cells) else "text"


def _is_counting_header(cells: list[str], later: list[tuple[int, list[str]]]) -> bool:
    """pandas heads unnamed columns 0, 1, 2. Above rows with fractions, that is no event."""
    labelled = not is_number(cells[0])
    named = cells[labelled:]
    counts = named == [str(column) for column in range(len(named))]
    whole = any(all(cell.lstrip("-").isdecimal() for cell in row[labelled:]) for _, row in later)
    return counts and bool(later) and (not cells[0] or (not whole and len(cells) > 1 + labelled))


def _header(
    above: list[list[str]], lines: list[str], separator: str | None, width: int
) -> list[str] | None:
    full = [cells for cells in above if len(cells) == width or len(_trimmed(cells)) == width]
    if full:
        # Of a title, names and units, the names are the row with most distinct, unbracketed cells.
        def names(cells: list[str]) -> int:
            return len({cell for cell in cells if cell and cell[0] not in "[("})

        header = max(reversed(full), key=names)
        if width > 1 and len(full) > 1 and names(full[-2]) == names(full[-1]) == width:
            raise InputError(
                f"both {full[-2][:3]} and {full[-1][:3]} could be the header; start the other "
                "line with #, or correct it if it is an event."
            )
        return header[:width]
    # numpy.savetxt writes its header as a comment. Of several that could be one, none is trusted.
    comments = [line.lstrip().lstrip("#") for line in lines if line.lstrip().startswith("#")]
    for each in (separator, ",", None):
        rows = (split(comment, each) for comment in comments)
        if found := [
            cells for cells in rows if len(cells) == width and not any(map(is_number, cells))
        ]:
            return found[0] if len(found) == 1 else None
    return None


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max(index for index, cell in enumerate(cells) if cell) + 1]


def _is_split_decimal(data: list[list[str]], separator: str | None) -> bool:
    return separator == "," and all(len(row) == 2 and row[1].isdecimal() for row in data)


def _refuse_header(
    row: tuple[int, list[str]], width: int, data: list[list[str]], separator: str | None
) -> None:
    cause = "decimal commas, or " if separator == "," else ""
    raise InputError(
        f"line {row[0] + 1} has {len(row[1])} names but the rows below have {width} cells; look "
        f"for {cause}a missing or split name, or start the line with # if it is a title."
    )


def _positions(header: list[str]) -> dict[str, int]:
    """Columns without a name are an index or a stray separator, and are left out."""
    for name, count in Counter(header).items():
        if name and count > 1:
            raise InputError(f"column {name!r} appears {count} times in the header; rename one.")
    return {name: column for column, name in enumerate(header) if name}
