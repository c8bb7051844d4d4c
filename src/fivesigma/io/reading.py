"""Files to samples."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fivesigma.core.arrays import Array
from fivesigma.core.errors import InputError
from fivesigma.core.memory import check_memory
from fivesigma.core.names import find_name, listed, number_names
from fivesigma.core.progress import progress
from fivesigma.core.sample import Conditions, Sample, WeightColumns, annotated, with_history
from fivesigma.io.expressions import Expression, is_text
from fivesigma.io.files import File, PathsLike, find_files
from fivesigma.io.integers import as_variable, joined, narrowed
from fivesigma.io.source import Source

_TOO_MANY = "name fewer columns, add a cut, or use fs.stream_test (--stream)"


@dataclass(frozen=True)
class Columns:
    """What was selected from some files, before `Sample` checks it."""

    table: Mapping[str, Array]  # a missing number is NaN, and missing text is ""
    weights: Array | None
    groups: Array | None
    has_names: bool
    cut: Conditions
    weighted_by: WeightColumns
    origin: str  # the files, for messages
    unread: Sequence[str]  # the jagged columns, if none were named
    numbers: Mapping[str, Array]  # of runs and events, if other columns were named

    def sample(self, drop_nonfinite: bool = False, keep_missing: bool = False) -> Sample:
        is_plain = not self.has_names and not any(map(is_text, self.table.values()))
        try:
            sample = Sample(
                np.stack(list(self.table.values())).T
                if is_plain
                else {**self.numbers, **self.table},
                weights=self.weights,
                groups=self.groups,
                columns=list(self.table) if self.numbers else None,
                drop_nonfinite=drop_nonfinite,
                keep_missing=keep_missing,
            )
        except InputError as error:
            raise InputError(f"{self.origin}: {error}") from None
        return with_history(sample, sample.dropped, self.cut, self.weighted_by)


def read(
    paths: PathsLike,
    *,
    columns: str | Sequence[str | int] | None = None,
    cut: str | None = None,
    weights: str | None = None,
    groups: str | Sequence[str] | None = None,
    drop_nonfinite: bool = False,
    keep_missing: bool = False,
) -> Sample:
    """Read events from ROOT, Parquet, CSV, whitespace-separated text, npy or npz files.

    Args:
        paths: A path, a URL, a glob, a Parquet folder, or a list of them. Name a tree as
            "data.root:tree".
        columns: Names or expressions, such as "log(pt)". The default is every flat column
            that is not the weight, an ID in `groups` or a stored index. Without a header, names
            are 0, 1, ...
        cut: Which events to keep, such as "pt > 2 and abs(eta) < 2.4".
        weights: A name or an expression.
        groups: The column, or columns such as ["run", "event"], that identify an event.
        drop_nonfinite: Drop and count events with NaN or inf, which are otherwise an error.
        keep_missing: Keep them, for `compare` to test their rate. That is the default if the only
            ones are in columns that nobody named or filled.
    """
    selected = read_columns(paths, columns=columns, cut=cut, weights=weights, groups=groups)
    if columns is None and not (drop_nonfinite or keep_missing):
        floats = (values for values in selected.table.values() if values.dtype.kind == "f")
        keep_missing = all(np.isnan(x).all() or np.isfinite(x).all() for x in floats)
    sample = selected.sample(drop_nonfinite, keep_missing)
    note = f"Not read, being jagged: {listed(selected.unread)}. 'fivesigma compare' tests lengths."
    return annotated(sample, is_chosen=columns is not None, notes=(note,) * bool(selected.unread))


def read_columns(
    paths: PathsLike,
    *,
    columns: str | Sequence[str | int] | None = None,
    cut: str | None = None,
    weights: str | None = None,
    groups: str | Sequence[str] | None = None,
) -> Columns:
    """The arguments are those of `read`."""
    files = find_files(paths)
    wanted = None if columns is None else listed_names(columns)
    ids = [] if groups is None else listed_names(groups)
    extras = ids if weights is None else [*ids, weights]
    parts: list[list[Array]] = []
    size = sum(file.size for file in files)
    total, kept, done, has_names, width = 0, 0, 0.0, True, 0
    selection: Conditions = {}
    weighted_by: WeightColumns = {}
    unread: list[str] = []
    numbered: list[dict[str, Array]] = []
    with progress("Reading", len(files)) as advance:
        for file in files:
            with file.opened() as source:
                width = width or len(source.kinds)
                check_positions(source, files[0], width)
                if wanted is None:
                    wanted, has_names = _flat_columns(source, extras), source.has_names
                    unread = [name for name, kind in source.kinds.items() if kind == "list"]
                elif columns is None:
                    _check_no_others(_flat_columns(source, extras), wanted, files[0])
                numbers = [] if columns is None or ids else number_columns(source)
                outputs = [*numbers, *wanted, *extras[len(ids) :], *ids]
                for arrays, count, fraction in selected_chunks(source, outputs, cut):
                    numbered.append(dict(zip(numbers, arrays, strict=False)))
                    parts.append(arrays[len(numbers) :])
                    total += count
                    advance(fraction)
                    kept, done = kept + len(arrays[0]), done + fraction * file.size
                    # A cut may treat the rest otherwise, so then only what was read counts.
                    expected = kept * (size / done if cut is None and done else 1)
                    check_memory(12 * expected * len(outputs), "reading these events", _TOO_MANY)
                if weights is not None:
                    parsed = expression(weights, source)
                    weighted_by = {name: name in parsed.factors for name in parsed.columns}
                if cut is not None:
                    selection = expression(cut, source).conditions
    where = files[0].path + f" and {len(files) - 1} more" * (len(files) > 1)
    if not any(len(part[0]) for part in parts):
        problem = f"the cut {cut!r} leaves none of its {total:,} events; loosen it"
        raise InputError(f"{where}: {problem if total else 'there are no events'}.")
    assert wanted is not None
    by_output = list(zip(*parts, strict=True))
    parts.clear()
    try:
        if len(set(wanted)) < len(wanted):
            raise InputError(f"a column is named twice in {wanted}.")
        table = {name: as_variable(_whole_column(name, by_output.pop(0))) for name in wanted}
        weight = None if weights is None else as_variable(_whole_column(weights, by_output.pop(0)))
        event_ids = [_ids(name, chunks) for name, chunks in zip(ids, by_output, strict=True)]
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    one_id = _one_id(event_ids)
    known = {
        name: as_variable(joined([part[name] for part in numbered]))
        for name in numbered[0]
        if all(name in part for part in numbered)
    }
    return Columns(table, weight, one_id, has_names, selection, weighted_by, where, unread, known)


def number_columns(source: Source) -> list[str]:
    """They are read unasked, since they show which rows are not independent."""
    return number_names([name for name, kind in source.kinds.items() if kind == "number"])


def _check_no_others(names: list[str], wanted: list[str], first: File) -> None:
    if others := [name for name in names if find_name(name, wanted) is None]:
        raise InputError(
            f"this file has {listed(others)}, which {first.path} lacks; name the columns to read."
        )


def check_positions(source: Source, first: File, width: int) -> None:
    """Columns without names are matched by position, so their numbers must agree."""
    if not source.has_names and len(source.kinds) != width:
        raise InputError(
            f"this file has {len(source.kinds)} unnamed columns and {first.path} has {width}; "
            "read them apart, or name the columns in each."
        )


def expression(text: str, source: Source) -> Expression:
    parsed = Expression(text, source.find, partial(_missing, source))
    if not parsed.columns:
        raise InputError(
            _missing(source, text)
            if text.strip().isdecimal()
            else f"{text!r} uses no column; a numbered one goes in backticks, as in `0` > 1."
        )
    for name in parsed.columns:
        if source.readable[name] == "list":
            raise InputError(
                f"column {name!r} is jagged or nested, with several values for each event; use "
                "flat columns, or reduce it with awkward and pass the arrays to fs.Sample."
            )
    return parsed


def listed_names(names: str | Sequence[str | int]) -> list[str]:
    texts = [names] if isinstance(names, str) else [str(name) for name in names]
    if not texts:
        raise InputError("the list of columns is empty; name at least one.")
    return texts


def _flat_columns(source: Source, extras: list[str]) -> list[str]:
    taken = {source.find(text) for text in extras}
    names = [name for name, kind in source.kinds.items() if kind != "list" and name not in taken]
    if not names:
        raise InputError("there is no flat column to read.")
    return names


def selected_chunks(
    source: Source, texts: list[str], cut: str | None
) -> Iterator[tuple[list[Array], int, float]]:
    """Each chunk's selected values, its events before the cut, and its fraction of the file."""
    outputs = [expression(text, source) for text in texts]
    selection = None if cut is None else expression(cut, source)
    needed = [name for e in [*outputs, selection] if e is not None for name in e.columns]
    for table, fraction in source.chunks(list(dict.fromkeys(needed))):
        if count := len(table[needed[0]]):
            keep = slice(None) if selection is None else selection.truth(table)
            yield [narrowed(output(table)[keep]) for output in outputs], count, fraction


def _whole_column(name: str, chunks: Sequence[Array]) -> Array:
    chunks = [chunk for chunk in chunks if len(chunk)]
    if any(map(is_text, chunks)):
        # A file in which the column is empty cannot show that it is text.
        if not all(is_text(chunk) or np.all(chunk != chunk) for chunk in chunks):
            raise InputError(
                f"column {name!r} is text in some files and numbers in others; leave it out, or "
                "store it alike in all."
            )
        chunks = [chunk if is_text(chunk) else np.full(len(chunk), "") for chunk in chunks]
    return joined(chunks)


def _ids(name: str, chunks: Sequence[Array]) -> Array:
    """Whole numbers are the same ID whatever type a file stores them in."""

    def whole(ids: Array) -> Array:
        if ids.dtype.kind in "bf" and np.all(
            (np.rint(ids) == ids) & (np.abs(ids) < np.float64(2**63))
        ):
            return ids.astype(np.int64)
        return ids

    ids = _whole_column(name, [whole(chunk) for chunk in chunks])
    if missing := np.count_nonzero(ids == "" if is_text(ids) else ids != ids):
        raise InputError(f"groups has {missing} missing IDs in {name!r}; give each event an ID.")
    return ids


def _one_id(columns: list[Array]) -> Array | None:
    """Several columns become one ID that is the same in every file and sample."""
    if len(columns) < 2:
        return columns[0] if columns else None
    ids = np.full(len(columns[0]), "")
    for column in columns:
        ids = np.char.add(ids + ":", column.astype(str))
    return ids


def _missing(source: Source, name: str) -> str:
    if meanings := source.meanings(name):
        return f"{name!r} is ambiguous; name one of {', '.join(meanings)}."
    kinds = source.readable
    by_folded = {other.casefold(): other for other in kinds}
    if close := difflib.get_close_matches(name.casefold(), by_folded, 3):
        return f"no column {name!r}; did you mean {' or '.join(repr(by_folded[c]) for c in close)}?"
    return f"no column {name!r}; the columns are: {listed(kinds)}."
