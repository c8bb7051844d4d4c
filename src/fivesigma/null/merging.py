"""Joining the checkpoints of a run's shards."""

import glob
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from fivesigma.core.arrays import slices
from fivesigma.core.errors import InputError
from fivesigma.core.result import Result
from fivesigma.null.checkpoint import Checkpoint, PathLike
from fivesigma.null.skew import allowing_for_heavy_events
from fivesigma.null.statistic import Tail
from fivesigma.null.toys import failure_notes, local_pvalues, ranked_tail

_LISTED_SHARDS = 30


def merge(
    checkpoints: Sequence[PathLike], *, output: PathLike | None = None, salvage: bool = False
) -> Result:
    """The p-value of all the draws in these checkpoints, with no draw counted twice.

    Checkpoints of other data, settings or seeds are refused, and a note names the shards that
    are missing or unfinished. `output` gets all the draws: with it as the checkpoint, the original
    call gives its full result. `salvage` takes the whole blocks of a damaged file.
    """
    given = [checkpoints] if isinstance(checkpoints, str | Path) else checkpoints
    paths = [path for each in given for path in _matching(each)]
    if not paths:
        raise InputError("there is no checkpoint to merge; name at least one.")
    # Whatever the output already holds is kept, or it is refused.
    paths += [output] if output is not None and Path(output).exists() else []
    joined = Checkpoint.load(paths[0], salvage)
    for path in paths[1:]:
        other = Checkpoint.load(path, salvage)
        if difference := joined.identity.difference(other.identity):
            raise InputError(f"{path} is of a run with {difference} than {paths[0]}; leave it out.")
        joined.total = max(joined.total, other.total)
        joined.shards = max(joined.shards, other.shards)
        for block in other.blocks.values():
            joined.add(block)
    if output is not None:
        try:
            replace(joined, owner=None).save(output)
        except OSError as error:
            raise InputError(
                f"{output}: {error.strerror}; name a file that can be written."
            ) from None
    return _result(joined, output)


def _matching(pattern: PathLike) -> Sequence[PathLike]:
    return [pattern] if Path(pattern).exists() else sorted(glob.glob(str(pattern))) or [pattern]


def _result(joined: Checkpoint, output: PathLike | None) -> Result:
    identity, blocks = joined.identity, [joined.blocks[start] for start in sorted(joined.blocks)]
    if not blocks:
        raise InputError("the checkpoints hold no finished draws yet; run the jobs again.")
    best = identity.best
    if identity.shares is not None:
        values = np.concatenate([block.values for block in blocks])
        observed, shares = np.array(identity.observed), np.array(identity.shares)
        tail = ranked_tail(observed, values, shares)
        best = int((local_pvalues(observed, values)[0] / shares).argmin())
    elif identity.null in ("permutation", "multiplier"):
        counts = sum(b.reached for b in blocks), sum(b.stop - b.start for b in blocks)
        tail = allowing_for_heavy_events(Tail.from_counts(*counts), identity.evidence_ratio)
    elif identity.null == "two-sided permutation":  # the count is of the nearer tail
        tail = Tail.from_counts(
            sum(b.reached for b in blocks), sum(b.stop - b.start for b in blocks)
        )
        tail = replace(tail, pvalue=min(2 * tail.pvalue, 1.0))
        tail = replace(tail, log_pvalue=math.log(tail.pvalue))
    else:
        raise InputError(
            "these draws have no p-value of their own; repeat the original call with "
            + (f"{output}, which now holds them all," if output else "a merged output file")
            + " as its checkpoint."
        )
    tail = replace(tail, notes=(*tail.notes, *failure_notes(blocks), *_missing(joined)))
    failed = sum(block.failed for block in blocks)
    return tail.result(
        "Merged draws", identity.observed[best], identity.null, seed=identity.seed, n_failed=failed
    )


def _missing(joined: Checkpoint) -> tuple[str, ...]:
    absent = {
        index % joined.shards + 1
        for index, part in enumerate(slices(joined.total, joined.identity.block))
        if part.start not in joined.blocks or joined.blocks[part.start].stop < part.stop
    }
    listed = ", ".join(map(str, sorted(absent)[:_LISTED_SHARDS]))
    more = f" and {len(absent) - _LISTED_SHARDS} more" * (len(absent) > _LISTED_SHARDS)
    return (f"Missing or unfinished, of {joined.shards} shards: {listed}{more}.",) if absent else ()
