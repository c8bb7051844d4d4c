"""ROOT files: TTrees and RNTuples."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import uproot

from fivesigma.core.arrays import Array
from fivesigma.core.errors import InputError
from fivesigma.io.source import Chunk, Kind, Source

_TABLES = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")


class RootSource(Source):
    def __init__(self, path: Path, tree: str | None) -> None:
        # As a stream, so that nothing in the name is taken for a URL or an object path.
        self._stream = path.open("rb")
        try:
            file = uproot.open(self._stream, array_cache=None)
            if file.file.fEND > path.stat().st_size:
                raise InputError("the file is truncated; copy it again.")
            self._tree = file[_tree_name(file, tree)]
            self.kinds = dict(self._columns())
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._stream.close()

    def _columns(self) -> Iterator[tuple[str, Kind]]:
        if isinstance(self._tree, uproot.TTree):
            self._branches = {b.name: b for b in self._tree.itervalues() if not b.branches}
            for name, branch in self._branches.items():
                yield name, _branch_kind(branch.interpretation)
            return
        self._branches = {}
        form = self._tree.to_akform()[0]
        for name, content in zip(form.fields, form.contents, strict=True):
            yield name, _field_kind(content)

    def chunks(self, columns: list[str]) -> Iterator[Chunk]:
        total = self._tree.num_entries
        step = max(1, 4_000_000 // len(columns))
        for start in range(0, total, step):
            stop = min(start + step, total)
            yield {name: self._read(name, start, stop) for name in columns}, (stop - start) / total

    def _read(self, name: str, start: int, stop: int) -> Array:
        if self._branches:
            values = self._branches[name].array(entry_start=start, entry_stop=stop, library="np")
        else:
            values = self._tree[name].array(entry_start=start, entry_stop=stop)
            values = np.ma.filled(ak.to_numpy(values), np.nan)
        if values.ndim != 1:
            raise InputError(
                f"column {name!r} holds several values for each event; use flat columns."
            )
        return np.asarray(values)


def _tree_name(file: Any, asked: str | None) -> str:
    classes = file.classnames(cycle=False)
    trees = [name for name, kind in classes.items() if kind in _TABLES]
    if asked is not None and asked.split(";")[0].strip("/") in trees:
        return asked
    if asked is None and len(trees) == 1:
        return str(trees[0])
    if not trees:
        raise InputError("the file holds no TTree or RNTuple.")
    problem = "there are several trees" if asked is None else f"there is no tree {asked!r}"
    raise InputError(f"{problem}; name one as FILE:TREE. The trees are: {', '.join(trees)}.")


def _branch_kind(interpretation: Any) -> Kind:
    if isinstance(interpretation, uproot.AsStrings):
        return "text"
    is_numeric = isinstance(interpretation, uproot.interpretation.numerical.Numerical)
    return "number" if is_numeric and interpretation.to_dtype.kind in "biuf" else "list"


def _field_kind(form: Any) -> Kind:
    if form.is_option:
        return _field_kind(form.content)
    if form.parameter("__array__") == "string":
        return "text"
    return "number" if form.is_numpy and not form.inner_shape else "list"
