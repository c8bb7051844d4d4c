"""The `fivesigma` command: how it starts and ends."""

import sys
import traceback
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from contextlib import redirect_stderr, redirect_stdout
from importlib import import_module

from fivesigma.cli.parser import make_parser
from fivesigma.cli.streams import Outlet
from fivesigma.core.errors import InputError
from fivesigma.core.tables import printable

# Python's own status for a failure is 1, which here means that the samples differ.
FAILED = 2
INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    with redirect_stdout(Outlet(sys.stdout)) as output, redirect_stderr(Outlet(sys.stderr)):
        try:
            status = _run(sys.argv[1:] if arguments is None else arguments)
        except KeyboardInterrupt:
            return _ended("interrupted.", INTERRUPTED)
        except InputError as error:
            return _ended(str(error))
        except MemoryError:
            return _ended("out of memory; use fewer columns, or a tighter cut.")
        except BrokenExecutor:
            return _ended("a worker was killed, most likely for its memory; use fewer workers.")
        except OSError as error:
            return _ended(f"{error}.")
        except BaseException as error:
            traceback.print_exc()
            return _ended(f"a fault in fivesigma ({type(error).__name__}); please report it.")
        # A reader that has seen enough, such as `head`, is no failure.
        if output.failure is None or isinstance(output.failure, BrokenPipeError):
            return status
        return _ended(f"cannot write the output ({output.failure.strerror}); send it elsewhere.")


def _run(arguments: Sequence[str]) -> int:
    try:
        options = make_parser().parse_args(arguments)
    except SystemExit:  # after --help or --version
        return 0
    options.arguments = arguments
    # Imported late, so that --help and mistakes do not wait for numba.
    return int(import_module(f"fivesigma.cli.{options.command}").run(options))


def _ended(message: str, status: int = FAILED) -> int:
    print(f"fivesigma: {printable(message)}", file=sys.stderr)
    return status
