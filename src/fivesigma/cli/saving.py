"""Saving the map of a comparison."""

from pathlib import Path

from fivesigma.core.errors import InputError
from fivesigma.core.sample import Sample
from fivesigma.pairs.metric import ScaleLike
from fivesigma.twosample.setup import KernelChoice

_FORMATS = (".png", ".pdf", ".svg")


def check_plot_path(path: str) -> None:
    """Before the work, so that none is lost, and no data file is overwritten by a slip."""
    if Path(path).suffix.lower() not in _FORMATS:
        raise InputError(f"--plot {path} must end in {', '.join(_FORMATS)}.")
    if not Path(path).parent.is_dir():
        raise InputError(f"--plot {path}: there is no folder {Path(path).parent}; make it first.")


def save_map(
    a: Sample,
    b: Sample,
    path: str,
    *,
    rng: int,
    kernel: KernelChoice = None,
    scale: ScaleLike = "std",
) -> None:
    from fivesigma.plot.location import save_location
    from fivesigma.twosample.locating import locate

    location = locate(a, b, kernel=kernel, scale=scale, rng=rng)
    try:
        save_location(location, path)
    except OSError as error:
        raise InputError(
            f"--plot {path}: {error.strerror}; name a file that can be written."
        ) from None
