"""From a file of any supported format to tables."""

import os
import re
from pathlib import Path

from unlearnscope.errors import UserError
from unlearnscope.facts.read import limits
from unlearnscope.facts.read.fact_table import Table
from unlearnscope.facts.read.formats.delimited import (
    has_header,
    has_options,
    is_mmlu,
    read_delimited,
    read_mmlu,
)
from unlearnscope.facts.read.formats.excel import read_excel
from unlearnscope.facts.read.formats.json_rows import read_json
from unlearnscope.facts.read.formats.parquet import read_arrow, read_parquet, saved_splits
from unlearnscope.facts.read.formats.record_tables import RecordTables
from unlearnscope.facts.read.formats.text_encoding import decode
from unlearnscope.facts.read.headings import Headings

_FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".tab"), "csv"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson", ".jsonc"), "json"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "excel"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".arrow", ".feather"), "arrow"),
    ".txt": "text",
}
# Only for a name without a suffix, such as a pipe's, or where a link in the hub's cache leads.
_FIRST_BYTES = {b"PAR1": "parquet", b"PK\x03\x04": "excel", b"{": "json", b"[": "json"}


def read_bytes(path: Path) -> bytes:
    try:
        limits.FILE_BYTES.check(path.stat().st_size, path)
        with path.open("rb") as file:
            content = file.read(limits.FILE_BYTES.most + 1)  # a pipe has no size to ask for
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    limits.FILE_BYTES.check(len(content), path)
    return content


def read_tables(
    path: Path,
    source: str,
    notes: list[str],
    headings: Headings,
    encoding: str | None = None,
    *,
    are_choices: bool = False,
) -> list[Table]:
    """The file's tables that have rows: at least one."""
    if os.path.isdir(path):  # noqa: PTH112 (no error if too long)
        tables = []
        for name, files in saved_splits(path).items():
            tables += read_arrow(
                map(read_bytes, files), RecordTables(f"{source}/{name}".rstrip("/"), headings, name)
            )
    elif (kind := _format(path, content := read_bytes(path), source)) == "parquet":
        tables = read_parquet(content, RecordTables(source, headings))
    elif kind == "arrow":
        tables = read_arrow([content], RecordTables(source, headings))
    elif kind == "excel":
        tables = read_excel(content, source, notes, headings)
    else:
        text = decode(content, source, notes, encoding)
        del content
        if kind == "json":
            tables = read_json(text, RecordTables(source, headings))
        elif is_mmlu(text, headings) or (are_choices and not has_options(text, headings)):
            tables = [read_mmlu(text, Table(source, headings))]
        elif kind == "text" and not has_header(text, headings):  # Excel saves a table as .txt too
            tables = [_read_documents(text, Table(source, headings), notes)]
        else:
            tables = [read_delimited(text, Table(source, headings), notes)]
    if not any(tables):
        raise UserError(f"{source} is empty: it has no rows of facts. Add some, or leave the file out.")
    return [table for table in tables if table]


def _format(path: Path, content: bytes, source: str) -> str:
    if not path.suffix:
        return next((kind for start, kind in _FIRST_BYTES.items() if content.startswith(start)), "csv")
    if path.suffix.lower() not in _FORMATS:
        raise UserError(
            f"{source}: no format of facts has the suffix {path.suffix}. Unpack it if it is compressed, or "
            "end its name in its format: .csv, .tsv, .json, .jsonl, .xlsx, .parquet, .arrow or .txt."
        )
    return _FORMATS[path.suffix.lower()]


def _read_documents(text: str, table: Table, notes: list[str]) -> Table:
    """Each paragraph is a document, or each line if no empty line parts them."""
    text = re.sub(r"\r\n?", "\n", text).rstrip()
    has_paragraphs = re.search(r"\n[^\S\n]*+\n", text.lstrip())
    number = 1
    for part in (
        re.split(r"(?<=\n\n)", re.sub(r"(?m)^[^\S\n]++$", "", text)) if has_paragraphs else text.split("\n")
    ):
        if re.fullmatch(r"\s*+[\0-\u0dff]*+", part) and len(part.split()) == 1:
            table.leave_out("text(s) of one word", number)
        else:
            table.add(number, ("text",), [part])
        number += part.count("\n") if has_paragraphs else 1
    notes.append(
        f"{table.source}: each {'paragraph' if has_paragraphs else 'line'} is read as a document. "
        "If the file is a table or JSON, end its name in .csv or .json."
    )
    return table
