"""Models with several components."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fivesigma.core.errors import InputError, finite_number
from fivesigma.fitting.model import Model
from fivesigma.fitting.parameters import Ranges, checked_limits


class Sum(Model):
    """Components with yields: `Sum({"n_signal": peak, "n_background": slope})`.

    Each key names a yield, which is limited to 0 or more unless `limits` says otherwise.
    `yields` gives their values; a fit otherwise starts from equal shares of the events.
    Components share a domain, and parameters of the same name.

    >>> flat = Model(lambda x: 1 + 0 * x, domain=[(0, 1)])
    >>> rising = Model(lambda x: x, domain=[(0, 1)])
    >>> Sum({"a": flat, "b": rising}, yields={"a": 30, "b": 10}).pdf([1.0]).round(3)
    array([1.25])
    """

    def __init__(
        self,
        components: Mapping[str, Model],
        yields: Mapping[str, float] | None = None,
        *,
        limits: Ranges | None = None,
    ) -> None:
        models = list(components.values()) if isinstance(components, Mapping) else []
        if not models or not all(isinstance(each, Model) and not each.yields for each in models):
            raise InputError("Sum takes a dict from each yield's name to a plain fs.Model.")
        self.domain = next((each for each in models if each.domain.names), models[0]).domain
        self.yields = tuple(map(str, components))
        for each in models:
            if each.domain.dimensions > 1 and each.domain.names not in (None, self.domain.names):
                raise InputError(
                    "the components' variables differ in names or order; give all one domain."
                )
            if type(each.domain) is not type(self.domain) or not np.array_equal(
                each.domain.limits, self.domain.limits
            ):
                raise InputError(
                    f"the components have {self.domain!r} and {each.domain!r}; give all one domain."
                )
        if yields is not None and set(yields) != set(self.yields):
            raise InputError(f"yields={yields!r} must give each of {', '.join(self.yields)}.")
        self._values = {n: finite_number(n, yields[n]) if yields else 0.0 for n in self.yields}
        ranges: dict[str, Any] = dict.fromkeys(self.yields, (0, None))
        for each in models:
            for name, value in each.params.items():
                if name in self.yields or self._values.setdefault(name, value) != value:
                    raise InputError(
                        f"{name!r} names two parameters. To share one, give both the same value; "
                        f"else use model.renamed({name}=...)."
                    )
            ranges |= each.limits
        self.limits = checked_limits({**ranges, **(limits or {})}, self._values)
        self.shapes = tuple(each.shapes[0] for each in models)
        self._start(tuple(each.nearby(each.theta)._rules[0] for each in models))
