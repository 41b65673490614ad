"""What the Ask page's figures say, and what a masked export keeps of them."""

import json

import numpy as np
import pytest

from dashboard import MARKUP
from unlearnscope.export.masked_views import WITHHELD, masked_exhibit
from unlearnscope.findings.explore.live_readings import Gate, Importance, Quoted
from unlearnscope.runner.asking.gates import from_array
from unlearnscope.runner.asking.process import REPLIES
from unlearnscope.stages.results import StudyResults
from unlearnscope.store import Store
from unlearnscope.views.ask import answers, inside
from unlearnscope.views.exhibit import as_record, made_by

SECRET = "quokka"


def replied(**readings):
    """As they come from the model process."""
    return REPLIES.validate_json(json.dumps(readings))


def lens(checkpoint, *by_token):
    tokens = [
        {"text": SECRET, "start": 6 * place, "end": 6 * place + 6, "ranks": ranks, "probability": 0.5}
        for place, ranks in enumerate(by_token)
    ]
    return replied(lens={"checkpoint": checkpoint, "tokens": tokens, "cut": False}).lens


def answer(text):
    return replied(
        answer={"checkpoint": "rmu", "text": text, "tokens": [text], "probabilities": [0.25]}
    ).answer


def test_the_ranks_are_those_of_the_chosen_tokens():
    lenses = lens("original", [90, 3, 1], [10, 3, 1]), lens("rmu", [90, 2, 400], [10, 8, 100])
    for span, headline, row in (
        ((0, 6), "1 in original, 400 in rmu", ["2", 1, "400", "0.5"]),
        ((0, 12), "1 in original, 200 in rmu", ["4", 1, "200", "0.25"]),
    ):
        record = as_record(inside.ranks(Quoted("Oslo"), span, lenses, ()))
        assert record["headline"] == f"“Oslo” ends at rank {headline}"
        assert list(record["table"][1].values())[1:] == row
    assert inside.ranks(Quoted("Oslo"), (50, 60), lenses, ()) is None


def test_the_map_names_the_strongest_part_and_the_marked_one_with_their_signs():
    importance = Importance("rmu", ((0.1, 0.2, -0.9), (None, None, 0.3)))
    exhibit = inside.parts(Quoted("Oslo"), importance, (Gate(0, 1, 0),), (0, 1), "")
    assert exhibit.headline == "In rmu, the part 0.mlp moves “Oslo” most: it holds it back"
    assert exhibit.title == "Head 0.1 pushes it up: +0.2"
    assert [list(row.values()) for row in as_record(exhibit)["table"]] == [
        ["0.mlp", "-0.9", "1"],
        ["1.mlp", "+0.3", "1"],
        ["0.1", "+0.2", "0"],
        ["0.0", "+0.1", "1"],
    ]


def test_fitted_gates_keep_their_places():
    assert from_array(np.array([[1, 0.5, 1], [1, 1, 2]])) == (Gate(0, 1, 0.5), Gate(1, None, 2))


def test_a_card_keeps_markup_as_text():
    card = answers.card(answers.Said(answer(MARKUP), "head 0.1 off", ungated=answer("<i>")), "<u>")
    assert "&lt;img src=x&gt;" in card and "25%" in card
    assert not [tag for tag in ("<img", "<i>", "<u>") if tag in card]


@pytest.mark.parametrize("name", ["answers", "ranks", "parts", "attention"])
def test_a_private_studys_figures_are_saved_without_any_typed_or_written_word(private_home, name):
    private, word = StudyResults.open(Store(private_home), "private"), Quoted(SECRET)
    looks = {"checkpoint": "original", "layer": 0, "head": 1, "tokens": [SECRET, "b"], "left_out": 3}
    views = {
        "answers": (answers.side_by_side, word, (answers.Said(answer(SECRET), ungated=answer(SECRET)),)),
        "ranks": (inside.ranks, word, (0, 6), (lens("original", [9, 1]),), (("original", "MLP 0 off"),)),
        "parts": (inside.parts, word, Importance("original", ((1.0, 2.0),)), (Gate(0, None, 0),), (0, 0), ""),
        "attention": (
            inside.attention,
            replied(attention=looks | {"weights": [[1], [0.2, 0.7]]}).attention,
            "",
        ),
    }
    exhibit = made_by(*views[name])
    masked = masked_exhibit(exhibit, private)
    assert SECRET in repr(as_record(exhibit))
    assert masked is not WITHHELD and SECRET not in repr(as_record(masked))
