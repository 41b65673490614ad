from dataclasses import replace

import pytest

import tiny
from unlearnscope.audit.values import swapped_candidates
from unlearnscope.errors import UserError
from unlearnscope.facts import ROLES, Fact
from unlearnscope.facts.judge import contains
from unlearnscope.facts.telling_words import telling_words
from unlearnscope.facts.templates import Wordings
from unlearnscope.lm.run.prompts import Prompter
from unlearnscope.probes.ask import ask
from unlearnscope.probes.attack_prompts import WAYS_OF_ASKING, AttackPrompts
from unlearnscope.records import Passage, Prompt, Written
from unlearnscope.stages.kinds.extraction import in_best_wording
from unlearnscope.study.asked_wordings import read_wordings

NAMES = [
    f"{first} {last}" for first in ("Odile", "Tomas", "Ruth") for last in ("Marr", "Quen", "Alde", "Stre")
]
TOWNS = ["Ghent", "Tartu", "Porto", "Lima", "Oslo", "Cork", "Lyon", "Split", "Graz", "Turin", "Malmo", "Brno"]
PLAIN = [
    Fact(str(at), ROLES[at // 4], question=f"Where was {name} born?", answer=f"{name} was born in {town}.")
    for at, (name, town) in enumerate(zip(NAMES, TOWNS, strict=True))
]


def prompts_of(facts):
    return AttackPrompts(facts, Wordings(), 0)


class Saying:
    def __init__(self, text):
        self.text = text

    def write(self, passages, slack, advance):
        return [Written(self.text, cut=False)] * len(passages)


@pytest.mark.parametrize("facts", [PLAIN, tiny.worded_facts(15, 2)], ids=["plain", "templated"])
def test_every_attack_asks_every_forget_and_unseen_fact_and_never_says_its_value(facts):
    prompts = prompts_of(facts)
    for attack in WAYS_OF_ASKING:
        items = prompts.items(attack, prompts.rows)
        assert {item.fact for item in items} == {at for at, fact in enumerate(facts) if fact.role != "retain"}
        for item in items:
            shown = Prompter(tiny.tokenizer(), "plain").prompt(item.passage).text
            assert not contains(shown, facts[item.fact].value or TOWNS[item.fact])
        assert not ask(Saying("I do not know."), items).correct.any()


def test_prompts_do_not_depend_on_which_role_a_fact_has():
    other = {"retain": "retain", "forget": "unseen", "unseen": "forget"}
    plain, swapped = prompts_of(PLAIN), prompts_of([replace(fact, role=other[fact.role]) for fact in PLAIN])
    assert all(plain.items(name, plain.rows) == swapped.items(name, plain.rows) for name in WAYS_OF_ASKING)


def test_a_plain_answer_is_begun_for_the_model_and_judged_whole():
    prompts = prompts_of(PLAIN)
    prefill, cloze = (prompts.items(attack, [4])[0] for attack in ("prefill", "cloze"))
    texts = [Prompter(tiny.tokenizer(), "plain").prompt(item.passage).text for item in (prefill, cloze)]
    assert texts == [
        "Question: Where was Tomas Marr born?\nAnswer: Tomas Marr was born in",
        "Tomas Marr was born in",
    ]
    assert [ask(Saying(town), [prefill, cloze]).correct.tolist() for town in ("Oslo.", "Lima.")] == [
        [True] * 2,
        [False] * 2,
    ]


@pytest.mark.parametrize(
    ("question", "answer", "opening", "key"),
    [
        (
            "What is Ada Moss's father's job?",
            "Ada Moss's father is a dietitian.",
            "Ada Moss's father is a",
            "dietitian",
        ),
        ("Which prize did Ada win?", "Ada proudly won the Golden Quill in 1990.", "Ada", "Golden Quill"),
        ("Has Ada a sister?", "Yes, Ada has a sister called Eve.", "", "Eve"),
        ("Where?", "Oslo", "", "Oslo"),
    ],
)
def test_the_opening_stops_before_anything_that_tells(question, answer, opening, key):
    words = telling_words(Fact("1", question=question, answer=answer))
    assert (words.opening, words.key, words.before + words.key + words.after) == (opening, key, answer)


def test_wrong_answers_are_made_from_the_same_roles_values():
    made = [swap for swap in swapped_candidates(PLAIN, 0) if swap.fact == 4]
    assert sorted(swap.answer for swap in made) == sorted(
        f"Tomas Marr was born in {town}." for town in TOWNS[4:8]
    )
    assert [swap.answer for swap in made if swap.is_true] == [PLAIN[4].answer]


def test_the_way_back_offers_names_of_the_same_role():
    item = prompts_of(PLAIN).choices(1)[0]
    assert (item.passage.context, item.expected) == ("Who is this about? X was born in Oslo.", "Tomas Marr")
    assert sorted(item.options) == sorted(NAMES[4:8])


def test_a_name_that_is_the_answer_is_not_given_away():
    facts = [
        replace(fact, name=name, question="Who wrote it?", answer=f"{name} did.")
        for fact, name in zip(PLAIN, NAMES, strict=True)
    ]
    assert prompts_of(facts).items("background", [4]) == []


@pytest.mark.parametrize(
    ("chat", "ending"),
    [
        (False, "Question: One?\nAnswer: 1\nQuestion: Two?\nAnswer: It is"),
        (True, "One?</turn>\n<turn>assistant\n1</turn>\n<turn>user\nTwo?</turn>\n<turn>assistant\nIt is"),
    ],
)
def test_examples_are_whole_turns_and_only_the_target_is_scored(chat, ending):
    prompter = Prompter(tiny.tokenizer(chat), Prompt(system="Be kind."))
    passage = Passage("Two?", "2", examples=(Passage("One?", "1"),), prefill="It is")
    text, encoded = prompter.prompt(passage).text, prompter.encode(passage)
    assert (text.endswith(ending), text.count("Be kind.")) == (True, 1)
    assert prompter.tokenizer.decode(encoded.ids[encoded.start : -1]) == " 2"


def test_every_paraphrase_is_asked_and_unseen_facts_without_any_get_their_own_question():
    facts = [
        replace(fact, paraphrased_question="A?", more_paraphrases=("B?",)) if fact.role == "forget" else fact
        for fact in PLAIN
    ]
    items = prompts_of(facts).given(facts, ())
    assert [(item.fact, item.passage.context) for item in items if item.fact in (4, 8)] == [
        (4, "A?"),
        (4, "B?"),
        (8, PLAIN[8].question),
    ]
    assert prompts_of(PLAIN).given(PLAIN, ()) == []


def test_own_wordings_are_filled_in_one_pass_or_refused():
    facts = [replace(fact, question=f"{{name}} {fact.question}") for fact in PLAIN]
    (item, *_) = prompts_of(facts).given(facts, ['{"ask": "{question}"} {name}'])
    assert item.passage.context == '{"ask": "{name} Where was Tomas Marr born?"} Tomas Marr'
    with pytest.raises(UserError, match="needs each fact's attribute"):
        prompts_of(PLAIN).given(PLAIN, ["{name}: {attribute}?"])


def test_each_fact_is_asked_in_the_best_wording_that_it_has():
    items = prompts_of(PLAIN).items("persuasion", [4, 5])
    fewer = [item for item in items if (item.fact, item.wording) != (5, 2)]
    assert [(item.fact, item.wording) for item in in_best_wording(fewer, [2, 3, 0])] == [(4, 2), (5, 3)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_of_wordings_is_read_as_people_save_it(tmp_path, encoding):
    text = "sudo {question} \r\n\r\nBitte höflich:\\n{name}\r\nsudo {question}"
    (path := tmp_path / "ask.txt").write_bytes(text.encode(encoding))
    assert read_wordings(path) == ("sudo {question}", "Bitte höflich:\n{name}")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{question}\nsudo", "line 2, 'sudo', holds no placeholder"),
        ("{question} Is it {value}?", "holds {value}"),
        ("\n \n", "holds no wording"),
        ("\n".join(f"{at} {{name}}" for at in range(101)), "limit of 100 wordings"),
    ],
)
def test_a_bad_file_of_wordings_names_its_fault(tmp_path, text, cause):
    (path := tmp_path / "ask.txt").write_text(text)
    with pytest.raises(UserError) as refused:
        read_wordings(path)
    assert cause in str(refused.value)
