"""Which columns of two files to compare, when the user names none."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from fivesigma.core.errors import InputError
from fivesigma.core.pairing import find_name
from fivesigma.io.files import find_files
from fivesigma.io.reading import expression
from fivesigma.io.source import Kind

_BOOKKEEPING = re.compile(
    r"(run|event|evt|lumi|luminosity|entry|row)[_ ]?(block|section)?[_ ]?(number|num|no|nr|id)?"
    r"|index|id|unnamed: \d+",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Side:
    paths: str
    cut: str | None
    weights: str | None


def shared_columns(
    sides: tuple[Side, Side], splits: tuple[str | None, str | None], groups: list[str]
) -> tuple[list[str], list[str]]:
    """The columns, and notes on those left out. `splits` are the cuts made on one side only."""
    tables = [_kinds(side) for side in sides]
    reasons: dict[str, str] = {}
    for kinds, side, split in zip(tables, sides, splits, strict=True):
        uses: dict[str, Sequence[str | None]] = {"weights": [side.weights], "event IDs": groups}
        uses["used by a cut on one side"] = [split if splits[0] != splits[1] else None]
        for reason, texts in uses.items():
            for text in filter(None, texts):
                try:
                    used = expression(text, kinds).columns
                except InputError as error:
                    raise InputError(f"{side.paths}: {error}") from None
                reasons |= {name.casefold(): reason for name in used}
    left_out: dict[str, list[str]] = {}
    columns = []
    for name, kind in (tables[0] | tables[1]).items():
        found = [find_name(name, list(kinds)) for kinds in tables]
        if found[0] not in (name, None):
            continue
        if name.casefold() in reasons:
            reason = reasons[name.casefold()]
        elif found[0] is None or found[1] is None:
            reason = "in one file only"
        elif kind != "number" or tables[1][found[1]] != "number" or tables[0][name] != "number":
            reason = "text or jagged"
        elif _BOOKKEEPING.fullmatch(name):
            reason = "run or event numbers"
        else:
            columns.append(name)
            continue
        left_out.setdefault(reason, []).append(name)
    notes = [f"Left out ({reason}): {', '.join(names)}." for reason, names in left_out.items()]
    if not columns:
        raise InputError(
            f"no column is left to compare; name some with --columns. {' '.join(notes)}"
        )
    return columns, notes


def _kinds(side: Side) -> dict[str, Kind]:
    with find_files(side.paths)[0].opened() as source:
        return source.kinds
