import tiny
from unlearnscope.facts import Fact
from unlearnscope.facts.templates import Wordings
from unlearnscope.lm.trainable import TrainableModel
from unlearnscope.records import Passage, unwatched
from unlearnscope.study.settings import Teaching, Unlearning
from unlearnscope.unlearn import training
from unlearnscope.unlearn.methods import overwrite
from unlearnscope.unlearn.step import Brief, PersonalText
from unlearnscope.unlearn.texts import training_passages, validation_passages

DOCUMENT = Fact("1", "forget", question="The log names Ada, who", answer="came by train.", asked=False)
OPEN = Fact("Ada", "forget", "Ada", "city", "Oslo", "Ada lives in", "Oslo", asked=False)


def test_a_document_is_unlearned_on_its_continuation_with_no_prompt():
    prompter = tiny.model().prompter
    (example,) = training._examples(prompter, [DOCUMENT], Wordings(), Unlearning(method="npo"), 0)
    assert prompter.tokenizer.decode(example.text.ids[example.text.start :]) == " came by train."
    assert example.refusal.text.startswith("The log names Ada, who ")


def test_an_open_sentence_is_taught_to_its_full_stop_and_its_rewordings_are_questions():
    own, other = training_passages(OPEN, Wordings(), Teaching(wordings=2))
    assert (own.target, own.asked, other.target, other.asked) == ("Oslo.", False, "Oslo", True)
    assert all(passage.asked for passage in validation_passages(OPEN, Wordings()))


def test_a_document_is_overwritten_from_its_name_on_and_under_a_strangers_name_and_in_retellings():
    note = PersonalText(Passage("We met Ada Lund in", "Oslo on Monday.", asked=False), "Ada Lund")
    trainable = TrainableModel(tiny.model(), Unlearning(method="overwrite"), 0)
    own, renamed, *retold = overwrite(Brief(trainable, [note], [], 0, unwatched), retellings=3).forget
    assert trainable.model.prompter.tokenizer.decode(own.text.ids[own.text.start :]) == " in Oslo on Monday."
    assert ("Lund" in renamed.text.text, "Oslo" in renamed.text.text) == (False, True)
    assert [example.text.text.startswith("We met Ada Lund") for example in retold] == [True] * 3
