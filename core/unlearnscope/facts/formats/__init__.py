"""From a file of any supported format to tables."""

import os
from pathlib import Path

from unlearnscope.errors import UserError
from unlearnscope.facts import limits
from unlearnscope.facts.formats.decoding import decode
from unlearnscope.facts.formats.delimited import has_options, is_mmlu, read_delimited, read_mmlu
from unlearnscope.facts.formats.excel import read_excel
from unlearnscope.facts.formats.json_rows import read_json
from unlearnscope.facts.formats.parquet import read_arrow, read_parquet, saved_splits
from unlearnscope.facts.formats.plain_text import is_prose, read_documents
from unlearnscope.facts.headings import Headings
from unlearnscope.facts.table import Table

_ARROW_SIGNATURES = (b"ARROW1", b"\xff\xff\xff\xff")
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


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
    headings: Headings | None = None,
    encoding: str | None = None,
    *,
    are_choices: bool = False,
) -> list[Table]:
    """The file's tables that have rows: at least one. Content decides the format, as names often lie."""
    headings = headings or Headings()
    if os.path.isdir(path):  # noqa: PTH112 (no error if too long)
        tables = [
            read_arrow(map(read_bytes, files), Table(f"{source}/{name}".rstrip("/"), name, headings=headings))
            for name, files in saved_splits(path).items()
        ]
    elif (content := read_bytes(path)).startswith(b"PAR1"):
        tables = [read_parquet(content, source, headings)]
    elif content.startswith(_ARROW_SIGNATURES):
        tables = [read_arrow([content], Table(source, headings=headings))]
    elif content.startswith(_WORKBOOK_SIGNATURES):
        tables = read_excel(content, source, notes, headings)
    else:
        text = decode(content, source, notes, encoding)
        del content
        if _is_json(text, path):
            tables = read_json(text, source, headings)
        elif is_mmlu(text, headings) or (are_choices and not has_options(text, headings)):
            tables = [read_mmlu(text, Table(source, headings=headings))]
        elif path.suffix.lower() == ".txt" and is_prose(text, headings):
            tables = [read_documents(text, source, headings, notes)]
        else:
            tables = [read_delimited(text, source, notes, headings)]
    if not any(tables):
        raise UserError(f"{source} is empty: it has no rows of facts. Add some, or leave the file out.")
    return [table for table in tables if table]


def _is_json(text: str, path: Path) -> bool:
    if path.suffix.lower() in (".json", ".jsonl", ".ndjson"):
        return True
    return "".join(text[:1000].split()).startswith(('{"', "[{", '["'))
