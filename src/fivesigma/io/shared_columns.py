"""Which columns of two files to read, when the user names none."""

from collections.abc import Sequence

from fivesigma.core.errors import InputError
from fivesigma.core.pairing import find_name, left_out_notes
from fivesigma.io.files import find_files
from fivesigma.io.source import Kind


def shared_columns(a: str, b: str, reserved: Sequence[str]) -> tuple[list[str], list[str]]:
    """Their names in a, and notes on those left out. `reserved` are the weights and the IDs."""
    first, second = _kinds(a), _kinds(b)
    left_out: dict[str, str] = {}
    columns = []
    for name in [*first, *(name for name in second if find_name(name, list(first)) is None)]:
        match = find_name(name, list(second))
        if any(find_name(text, [name]) for text in reserved):
            continue
        if name not in first or match is None:
            left_out[name] = "in one file only"
        elif "list" in (first[name], second[match]):
            left_out[name] = "jagged"
        else:
            columns.append(name)
    notes = left_out_notes(left_out)
    if not columns:
        raise InputError(f"the files share no column to compare. {' '.join(notes)}")
    return columns, notes


def _kinds(paths: str) -> dict[str, Kind]:
    with find_files(paths)[0].opened() as source:
        return source.kinds
