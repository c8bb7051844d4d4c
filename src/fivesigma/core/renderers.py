"""The one place where a result reaches up to its plot, so that matplotlib loads only if used."""

from importlib import import_module
from typing import Any


def renderer(module: str, name: str) -> Any:
    return getattr(import_module(f"fivesigma.{module}"), name)
