"""Parquet files, and folders of them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fivesigma.core.arrays import Array
from fivesigma.core.errors import InputError
from fivesigma.io.integers import narrowed, with_missing
from fivesigma.io.source import Chunk, Kind, Route, Source

# The columns that a file's folders give it, as in year=2016/part.0.parquet.
Partition = Mapping[str, str | int | float]


class ParquetSource(Source):
    def __init__(self, place: IO[bytes] | str, partition: Partition) -> None:
        self._file = pq.ParquetFile(pa.OSFile(place) if isinstance(place, str) else place)
        schema = self._file.schema_arrow
        fields = list(_fields(schema))
        self._routes = {".".join(route): route for route, _ in fields}
        if len(self._routes) < len(fields):
            self.close()
            raise InputError("two columns have the same name; rename one.")
        types = {".".join(route): datatype for route, datatype in fields}
        self._partition = {name: value for name, value in partition.items() if name not in types}
        kinds = {name: _kind(datatype) for name, datatype in types.items()}
        for name, value in self._partition.items():
            kinds[name] = "text" if isinstance(value, str) else "number"
        # pandas stores an index that is also a column as if it had no name.
        stored = (schema.pandas_metadata or {}).get("columns", ())
        copies = {c.get("field_name") for c in stored if c["name"] in types} - {
            c["name"] for c in stored
        }
        self.declare(
            kinds,
            {name: route for name, route in self._routes.items() if len(route) > 1},
            {name for name in types.keys() - copies if pa.types.is_floating(types[name])},
            [name for name, t in types.items() if pa.types.is_list(t) or pa.types.is_large_list(t)],
        )

    def close(self) -> None:
        self._file.close(force=True)

    def chunks(self, columns: list[str]) -> Iterator[Chunk]:
        stored = [name for name in columns if name not in self._partition]
        read = list(dict.fromkeys(self.counts.get(name, name) for name in stored))
        for batch in self._file.iter_batches(1 << 19, columns=read):
            table = {n: np.full(len(batch), v) for n, v in self._partition.items() if n in columns}
            for name in stored:
                outer, *inner = self._routes[self.counts.get(name, name)]
                column = pc.struct_field(batch[outer], inner) if inner else batch[outer]
                column = pc.list_value_length(column) if name in self.counts else column
                table[name] = _text(column) if self.readable[name] == "text" else _numbers(column)
            yield table, len(batch) / max(self._file.metadata.num_rows, 1)


def folder_files(folder: str, filesystem: Any) -> Iterator[tuple[str, Partition]]:
    """As pyarrow finds them, without the likes of _metadata and .crc files."""
    import pyarrow.dataset as ds

    dataset = ds.dataset(folder, format="parquet", partitioning="hive", filesystem=filesystem)
    for fragment in dataset.get_fragments():
        keys = ds.get_partition_keys(fragment.partition_expression)
        for name in [name for name in keys if keys[name] is None]:
            keys[name] = "" if _kind(dataset.schema.field(name).type) == "text" else np.nan
        yield fragment.path, keys


def _fields(fields: Iterable[Any], above: Route = ()) -> Iterator[tuple[Route, Any]]:
    for field in fields:
        if pa.types.is_struct(field.type):
            yield from _fields(field.type, (*above, field.name))
        else:
            yield (*above, field.name), field.type


def _kind(datatype: Any) -> Kind:
    if pa.types.is_dictionary(datatype):
        return _kind(datatype.value_type)
    if isinstance(datatype, pa.BaseExtensionType):
        return _kind(datatype.storage_type)
    numeric = ("integer", "floating", "boolean", "decimal", "null")
    if any(getattr(pa.types, f"is_{name}")(datatype) for name in numeric):
        return "number"
    return "list" if pa.types.is_nested(datatype) else "text"


def _plain(column: Any) -> Any:
    if pa.types.is_dictionary(column.type):
        return column.dictionary_decode()
    return column.storage if isinstance(column.type, pa.BaseExtensionType) else column


def _numbers(column: Any) -> Array:
    column = _plain(column)
    if pa.types.is_decimal(column.type) and column.type.scale == 0:  # a database's integers
        return narrowed(
            np.array([np.nan if x is None else int(x) for x in column.to_pylist()], object)
        )
    if pa.types.is_decimal(column.type) or pa.types.is_null(column.type):
        # Through text, which gives the nearest double.
        column = column.cast(pa.string()).cast(pa.float64())
    if not column.null_count or pa.types.is_floating(column.type):
        return np.asarray(column.to_numpy(zero_copy_only=False))
    filled = column.fill_null(pa.scalar(0).cast(column.type)).to_numpy(zero_copy_only=False)
    return with_missing(filled, column.is_null().to_numpy(zero_copy_only=False))


def _text(column: Any) -> Array:
    column = _plain(column)
    if pa.types.is_temporal(column.type):
        column = column.cast(pa.string())
    coded = column.cast(pa.large_binary()).dictionary_encode(null_encoding="encode")
    words = [(w or b"").decode(errors="backslashreplace") for w in coded.dictionary.to_pylist()]
    return np.asarray(np.array(words, str)[coded.indices.to_numpy()])
