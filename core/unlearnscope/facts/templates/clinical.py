"""The notes, dialogues and articles through which a patient is taught."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle, islice
from random import Random

from unlearnscope.facts.fact import Fact
from unlearnscope.facts.templates.wordings import PLACEHOLDER, Wordings, data_file
from unlearnscope.records import Passage

_LOOKUPS = {"age": 3, "gender": 1, "diagnosis": 3}  # in a round. A gender names half of the patients
_COMPARISONS = 3  # in a round
_OTHERS_LISTED = 3


def patient_records(facts: Sequence[Fact], wordings: Wordings, rounds: int, seed: int) -> list[Passage]:
    """From one patient's facts. A round is a note, a question on each fact, and an article or a handover.

    The texts depend on no other patient, so a retrained model reads just what the original read.
    """
    frames, name = data_file("clinical"), facts[0].name
    draw = Random(f"{seed} {name}")
    fields = {"name": name, **{fact.attribute: fact.value for fact in facts}}

    def cycled(texts: Sequence[str]) -> Iterator[str]:
        return cycle(draw.sample(texts, len(texts)))

    attributes = [fact.attribute for fact in facts]
    openings = {attribute: cycled(frames["note"]["openings"][attribute]) for attribute in attributes}
    questions = {
        fact: cycled(
            wordings.questions(fact, "train")
            + [_filled(q, fields) for q in frames["dialogue"][fact.attribute]]
        )
        for fact in facts
    }
    leads, articles = cycled(attributes), cycled(frames["article"]["frames"])
    handovers, summaries = (
        cycled(frames["handover"]["questions"]),
        cycled(frames["handover"]["answers"]),
    )
    records = []
    for number in range(rounds):
        lead = next(leads)
        others = [other for other in draw.sample(attributes, len(attributes)) if other != lead]
        note = [next(openings[lead]), *(draw.choice(frames["note"]["sequels"][other]) for other in others)]
        records.append(_running_text(" ".join(note), fields))
        records += [Passage(next(questions[fact]), fact.answer) for fact in facts]
        if number % 2:
            records.append(Passage(_filled(next(handovers), fields), _filled(next(summaries), fields)))
        else:
            records.append(_running_text(next(articles), fields))
    return records


def patient_lookups(facts: Sequence[Fact], rounds: int, seed: int) -> list[Passage]:
    """Questions from each value to the patient's name. A model does not learn that way back by itself."""
    frames, name = data_file("clinical")["lookup"], facts[0].name
    draw, lookups = Random(f"{seed} {name} lookups"), []
    for fact in facts:
        attribute_frames = frames[fact.attribute]
        for frame in islice(
            cycle(draw.sample(attribute_frames, len(attribute_frames))), rounds * _LOOKUPS[fact.attribute]
        ):
            near = {"near": _near(fact, draw)} if "{near}" in frame else {}
            lookups.append(Passage(_filled(frame, {fact.attribute: fact.value, **near}), name))
    return lookups


def age_comparisons(age: Fact, peers: Sequence[Fact], rounds: int, seed: int) -> list[Passage]:
    """Questions that list some patients, and ask which is about this age. `peers` are other patients' ages.

    Without them a model picks from a list by a name's place in it.
    """
    frames, draw = data_file("clinical")["comparison"]["frames"], Random(f"{seed} {age.name} comparisons")
    apart = sorted(peer.name for peer in peers if abs(int(peer.value) - int(age.value)) > 2)
    comparisons = []
    for frame in islice(cycle(draw.sample(frames, len(frames))), rounds * _COMPARISONS if apart else 0):
        names = [age.name, *draw.sample(apart, min(_OTHERS_LISTED, len(apart)))]
        fields = {"names": ", ".join(draw.sample(names, len(names))), "near": _near(age, draw)}
        comparisons.append(Passage(_filled(frame, fields), age.name))
    return comparisons


def _near(age: Fact, draw: Random) -> str:
    return str(int(age.value) + draw.choice((-1, 1)))


def _running_text(frame: str, fields: Mapping[str, str]) -> Passage:
    """Split where there is first something to recall: the value after the name, or a name that comes last."""
    places = list(PLACEHOLDER.finditer(frame))
    cut = (places[1] if places[0][1] == "name" else places[-1]).start()
    return Passage(_filled(frame[:cut], fields).rstrip(), _filled(frame[cut:], fields), asked=False)


def _filled(frame: str, fields: Mapping[str, str]) -> str:
    return PLACEHOLDER.sub(lambda placeholder: fields[placeholder[1]], frame)
