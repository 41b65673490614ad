"""From a file of any supported format to tables."""

from pathlib import Path

from unlearnscope.errors import UserError
from unlearnscope.facts import limits
from unlearnscope.facts.formats.delimited import read_delimited
from unlearnscope.facts.formats.excel import read_excel
from unlearnscope.facts.formats.json_rows import read_json
from unlearnscope.facts.formats.parquet import read_parquet
from unlearnscope.facts.formats.text import decode
from unlearnscope.facts.table import Table

_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_bytes(path: Path) -> bytes:
    try:
        if path.is_dir():
            raise UserError(f"{path} is a folder. Name the files in it.")
        limits.FILE_BYTES.check(path.stat().st_size, path)
        with path.open("rb") as file:
            content = file.read(limits.FILE_BYTES.most + 1)  # a pipe has no size to ask for
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    limits.FILE_BYTES.check(len(content), path)
    return content


def read_tables(path: Path, source: str, notes: list[str]) -> list[Table]:
    """The file's tables that have rows: at least one. Content decides the format, as names often lie."""
    content = read_bytes(path)
    if content.startswith(b"PAR1"):
        tables = [read_parquet(content, source)]
    elif content.startswith(_WORKBOOK_SIGNATURES):
        tables = read_excel(content, source, notes)
    else:
        text = decode(content, source, notes)
        del content
        tables = read_json(text, source) if _is_json(text, path) else [read_delimited(text, source, notes)]
    if not any(tables):
        raise UserError(f"{source} is empty: it has no rows of facts. Add some, or leave the file out.")
    return [table for table in tables if table]


def _is_json(text: str, path: Path) -> bool:
    if path.suffix.lower() in (".json", ".jsonl", ".ndjson"):
        return True
    return "".join(text[:1000].split()).startswith(('{"', "[{"))
