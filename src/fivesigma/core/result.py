"""The outcome of a test, and its stored form."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from types import MappingProxyType
from typing import Any

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.core.errors import InputError
from fivesigma.core.significance import sigma_from_log
from fivesigma.core.summary import result_rows
from fivesigma.core.tables import html_table, text_table

FORMAT_VERSION = 1


@dataclass(frozen=True)
class ScanPoint:
    """One kernel of a scan. `local_sigma` is asymptotic and has no trials factor: a guide only."""

    kernel: str
    width: float | None
    share: float
    engine: str
    statistic: float
    local_sigma: float


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result:
    """What a test found, how it found it, and what is needed to repeat it.

    `pvalue` is the upper tail of `statistic`, with any trials factor included, and `sigma` is its
    one-sided significance. If `is_bound`, the true p-value is smaller. `null` names the
    hypothesis's random model, and `method` how its tail was evaluated.
    """

    test: str
    statistic: float
    pvalue: float
    log_pvalue: float
    pvalue_error: float
    is_bound: bool
    null: str
    method: str
    n_draws: int
    n_a: int
    n_b: int
    effective_n_a: float
    effective_n_b: float
    columns: tuple[str, ...]
    scales: tuple[float, ...]
    kernel: str
    width: float | None
    engine: str
    kernel_kept: float
    effect_size: float | None
    scan: tuple[ScanPoint, ...]
    notes: tuple[str, ...]
    seed: int
    settings: Mapping[str, Any]
    version: str
    null_distribution: Floats = field(default_factory=lambda: np.zeros(0))

    def __post_init__(self) -> None:
        draws = np.array(self.null_distribution, dtype=float)
        draws.flags.writeable = False
        object.__setattr__(self, "null_distribution", draws)
        object.__setattr__(self, "settings", MappingProxyType(dict(self.settings)))

    @property
    def sigma(self) -> float:
        return sigma_from_log(self.log_pvalue)

    def to_json(self, draws: bool = True) -> str:
        """One JSON object; `draws=False` leaves out `null_distribution`.

        JSON has no infinity, so the significance of p = 1 is null.
        """
        stored = {"format_version": FORMAT_VERSION, "sigma": _finite(self.sigma)}
        data: dict[str, Any] = stored | {f.name: getattr(self, f.name) for f in fields(self)}
        data["scan"] = [asdict(p) | {"local_sigma": _finite(p.local_sigma)} for p in self.scan]
        data["settings"] = dict(self.settings)
        data["null_distribution"] = self.null_distribution.tolist()
        if not draws:
            del data["null_distribution"]
        return json.dumps(data, allow_nan=False)

    @classmethod
    def from_json(cls, text: str) -> "Result":
        """The result that `to_json` or `fivesigma compare --json` wrote."""
        try:
            data = json.loads(text)
            version = data.pop("format_version")
            if version == FORMAT_VERSION:
                del data["sigma"]
                for point in data["scan"]:
                    if point["local_sigma"] is None:
                        point["local_sigma"] = -math.inf
                data["scan"] = [ScanPoint(**point) for point in data["scan"]]
                data |= {
                    key: tuple(value) for key, value in data.items() if isinstance(value, list)
                }
                return cls(**data)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"this is not the JSON of a fivesigma result ({error!r}).") from None
        raise InputError(
            f"this result has format version {version!r}, and this release reads "
            f"{FORMAT_VERSION}; upgrade fivesigma."
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Result.from_json, (self.to_json(),)

    def __repr__(self) -> str:
        return text_table(self.test, result_rows(self))

    def _repr_html_(self) -> str:
        return html_table(self.test, result_rows(self))


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
