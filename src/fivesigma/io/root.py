"""ROOT files: TTrees and RNTuples."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

import awkward as ak
import numpy as np
import uproot

from fivesigma.core.arrays import Array, slices
from fivesigma.core.errors import InputError
from fivesigma.io.integers import with_missing
from fivesigma.io.source import Chunk, Kind, Route, Source

_TABLES = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")


@dataclass(frozen=True)
class _Leaf:
    branch: Any  # None in an RNTuple
    branches: Route
    fields: Route  # within the branch, or within the RNTuple
    kind: Kind
    is_uncounted: bool = False  # a list in each event, whose length no other branch holds

    @property
    def route(self) -> Route:
        return self.branches + self.fields


class RootSource(Source):
    def __init__(self, place: IO[bytes] | str, size: int, tree: str | None) -> None:
        """uproot fetches only the baskets that it needs from a URL."""
        self._file = uproot.open(
            {place: None} if isinstance(place, str) else place, array_cache=None
        )
        try:
            if 0 < size < self._file.file.fEND:
                raise InputError("the file is truncated; copy it again.")
            self._tree = self._file[_tree_name(self._file, tree)]
            self._leaves = _named(list(_leaves(self._tree)))
        except BaseException:
            self.close()
            raise
        self.declare(
            {name: leaf.kind for name, leaf in self._leaves.items()},
            {name: leaf.route for name, leaf in self._leaves.items() if len(leaf.route) > 1},
            jagged=[name for name, leaf in self._leaves.items() if leaf.is_uncounted],
        )

    def close(self) -> None:
        self._file.close()

    def chunks(self, columns: list[str]) -> Iterator[Chunk]:
        total = int(self._tree.num_entries)  # Geant4 stores it as a double
        for part in slices(total, max(1, 4_000_000 // len(columns))):
            yield dict(self._read(columns, part)), (part.stop - part.start) / total

    def _read(self, columns: list[str], part: slice) -> Iterator[tuple[str, Array]]:
        entries = {"entry_start": part.start, "entry_stop": part.stop}
        leaves = {name: self._leaves[self.counts.get(name, name)] for name in columns}
        records: dict[int, Any] = {}  # each is read once for all its fields
        if not isinstance(self._tree, uproot.TTree):
            paths = {".".join(leaf.fields) for leaf in leaves.values()}
            records[id(None)] = self._tree.arrays(filter_field=lambda f: f.path in paths, **entries)
        for name, leaf in leaves.items():
            if name in self.counts and not leaf.fields:
                yield name, ak.to_numpy(ak.num(leaf.branch.array(**entries)))
                continue
            if not leaf.fields:
                values = leaf.branch.array(library="np", **entries)
                yield name, values.astype(str) if leaf.kind == "text" else values
                continue
            if id(leaf.branch) not in records:
                records[id(leaf.branch)] = leaf.branch.array(**entries)
            values = records[id(leaf.branch)][leaf.fields]
            values = ak.num(values) if name in self.counts else values
            if leaf.kind == "text":
                yield name, np.array(ak.fill_none(values, "").to_list(), str)
            else:
                masked = ak.to_numpy(values)
                yield name, with_missing(np.ma.getdata(masked), np.ma.getmaskarray(masked))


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


def _leaves(parent: Any, above: Route = ()) -> Iterator[_Leaf]:
    if not hasattr(parent, "branches"):
        yield from (_Leaf(None, (), *field) for field in _fields(parent.to_akform()[0]))
        return
    for branch in parent.branches:
        route = (*above, branch.name)
        if branch.branches:
            yield from _leaves(branch, route)
        elif isinstance(how := branch.interpretation, uproot.AsStrings):
            yield _Leaf(branch, route, (), "text")
        elif not isinstance(how, uproot.interpretation.numerical.Numerical):
            is_list = isinstance(how, uproot.AsJagged) and branch.count_branch is None
            yield _Leaf(branch, route, (), "list", is_list)
        elif how.to_dtype.names:  # a leaf list, or a struct of fixed size
            yield from (_Leaf(branch, route, *f) for f in _fields(how.awkward_form(branch.file)))
        else:
            yield _Leaf(branch, route, (), "number" if how.to_dtype.kind in "biuf" else "list")


def _fields(form: Any, route: Route = ()) -> Iterator[tuple[Route, Kind, bool]]:
    if form.is_option or form.is_indexed:
        yield from _fields(form.content, route)
    elif form.is_record:
        for name, content in zip(form.fields, form.contents, strict=True):
            if not name.startswith("@"):  # uproot's own, for the bytes between fields
                yield from _fields(content, (*route, name))
    elif form.parameter("__array__") == "string":
        yield route, "text", False
    else:
        is_number = form.is_numpy and not form.inner_shape
        yield route, "number" if is_number else "list", form.is_list and not form.is_regular


def _named(leaves: list[_Leaf]) -> dict[str, _Leaf]:
    """A branch goes by its own name unless another shares that, and a field follows a dot."""
    endings = Counter(leaf.route[-1] for leaf in leaves)
    named: dict[str, _Leaf] = {}
    for leaf in leaves:
        branch = "/".join(leaf.branches).rstrip(".")
        name = ".".join(filter(None, (branch, *leaf.fields)))
        if not leaf.fields and endings[leaf.route[-1]] == 1:
            name = leaf.route[-1]
        while name in named:  # ROOT lets a name be used twice, and means the first by it
            name += "'"
        named[name] = leaf
    return named
