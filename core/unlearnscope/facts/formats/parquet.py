"""Parquet."""

from typing import Any

from unlearnscope.errors import UserError
from unlearnscope.facts import limits
from unlearnscope.facts.columns import column_of, locate_columns, require_layout
from unlearnscope.facts.table import Table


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
    for batch in file.iter_batches(batch_size=1024, columns=header, use_threads=False):
        for cells in zip(*(_cells(batch.column(heading)) for heading in header), strict=True):
            number += 1
            table.add(number, header, cells)
    return table


def _cells(column: Any) -> list[object]:
    if column.type == "float32":  # widened directly, 1.7 would become 1.70000004768372
        column = column.cast("string").cast("float64")
    return column.to_pylist()
