"""Which columns of two files to read, when the user names none."""

from collections.abc import Sequence

from fivesigma.core.errors import InputError
from fivesigma.core.names import find_name, matched_names
from fivesigma.core.pairing import left_out_notes
from fivesigma.io.files import find_files
from fivesigma.io.source import Kind


def shared_columns(a: str, b: str, reserved: Sequence[str]) -> tuple[list[str], list[str]]:
    """Their names in a, and notes on those left out. `reserved` are the weights and the IDs."""
    first, second = (
        {name: kind for name, kind in _kinds(paths).items() if not _is_among(name, reserved)}
        for paths in (a, b)
    )
    shared, left_out = matched_names(first, second)
    left_out |= {n: "jagged" for n, match in shared.items() if "list" in (first[n], second[match])}
    columns = [name for name in shared if name not in left_out]
    notes = left_out_notes(left_out)
    if not columns:
        raise InputError(f"the files share no column to compare. {' '.join(notes)}")
    return columns, notes


def _is_among(name: str, reserved: Sequence[str]) -> bool:
    return any(find_name(text, [name]) for text in reserved)


def _kinds(paths: str) -> dict[str, Kind]:
    with find_files(paths)[0].opened() as source:
        return source.kinds
