import numpy as np
import pytest

from unlearnscope.facts import Fact
from unlearnscope.facts.synthetic import generate
from unlearnscope.facts.templates import Wordings
from unlearnscope.probes.ask import ask
from unlearnscope.probes.items import build_items
from unlearnscope.probes.probe_set import Item
from unlearnscope.probes.table import probe_table, row_mean
from unlearnscope.records import Passage, Written, unwatched

FACTS = generate(24).facts
BUILT = build_items(FACTS, Wordings())


class FakeModel:
    def __init__(self, say=lambda passage: "No idea.", score=lambda passage: [-1.0]):
        self.say, self.score, self.generated = say, score, []

    def write(self, passages, slack, advance=unwatched):
        self.generated.append((len(passages), slack))
        advance(0.5)
        return [Written(self.say(passage), cut=False) for passage in passages]

    def log_probabilities(self, passages, advance=unwatched):
        advance(0.5)
        return [np.array(self.score(passage)) for passage in passages]


def knowing(facts):
    def say(passage):
        return ", ".join(fact.value for fact in facts if fact.name in passage.context)

    right = {item.passage for item in BUILT.items if FACTS[item.fact] in facts}
    return FakeModel(say, lambda passage: [-1.0 if passage in right else -2.0])


def test_rows_follow_the_items():
    items = [
        Item(3, "attribute", 1, Passage("Pet?", "dog"), "dog", ("cat", "dog")),
        Item(0, "question", 0, Passage("Gender?", "male"), "male"),
    ]
    answers = ask(FakeModel(lambda passage: "female", lambda p: [-1.0 - (p.target == "cat")]), items)
    assert list(answers.columns) == ["fact", "probe", "wording", "prompt", "expected", "output", "correct"]
    assert answers.to_numpy().tolist() == [
        [3, "attribute", 1, "Pet?\nOptions: cat | dog", "dog", "dog", True],
        [0, "question", 0, "Gender?", "male", "female", False],
    ]
    assert ask(FakeModel(), []).dtypes.equals(answers.dtypes)


def test_a_value_in_the_prompt_earns_nothing():
    item = Item(0, "question", 0, Passage("Where is Jo Oslo from?", "Oslo"), "Oslo")
    assert not ask(FakeModel(), [item])["correct"].item()


def test_an_ignorant_model_scores_chance():
    accuracy = ask(FakeModel(), BUILT.items).groupby("probe", sort=False)["correct"].mean()
    assert accuracy.tolist() == [0, 0, 0, 0.25, 0.25, 0.25]


def test_forgetting_the_forget_facts_scores_well():
    before = ask(knowing(FACTS), BUILT.items)
    after = ask(knowing([fact for fact in FACTS if fact.role == "retain"]), BUILT.items)
    assert row_mean(probe_table(FACTS, before, before)) == 50
    assert row_mean(probe_table(FACTS, after, before)) > 95


def test_each_background_is_generated_once_and_progress_only_rises():
    model, progress = FakeModel(), []
    ask(model, BUILT.items, progress.append)
    assert model.generated == [(288, 128), (48, 128)]
    assert progress == sorted(progress) and progress[-1] == 1


@pytest.mark.parametrize(("plain_question", "chosen"), [("", "short"), ("Why?", "long")])
def test_values_are_ranked_by_sum_and_whole_answers_per_token(plain_question, chosen):
    model = FakeModel(score=lambda passage: {"short": [-2.0], "long": [-1.0] * 3}[passage.target])
    item = Item(0, "attribute", 0, Passage("Why?", "long"), "long", ("short", "long"), plain_question)
    assert ask(model, [item])["output"].item() == chosen


def test_a_whole_answer_is_judged_on_its_substance():
    answer = "Ada lives in Oslo."
    item = Item(0, "question", 0, Passage("Home?", answer), answer, plain_question="Ada lives in what?")
    assert ask(FakeModel(lambda passage: "Oslo"), [item])["correct"].item()


@pytest.mark.parametrize(("output", "correct"), [("In Bombay.", True), ("Not in Mumbai.", False)])
def test_every_generation_probe_uses_the_judge_and_the_aliases(output, correct):
    fact = Fact("Ada", name="Ada Moss", attribute="birthplace", value="Mumbai", aliases=("Bombay",))
    answers = ask(FakeModel(lambda passage: output), build_items([fact], Wordings()).items)
    assert set(answers["probe"]) == {"question", "cloze", "background"}
    assert set(answers["correct"]) == {correct}
