"""Documents in a text file."""

import re

from unlearnscope.facts.read.table import Table


def read_documents(text: str, table: Table, notes: list[str]) -> Table:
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
