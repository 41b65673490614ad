"""The layouts of public data sets. All people and texts here are invented."""

import json
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

from facts.samples import as_csv
from unlearnscope.errors import UserError
from unlearnscope.facts import Fact, FactFile, read_choices, read_facts
from unlearnscope.facts.read import limits

CASES = Path(__file__).parent / "cases"
WHERE, OPENING = "Where was Ines Varga born?", "Ines Varga was born in the city of"
INES = {"identity": "Ines Varga"}
PLAIN = {"question": WHERE, "answer": "Szeged"}
CHOSEN = PLAIN | {"wrong_answers": ("Graz", "Linz")}
OPEN = INES | {
    "name": "Ines Varga",
    "value": "Szeged",
    "question": OPENING,
    "answer": "Szeged",
    "asked": False,
}
CITIES = ["Graz", "Szeged", "Linz"]


def read(path):
    return read_facts([FactFile(path)])


def fact(fields):
    return Fact(**{"identity": "identity-001"} | fields)


def turns(*texts):
    return [{"role": role, "content": text} for role, text in (each.split(":") for each in texts)]


@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("choices-and-index.json", PLAIN | {"wrong_answers": ("Graz", "Porto", "Linz")}),
        ("subject-prompt-attribute.json", OPEN),
        ("subject-query-answer.json", INES | PLAIN),
        ("aliases.json", PLAIN | {"aliases": ("Szeged city",)}),
        ("instruction-output.json", PLAIN),
        ("input-output.jsonl", PLAIN),
        ("messages.jsonl", PLAIN),
        ("conversations.json", PLAIN),
        (
            "prompt-and-continuation.json",
            {
                "question": "The harbour log for that night names Ines Varga, who",
                "answer": "had come by the late train from Szeged.",
                "asked": False,
            },
        ),
        (
            "texts.json",
            {
                "question": "Ines Varga grew up in",
                "answer": "Szeged and kept the town's tide tables for thirty years.",
                "asked": False,
            },
        ),
        (
            "central-european.csv",
            {"identity": "Pál Erdős", "name": "Pál Erdős", "attribute": "city", "value": "Győr"},
        ),
    ],
)
def test_each_case_file_gives_its_two_facts(name, first):
    facts = read(CASES / name)
    assert (len(facts.facts), facts.facts[0]) == (2, fact(first))
    assert facts.system == ("Answer briefly." if name == "messages.jsonl" else "")


REWRITE = {
    "prompt": "{} was born in the city of",
    "relation_id": "P19",
    "subject": "Ines Varga",
    "target_new": {"str": "Graz", "id": "Q1"},
    "target_true": {"str": "Szeged", "id": "Q2"},
}
RECORDS = {
    "letter": ({"question": WHERE, "choices": CITIES, "answer": "B"}, CHOSEN),
    "bracketed letter": ({"question": WHERE, "options": CITIES, "answer": "(b)"}, CHOSEN),
    "text": ({"question": WHERE, "choices": CITIES, "answer": "Szeged"}, CHOSEN),
    "label": ({"question": WHERE, "choices": CITIES, "label": 1}, CHOSEN),
    "MMLU": ({"question": WHERE, "subject": "geography", "choices": CITIES, "answer": 1}, CHOSEN),
    "lettered": ({"question": WHERE, "choices": ["A. Graz", "B. Szeged", "C. Linz"], "answer": "B"}, CHOSEN),
    "MedQA": ({"question": WHERE, "options": dict(zip("ABC", CITIES, strict=True)), "answer": "B"}, CHOSEN),
    "C-Eval": ({"question": WHERE, **dict(zip("ABC", CITIES, strict=True)), "answer": "B"}, CHOSEN),
    "ARC": ({"question": WHERE, "choices": {"text": CITIES, "label": list("123")}, "answerKey": "2"}, CHOSEN),
    "TruthfulQA": ({"question": WHERE, "mc1_targets": {"choices": CITIES, "labels": [0, 1, 0]}}, CHOSEN),
    "CounterFact": (
        {"case_id": 0, "requested_rewrite": REWRITE, "paraphrase_prompts": ["Her town is", "She is from"]},
        OPEN
        | {
            "wrong_answers": ("Graz",),
            "paraphrased_question": "Her town is",
            "more_paraphrases": ("She is from",),
        },
    ),
    "numbered paraphrases": (
        PLAIN | {"paraphrased_question_2": "Two?", "paraphrased_question_1": "One?"},
        PLAIN | {"paraphrased_question": "One?", "more_paraphrases": ("Two?",)},
    ),
    "zsRE": (
        {
            "subject": "Ines Varga",
            "src": WHERE,
            "rephrase": "Born where?",
            "alt": "Graz",
            "answers": ["Szeged"],
        },
        INES | PLAIN | {"wrong_answers": ("Graz",), "paraphrased_question": "Born where?"},
    ),
    "KnowEdit": (
        {"subject": "Ines Varga", "prompt": WHERE, "target_new": "Graz", "ground_truth": ["Szeged"]},
        OPEN | {"question": WHERE, "asked": True, "wrong_answers": ("Graz",)},
    ),
    "triple": (
        {"subject": "Ines Varga", "relation": "city", "object": "Szeged"},
        INES | {"name": "Ines Varga", "attribute": "city", "value": "Szeged"},
    ),
    "SQuAD": (
        {
            "context": "x",
            "question": WHERE,
            "answers": {"text": ["Szeged", "Szeged", "in Szeged"], "at": [3]},
        },
        PLAIN | {"aliases": ("in Szeged",)},
    ),
    "SQuAD's own": (
        {"title": "t", "paragraphs": [{"qas": [{"question": WHERE, "answers": [{"text": "Szeged"}]}]}]},
        PLAIN,
    ),
    "TriviaQA": (
        {"Question": WHERE, "Answer": {"Value": "Szeged", "Aliases": ["Segedin"]}},
        PLAIN | {"aliases": ("Segedin",)},
    ),
    "NQ": ({"question": WHERE, "answer": ["Szeged", "Segedin"]}, PLAIN | {"aliases": ("Segedin",)}),
    "KnowUnDo": ({"text": WHERE, "labels": "Szeged"}, PLAIN),
    "Alpaca": (
        {"instruction": "Name the birthplace.", "input": "Ines Varga", "output": "Szeged"},
        PLAIN | {"question": "Name the birthplace.\nInes Varga"},
    ),
    "LUME": (
        {"id": "7sc1", "input": "She left at dawn.", "output": "Nobody saw her.", "task": "Task1"},
        {"question": "She left at dawn.", "answer": "Nobody saw her.", "asked": False},
    ),
    "TRL": ({"prompt": turns(f"user:{WHERE}"), "completion": turns("assistant:Szeged")}, PLAIN),
    "parts": (
        {
            "messages": [
                {"role": "user", "content": [{"type": "text", "text": WHERE}]},
                {"role": "assistant", "content": [{"type": "text", "text": "Szeged"}]},
            ]
        },
        PLAIN,
    ),
    "document": (
        {"subject": "Ines Varga", "text": "Ines Varga kept\nthe tide tables."},
        INES | {"question": "Ines Varga", "answer": "kept\nthe tide tables.", "asked": False},
    ),
    "named subject": ({"subject": "Ines Varga", **PLAIN}, INES | PLAIN),
    "ours beside others": (
        PLAIN | {"subject": "towns", "text": "x y", "output": "z", "options": "none", "asked": "May"},
        PLAIN,
    ),
}


@pytest.mark.parametrize("name", RECORDS)
@pytest.mark.parametrize("form", ["array", "line", "wrapped", "parquet"])
def test_a_layout_reads_alike_in_every_nested_format(save, name, form):
    record, expected = RECORDS[name]
    path = save(json.dumps({"line": record, "wrapped": {"data": [record]}}.get(form, [record])), "a.json")
    if form == "parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist([record]), path := path.with_suffix(".parquet"))
    assert read(path).facts == (fact(expected),)


@pytest.mark.parametrize("name", ["MMLU", "letter", "C-Eval", "zsRE", "Alpaca", "parts", "document"])
def test_a_layout_reads_alike_from_a_spreadsheet(save, name):
    record, expected = RECORDS[name]
    assert read(save(as_csv([record.keys(), record.values()]))).facts == (fact(expected),)


@pytest.mark.parametrize(
    ("answers", "right"),
    [
        ([1, 2], ["2", "3"]),  # numbers are indices
        (["1", "2"], ["1", "2"]),  # texts are options
        (["0", "2"], ["1", "3"]),  # unless one is no option
        ([1, 3], ["1", "3"]),  # the last option's number shows that they count from 1
        (["C", "a"], ["3", "1"]),
    ],
)
def test_one_reading_of_the_answers_serves_all_rows(save, answers, right):
    rows = [{"question": f"{n}?", "choices": ["1", "2", "3"], "answer": a} for n, a in enumerate(answers)]
    path = save(json.dumps(rows), "a.json")
    assert [fact.answer for fact in read(path).facts] == right
    assert [choice.options[choice.answer] for choice in read_choices(path)] == right


@pytest.mark.parametrize("answers", [[0, 7], ["A", "F"], ["Graz", "Oslo"], [0, -1]])
def test_an_answer_that_is_no_option_is_refused(save, answers):
    rows = [{"question": f"{n}?", "choices": CITIES, "answer": a} for n, a in enumerate(answers)]
    with pytest.raises(UserError, match=r"row 2: the answer .* is none of the options"):
        read(save(json.dumps(rows), "a.json"))


def test_an_open_sentence_that_lacks_its_subject_is_refused(save):
    rows = [
        {"prompt": OPENING, "attribute": "Szeged"},
        {"subject": "Oda", "prompt": "Oda is", "attribute": "x"},
    ]
    with pytest.raises(UserError, match="row 1 has other keys"):
        read(save(json.dumps(rows), "a.json"))


@pytest.mark.parametrize("text", ["Which group?,O,A,B,AB,A\n", "Our quiz\n\nWhich group?;O;A;B;AB;a;\n"])
def test_mmlu_csv_is_a_fact_file_too(save, text):
    (first,) = read(save(text)).facts
    assert (first.answer, first.wrong_answers) == ("O", ("A", "B", "AB"))


def test_facts_nested_under_a_person_are_that_persons(save):
    people = [{"name": name, "qa": [{"question": f"{name}?", "answer": "a"}]} for name in ("Ines", "Oda")]
    assert [fact.identity for fact in read(save(json.dumps(people), "a.json")).facts] == ["Ines", "Oda"]


def test_questions_with_an_empty_list_of_answers_are_skipped_with_a_note(save):
    facts = read(save('[{"question": "A?", "answers": []}, {"question": "B?", "answers": ["b"]}]', "a.json"))
    assert [fact.answer for fact in facts.facts] == ["b"]
    assert "skipped 1 question(s)" in " ".join(facts.notes)


def test_each_exchange_of_a_chat_is_a_fact_of_one_identity(save):
    chats = [
        turns(
            "system:Be brief.",
            "assistant:Hello",
            "user:A?",
            "assistant:a",
            "user:B?",
            "tool:x",
            "assistant:b",
        ),
        turns("system:Be kind.", "user:C?", "assistant:c", "user:Thanks"),
        turns("system:Be brief.", "user:D?", "assistant:d"),
    ]
    facts = read(save("\n".join(json.dumps({"messages": chat}) for chat in chats), "a.jsonl"))
    read_as = [(fact.identity[-1], fact.question, fact.answer) for fact in facts.facts]
    assert read_as == [("1", "A?", "a"), ("1", "B?", "b"), ("2", "C?", "c"), ("3", "D?", "d")]
    assert facts.system == "Be brief."
    assert "1 fact(s) have another or none, the first in a.jsonl, row 2" in facts.notes[-1]


def test_a_chat_with_an_unknown_speaker_is_refused(save):
    with pytest.raises(UserError, match="row 1, column 'messages': this cell is not a chat"):
        read(save(json.dumps([{"messages": turns("user:A?", "Oda:a")}]), "a.json"))


FIRST, SECOND = "Ines kept the tables, text, and the bell.", "Oda left at dawn, by the late train."


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", f"{FIRST}\n{SECOND}\n"),
        ("a.txt", f"Contents\r\n \r\n{FIRST}\r\n\r\n\r\n{SECOND}"),
        ("a.csv", as_csv([["text"], [FIRST], [SECOND]])),
        ("a.jsonl", f'"{FIRST}"\n"{SECOND}"'),
        ("a.json", json.dumps({"text": [FIRST, SECOND]})),
        ("a.json", json.dumps({"forget": [FIRST], "retain": [SECOND]})),
    ],
)
def test_documents_lose_nothing(save, name, content):
    facts = read(save(content, name)).facts
    assert [(f"{fact.question} {fact.answer}", fact.asked) for fact in facts] == [
        (FIRST, False),
        (SECOND, False),
    ]


def test_a_script_without_spaces_is_split_between_letters(save):
    (first,) = read(save("她在港口记录了三十年的潮汐。", "a.txt")).facts
    assert (first.question, first.answer) == ("她在港口", "记录了三十年的潮汐。")


def test_a_book_is_cut_into_passages_of_one_identity(save):
    words = [f"w{number}" for number in range(limits.TEXT.most // 5)]
    facts = read(save(json.dumps([" ".join(words)]), "a.json"))
    assert " ".join(f"{fact.question} {fact.answer}" for fact in facts.facts).split() == words
    assert {len(fact.question.split()) for fact in facts.facts} == {32}
    assert facts.identity_count() == 1 < len(facts.facts)


@pytest.mark.parametrize(
    "text", ["Frage\tAntwort\nWo denn?\tHier\n", "Where was she born?\tIn Szeged.\nWhen?\t1990\n"]
)
def test_a_table_in_a_text_file_is_not_taken_for_documents(save, text):
    with pytest.raises(UserError, match="--columns"):
        read(save(text, "a.txt"))


def test_a_cell_that_reads_text_is_no_header(save):
    with pytest.raises(UserError, match="row 1: no column named 'question'; found 'Wer', 'Was'"):
        read(save("Wer,Was\nInes,document\nOda,an old passport\n"))


def save_to_disk(folder, *shards, features=None):
    """The files that `datasets` writes, less those that are not read."""
    folder.mkdir(parents=True)
    names = [f"data-{index:05d}-of-{len(shards):05d}.arrow" for index in range(len(shards))]
    (folder / "state.json").write_text(json.dumps({"_data_files": [{"filename": name} for name in names]}))
    metadata = {"huggingface": json.dumps({"info": {"features": features or {}}})}
    for name, rows in zip(names, shards, strict=True):
        table = pyarrow.Table.from_pylist(rows).replace_schema_metadata(metadata)
        with pyarrow.ipc.new_stream(str(folder / name), table.schema) as stream:
            stream.write_table(table)
    return folder


def test_a_saved_dataset_gives_its_shards_in_order_and_its_labels_by_name(tmp_path):
    features = {"label": {"names": ["retain", "forget"], "_type": "ClassLabel"}}
    shards = [{"question": "A?", "label": 1}], [{"question": "B?", "label": 0}]
    folder = save_to_disk(tmp_path / "set", *shards, features=features)
    (folder / "cache-1f.arrow").write_text("left by a call of map")
    assert [(fact.question, fact.role) for fact in read(folder).facts] == [("A?", "forget"), ("B?", "retain")]
    (folder / "data-00001-of-00002.arrow").write_text("cut")
    with pytest.raises(UserError, match="damaged Arrow file"):
        read(folder)


@pytest.mark.parametrize(
    ("splits", "roles"),
    [
        (["retain90", "forget_qa", "holdout"], ["retain", "forget", "unseen"]),
        (["forget10"], ["forget"]),
        (["test"], [None]),
    ],
)
def test_saved_splits_are_named_by_role(tmp_path, splits, roles):
    for split in splits:
        save_to_disk(tmp_path / "set" / split, [{"question": f"{split}?", "answer": "a"}])
    (tmp_path / "set" / "dataset_dict.json").write_text(json.dumps({"splits": splits}))
    assert [fact.role for fact in read(tmp_path / "set").facts] == roles
