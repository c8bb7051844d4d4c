"""CSV and whitespace-separated text, in UTF-8, plain or compressed. pyarrow reads the rows."""

import bz2
import gzip
import io
import lzma
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from csv import reader
from itertools import count, islice, takewhile
from statistics import mode
from typing import IO, Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from fivesigma.core.arrays import Array
from fivesigma.core.errors import InputError
from fivesigma.io.integers import LARGEST_EXACT, narrowed
from fivesigma.io.layout import BEFORE_REMARK, find_layout, split
from fivesigma.io.numerals import are_numbers, decimal_mark, is_number, is_value, parse
from fivesigma.io.source import Chunk, Source

COMPRESSORS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_HEAD_LINES = 300
_CHUNK_BYTES = 1 << 22
# A spreadsheet has a few rows of empty cells, as spacers, or any number at its end.
_MOST_SPACERS = 20
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?]|#{3,})")


class TextSource(Source):
    def __init__(self, stream: IO[bytes], suffix: str, size: int) -> None:
        self._stream, self._size, opener = stream, max(size, 1), COMPRESSORS.get(suffix)
        self._text = io.TextIOWrapper(opener(stream) if opener else stream, encoding="utf-8-sig")
        filled, lines = count(), islice(self._text, 100 * _HEAD_LINES)
        head = list(takewhile(lambda x: x[0] in "#\n" or next(filled) < _HEAD_LINES, lines))
        if any("\0" in line for line in head):
            raise UnicodeError
        self._separator, header, self._skipped, columns = find_layout(head)
        self.has_names = bool(header)
        header = header or [str(n) for n in range(len(columns)) if any(map(any, columns[n:]))]
        spare = (f"Unnamed: {n}" for n in count() if f"Unnamed: {n}" not in header)
        names = ["".join(header[n : n + 1]) or next(spare) for n in range(len(columns))]
        if (times := names.count(name := mode(names))) > 1:
            raise InputError(f"column {name!r} appears {times} times in the header; rename one.")
        numbers = {n: cells for n, cells in zip(names, columns, strict=True) if are_numbers(cells)}
        self._mark = decimal_mark(cell for cells in numbers.values() for cell in cells)
        self.declare(
            {name: "number" if name in numbers else "text" for name in names},
            fractional=[n for n, cells in numbers.items() if re.search("[.,]", "".join(cells))],
        )

    def chunks(self, columns: list[str]) -> Iterator[Chunk]:
        self._text.seek(0)
        done, spacers, line = 0, 0, len(list(islice(self._text, self._skipped)))
        empty = f" \t{self._separator}"
        while block := self._text.read(_CHUNK_BYTES) + self._text.readline():
            rows, blanks = re.subn(f"\n[{empty}]*(?=\n)", "\n", tidy := self._tidy(block))
            if len(rows) < len(tidy):
                found = re.findall(f"\n[{empty}]+(?=\n)", tidy.rstrip(f"{empty}\n"))
                spacers += sum(self._separator in row for row in found)
            if spacers > _MOST_SPACERS:
                raise InputError(
                    f"over {_MOST_SPACERS} rows have only empty cells. Delete them; or, if they "
                    "are events with every value missing, write nan (in pandas, na_rep='nan')."
                )
            if filled := (breaks := block.count("\n")) + 1 - blanks:
                cells = self._cells(rows, filled, line, columns)
                table = {name: self._values(name, cells[name], rows, line) for name in columns}
                yield table, (self._stream.tell() - done) / self._size
            done, line = self._stream.tell(), line + breaks

    def _tidy(self, block: str) -> str:
        """Plain CSV, after one more line break: no comments, and no padding that hides a quote."""
        block, separator = f"\n{block}\n", self._separator
        if "#" in block:
            block = "\n".join(self._bare(x, block) if "#" in x else x for x in block.split("\n"))
        if separator == " ":
            data = np.frombuffer(block.replace("\t", " ").encode(), np.uint8)
            kept = (data[1:] != ord(" ")) | (data[:-1] > ord(" "))  # one space after each cell
            return "\n" + np.compress(kept, data[1:]).tobytes().decode().replace(" \n", "\n")
        padding = f' (?<=[\n{separator}] ) *"(?=[^\n{separator}])'
        return re.sub(padding, '"', block) if '"' in block else block

    def _bare(self, line: str, block: str) -> str:
        """Without its comment. A # that touches a word may be part of a cell, as in #mu or #N/A."""
        line, kinds = BEFORE_REMARK.findall(line)[0], list(self.readable.values())
        start = re.findall(r'(?:"[^"]*"|\S|\s(?!#))*', line.lstrip())[0]
        fits = len(cells := split(start, self._separator)) == len(kinds)
        if start.startswith("#"):
            is_cell = kinds[0] == "text" or (fits and _SPREADSHEET_ERROR.fullmatch(cells[0]))
            if not is_cell or not any(map(is_value, split(line, self._separator))):
                return ""
            if f"\n{cells[0][1:]}{self._separator}" in block:
                raise InputError(
                    f"rows start with both {cells[0]!r} and {cells[0][1:]!r}; put the first in "
                    "quotes if it is a label, or a space after # if it is a comment."
                )
        return str(start if fits and (is_number(cells[-1]) or self._separator == " ") else line)

    def _cells(self, rows: str, filled: int, line: int, columns: list[str]) -> Any:
        data, names, table = rows.encode(), list(self.readable), None
        types = dict.fromkeys(columns, pa.string())
        with suppress(pa.ArrowInvalid):
            table = csv.read_csv(
                pa.BufferReader(data),
                csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data)),
                csv.ParseOptions(delimiter=self._separator),
                csv.ConvertOptions(include_columns=columns, column_types=types),
            )
        if table is None or len(table) != filled:
            for n, cells in self._numbered(rows, line):
                # A cell may span lines, but one that holds a whole row has an open quote.
                inside = sum(cell.count(self._separator) for cell in cells if "\n" in cell)
                if len(cells) != len(names) or 0 < inside >= len(names) - 1:
                    raise InputError(
                        f"line {n} has {len(cells) + inside} cells where the others have "
                        f"{len(names)}; look for a cut-off row, a footer, an open quote, or a "
                        "separator inside a number."
                    )
        return table

    def _numbered(self, rows: str, first: int) -> Iterator[tuple[int, list[str]]]:
        """The slow way, to find a row's line."""
        lines = reader(io.StringIO(rows), delimiter=self._separator)
        ends = ((first + lines.line_num - 1, row) for row in lines if row)
        return ((end - "".join(row).count("\n"), row) for end, row in ends)

    def _values(self, name: str, column: Any, rows: str, line: int) -> Array:
        # By DLPack, since pyarrow's to_numpy imports pandas, which takes longer than a small file.
        cells = pc.utf8_trim_whitespace(column).combine_chunks()
        types = [pa.int64(), pa.uint64(), *[pa.float64()] * (self._mark != ",")]
        for datatype in types if self.readable[name] == "number" else ():
            with suppress(pa.ArrowInvalid):
                cells[:20].cast(datatype)  # failing on every cell is slow
                values = np.from_dlpack(cells.cast(datatype))
                if values.dtype != float or not np.any(np.abs(values) >= LARGEST_EXACT):
                    return values
        coded = cells.dictionary_encode()
        words, codes = coded.dictionary.to_pylist(), np.from_dlpack(coded.indices).astype(np.intp)
        if self.readable[name] == "text":
            return np.array([normalize("NFC", word) for word in words], str)[codes]
        numbers = [parse(word, self._mark) for word in words]
        if None in numbers:
            bad = numbers.index(None)
            line, _ = list(self._numbered(rows, line))[np.argmax(codes == bad)]
            raise InputError(
                f"line {line}, column {name!r}: {words[bad][:40]!r} is not a number; correct it, "
                "or leave that column out."
            )
        return narrowed(np.array(numbers, object))[codes]
