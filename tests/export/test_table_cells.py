import pandas as pd

from unlearnscope.stats import Estimate
from unlearnscope.views.table_cells import Number, Share, as_numbers, as_rows

TABLE = pd.DataFrame(
    [
        {"Facts": 3, "Gain": Number(Estimate(-0.254, -0.5, 0.1)), "Got": Share(0.126, remark=", a guess")},
        {"Facts": 4, "Gain": Number(float("nan"), "z.3f")},
    ]
)


def test_a_reader_gets_rounded_text():
    assert as_rows(TABLE) == [
        {"Facts": 3, "Gain": "-0.25 [-0.50, 0.10]", "Got": "13%, a guess"},
        {"Facts": 4, "Gain": "–", "Got": "–"},
    ]


def test_a_program_gets_each_number_whole_in_a_column_of_its_own():
    assert as_numbers(TABLE) == [
        {
            "Facts": 3,
            "Gain": -0.254,
            "Gain low": -0.5,
            "Gain high": 0.1,
            "Got": 0.126,
            "Got remark": "a guess",
        },
        {"Facts": 4, "Gain": None, "Got": None},
    ]
