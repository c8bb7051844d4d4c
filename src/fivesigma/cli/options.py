"""From the text of options to the library's objects."""

import re
from argparse import Namespace
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from fivesigma.core.errors import InputError
from fivesigma.null.methods import (
    Asymptotic,
    Method,
    Multiplier,
    Permutation,
    Sampled,
    Tilted,
    Toys,
)
from fivesigma.pairs.kernels import Distance, Gaussian, Kernel, Log
from fivesigma.pairs.metric import ScaleLike

_KERNELS: dict[str, Callable[..., Kernel]] = {
    "gaussian": Gaussian,
    "log": Log,
    "distance": Distance,
}
_METHODS: dict[str, Callable[..., Method | Toys]] = {
    "permutation": Permutation,
    "multiplier": Multiplier,
    "toys": Toys,
    "asymptotic": Asymptotic,
    "tilted": Tilted,
}


def comma_list(text: str) -> list[str]:
    """Commas inside brackets, quotes or backticks belong to an expression."""
    items, depth = [""], 0
    for token in re.findall(r"""`[^`]*`|'[^']*'|"[^"]*"|.""", text, re.DOTALL):
        depth += (token == "(") - (token == ")")
        if token == "," and not depth:
            items.append("")
        else:
            items[-1] += token
    return [item.strip() for item in items if item.strip()]


def kernels(text: str | None) -> list[Kernel] | None:
    usage = "gaussian:WIDTH, log, log:EPS or distance"
    return None if text is None else [_made("kernel", t, _KERNELS, usage) for t in comma_list(text)]


def method(options: Namespace) -> Any:
    usage = "permutation[:N], multiplier[:N], toys[:N], asymptotic or tilted[:ERROR]"
    made = None if options.method is None else _made("method", options.method, _METHODS, usage)
    checkpoint, shard = getattr(options, "checkpoint", None), getattr(options, "shard", None)
    if checkpoint is None and shard is None:
        return made
    if not isinstance(made, Sampled):
        raise InputError(
            "a checkpoint needs a fixed number of draws, such as --method permutation:1e6."
        )
    if shard is not None and not re.fullmatch(r"[0-9]{1,9}/[0-9]{1,9}", shard):
        raise InputError(f"--shard {shard} must be K/N, such as 3/10.")
    return replace(made, checkpoint=checkpoint, shard=shard and tuple(map(int, shard.split("/"))))


def test_options(options: Namespace) -> dict[str, Any]:
    """Those that the tests with a kernel share."""
    return {
        "kernel": kernels(options.kernel),
        "scale": scale(options.scale),
        "method": method(options),
        "rng": options.seed,
    }


def scale(text: str) -> ScaleLike:
    if text.lower() in ("std", "none"):
        return "std" if text.lower() == "std" else None
    try:
        numbers = [float(item) for item in comma_list(text)]
    except ValueError:
        raise InputError(f"--scale {text} is unknown; give std, none, or numbers.") from None
    return numbers[0] if len(numbers) == 1 else numbers


def _made[Made](
    option: str, text: str, makers: Mapping[str, Callable[..., Made]], usage: str
) -> Made:
    name, *arguments = text.lower().split(":")
    try:
        return makers[name](*map(float, arguments))
    except InputError:
        raise
    except KeyError, TypeError, ValueError:
        raise InputError(f"--{option} {text} is unknown; give {usage}.") from None
