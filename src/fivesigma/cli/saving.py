"""Output files."""

from pathlib import Path
from typing import Any

from fivesigma.core.errors import InputError

PLOT_FORMATS = (".png", ".pdf", ".svg")
REPORT_FORMATS = (".html", ".htm")


def check_output(option: str, path: str | None, formats: tuple[str, ...]) -> None:
    """Before the work, so that none is lost, and no data file is overwritten by a slip."""
    if path is None:
        return
    if Path(path).suffix.lower() not in formats:
        raise InputError(f"{option} {path} must end in {', '.join(formats)}.")
    if not Path(path).parent.is_dir():
        raise InputError(f"{option} {path}: there is no folder {Path(path).parent}; make it first.")


def save_plot(result: Any, path: str) -> None:
    from fivesigma.plot.style import WIDE, save

    try:
        save(result.plot, path, WIDE)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; name a file that can be written.") from None
