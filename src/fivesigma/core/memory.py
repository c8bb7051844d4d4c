"""Refusing work that cannot fit in memory, before any of it is done."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from fivesigma.core.errors import InputError

_MEMBERSHIPS = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")


@cache
def total_memory() -> float:
    """The least of the machine's, and what a container, a batch system or `ulimit` allows."""
    if sys.platform == "win32":
        return math.inf
    import resource

    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    own = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return min(x for x in (physical, *own, *_group_limits(), _slurm_limit()) if x > 0)


def _group_limits() -> Iterator[int]:
    """Of this process's control group and all above it: Slurm limits the job, and not the task."""
    files = [_GROUPS / "memory.max"]
    for line in _text(_MEMBERSHIPS).splitlines():
        _, controllers, path = line.split(":", 2)
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents):
            if not controllers:  # version 2
                files.append(_GROUPS / group / "memory.max")
            elif "memory" in controllers.split(","):
                files.append(_GROUPS / controllers / group / "memory.limit_in_bytes")
    return (_number(_text(file)) for file in files)


def _slurm_limit() -> int:
    """Where Slurm has no control groups, it polls, and kills a job that passes this."""
    node, each, cores = (
        _number(os.environ.get(f"SLURM_{name}", ""))
        for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    return (node or each * cores) << 20


def _text(path: Path) -> str:
    with suppress(OSError):
        return path.read_text(errors="replace").strip()
    return ""


def _number(text: str) -> int:
    """0 stands for no limit."""
    return int(text) if text.isdecimal() else 0


def check_memory(needed: float, what: str, remedy: str) -> None:
    """`needed` is in bytes, and should err on the low side."""
    if needed > total_memory():
        raise InputError(
            f"{what} needs over {needed / 1e9:.3g} GB, and there are {total_memory() / 1e9:.3g}; "
            f"{remedy}."
        )
