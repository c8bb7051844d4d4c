"""Finished draws on disk: lines of JSON, each with a checksum, and a header that counts them."""

import base64
import json
import os
import zlib
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.core.errors import InputError
from fivesigma.core.saving import write_atomically

FORMAT_VERSION = 1
_KIND = "fivesigma checkpoint"
# Other machines round differently: a little in the observed value, more in a draw or a fit.
_OBSERVED_TOLERANCE, _PROBE_TOLERANCE = 1e-6, 1e-3

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Block:
    """Consecutive draws. `values` has a row for each, or none where only the count is kept."""

    start: int
    stop: int
    values: Floats
    reached: int = 0
    failed: int = 0
    failure: str = ""  # the first one's message


@dataclass(frozen=True)
class Identity:
    """What a run is recognised by. Data, settings and users' functions all show in the values."""

    null: str
    seed: int
    block: int
    observed: list[float]
    probes: list[float]  # a few draws that count for nothing else
    # How `merge` gets a p-value: from ranks with these shares, or else from the blocks' counts.
    shares: list[float] | None = None
    evidence_ratio: float = 1.0
    best: int = 0  # of the observed values, the one to report

    def difference(self, other: Identity) -> str | None:
        if self.seed != other.seed:
            return f"another seed ({other.seed})"
        pairs = (
            (self.observed, other.observed, _OBSERVED_TOLERANCE),
            (self.probes, other.probes, _PROBE_TOLERANCE),
        )
        is_same = (self.null, self.block) == (other.null, other.block) and all(
            len(x) == len(y) and np.allclose(x, y, tolerance, tolerance * np.mean(np.abs(x)))
            for x, y, tolerance in pairs
        )
        return None if is_same else "other data or settings"


@dataclass
class Checkpoint:
    identity: Identity
    total: int  # the draws that were asked for, of all shards
    shards: int
    owner: int | None = None  # the shard that writes this file
    blocks: dict[int, Block] = field(default_factory=dict)

    def add(self, block: Block) -> None:
        """A draw is held once: blocks with one start have the same draws, as far as they go."""
        if block.start not in self.blocks or block.stop > self.blocks[block.start].stop:
            self.blocks[block.start] = block

    def save(self, path: PathLike) -> None:
        header = {
            "kind": _KIND,
            "format_version": FORMAT_VERSION,
            "blocks": len(self.blocks),
            "total": self.total,
            "shards": self.shards,
            "owner": self.owner,
            "identity": asdict(self.identity),
        }
        records = (_record(self.blocks[start]) for start in sorted(self.blocks))
        write_atomically(path, "".join(map(_line, [header, *records])))

    @classmethod
    def load(cls, path: PathLike, salvage: bool = False) -> Checkpoint:
        try:
            lines = Path(path).read_bytes().splitlines()
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}; name a checkpoint file.") from None
        header = _parsed(lines[0]) if lines else None
        if header is None or header.get("kind") != _KIND:
            raise InputError(
                f"{path} is no fivesigma checkpoint, or its first line is damaged; it was left as "
                "it is. Name another file."
            )
        if header["format_version"] != FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {header['format_version']!r}, and this release reads "
                f"{FORMAT_VERSION}; upgrade fivesigma."
            )
        loaded = cls(
            Identity(**header["identity"]), header["total"], header["shards"], header["owner"]
        )
        for record in filter(None, map(_parsed, lines[1:])):
            values = np.frombuffer(base64.b64decode(record.pop("values")), "<f8")
            loaded.add(Block(values=values.reshape(record.pop("shape")), **record))
        if len(loaded.blocks) != header["blocks"] and not salvage:
            raise InputError(
                f"{path} is truncated or damaged: {len(loaded.blocks)} of its {header['blocks']} "
                f"blocks are whole. To keep those, run: fivesigma merge --salvage --output "
                f"{path} {path}"
            )
        return loaded


def owner_of(path: PathLike) -> int | None:
    try:
        with Path(path).open("rb") as stream:
            return (_parsed(stream.readline().rstrip()) or {}).get("owner")
    except OSError:
        return None


def _record(block: Block) -> dict[str, Any]:
    values = base64.b64encode(block.values.astype("<f8").tobytes()).decode()
    return vars(block) | {"values": values, "shape": block.values.shape}


def _line(record: dict[str, Any]) -> str:
    text = json.dumps(record)
    return f"{zlib.crc32(text.encode()):08x} {text}\n"


def _parsed(line: bytes) -> dict[str, Any] | None:
    checksum, _, text = line.partition(b" ")
    return dict(json.loads(text)) if text and checksum == b"%08x" % zlib.crc32(text) else None
