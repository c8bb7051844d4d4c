"""CSV and whitespace-separated text, in UTF-8, plain or compressed."""

import bz2
import gzip
import io
import itertools
import lzma
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from fivesigma.core.arrays import Array
from fivesigma.core.errors import InputError
from fivesigma.io.layout import find_layout, split
from fivesigma.io.numerals import parse
from fivesigma.io.source import Chunk, Source

COMPRESSORS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_HEAD_LINES = 300
_CHUNK_BYTES = 1 << 22


class TextSource(Source):
    def __init__(self, path: Path) -> None:
        self._path = path
        with self._open() as (_, text):
            filled = itertools.count()
            head = list(
                itertools.takewhile(
                    lambda line: line[0] in "#\n" or next(filled) < _HEAD_LINES, text
                )
            )
        if any("\0" in line for line in head):
            raise UnicodeError
        self._layout = find_layout(head)
        self.kinds, self.has_names = self._layout.kinds, self._layout.has_names

    @contextmanager
    def _open(self) -> Iterator[tuple[IO[bytes], IO[str]]]:
        with self._path.open("rb") as raw:
            opener = COMPRESSORS.get(self._path.suffix.lower())
            with io.TextIOWrapper(opener(raw) if opener else raw, encoding="utf-8-sig") as text:
                yield raw, text

    def chunks(self, columns: list[str]) -> Iterator[Chunk]:
        size, done, number = self._path.stat().st_size, 0, self._layout.first_line
        with self._open() as (raw, text):
            for _ in range(number):
                text.readline()
            while lines := text.readlines(_CHUNK_BYTES):
                table = self._quickly(lines, columns) or self._carefully(lines, columns, number)
                yield table, (raw.tell() - done) / size
                done, number = raw.tell(), number + len(lines)

    def _quickly(self, lines: list[str], columns: list[str]) -> dict[str, Array] | None:
        """By numpy's parser, if the lines are clean."""
        layout = self._layout
        if layout.decimal_mark != ".":
            return None
        # Every cell gets a field, so that a row with too many or too few is noticed.
        types = ["U1"] * layout.width
        for name in columns:
            types[layout.positions[name]] = "f8" if self.kinds[name] == "number" else "O"
        try:
            with warnings.catch_warnings(action="error"):
                rows = np.loadtxt(
                    lines,
                    [(f"f{column}", kind) for column, kind in enumerate(types)],
                    comments=None,
                    delimiter=layout.separator,
                    quotechar='"',
                    ndmin=1,
                )
        except (ValueError, UserWarning):
            return None
        if any(line.lstrip().startswith("#") for line in lines if "#" in line):
            return None
        table = {name: rows[f"f{layout.positions[name]}"] for name in columns}
        if any(a.dtype != object and np.abs(a).max() >= 2**53 for a in table.values()):
            return None  # may be event IDs, which need every digit
        return {
            n: np.char.strip(a.astype(str)) if a.dtype == object else a for n, a in table.items()
        }

    def _carefully(self, lines: list[str], columns: list[str], skipped: int) -> dict[str, Array]:
        layout = self._layout
        table: dict[str, list[Any]] = {name: [] for name in columns}
        for number, line in enumerate(lines, skipped + 1):
            if not (cells := split(line, layout.separator)):
                continue
            if len(cells) < layout.width or any(cells[layout.width :]):
                raise InputError(
                    f"line {number} has {len(cells)} cells where the others have {layout.width}; "
                    "look for a cut-off row, a footer, or a separator inside a number."
                )
            for name, values in table.items():
                cell = cells[layout.positions[name]]
                if self.kinds[name] == "text":
                    values.append(cell)
                elif cell.isdecimal() and len(cell) <= 20 and int(cell) < 2**64:
                    values.append(int(cell))
                elif (value := parse(cell, layout.decimal_mark)) is not None:
                    values.append(value)
                else:
                    raise InputError(
                        f"line {number}, column {name!r}: {cell[:40]!r} is not a number; correct "
                        "it, or leave that column out."
                    )
        return {
            name: np.array(values, np.uint64 if all(type(v) is int for v in values) else None)
            for name, values in table.items()
        }
