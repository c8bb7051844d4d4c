"""Output files."""

from pathlib import Path

from fivesigma.core.errors import InputError
from fivesigma.twosample.location import Location

PLOT_FORMATS = (".png", ".pdf", ".svg")


def check_output(option: str, path: str | None, formats: tuple[str, ...]) -> None:
    """Before the work, so that none is lost, and no data file is overwritten by a slip."""
    if path is None:
        return
    if Path(path).suffix.lower() not in formats:
        raise InputError(f"{option} {path} must end in {', '.join(formats)}.")
    if not Path(path).parent.is_dir():
        raise InputError(f"{option} {path}: there is no folder {Path(path).parent}; make it first.")


def save_map(location: Location, path: str) -> None:
    from fivesigma.plot.location import MAP_SIZE
    from fivesigma.plot.style import save

    try:
        save(location.plot, path, MAP_SIZE)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; name a file that can be written.") from None
