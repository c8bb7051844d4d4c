"""The `fivesigma` command: how it starts and ends."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module

from fivesigma.cli.parser import make_parser
from fivesigma.core.errors import InputError
from fivesigma.core.tables import printable

BAD_INPUT = 2
INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    if hasattr(sys.stdout, "reconfigure"):  # a σ must not crash an ASCII log
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        options = make_parser().parse_args(arguments)
        options.arguments = sys.argv[1:] if arguments is None else arguments
        # Imported late, so that --help and mistakes do not wait for numba.
        status: int = import_module(f"fivesigma.cli.{options.command}").run(options)
        sys.stdout.flush()
        return status
    except InputError as error:
        print(f"fivesigma: {printable(str(error))}", file=sys.stderr)
        return BAD_INPUT
    except MemoryError:
        print("fivesigma: out of memory; use fewer columns, or a tighter cut.", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("fivesigma: interrupted.", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0
