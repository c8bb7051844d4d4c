"""From what a user typed to open files, with every failure as one clear line."""

import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import IO, Any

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
_URL = re.compile(r"[a-z][a-z0-9+:]+://")
# A URL has other colons, such as the one before a port.
_URL_AND_MEMBER = re.compile(r"(.+://[^/]*/.*\.(?:root|npz)(?:\.\d+)?(?:\?[^:]*)?):(.*)", re.I)
_PACKAGES = {"http": "aiohttp", "https": "aiohttp", "root": "fsspec-xrootd xrootd"}


@dataclass(frozen=True)
class File:
    path: str  # or a URL
    size: int  # 0 if a server does not say
    member: str | None = None  # a ROOT file's tree, or an archive's array
    partition: Mapping[str, str | int | float] = field(default_factory=dict)

    @property
    def is_remote(self) -> bool:
        return bool(_URL.match(self.path))

    @property
    def suffix(self) -> str:
        return PurePath(self.path.split("?")[0] if self.is_remote else self.path).suffix.lower()

    def absolute(self) -> File:
        return self if self.is_remote else replace(self, path=os.path.join(os.getcwd(), self.path))

    @contextmanager
    def opened(self) -> Iterator[Source]:
        """Errors inside are reported with the file's name."""
        kind = "text"
        try:
            with self._stream() as stream:
                kind = _SUFFIXES.get(self.suffix) or _format(stream)
                with closing(self._source(kind, stream)) as source:
                    yield source
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from None
        except PermissionError as error:
            raise InputError(f"{self.path}: {_cause(error)}; name a readable file.") from None
        except MemoryError:
            raise
        except Exception as error:  # the readers raise many kinds for a damaged file
            if kind == "text" and isinstance(error, UnicodeError):
                raise InputError(
                    f"{self.path}: this is not UTF-8 text, or has NUL bytes; save it as UTF-8."
                ) from None
            remedy = "if it is truncated or damaged, copy it again"
            if self.is_remote:
                remedy = "download it, since some servers cannot send a part of a file"
            raise InputError(
                f"{self.path}: cannot be read as {kind} ({_cause(error)}); {remedy}."
            ) from error

    def _stream(self) -> Any:
        if self.suffix in _UNSUPPORTED:
            raise InputError(
                f"{self.suffix} files are not read; save it as CSV, Parquet, ROOT or npz."
            )
        if self.is_remote:
            filesystem, path = _filesystem(self.path)
            return filesystem.open(path, "rb")
        if not os.path.isfile(self.path):
            raise InputError("this is a pipe or a device; save its contents to a file.")
        return open(self.path, "rb")

    def _source(self, kind: str, stream: IO[bytes]) -> Source:
        # Each reader is imported only when needed: uproot alone takes a quarter of a second.
        if kind == "ROOT":
            from fivesigma.io.root import RootSource

            # A local one as a stream, so that nothing in its name is taken for a protocol.
            return RootSource(self.path if self.is_remote else stream, self.size, self.member)
        if self.member is not None and self.suffix != ".npz":
            raise InputError(f"only ROOT and npz files have parts; leave out ':{self.member}'.")
        place = stream if self.is_remote else self.path
        if kind == "NumPy":
            from fivesigma.io.npy import NumpySource

            return NumpySource(place, self.member)
        if kind == "Parquet":
            from fivesigma.io.parquet import ParquetSource

            return ParquetSource(place, self.partition)
        from fivesigma.io.text import TextSource

        return TextSource(stream, self.suffix, self.size)


def find_files(paths: PathsLike) -> list[File]:
    listed: Sequence[Any] = paths if isinstance(paths, list | tuple) else [paths]
    if not listed or not all(isinstance(path, str | os.PathLike) for path in listed):
        raise InputError(f"paths={paths!r} must be a path, a glob, or a list of them.")
    # A file that two patterns match would count its events twice.
    files: dict[tuple[str, str | None], File] = {}
    for text in map(os.fspath, listed):
        try:
            found = list(_remote_matches(text) if _URL.match(text) else _matches(text))
        except OSError as error:
            cause = _cause(error.__cause__ or error)
            raise InputError(f"{text}: cannot be opened ({cause}); check the path.") from None
        if not found:
            raise InputError(f"{text}: no such file; check the path.")
        for file in found:
            place = file.path if file.is_remote else os.path.realpath(file.path)
            files.setdefault((place, file.member), file)
    return list(files.values())


def _matches(text: str) -> Iterator[File]:
    """A name is taken literally first, since it may itself hold a colon or a bracket."""
    whole = os.path.expanduser(text)
    head, _, member = whole.rpartition(":")
    for pattern, part in ((whole, None), (head, member or None)):
        found = [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern, recursive=True))
        for name in found:
            if os.path.isdir(name):
                for path, partition in _folder(os.path.abspath(name), None):
                    yield File(path, os.path.getsize(path), part, partition)
            else:
                yield File(name, os.path.getsize(name), part)
        if found:
            return


def _remote_matches(text: str) -> Iterator[File]:
    url, member = match.groups() if (match := _URL_AND_MEMBER.fullmatch(text)) else (text, None)
    filesystem, path = _filesystem(url)
    for name in sorted(filesystem.glob(path)) if "*" in path else [path]:
        info = filesystem.info(name)
        is_folder = info["type"] == "directory"
        for each, partition in _folder(name, filesystem) if is_folder else [(name, {})]:
            size = filesystem.size(each) if is_folder else info["size"]
            address = url if each == path else filesystem.unstrip_protocol(each)
            yield File(address, size or 0, member or None, partition)


def _folder(name: str, filesystem: Any) -> list[tuple[str, Any]]:
    from fivesigma.io.parquet import folder_files

    try:
        if files := list(folder_files(name, filesystem)):
            return files
        cause = "it is empty"
    except ValueError as error:
        cause = _cause(error)
    raise InputError(
        f"{name}: this folder cannot be read as Parquet ({cause}); for other files give a glob, "
        "such as folder/*.root."
    )


def _filesystem(url: str) -> tuple[Any, str]:
    import fsspec  # type: ignore[import-untyped]

    try:
        filesystem, path = fsspec.url_to_fs(url)
    except (ImportError, ValueError) as error:
        package = _PACKAGES.get(url.split(":")[0])
        remedy = f"run 'pip install {package}'" if package else "check the address"
        raise InputError(f"{url}: cannot be opened ({_cause(error)}); {remedy}.") from None
    return filesystem, path


def _format(stream: IO[bytes]) -> str:
    start = stream.read(5)
    stream.seek(0)
    is_header = start[:4] == b"root" and start[4:] != b"\0"  # a column called root
    return "text" if is_header else _SIGNATURES.get(start[:4], "text")


def _cause(error: BaseException) -> str:
    text = getattr(error, "strerror", None) or str(error)
    return " ".join(text.split())[:120] or type(error).__name__
