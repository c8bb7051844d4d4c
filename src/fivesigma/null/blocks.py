"""Running draws block by block: here or on an executor, and with or without a checkpoint."""

import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path

from fivesigma.core.arrays import slices
from fivesigma.core.errors import InputError
from fivesigma.core.progress import progress
from fivesigma.core.seeds import Seed
from fivesigma.core.spreading import spread
from fivesigma.null.checkpoint import Block, Checkpoint, Identity, PathLike, owner_of
from fivesigma.null.methods import Sampled

Job = Callable[[slice], Block]

_SAVE_SECONDS = 1.0
# Saving takes no more than one part in this many of the time.
_SAVING_SHARE = 30


def run_blocks(
    job: Job, parts: list[slice], label: str, done: Callable[[Block], None] | None = None
) -> list[Block]:
    blocks = []
    with progress(label, sum(part.stop - part.start for part in parts)) as advance:
        for block in spread(job, parts):
            blocks.append(block)
            advance(block.stop - block.start)
            if done is not None:
                done(block)
    return blocks


def run_saved(job: Job, method: Sampled, seed: Seed, identity: Identity, label: str) -> list[Block]:
    """The blocks of this run or shard: from the checkpoint, as far as it has them."""
    path, (shard, shards) = method.checkpoint, method.shard or (1, 1)
    assert path is not None
    if not seed.is_given:
        raise InputError("a checkpoint needs a fixed seed to resume from; give rng=1 (--seed 1).")
    every = slices(method.n, identity.block)
    if len(every) < shards:
        raise InputError(
            f"{method.n:,} draws make {len(every)} blocks, too few for {shards} shards; use fewer."
        )
    saved = Checkpoint(identity, method.n, shards)
    if Path(path).exists():
        saved = Checkpoint.load(path)
        if difference := identity.difference(saved.identity):
            raise InputError(f"{path} is of a run with {difference}; name another checkpoint.")
        saved.total, saved.shards = max(saved.total, method.n), shards
    saved.owner = None if method.shard is None else shard
    wanted = every[shard - 1 :: shards]
    held = {
        b.start: b
        for b in saved.blocks.values()
        if b.stop == min(b.start + identity.block, method.n)
    }
    missing = [part for part in wanted if part.start not in held]
    saver = _Saver(saved, path)
    if missing:
        saver.save()  # a path that cannot be written fails before the work
    try:
        held |= {block.start: block for block in run_blocks(job, missing, label, saver.add)}
    finally:
        if saver.is_behind:
            saver.save()
    return [held[part.start] for part in wanted]


def shard_notes(method: object) -> tuple[str, ...]:
    if not isinstance(method, Sampled) or method.shard is None:
        return ()
    return (
        "This is shard {} of {}; `fivesigma merge` joins the checkpoints.".format(*method.shard),
    )


class _Saver:
    def __init__(self, checkpoint: Checkpoint, path: PathLike) -> None:
        self._checkpoint, self._path = checkpoint, path
        self._due, self.is_behind = 0.0, False

    def add(self, block: Block) -> None:
        self._checkpoint.add(block)
        self.is_behind = True
        if time.monotonic() >= self._due:
            self.save()

    def save(self) -> None:
        started, has_news = time.monotonic(), self.is_behind
        self.is_behind, own = False, self._checkpoint.owner
        if own is not None and (other := owner_of(self._path)) not in (None, own):
            raise InputError(
                f"{self._path} belongs to shard {other}, and was left as it is. "
                f"{self._rescue() if has_news else ''}Give each shard a file of its own."
            )
        try:
            self._checkpoint.save(self._path)
        except OSError as error:
            rescued = self._rescue() if has_news else ""
            raise InputError(
                f"cannot write {self._path} ({error.strerror}); what it held is intact. {rescued}"
                "Free some space or name another file, and run again."
            ) from None
        now = time.monotonic()
        self._due = now + max(_SAVE_SECONDS, _SAVING_SHARE * (now - started))

    def _rescue(self) -> str:
        spare = Path(tempfile.gettempdir()) / f"fivesigma-{uuid.uuid4().hex[:8]}.checkpoint"
        try:
            self._checkpoint.save(spare)
        except OSError:
            return "The draws since the last save will be made again. "
        return f"All the finished draws are in {spare}. "
