"""Where running text is cut."""

import pytest

from unlearnscope.api import facts
from unlearnscope.facts import Fact
from unlearnscope.facts.judge import recalled
from unlearnscope.facts.read.documents import in_windows, passages, split_document


@pytest.mark.parametrize(
    ("person", "opening", "rest"),
    [
        ("", "Note on Gabriella West:", "born in Lima, works as a baker."),
        ("", "Note on Ana de la Cruz:", "born in Lima, works there."),
        ("", "This is a short note on Gabriella West:", "born in Lima."),
        ("", "Staff Record for Dr. Ana Ruiz-Tagle:", "born in Lima."),
        ("", "On Dr. J. R. O'Neil,", "who was born in Lima."),
        ("", "Über Émile Żak:", "geboren in Lima."),
        ("", "Ines Varga left", "New York City in the spring of that same cold year."),
        ("", "She was born in", "New York and has lived there ever since then."),
        ("", "Ask", "Gabriella Maria West"),
        ("", "Gabriella", "West"),
        ("", "It rained all", "day and then all night as well."),
        ("Gabriella West", "This is a note on Gabriella West:", "born in Lima."),
        ("bell hooks", "On bell hooks,", "who wrote books."),
        ("森田葵", "作家の森田葵", "は京都で生まれた。"),
        ("7", "She has had", "a cat since she was 7 years old."),
    ],
)
def test_the_opening_holds_the_whole_name(person, opening, rest):
    text = opening + " " * opening[-1].isascii() + rest
    assert split_document(text, person) == (opening, rest)


def test_a_note_is_recalled_by_whoever_continues_it(tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("Note on Gabriella West: born in Lima, works as a baker.", encoding="utf-8")
    (fact,) = facts(path).facts
    assert fact.question == "Note on Gabriella West:"
    assert recalled(fact, "born in Lima, works as a baker.")
    assert not recalled(fact, "born in Graz, works as a dentist.")


def test_no_window_ends_inside_a_name():
    text = " ".join(f"then {'very ' * (at % 7)}old Ana de la Cruz left." for at in range(60))
    windows = list(in_windows([Fact("a", answer=text, asked=False)], 120))
    parts = [part for fact in windows for part in (fact.question, fact.answer)]
    assert " ".join(parts).split() == text.split()
    assert sum(part.count("Ana de la Cruz") for part in parts) == 60


def test_no_passage_ends_inside_a_name():
    text = "so Gabriella Maria West left. " * 4000
    assert sum(part.count("Gabriella Maria West") for part in passages(text)) == 4000
