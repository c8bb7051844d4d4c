"""Progress bars: only for long work, and only where a person is watching."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing import parent_process
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

DELAY_SECONDS = 1.0


def _is_watched() -> bool:
    if threading.current_thread() is not threading.main_thread() or parent_process() is not None:
        return False
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class _Bar:
    """One line of the display, which nested pieces of work share."""

    display: Progress | None = None

    def __init__(self, label: str, total: float) -> None:
        self.label, self.total, self.done = label, total, 0.0
        self.due = time.monotonic() + DELAY_SECONDS
        self.task: TaskID | None = None

    def advance(self, amount: float) -> None:
        self.done += amount
        if time.monotonic() < self.due:
            return
        if _Bar.display is None:
            _Bar.display = _start_display()
        if self.task is None:
            self.task = _Bar.display.add_task(self.label, total=self.total)
        _Bar.display.update(self.task, completed=self.done)

    def close(self) -> None:
        if self.task is not None and _Bar.display is not None:
            if len(_Bar.display.tasks) == 1:
                _Bar.display.stop()
                _Bar.display = None
            else:
                _Bar.display.remove_task(self.task)


def _start_display() -> Progress:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    display = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    display.start()
    return display


@contextmanager
def progress(label: str, total: float) -> Iterator[Callable[[float], None]]:
    """Gives a function to call with each amount of work done."""
    if not _is_watched():
        yield lambda amount: None
        return
    bar = _Bar(label, total)
    try:
        yield bar.advance
    finally:
        bar.close()
