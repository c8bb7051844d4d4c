"""Finding columns by name, whatever their case and padding."""

import re
from collections.abc import Collection

from fivesigma.core.errors import InputError

_BOOKKEEPING = re.compile(
    r"(.*[_. ])?(run|event|evt|ev|lumi|luminosity|entry|row)[_ ]?(block|section)?[_ ]?"
    r"(number|num|no|nr|id|idx|index)|(run|event|evt|lumi|entry|row)[_ ]?(block|section)?"
    r"|luminosityblock|index|unnamed: \d+",
    re.IGNORECASE,
)


def is_bookkeeping(name: str) -> bool:
    """Whether it is a run number, an event number or an index."""
    return bool(_BOOKKEEPING.fullmatch(name.strip()))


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
        raise InputError(f"no column {name!r}; the columns are: {', '.join(available)}.")
    return found


def matched_names(
    first: Collection[str], second: Collection[str]
) -> tuple[dict[str, str], dict[str, str]]:
    """The shared columns' names in `second`, by those in `first`; and why the rest are left out."""
    shared = {name: match for name in first if (match := find_name(name, second)) is not None}
    lone = [name for name in first if name not in shared]
    lone += [name for name in second if find_name(name, first) is None]
    return shared, dict.fromkeys(lone, "in one sample only")
