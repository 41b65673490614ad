"""Parquet."""

from collections.abc import Iterator, Sequence
from typing import Any

from unlearnscope.errors import UserError
from unlearnscope.facts import limits
from unlearnscope.facts.columns import column_of, locate_columns, require_layout
from unlearnscope.facts.table import Table

_BATCH_ROWS = 1024


def read_parquet(content: bytes, source: str) -> Table:
    import pyarrow
    import pyarrow.parquet

    try:
        return _read(pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content)), source)
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise UserError(f"{source} is a damaged Parquet file ({error}). Save or download it again.") from None


def _read(file: Any, source: str) -> Table:
    metadata = file.metadata
    limits.ROWS.check(metadata.num_rows, source)
    groups = (metadata.row_group(index) for index in range(metadata.num_row_groups))
    limits.UNPACKED_BYTES.check(sum(group.total_byte_size for group in groups), source)
    headings = file.schema_arrow.names
    require_layout(headings, source)
    locate_columns(headings, source)  # refuses a doubled column, which Arrow cannot select
    header = tuple(heading for heading in headings if column_of(heading))
    table = Table(source, unused_headings=dict.fromkeys(h for h in headings if h not in header))
    number = 0
    for batch in small_batches(file, header):
        for cells in zip(*(_cells(batch.column(heading)) for heading in header), strict=True):
            number += 1
            table.add(number, header, cells)
    return table


def small_batches(file: Any, columns: Sequence[str] | None = None) -> Iterator[Any]:
    """A text that is stored once may stand in every row, and is at most as long as its column's chunk."""
    groups = (file.metadata.row_group(index) for index in range(file.num_row_groups))
    chunks = (group.column(index) for group in groups for index in range(group.num_columns))
    longest = max((chunk.total_uncompressed_size for chunk in chunks), default=0)
    rows = min(max(limits.UNPACKED_BYTES.most // (longest + 1), 1), _BATCH_ROWS)
    return file.iter_batches(batch_size=rows, columns=columns, use_threads=False)


def _cells(column: Any) -> Iterator[object]:
    if column.type == "float32":  # widened directly, 1.7 would become 1.70000004768372
        column = column.cast("string").cast("float64")
    return (cell.as_py() for cell in column)  # one by one, so that a text over the limit is copied once
