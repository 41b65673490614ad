"""Parquet, and the Arrow files in a folder written by `datasets`' save_to_disk."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from unlearnscope.errors import UserError
from unlearnscope.facts.read import limits
from unlearnscope.facts.read.fact_table import Table
from unlearnscope.facts.read.formats.nesting import JsonObject
from unlearnscope.facts.read.formats.record_tables import RecordTables
from unlearnscope.facts.read.headings import refuse_doubled

_BATCH_ROWS = 1024


def read_parquet(content: bytes, records: RecordTables) -> list[Table]:
    import pyarrow.parquet

    with _refusing_damage(records.source, "Parquet file"):
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content))
        limits.ROWS.check(file.metadata.num_rows, records.source)
        groups = (file.metadata.row_group(index) for index in range(file.num_row_groups))
        limits.UNPACKED_BYTES.check(sum(group.total_byte_size for group in groups), records.source)
        names = _needed_columns(records, file.schema_arrow)
        _fill(records, file.schema_arrow, names, small_batches(file, names), first_number=1)
    return records.tables()


def read_arrow(shards: Iterable[bytes], records: RecordTables) -> list[Table]:
    import pyarrow

    count = 0
    with _refusing_damage(records.source, "Arrow file"):
        for content in shards:
            is_stream = not content.startswith(b"ARROW1")
            rows = (pyarrow.ipc.open_stream if is_stream else pyarrow.ipc.open_file)(content).read_all()
            limits.ROWS.check(count + len(rows), records.source)
            _fill(records, rows.schema, _needed_columns(records, rows.schema), rows.to_batches(), count + 1)
            count += len(rows)
    return records.tables()


def saved_splits(folder: Path) -> dict[str, list[Path]]:
    """The Arrow files of each split. A lone Dataset is the split ""."""
    if not any((folder / name).is_file() for name in ("dataset_dict.json", "state.json")):
        raise UserError(f"{folder} is a folder that save_to_disk did not write. Name the files in it.")
    with _refusing_damage(folder.name, "folder of save_to_disk"):
        index = folder / "dataset_dict.json"
        splits = json.loads(index.read_bytes())["splits"] if index.is_file() else [""]
        states = {split: json.loads((folder / split / "state.json").read_bytes()) for split in splits}
        return {
            split: [folder / split / shard["filename"] for shard in state["_data_files"]]
            for split, state in states.items()
        }


def small_batches(file: Any, columns: Sequence[str] | None = None) -> Iterator[Any]:
    """A text that is stored once may stand in every row, and is at most as long as its column's chunk."""
    groups = (file.metadata.row_group(index) for index in range(file.num_row_groups))
    chunks = (group.column(index) for group in groups for index in range(group.num_columns))
    longest = max((chunk.total_uncompressed_size for chunk in chunks), default=0)
    rows = min(max(limits.UNPACKED_BYTES.most // (longest + 1), 1), _BATCH_ROWS)
    return file.iter_batches(batch_size=rows, columns=columns, use_threads=False)


@contextmanager
def _refusing_damage(source: str, kind: str) -> Iterator[None]:
    import pyarrow

    try:
        yield
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError, LookupError, TypeError) as error:
        raise UserError(f"{source} is a damaged {kind} ({error}). Save or download it again.") from None


def _fill(
    records: RecordTables, schema: Any, names: list[str], batches: Iterable[Any], first_number: int
) -> None:
    info = json.loads((schema.metadata or {}).get(b"huggingface", b"{}")).get("info", {})
    rows = (row for batch in batches for row in arrow_rows(batch, names, info.get("features", {})))
    for number, row in enumerate(rows, first_number):
        records.add(number, row)


def _needed_columns(records: RecordTables, schema: Any) -> list[str]:
    """Token ids and embeddings are left unread. A column of objects may hold facts, whatever its name."""
    if any(kind in str(field.type) for field in schema for kind in ("struct<", "map<")):
        return schema.names
    layout = records.headings.layout(tuple(schema.names))
    used = {position for positions in layout.positions.values() for position in positions}
    if layout.is_whole:
        records.leave_unused(name for position, name in enumerate(schema.names) if position not in used)
    refuse_doubled(layout.doubled, records.source)
    return [name for position, name in enumerate(schema.names) if position in used or not layout.is_whole]


def arrow_rows(batch: Any, names: Sequence[str], features: Mapping[str, object]) -> Iterator[JsonObject]:
    """`features` are those of `datasets`, which stores a ClassLabel as a number and its names apart."""
    columns = (_cells(batch.column(name), features.get(name)) for name in names)
    return (dict(zip(names, cells, strict=True)) for cells in zip(*columns, strict=True))


def _cells(column: Any, feature: object) -> Iterator[object]:
    labels = feature.get("names") if isinstance(feature, dict) else None
    if column.type == "float32":  # widened directly, 1.7 would become 1.70000004768372
        column = column.cast("string").cast("float64")
    cells = (cell.as_py() for cell in column)  # one by one, so that a text over the limit is copied once
    if "map<" in str(column.type):
        return map(_with_dicts, cells)
    return map(dict(enumerate(labels)).get, cells) if labels and isinstance(labels, list) else cells


def _with_dicts(cell: Any) -> Any:
    """pyarrow gives a map as a list of pairs."""
    if isinstance(cell, list) and not (cell and isinstance(cell[0], tuple)):
        return list(map(_with_dicts, cell))
    if isinstance(cell, list | dict):
        return {str(key): _with_dicts(member) for key, member in dict(cell).items()}
    return cell
