"""Which columns of two files to read, when the user names none."""

from collections.abc import Sequence
from contextlib import suppress

from fivesigma.core.errors import InputError
from fivesigma.core.names import JAGGED, LONE, RESHAPED, find_name, matched_names
from fivesigma.core.pairing import left_out_notes
from fivesigma.io.files import find_files
from fivesigma.io.reading import expression
from fivesigma.io.source import Kind


def shared_columns(
    a: str, b: str, reserved: Sequence[str], with_counts: bool = False
) -> tuple[list[str], dict[str, str]]:
    """Their names in a, and why others are left out. `reserved` are the weights and the IDs."""
    (first, counts, used), (second, also, more) = (_kinds(paths, reserved) for paths in (a, b))
    shared, left_out = matched_names(first, second)
    for name, match in shared.items():
        if "list" in (first[name], second[match]):
            left_out[name] = "jagged" if first[name] == second[match] else RESHAPED
    left_out |= {n: "used for weights or groups" for n in used | more if left_out.get(n) == LONE}
    columns = [name for name in shared if name not in left_out]
    for count in matched_names(counts, also)[0] if with_counts else ():
        columns.append(count)
        left_out[counts[count]] = JAGGED
    if not columns:
        notes = " ".join(left_out_notes(left_out))
        raise InputError(f"the files share no column to compare. {notes}")
    return columns, left_out


def _kinds(paths: str, reserved: Sequence[str]) -> tuple[dict[str, Kind], dict[str, str], set[str]]:
    """The columns that are not reserved, the jagged ones' counts, and what `reserved` uses."""
    kinds, counts, used = dict[str, Kind](), dict[str, str](), set[str]()
    for file in find_files(paths):
        with file.opened() as source:
            taken = {source.find(text) for text in reserved}
            for text in reserved:
                with suppress(InputError):  # it may be the other sample's
                    used.update(expression(text, source).columns)
            new = (n for n in source.kinds if n not in taken and find_name(n, kinds) is None)
            kinds |= {name: source.kinds[name] for name in new}
            counts |= source.counts
    return kinds, counts, used
