"""From the text of options to the library's objects."""

import re
from collections.abc import Callable, Mapping
from typing import TypeVar

from fivesigma.core.errors import InputError
from fivesigma.null.methods import Asymptotic, Method, Multiplier, Permutation, Tilted
from fivesigma.pairs.kernels import Distance, Gaussian, Kernel, Log
from fivesigma.pairs.metric import ScaleLike

Made = TypeVar("Made")

_KERNELS: dict[str, Callable[..., Kernel]] = {
    "gaussian": Gaussian,
    "log": Log,
    "distance": Distance,
}
_METHODS: dict[str, Callable[..., Method]] = {
    "permutation": Permutation,
    "multiplier": Multiplier,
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


def method(text: str | None) -> Method | None:
    usage = "permutation[:N], multiplier[:N], asymptotic or tilted[:ERROR]"
    return None if text is None else _made("method", text, _METHODS, usage)


def scale(text: str) -> ScaleLike:
    if text.lower() in ("std", "none"):
        return "std" if text.lower() == "std" else None
    try:
        numbers = [float(item) for item in comma_list(text)]
    except ValueError:
        raise InputError(f"--scale {text} is unknown; give std, none, or numbers.") from None
    return numbers[0] if len(numbers) == 1 else numbers


def _made(option: str, text: str, makers: Mapping[str, Callable[..., Made]], usage: str) -> Made:
    name, *arguments = text.lower().split(":")
    try:
        return makers[name](*map(float, arguments))
    except InputError:
        raise
    except (KeyError, TypeError, ValueError):
        raise InputError(f"--{option} {text} is unknown; give {usage}.") from None
