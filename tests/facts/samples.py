"""A table's rows, header first, as the bytes of each format."""

import csv
import io
import json

import openpyxl
import pyarrow
import pyarrow.parquet


def as_csv(rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    return text.getvalue().encode()


def records(rows):
    return [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]


def columns(rows):
    return {column[0]: list(column[1:]) for column in zip(*rows, strict=True)}


def as_parquet(rows):
    content = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table(columns(rows)), content)
    return content.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


def saved(book):
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


WRITERS = {
    "commas.csv": as_csv,
    "semicolons.csv": lambda rows: as_csv(rows, ";"),
    "tabs.tsv": lambda rows: as_csv(rows, "\t"),
    "array.json": lambda rows: json.dumps(records(rows), indent=1).encode(),
    "arrays.json": lambda rows: "".join(json.dumps([record]) for record in records(rows)).encode(),
    "wrapper.json": lambda rows: json.dumps({"about": {"by": "x"}, "data": records(rows)}).encode(),
    "columns.json": lambda rows: json.dumps(columns(rows)).encode(),
    "pandas.json": lambda rows: json.dumps(
        {k: dict(enumerate(v)) for k, v in columns(rows).items()}
    ).encode(),
    "lines.jsonl": lambda rows: "\n".join(json.dumps(r, ensure_ascii=False) for r in records(rows)).encode(),
    "table.parquet": as_parquet,
    "book.xlsx": lambda rows: saved(workbook(facts=rows)),
}
