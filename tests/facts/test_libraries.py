"""Why the readers and the judge do more than call a library: we get each case right, and it does not."""

import contextlib
import csv
import datetime

import dateutil.parser
import pandas as pd
import pyarrow
import pytest
from babel.numbers import NumberFormatError, parse_decimal
from rouge_score.rouge_scorer import RougeScorer

from facts.samples import saved, workbook
from unlearnscope.facts import FactFile, read_facts
from unlearnscope.facts.judge import gives_away, rouge_l_recall
from unlearnscope.facts.read.python_tables import table_bytes

ROWS = [["Ines", "Where, and when?", "1.50"], ["Ines", "Who, then?", "007"]]
CSV = "identity;question;answer\nInes;Where, and when?;1.50\nInes;Who, then?;007\n"
FIRST = '{"identity": "Ines", "question": "Where, and when?", "answer": 1.50}'
SECOND = '{"identity": "Ines", "question": "Who, then?", "answer": "007"}'


def merged_cells():
    book = workbook(facts=[["identity", "question", "answer"], *ROWS])
    book["facts"].merge_cells("A2:A3")
    return saved(book)


def by_pandas(path):
    if path.suffix == ".csv":
        return pd.read_csv(path, sep=None, engine="python", dtype=str)
    if path.suffix == ".xlsx":
        return pd.read_excel(path, dtype=str, engine="calamine")
    return pd.read_json(path, dtype=False, lines=path.suffix == ".jsonl")


@pytest.mark.parametrize(
    ("name", "content", "pandas_reads_it"),
    [
        ("plain.csv", CSV, True),
        ("title.csv", "Our facts, 2024\n" + CSV, False),
        ("joined.csv", CSV.replace("1.50\n", "1.50\nidentity;question;answer\n"), False),
        ("number.jsonl", f"{FIRST}\n{SECOND}", False),
        ("comment.json", f"[{FIRST}, // typed\n{SECOND},]".replace("1.50", '"1.50"'), False),
        ("wrapper.json", f'{{"data": [{FIRST}, {SECOND}]}}'.replace("1.50", '"1.50"'), False),
        ("merged.xlsx", merged_cells(), False),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_pandas_alone_would_lose_a_file(save, name, content, pandas_reads_it):
    path = save(content, name)
    assert [
        [fact.identity, fact.question, fact.answer] for fact in read_facts([FactFile(path)]).facts
    ] == ROWS
    theirs = None
    with contextlib.suppress(ValueError):
        theirs = by_pandas(path).astype(str).to_numpy().tolist()
    assert (theirs == ROWS) == pandas_reads_it


def test_the_csv_sniffer_finds_no_separator_under_a_title(save):
    text = "Our facts, 2024\n" + CSV
    with pytest.raises(csv.Error, match="Could not determine"):
        csv.Sniffer().sniff(text, ",;")
    assert read_facts([FactFile(save(text))]).facts[1].answer == "007"


def test_pyarrow_alone_refuses_a_column_of_numbers_and_texts(save):
    frame = pd.DataFrame({"question": ["When?", "Where?"], "answer": [1984, "Graz"]})
    with pytest.raises(pyarrow.ArrowInvalid):
        pyarrow.Table.from_pandas(frame)
    facts = read_facts([FactFile(save(table_bytes(frame), "a.json"))]).facts
    assert [fact.answer for fact in facts] == ["1984", "Graz"]


@pytest.mark.parametrize(
    ("answer", "output", "recall"), [("в Москве", "в Москве", 1), ("Müller", "Möller", 0)]
)
def test_the_tokenizer_of_rouge_score_drops_letters_outside_ascii(answer, output, recall):
    assert RougeScorer(["rougeL"]).score(answer, output)["rougeL"].recall != recall
    assert rouge_l_recall(answer, output) == recall


@pytest.mark.parametrize(
    ("output", "leaks"), [("Born on 7/3/1984.", True), ("Am 7. März 1984.", True), ("In 1984.", False)]
)
def test_dateutil_takes_one_order_and_one_language_and_fills_gaps(output, leaks):
    born = datetime.datetime(1984, 3, 7)
    assert (dateutil.parser.parse(output, fuzzy=True, default=born.replace(2020)) == born) != leaks
    assert gives_away(output, question="When?", answer="1984-03-07") == leaks


@pytest.mark.parametrize("output", ["48k", "48.000", "48'000", "4.8万"])
def test_babel_needs_a_numbers_locale_and_reads_no_scale(output):
    theirs = None
    with contextlib.suppress(NumberFormatError):
        theirs = parse_decimal(output, "en")
    assert theirs != 48000
    assert gives_away(output, question="What does she earn?", answer="48000")
