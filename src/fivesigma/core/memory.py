"""Refusing work that cannot fit in memory, before any of it is done."""

import math
import os
from functools import cache
from pathlib import Path

from fivesigma.core.errors import InputError

# Containers and batch slots set their limit here.
_GROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")


@cache
def total_memory() -> float:
    if not hasattr(os, "sysconf"):
        return math.inf
    limit = _GROUP_LIMIT.read_text().strip() if os.access(_GROUP_LIMIT, os.R_OK) else ""
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min(physical, int(limit)) if limit.isdecimal() else physical


def check_memory(needed: float, what: str, remedy: str) -> None:
    """`needed` is in bytes, and should err on the low side."""
    if needed > total_memory():
        raise InputError(
            f"{what} needs over {needed / 1e9:.3g} GB, and there are {total_memory() / 1e9:.3g}; "
            f"{remedy}."
        )
