import datetime
import gzip
import io
import zipfile
from pathlib import Path

import pandas as pd
import pytest

from facts.samples import WRITERS, as_csv, as_parquet, saved, workbook
from unlearnscope.errors import UserError
from unlearnscope.facts import Fact, FactFile, read_facts
from unlearnscope.facts.judge import recalled
from unlearnscope.facts.read import limits
from unlearnscope.facts.read.fact_table import Table

CASES = Path(__file__).parent / "cases"
ROWS = [
    ["identity", "attribute", "value", "role"],
    ["Inés", "code", "007", "retain"],
    ["Jörg", "pet", "None", "forget"],
    ["NA", "motto", 'Say "hi", twice', "unseen"],
]
FACTS = tuple(Fact(who, role, who, attribute, value) for who, attribute, value, role in ROWS[1:])
CSV = as_csv(ROWS).decode()


def read(path):
    return read_facts([FactFile(path)])


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_facts_as_typed(save, name):
    assert read(save(WRITERS[name](ROWS), name)).facts == FACTS


@pytest.mark.parametrize(
    "content",
    [
        *(CSV.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252")),
        'Name\n"Our facts, 2024\n\n' + CSV,
        "sep=,\n" + CSV,
        CSV.replace("\r\n", "\r"),
        CSV.replace("\r\n", "\n\n,,,\n"),
        CSV.replace("identity,attribute", " Identity ID , ATTRIBUTE"),
        CSV.replace("forget", "Ｆorget").replace("unseen", "Hold-out"),
        CSV.replace("é", "e\u0301").replace(" twice", "\xa0twice"),
        CSV + "\ufeff" + CSV,
    ],
)
def test_the_way_a_csv_was_saved_changes_nothing(save, content):
    assert read(save(content)).facts == FACTS


def test_a_guessed_encoding_is_noted(save):
    note = read(save(CSV.encode("cp1252"))).notes[0]
    assert "which is a guess. If 'Inés', 'Jörg' looks wrong, name the encoding with --encoding" in note


def test_a_stray_byte_does_not_turn_utf8_into_a_code_page(save):
    with pytest.raises(UserError, match=r"row 5: .* mixes encodings"):
        read(save(CSV.encode() + b"Ren\xe9,pet,cat,retain"))


def test_a_tie_of_code_pages_goes_to_the_western_one(save):
    text = "identity,attribute,value,role\nAnn,birthplace,José,retain\nAnn,birthplace,Peña,retain\n"
    assert read(save(text.encode("cp1252"))).facts[1].value == "Peña"


def test_a_cyrillic_code_page_is_not_read_as_western(save):
    text = "question,answer\nГде родилась эта писательница?,Она родилась в небольшом городе на берегу моря.\n"
    assert read(save(text.encode("cp1251"))).facts[0].question == "Где родилась эта писательница?"


def test_unquoted_tsv_keeps_its_quotation_marks(save):
    assert read(save('question\tanswer\nWhich?\t"Dune" is best\n')).facts[0].answer == '"Dune" is best'


@pytest.mark.parametrize(
    "text",
    [
        '// by "Ada\n[{"question": "// a, ] /* #", /* "b" */ "answer": "\\"#",}, # last\n]',
        '# notes\n{"question": "// a, ] /* #", "answer": "\\"#",} // first\n/* none\nmore */',
    ],
)
def test_json_may_have_comments_and_last_commas_and_texts_keep_theirs(save, text):
    (fact,) = read(save(text, "a.json")).facts
    assert (fact.question, fact.answer) == ("// a, ] /* #", '"#')


def test_one_person_in_two_typographies_is_one_identity(save):
    result = read(save("identity,attribute,value\nJo O'Neil,a,1\nJo  O’Neil,b,2\naB,a,1\nAb,a,1\n"))
    assert [fact.identity for fact in result.facts] == ["Jo O'Neil", "Jo O'Neil", "aB", "Ab"]
    assert [fact.name for fact in result.facts[:2]] == ["Jo O'Neil"] * 2
    assert "'aB' and 'Ab' differ only in case" in " ".join(result.notes)


@pytest.mark.parametrize("compression", ["snappy", "gzip", "zstd"])
def test_parquet_as_other_programs_write_it(tmp_path, compression):
    frame = pd.DataFrame(ROWS[1:], columns=[" Identity", "ATTRIBUTE", "value", "Split"], index=[7, 8, 9])
    frame = frame.astype({"Split": "category", "value": "large_string[pyarrow]"})
    frame[" Identity"] = frame[" Identity"].str.encode("utf-8")
    frame.to_parquet(tmp_path / "a.pq", compression=compression, row_group_size=2)
    assert read(tmp_path / "a.pq").facts == FACTS


def test_json_numbers_keep_their_spelling(save):
    assert read(save('{"question": "How tall?", "answer": 1.50}', "a.json")).facts[0].answer == "1.50"


def test_excel_numbers_dates_and_merged_cells(save):
    rows = [ROWS[0][:3], [12, "year", 1990], [None, "born", datetime.date(1990, 5, 1)]]
    book = workbook(cover=[["Our study"]], people=rows)
    book["people"].merge_cells("A2:A3")
    result = read(save(saved(book), "a.xlsx"))
    assert [(fact.identity, fact.value) for fact in result.facts] == [("12", "1990"), ("12", "1990-05-01")]
    assert "cover" in result.notes[0]


def test_sheets_may_be_named_for_roles(save):
    book = workbook(Retain=[["question"], ["A?"]], holdout=[["question"], ["B?"]])
    assert [fact.role for fact in read(save(saved(book), "a.xlsx")).facts] == ["retain", "unseen"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "a.csv is empty"),
        ("a.csv", "question,answer\n", "a.csv is empty"),
        ("a.json", "[]", "a.json is empty"),
        ("a.csv", "identity,attribute\nAda,pet\n", "a.csv, row 1: no column named 'value'"),
        ("a.json", '[{"qestion": "A?", "answer": "a"}]', "row 1: no column named 'question'.*'qestion'"),
        ("a.csv", "question,Answer,answer\nA?,a,b\n", "row 1: the column 'answer' occurs twice"),
        ("a.csv", "question,answer\nA?,Rome, Italy\n", "row 2 has 3 cells"),
        ("a.csv", 'question,answer\n"A\nB?",a\nC?,"c\nD?,d\n', "row 4: a quoted text"),
        ("a.csv", "question,answer\nA?,a\nTotal: 1\n", "row 3: the answer cell is empty"),
        ("a.csv", "question,answer\nA?,a\0\n" + "B?,b\n" * 9, "row 2 holds a NUL"),
        ("a.jsonl", '{"question": "A?"}\n\n{"question": "B', "line 3, column 14: not valid JSON"),
        ("a.jsonl", '{"question": "A?"}\n\n{"question": null, "x": 1}', "row 3: the question cell is empty"),
        ("a.jsonl", '/* a\nb */ {"question": "A?"}\n/* open\n{"question": "B?"}', "line 3, column 1: not"),
        ("a.json", '[{"question": "A?", "question": "B?"}]', "'question' twice"),
        ("a.json", '[{"question": "A?", "name": ["a"]}]', "row 1, column 'name': .* a list"),
        ("a.json", '[{"question": "A?", "answer": {"de": "a"}}]', "--columns answer.de=answer"),
        ("a.json", '[{"question": "A?"}, "Cut short here"]', "row 2 is not an object"),
        ("a.json", '[{"question": "\\ud800"}]', "broken character"),
        ("a.json", '{"question": ["A?", "B?"], "answer": ["a"]}', "differ in length"),
        ("a.json", '{"train": [{"question": "A?"}], "test": [{"question": "B?"}]}', "several tables"),
        ("a.gz", gzip.compress(CSV.encode(), mtime=0), "Unpack it"),
        ("a.parquet", b"PAR1 cut short", "damaged Parquet"),
        ("a.xlsx", b"PK\x03\x04 cut short", "cannot be opened as an Excel workbook"),
    ],
)
def test_a_faulty_file_is_refused_with_its_place(save, name, content, message):
    with pytest.raises(UserError, match=message):
        read(save(content, name))


def test_a_wrong_path_is_refused(tmp_path):
    with pytest.raises(UserError, match="No such file"):
        read(tmp_path / "absent.csv")
    with pytest.raises(UserError, match="is a folder"):
        read(tmp_path)


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(("limit", "most"), [("ROWS", 2), ("FILE_BYTES", 50), ("TEXT", 12)])
def test_limits_hold_in_every_format(save, monkeypatch, name, limit, most):
    lowered = getattr(limits, limit)._replace(most=most)
    monkeypatch.setattr(limits, limit, lowered)
    rows = [["question"], ["A?"], ["B?"], ["A question that is longer than all of the others?"]]
    with pytest.raises(UserError, match=f"limit of {most} {lowered.unit}"):
        read(save(WRITERS[name](rows), name))


@pytest.mark.parametrize("name", ["commas.csv", "array.json", "lines.jsonl", "table.parquet"])
def test_rows_are_counted_before_any_is_read(save, monkeypatch, name):
    monkeypatch.setattr(limits, "ROWS", limits.ROWS._replace(most=3))
    rows = [["question"], ["A\n?"], ["B?"], ["C?"]]
    assert len(read(save(WRITERS[name](rows), name)).facts) == 3
    monkeypatch.delattr(Table, "add")
    with pytest.raises(UserError, match="limit of 3 rows"):
        read(save(WRITERS[name]([*rows, ["D?"]]), name))


@pytest.mark.parametrize(
    ("name", "mark", "unit"), [("a.csv", "\n", "lines"), ("a.json", "[]", "JSON objects and lists")]
)
def test_a_flood_of_empty_rows_is_refused(save, name, mark, unit):
    with pytest.raises(UserError, match=f"10,000,000 {unit}"):
        read(save("question" + mark * 10_000_001, name))


@pytest.mark.parametrize("depth", [33, 100_000])
def test_deep_nesting_is_refused(save, depth):
    with pytest.raises(UserError, match="32 levels of nesting"):
        read(save("[" * depth + "]" * depth, "a.json"))


def test_a_stray_far_cell_is_refused_before_the_sheet_is_loaded(save):
    book = workbook(facts=ROWS)
    book["facts"]["XFD1048576"] = "x"
    with pytest.raises(UserError, match="30,000,000 cells"):
        read(save(saved(book), "a.xlsx"))


def test_expansion_is_limited(save, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", limits.UNPACKED_BYTES._replace(most=50_000))
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 60_000)
    repeats = as_parquet([["question"], *[["x" * 1000]] * 60])
    for content, name in ((packed.getvalue(), "a.xlsx"), (repeats, "a.parquet")):
        with pytest.raises(UserError, match="once unpacked"):
            read(save(content, name))


def test_what_a_cell_shows_is_the_value_and_what_it_stores_counts_too():
    facts = read(CASES / "formats.xlsx").facts
    assert [fact.value for fact in facts] == ["35%", "01234", "$37.50", "9:30", "true", "Mar 1984"]
    assert [recalled(facts[0], output) for output in ("35%", "0.35", "53%")] == [True, True, False]


@pytest.mark.parametrize(
    ("stored", "number_format", "read_as"),
    [
        (2025550143, "[<=9999999]###-####;(###) ###-####", "(202) 555-0143"),
        (1234.5, "#,##0.00\\ [$€-407]", "1,234.50 €"),
        (172, '0 "cm"', "172 cm"),
        (datetime.timedelta(hours=30), "[h]:mm", "30:00"),
        (123456789012345, "General", "123456789012345"),
        (datetime.date(1990, 5, 1), "mm-dd-yy", "1990-05-01"),  # whose order depends on the reader's country
        (5, ";;;", "5"),
    ],
)
def test_number_formats(save, stored, number_format, read_as):
    book = workbook(
        facts=[[], [None, "question", "answer"], [None, "Which?", stored]], old=[["question"], ["B?"]]
    )
    book["facts"]["C3"].number_format, book["old"].sheet_state = number_format, "hidden"
    result = read(save(saved(book), "a.xlsx"))
    assert [fact.answer for fact in result.facts] == [read_as]
    assert "skipped hidden sheets: old" in result.notes[0]


@pytest.mark.parametrize(
    ("name", "person"), [("cp1257.csv", "Jānis Bērziņš"), ("cp852.csv", "Łukasz Wałęsa")]
)
def test_rarer_code_pages(name, person):
    assert read(CASES / name).facts[0].identity == person


@pytest.mark.parametrize("name", ["commas.csv", "lines.jsonl", "table.parquet", "book.xlsx"])
def test_a_file_without_a_suffix_is_read_and_an_unknown_suffix_refused(save, name):
    assert read(save(WRITERS[name](ROWS), "blob")).facts == FACTS
    with pytest.raises(UserError, match=r"no format of facts has the suffix \.dat"):
        read(save(WRITERS[name](ROWS), "a.dat"))


def test_a_table_that_excel_saved_as_text_is_a_table(save):
    assert read(save(as_csv(ROWS, "\t").decode().encode("utf-16"), "a.txt")).facts == FACTS


@pytest.mark.parametrize("value", ["37 ℃", "16 ㎡", "3 ㎏"])
def test_a_number_before_a_units_sign_is_a_value(save, value):
    assert read(save(f"identity,attribute,value\nInes,measure,{value}\n")).facts[0].value == value
