"""The readers' parts, called as programs written against earlier releases call them."""

import io

import pandas as pd
import pytest
from unlearnscope.facts.choices import parse_choices
from unlearnscope.facts.columns import known_columns, locate_columns, require_layout

from unlearnscope.errors import UserError
from unlearnscope.facts.formats import read_tables
from unlearnscope.facts.formats.delimited import read_delimited
from unlearnscope.facts.formats.excel import read_excel
from unlearnscope.facts.formats.grid import header_likeness
from unlearnscope.facts.formats.json_rows import read_json
from unlearnscope.facts.formats.parquet import read_parquet
from unlearnscope.facts.rows import table_entries
from unlearnscope.facts.table import Table

FRAME = pd.DataFrame({"question": ["Where?"], "answer": ["Graz"], "wrong_answers": ["Linz"]})


def test_the_readers_need_no_headings(save):
    workbook = io.BytesIO()
    FRAME.to_excel(workbook, index=False)
    text = FRAME.to_csv(index=False)
    for table in (
        *read_tables(save(text), "a", []),
        read_delimited(text, "a", []),
        *read_excel(workbook.getvalue(), "a", []),
        *read_json(FRAME.to_json(orient="records"), "a"),
        read_parquet(FRAME.to_parquet(), "a"),
    ):
        assert table.columns == {"question": ["Where?"], "answer": ["Graz"]}
        assert table.wrong_answers == [("Linz",)]


def test_a_table_is_made_from_its_fields_in_order():
    fields = ("a", "title", [2], {"question": ["Where?"], "answer": ["Graz"]}, [("Linz",)], {})
    assert Table(*fields) == Table(*fields)
    fact = table_entries(Table(*fields), ["forget"], [])[0].fact
    assert (fact.answer, fact.wrong_answers) == ("Graz", ("Linz",))


def test_a_header_is_read_on_its_own():
    header = ["Prompt", "note", "Question", "Response"]
    assert known_columns(header) == {"question", "answer"}
    assert locate_columns(header, "a") == {"question": 2, "answer": 3}
    assert header_likeness(header) == (True, 2, True)
    require_layout(header, "a")
    with pytest.raises(UserError, match="no column named 'question'"):
        require_layout(["answer"], "a")
    with pytest.raises(UserError, match="'Answer' occurs twice"):
        locate_columns(["answer", "Answer"], "a")


def test_one_choice_is_read_by_text_or_by_letter():
    assert parse_choices(["B", "", "A"], "A") == (("B", "A"), 1)
    assert parse_choices(["B", "", "A"], "A", by_letter=True) == (("B", "A"), 0)
    with pytest.raises(UserError, match="none of the options"):
        parse_choices(["x", "", "y"], "B")
