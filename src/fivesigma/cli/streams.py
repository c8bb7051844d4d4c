"""Standard output and error that cannot stop a command before its files are written."""

import os
from contextlib import suppress
from typing import Any, TextIO


class Outlet:
    """Passes text on at once. After a failure, which is kept, the rest is discarded."""

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream  # None if the command was started with it closed
        self.failure: OSError | None = None
        if stream is not None and hasattr(stream, "reconfigure"):  # a σ in an ASCII log
            stream.reconfigure(errors="backslashreplace")

    def write(self, text: str) -> int:
        if self._stream is not None and self.failure is None:
            try:
                self._stream.write(text)
                self._stream.flush()
            except OSError as error:
                self.failure = error
                # Python flushes what is left as it exits, and would then change the status.
                with suppress(OSError), open(os.devnull, "w") as nowhere:
                    os.dup2(nowhere.fileno(), self._stream.fileno())
        return len(text)

    def flush(self) -> None:
        pass

    def isatty(self) -> bool:
        return self._stream is not None and self._stream.isatty()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
