"""Files to samples."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fivesigma.core.arrays import Array
from fivesigma.core.errors import InputError
from fivesigma.core.memory import check_memory
from fivesigma.core.names import find_name
from fivesigma.core.progress import progress
from fivesigma.core.sample import Conditions, Sample, with_history
from fivesigma.io.expressions import Expression, is_text
from fivesigma.io.files import PathsLike, find_files
from fivesigma.io.source import Kind, Source

_LISTED_NAMES = 25
_TOO_MANY = "name fewer columns, add a cut, or use fs.stream_test (--stream)"


@dataclass(frozen=True)
class Columns:
    """What was selected from some files, before `Sample` checks it."""

    table: Mapping[str, Array]  # a missing number is NaN, and missing text is ""
    weights: Array | None
    groups: Array | None
    has_names: bool
    cut: Conditions
    weighted_by: tuple[str, ...]
    origin: str  # the files, for messages

    def sample(self, drop_nonfinite: bool = False) -> Sample:
        is_plain = not self.has_names and not any(map(is_text, self.table.values()))
        try:
            sample = Sample(
                np.stack(list(self.table.values())).T if is_plain else self.table,
                weights=self.weights,
                groups=self.groups,
                drop_nonfinite=drop_nonfinite,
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
) -> Sample:
    """Read events from ROOT, Parquet, CSV, whitespace-separated text, npy or npz files.

    Args:
        paths: A path, a glob or a list of them. Name a tree as "data.root:tree".
        columns: Names or expressions, such as "log(pt)". The default is every flat column
            that is not the weight or an ID in `groups`. Without a header, names are 0, 1, ...
        cut: Which events to keep, such as "pt > 2 and abs(eta) < 2.4".
        weights: A name or an expression.
        groups: The column, or columns such as ["run", "event"], that identify an event.
        drop_nonfinite: Drop and count events with NaN or inf, which are otherwise an error.
    """
    selected = read_columns(paths, columns=columns, cut=cut, weights=weights, groups=groups)
    return selected.sample(drop_nonfinite)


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
    sizes = {file: file.path.stat().st_size for file in files}
    total, kept, done, has_names = 0, 0, 0.0, True
    selection: Conditions = {}
    weighted_by: tuple[str, ...] = ()
    with progress("Reading", len(files)) as advance:
        for file in files:
            with file.opened() as source:
                if wanted is None:
                    wanted, has_names = _flat_columns(source, extras), source.has_names
                outputs = [*wanted, *extras[len(ids) :], *ids]
                for arrays, count, fraction in selected_chunks(source, outputs, cut):
                    parts.append(arrays)
                    total += count
                    advance(fraction)
                    kept, done = kept + len(arrays[0]), done + fraction * sizes[file]
                    # A cut may treat the rest otherwise, so then only what was read counts.
                    expected = kept * (sum(sizes.values()) / done if cut is None and done else 1)
                    check_memory(12 * expected * len(outputs), "reading these events", _TOO_MANY)
                if weights is not None:
                    weighted_by = tuple(expression(weights, source.kinds).columns)
                if cut is not None:
                    selection = expression(cut, source.kinds).conditions
    where = f"{files[0].path}" + f" and {len(files) - 1} more" * (len(files) > 1)
    if not any(len(part[0]) for part in parts):
        problem = f"the cut {cut!r} leaves none of its {total:,} events; loosen it"
        raise InputError(f"{where}: {problem if total else 'there are no events'}.")
    assert wanted is not None
    by_output = list(zip(*parts, strict=True))
    parts.clear()
    table = {name: np.concatenate(by_output.pop(0)) for name in wanted}
    if len(table) < len(wanted):
        raise InputError(f"{where}: a column is named twice in {wanted}.")
    return Columns(
        table,
        None if weights is None else np.concatenate(by_output.pop(0)),
        _joined_ids([np.concatenate([*map(_exact, chunks)]) for chunks in by_output]),
        has_names,
        selection,
        weighted_by,
        where,
    )


def expression(text: str, kinds: Mapping[str, Kind]) -> Expression:
    """For a file with these columns."""
    parsed = Expression(text, partial(find_name, available=list(kinds)), partial(_missing, kinds))
    if not parsed.columns:
        raise InputError(
            _missing(kinds, text)
            if text.strip().isdecimal()
            else f"{text!r} uses no column; a numbered one goes in backticks, as in `0` > 1."
        )
    for name in parsed.columns:
        if kinds[name] == "list":
            raise InputError(
                f"column {name!r} is jagged or nested, with several values for each event; use "
                "flat columns, or reduce it with awkward and pass the arrays to fs.Sample."
            )
    return parsed


def listed_names(names: str | Sequence[str | int]) -> list[str]:
    listed = [names] if isinstance(names, str) else [str(name) for name in names]
    if not listed:
        raise InputError("the list of columns is empty; name at least one.")
    return listed


def _flat_columns(source: Source, extras: list[str]) -> list[str]:
    taken = {find_name(text, list(source.kinds)) for text in extras}
    names = [name for name, kind in source.kinds.items() if kind != "list" and name not in taken]
    if not names:
        raise InputError("there is no flat column to read.")
    return names


def selected_chunks(
    source: Source, texts: list[str], cut: str | None
) -> Iterator[tuple[list[Array], int, float]]:
    """Each chunk's selected values, its events before the cut, and its fraction of the file."""
    outputs = [expression(text, source.kinds) for text in texts]
    selection = None if cut is None else expression(cut, source.kinds)
    needed = [name for e in [*outputs, selection] if e is not None for name in e.columns]
    for table, fraction in source.chunks(list(dict.fromkeys(needed))):
        if count := len(table[needed[0]]):
            keep = slice(None) if selection is None else selection.truth(table)
            yield [output(table)[keep] for output in outputs], count, fraction


def _exact(ids: Array) -> Array:
    """One type for all chunks of whole numbers: joining them as floats would lose digits."""
    is_whole = ids.dtype.kind in "iu" or (ids.dtype.kind == "f" and np.all(np.rint(ids) == ids))
    return ids.astype(np.int64) if is_whole else ids


def _joined_ids(columns: list[Array]) -> Array | None:
    """Several columns become one ID that is the same in every file and sample."""
    if len(columns) < 2:
        return columns[0] if columns else None
    joined = np.full(len(columns[0]), "")
    for column in columns:
        if column.dtype.kind == "f" and np.isnan(column).any():
            return column  # for Sample to refuse
        joined = np.char.add(joined + ":", column.astype(str))
    return joined


def _missing(kinds: Mapping[str, Kind], name: str) -> str:
    by_folded = {other.casefold(): other for other in kinds}
    if close := difflib.get_close_matches(name.casefold(), by_folded, 3):
        return f"no column {name!r}; did you mean {' or '.join(repr(by_folded[c]) for c in close)}?"
    more = ", ..." if len(kinds) > _LISTED_NAMES else ""
    return f"no column {name!r}; the columns are: {', '.join(list(kinds)[:_LISTED_NAMES])}{more}."
