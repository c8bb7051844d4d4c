"""From what a user typed to open files, with every failure as one clear line."""

import glob
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fivesigma.core.errors import InputError
from fivesigma.io.source import Source

PathsLike = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_SIGNATURES = {b"root": "ROOT", b"PAR1": "Parquet", b"\x93NUM": "NumPy"}
_SUFFIXES = {
    ".root": "ROOT",
    ".parquet": "Parquet",
    ".pq": "Parquet",
    ".npy": "NumPy",
    ".npz": "NumPy",
}
_UNSUPPORTED = (".xls", ".xlsx", ".ods", ".h5", ".hdf5", ".pkl", ".pickle", ".zip", ".json")


@dataclass(frozen=True)
class File:
    path: Path
    member: str | None  # a ROOT file's tree, or an archive's array

    @contextmanager
    def opened(self) -> Iterator[Source]:
        """Errors inside are reported with the file's name."""
        kind = "text"
        try:
            kind = self._format()
            source = self._source(kind)
            try:
                yield source
            finally:
                source.close()
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from None
        except UnicodeError:
            raise InputError(f"{self.path}: this is not UTF-8 text; save it as UTF-8.") from None
        except (PermissionError, IsADirectoryError) as error:
            raise InputError(
                f"{self.path}: {error.strerror}; name a readable file or a glob."
            ) from None
        except MemoryError:
            raise
        except Exception as error:  # the readers raise many kinds for a damaged file
            cause = " ".join(str(error).split())[:120] or type(error).__name__
            raise InputError(
                f"{self.path}: cannot be read as {kind} ({cause}); if it is truncated or "
                "damaged, copy it again."
            ) from error

    def _format(self) -> str:
        suffix = self.path.suffix.lower()
        if suffix in _UNSUPPORTED:
            raise InputError(f"{suffix} files are not read; save it as CSV, Parquet, ROOT or npz.")
        if not self.path.is_file() and not self.path.is_dir():
            raise InputError("this is a pipe or a device; save its contents to a file.")
        with self.path.open("rb") as stream:
            start = stream.read(5)
        is_header = start[:4] == b"root" and start[4:] != b"\0"  # a column called root
        return _SUFFIXES.get(suffix) or (
            "text" if is_header else _SIGNATURES.get(start[:4], "text")
        )

    def _source(self, kind: str) -> Source:
        # Each reader is imported only when needed: uproot alone takes a quarter of a second.
        if kind == "ROOT":
            from fivesigma.io.root import RootSource

            return RootSource(self.path, self.member)
        if self.member is not None and self.path.suffix.lower() != ".npz":
            raise InputError(f"only ROOT and npz files have parts; leave out ':{self.member}'.")
        if kind == "NumPy":
            from fivesigma.io.npy import NumpySource

            return NumpySource(self.path, self.member)
        if kind == "Parquet":
            from fivesigma.io.parquet import ParquetSource

            return ParquetSource(self.path)
        from fivesigma.io.text import TextSource

        return TextSource(self.path)


def find_files(paths: PathsLike) -> list[File]:
    listed: Sequence[Any] = paths if isinstance(paths, list | tuple) else [paths]
    if not listed or not all(isinstance(path, str | os.PathLike) for path in listed):
        raise InputError(f"paths={paths!r} must be a path, a glob, or a list of them.")
    files = [file for path in listed for file in _matches(os.fspath(path))]
    # A file that two patterns match would count its events twice.
    return list({(file.path.resolve(), file.member): file for file in files}.values())


def _matches(text: str) -> list[File]:
    """A name is taken literally first, since it may itself hold a colon or a bracket."""
    whole = os.path.expanduser(text)
    head, _, member = whole.rpartition(":")
    for pattern, part in ((whole, None), (head, member or None)):
        found = [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern, recursive=True))
        if pattern and found:
            return [File(Path(name), part) for name in found]
    raise InputError(f"{text}: no such file; check the path.")
