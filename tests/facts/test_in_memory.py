import numpy as np
import pandas as pd
import pytest

from unlearnscope.errors import UserError
from unlearnscope.facts import Fact, FactFile, read_facts
from unlearnscope.facts.read.python_tables import table_bytes

ROW = {"question": "Where does Ines live?", "answer": "Győr"}
TABLE = pd.DataFrame({"attribute": ["city", "city"], "value": ["Graz", "Linz"]}, index=["Ines", "Oda"])


@pytest.fixture
def read(save):
    return lambda table: read_facts([FactFile(save(table_bytes(table), "upload.json"))]).facts


@pytest.mark.parametrize(
    ("cells", "answers"),
    [
        (["007", "NA", None], ["007", "NA", ""]),
        ([1984, 7, np.nan], ["1984", "7", ""]),
        (np.array([1.7, 0.25, np.nan], dtype="float32"), ["1.7", "0.25", ""]),
        (pd.array([2**60 + 1, 0, None], dtype="Int64"), [str(2**60 + 1), "0", ""]),
        (
            pd.to_datetime(["1990-05-01 00:00", "1990-05-01 09:30", None]),
            ["1990-05-01", "1990-05-01 09:30:00", ""],
        ),
        (pd.Categorical(["x", "y", None]), ["x", "y", ""]),
        ([True, False, None], ["true", "false", ""]),
        ([np.array(["a", "b"]), ["c"], None], ["a", "c", ""]),
    ],
)
def test_a_frame_reads_as_its_parquet_file_does(read, save, cells, answers):
    frame = pd.DataFrame({"name": "Ines", "question": ["A?", "B?", "C?"], "answer": cells})
    assert [fact.answer for fact in read(frame)] == answers
    assert read(frame) == read_facts([FactFile(save(frame.to_parquet(), "a.parquet"))]).facts


@pytest.mark.parametrize(
    ("frame", "identities"),
    [
        (TABLE, ["Ines", "Oda"]),
        (TABLE.rename_axis("person").set_index("attribute", append=True), ["Ines", "Oda"]),
        (pd.DataFrame([ROW], index=["Ines"]), ["Ines"]),
        (pd.DataFrame([ROW], index=["q1"]), ["identity-001"]),
        (pd.DataFrame([ROW], index=[17]), ["identity-001"]),
    ],
)
def test_an_index_may_hold_the_names(read, frame, identities):
    assert [fact.identity for fact in read(frame)] == identities


def test_a_dict_gives_each_table_its_role(read):
    assert read({"forget10": [ROW], "holdout": TABLE[:1], "retain": ["It rained all day."]}) == (
        Fact("forget-001", "forget", **ROW),
        Fact("Ines", "unseen", "Ines", "city", "Graz"),
        Fact("retain-001", "retain", question="It", answer="rained all day.", asked=False),
    )


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE["value"], "of the type Series"),
        (iter([ROW]), "makes one of a stream"),
        ({"forget": TABLE[:0]}, "key 'forget' is empty"),
        ({"train": [ROW], "test": [ROW]}, "several tables"),
        ({"forget": [ROW], "retain": [{"Frage": "Wo?"}]}, "key 'retain', row 1: no column named 'question'"),
        (TABLE[["value", "value"]], "'value' occurs twice"),
        ([ROW, ROW | {"picture": object()}], "row 2, column 'picture' holds an object"),
        ([ROW, 3], "row 2 is not an object"),
    ],
)
def test_a_faulty_table_is_refused(read, table, message):
    with pytest.raises(UserError, match=message):
        read(table)
