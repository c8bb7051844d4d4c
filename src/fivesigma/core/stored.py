"""The stored form of results: one JSON object, with a format version."""

import json
import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any, ClassVar, Self

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.core.errors import InputError

FORMAT_VERSION = 1


def read_only(values: Any) -> Floats:
    """A frozen copy. Accepts the words that stand for inf and NaN in the stored form."""
    array = np.array(values, dtype=float)
    array.flags.writeable = False
    return array


class Stored:
    """For frozen dataclasses."""

    # Properties that are written for readers of the JSON, and fields that are too big to write.
    derived: ClassVar[tuple[str, ...]] = ("sigma",)
    unstored: ClassVar[tuple[str, ...]] = ()

    def to_json(self, draws: bool = True) -> str:
        """`draws=False` leaves out null distributions.

        JSON has no infinity: the `sigma` of p = 1 is null, and elsewhere it is "inf" or "nan".
        """
        header = {"format_version": FORMAT_VERSION, "kind": type(self).__name__}
        return json.dumps(header | _plain(self, draws), allow_nan=False)

    @classmethod
    def from_json(cls, text: str) -> Self:
        """What `to_json` wrote."""
        try:
            data = json.loads(text)
            version, kind = data.pop("format_version"), data.pop("kind", None)
            if version == FORMAT_VERSION and kind == cls.__name__:
                return cls.restore(data)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"this is not the JSON of a fivesigma result ({error!r}).") from None
        if version == FORMAT_VERSION:
            raise InputError(f"this JSON holds a {kind}; use fs.{kind}.from_json.")
        raise InputError(
            f"this result has format version {version!r}, and this release reads "
            f"{FORMAT_VERSION}; upgrade fivesigma."
        )

    @classmethod
    def restore(cls, data: dict[str, Any]) -> Self:
        """From the parsed JSON. Subclasses first rebuild their nested parts."""
        kept = {name: value for name, value in data.items() if name not in cls.derived}
        return cls(**{k: tuple(v) if isinstance(v, list) else v for k, v in kept.items()})

    def __getstate__(self) -> dict[str, Any]:
        return {k: dict(v) if isinstance(v, Mapping) else v for k, v in vars(self).items()}


def _plain(value: Any, draws: bool) -> Any:
    if is_dataclass(value):
        skipped = (*getattr(value, "unstored", ()), *(() if draws else ("null_distribution",)))
        data = {name: getattr(value, name) for name in getattr(value, "derived", ())}
        data = {name: x if math.isfinite(x) else None for name, x in data.items()}
        names = [field.name for field in fields(value) if field.name not in skipped]
        return data | {name: _plain(getattr(value, name), draws) for name in names}
    if isinstance(value, Mapping):
        return {key: _plain(item, draws) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist() if np.isfinite(value).all() else _plain(value.tolist(), draws)
    if isinstance(value, list | tuple):
        return [_plain(item, draws) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
