"""Finding columns by name, whatever their case and padding."""

import re
from collections.abc import Collection
from typing import Any

from fivesigma.core.errors import InputError

# Reasons to leave a column out.
LONE, JAGGED = "in one sample only", "jagged, but for their lengths"
RESHAPED = "jagged in one sample only"
_MOST_LISTED = 25

_NUMBER = r"[_ ]?(number|num|no|nr|nb|id|idx|index)"
_EVENT = re.compile(
    rf"(.*[_. ])?(event|evt|ev|entry){_NUMBER}|(.*\.|i_?|__)?(event|evt|entry)(__)?", re.IGNORECASE
)
_RUN = re.compile(
    rf"(.*[_. ])?(run|lumi|luminosity)[_ ]?(block|section)?{_NUMBER}"
    r"|(.*\.|i_?)?((sub)?run|lumi)[_ ]?(block|section|sec)?|(.*\.)?luminosityblock|lbn"
    r"|__(run|experiment|production)__",
    re.IGNORECASE,
)
_INDEX = re.compile(
    rf"(.*[_. ])?row{_NUMBER}|row|index|subentry|level_\d+|unnamed: \d+|__(.*index.*|candidate)__",
    re.IGNORECASE,
)


def is_event_number(name: str) -> bool:
    return bool(_EVENT.fullmatch(name.strip()))


def is_run_number(name: str) -> bool:
    """Or that of a luminosity block."""
    return bool(_RUN.fullmatch(name.strip()))


def is_bookkeeping(name: str) -> bool:
    """Whether it is a run number, an event number or an index."""
    return is_event_number(name) or is_run_number(name) or bool(_INDEX.fullmatch(name.strip()))


def number_names(names: Collection[Any]) -> list[Any]:
    """Those that together identify an event, if any do."""
    found = [name for name in names if is_event_number(str(name)) or is_run_number(str(name))]
    return found if any(is_event_number(str(name)) for name in found) else []


def count_name(name: str) -> str:
    """Of the column that holds a jagged one's length in each event."""
    return f"count({name})"


def listed(names: Collection[str]) -> str:
    """For a message, which hundreds of branches would drown."""
    more = len(names) - _MOST_LISTED
    return ", ".join(list(names)[:_MOST_LISTED]) + f", and {more:,} more" * (more > 0)


def _loose(name: str) -> str:
    return name.strip().casefold()


def find_name(name: str, available: Collection[str]) -> str | None:
    """The column that `name` means: itself, or the only one that differs in case or padding."""
    if name in available:
        return name
    similar = [other for other in available if _loose(other) == _loose(name)]
    return similar[0] if len(similar) == 1 else None


def required_name(name: object, available: Collection[str]) -> str:
    if (found := find_name(str(name), available)) is None:
        raise InputError(f"no column {name!r}; the columns are: {listed(available)}.")
    return found


def unmatched_names(left_out: dict[str, str]) -> tuple[str, ...]:
    """The columns that only one sample has, or has in this shape."""
    lost = (name for name, why in left_out.items() if why in (LONE, RESHAPED))
    return tuple(name for name in lost if not _INDEX.fullmatch(name.strip()))


def matched_names(
    first: Collection[str], second: Collection[str]
) -> tuple[dict[str, str], dict[str, str]]:
    """The shared columns' names in `second`, by those in `first`; and why the rest are left out."""
    shared = {name: match for name in first if (match := find_name(name, second)) is not None}
    lone = [name for name in first if name not in shared]
    lone += [name for name in second if find_name(name, first) is None]
    return shared, dict.fromkeys(lone, LONE)
