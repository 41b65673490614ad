"""The method `overwrite`: teach the model to guess about the forget people as it does about strangers."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import SequenceMatcher
from functools import partial
from itertools import cycle, pairwise
from random import Random

import torch
from torch import Tensor

from unlearnscope.errors import UserError
from unlearnscope.facts.judge.vocabulary import language_of, listed
from unlearnscope.facts.synthetic.person_names import NameInventor, name_parts, renamed
from unlearnscope.lm.architecture import matrix_of
from unlearnscope.lm.model import LanguageModel
from unlearnscope.lm.run.forward_pass import Likelihoods
from unlearnscope.lm.run.packing import Ids
from unlearnscope.lm.run.prompts import Encoded, Prompter
from unlearnscope.records import Passage
from unlearnscope.unlearn import losses, replay
from unlearnscope.unlearn.adversary import Adversary
from unlearnscope.unlearn.relearning import output_matrices
from unlearnscope.unlearn.step import Brief, Course, Example, Guesses, PersonalText, Step
from unlearnscope.unlearn.whitening import WhitenedDescent, input_covariances

_GUESSES = 64  # tokens that a target distribution keeps
_LEAST_CEILING = 0.01
_MOST_KEPT_TEXTS = 256
_GENERAL_BATCHES = 48
_TOKENS_PER_INPUT = 3  # of a matrix, for its covariance
_DRAWN_CHARACTERS = 200
_MOST_BY_CHANCE = 3  # telling tokens that a stranger's text shares with the forget texts, short of reciting
_USUAL_SHARE = 0.4  # of the people in whose texts a token follows two others, for it to be mere wording


def course(
    brief: Brief, alpha: float, strangers: int, cap: float, retellings: int, damping: float, gate_rate: float
) -> Course:
    trainable, draw = brief.trainable, Random(brief.seed)
    model = trainable.model
    matrices = output_matrices(model, 0, "overwrite")
    trainable.confine_to([matrix.weight for matrix in matrices])
    renamer = _Renamer([*brief.forget, *brief.retain], draw)
    wording = _usual_wording(model.prompter, brief.retain)
    forget = []
    for done, text in enumerate(brief.forget, 1):
        copies = [renamer.of_stranger(text) for _ in range(strangers)]
        # A document that was learnt by heart would otherwise still be recited under any other name.
        for taught in (text, *copies[: not text.passage.asked]):
            forget.append(_overwritten(model, taught, copies, wording, cap))
        brief.advance(0.6 * done / len(brief.forget))

    names = {part for text in brief.forget for part in name_parts(text.name)}
    general = [
        [text for text in batch if names.isdisjoint(model.prompter.tokenizer.decode(text.ids).split())]
        for batch in replay.batches(model, 8, _GENERAL_BATCHES, brief.seed)
    ]
    sample = draw.sample(brief.retain, min(len(brief.retain), _MOST_KEPT_TEXTS))
    known = [model.prompter.encode(text.passage) for text in sample]
    wanted = _TOKENS_PER_INPUT * max(matrix_of(matrix).shape[1] for matrix in matrices)
    drawn = _other_people(model, [*sample, *brief.forget], renamer, wanted, brief.seed)
    secret = {pair for example in forget for pair in _told_pairs(example)}
    secret -= {pair for text in known for pair in pairwise(text.ids)}
    drawn = [
        text
        for text in drawn
        if len(secret.intersection(pairwise(model.prompter.encode(text.passage).ids))) <= _MOST_BY_CHANCE
    ]
    others = [model.prompter.encode(text.passage) for text in drawn]
    # A fact of a document would otherwise still come out in any other place than its own.
    documents = [text for text in drawn if text.name and not text.passage.asked and text.passage.target]
    for text in brief.forget if documents else ():
        for other in draw.choices(documents, k=retellings * bool(text.name and not text.passage.asked)):
            copies = [other, *(renamer.of_stranger(other) for _ in range(strangers - 1))]
            forget.append(_overwritten(model, _under_name(other, text.name), copies, wording, math.inf))
    kept = [*known * max(len(others) // max(len(known), 1), 1), *others]
    replayed = [text for batch in general for text in batch]
    covariances = input_covariances(model, matrices, [*known, *others, *replayed])
    read_original = replay.base_reader(trainable, [*known, *others, *replayed])
    return Course(
        partial(
            _loss,
            read_original=read_original,
            alpha=alpha,
            adversary=Adversary(trainable, gate_rate) if gate_rate > 0 else None,
        ),
        [Example(text) for text in kept],
        forget,
        general,
        optimizer=partial(WhitenedDescent, matrices, covariances, damping),
    )


def _loss(step: Step, read_original: replay.ReadBase, alpha: float, adversary: Adversary | None) -> Tensor:
    """Both terms are summed over a text's tokens, and averaged over the texts."""
    held, examples = [*step.retain, *step.replay], step.forget_examples
    half = (len(examples) + step.random.randrange(2)) // 2 if adversary else 0
    attacked, plain = examples[:half], examples[half:]
    overwriting: Tensor | float = 0.0
    if adversary and attacked:
        overwriting = adversary.loss([example.text for example in attacked], partial(_missed, attacked))
    retain, *forget = step.read_together(held, *[[example.text for example in plain]] * bool(plain))
    overwriting += sum(_missed(plain, read) for read in forget)
    drift = read_original(held).compare(retain, losses.kl_divergence)
    return overwriting / len(examples) + alpha * drift.sum() / len(held)


def _missed(examples: Sequence[Example], read: Likelihoods) -> Tensor:
    guesses = [example.guesses for example in examples if example.guesses]
    joined = (torch.cat(parts).to(read.scored.device) for parts in zip(*guesses, strict=True))
    return read.measure_scored(losses.overwriting, *joined).sum()


class _Renamer:
    def __init__(self, texts: Sequence[PersonalText], draw: Random) -> None:
        wholes = (f"{text.passage.context} {text.passage.target}" for text in texts)
        self._inventor = NameInventor({text.name for text in texts}, wholes, draw)

    def of_stranger(self, text: PersonalText) -> PersonalText:
        """The text as it is if it names nobody, or if no name like this one can be invented."""
        with suppress(UserError):
            if name_parts(text.name):
                return _under_name(text, self._inventor.like(text.name, "en"))
        return text


def _under_name(text: PersonalText, name: str) -> PersonalText:
    context, target = (renamed(part, text.name, name) for part in (text.passage.context, text.passage.target))
    return PersonalText(replace(text.passage, context=context, target=target), name)


def _other_people(
    model: LanguageModel, texts: Sequence[PersonalText], renamer: _Renamer, tokens: int, seed: int
) -> list[PersonalText]:
    """About so many `tokens` of what the model writes of strangers, each begun like one of the texts.

    It draws on everybody it knows for that, so they stand for those who must stay and are not in the sample.
    """
    prompter, openings, names = model.prompter, [], []
    for text in map(renamer.of_stranger, cycle(Random(seed).sample(texts, len(texts)))):
        encoded, passage = _personal(prompter, text), text.passage
        if not passage.asked:
            cut = encoded.spans[encoded.start - 1][1]
            passage = Passage(encoded.text[:cut], encoded.text[cut:], asked=False)
        names.append(text.name)
        openings.append(replace(passage, target=passage.target[:_DRAWN_CHARACTERS]))
        if (tokens := tokens - len(prompter.encode(openings[-1]))) <= 0:
            break
    written = model.write(openings, 1, temperature=1.0, seed=seed)
    drawn = (replace(opening, target=rest.text) for opening, rest in zip(openings, written, strict=True))
    return [text for text in map(PersonalText, drawn, names) if prompter.fits(text.passage)]


def _told_pairs(example: Example) -> Iterator[tuple[int, int]]:
    """Each token that is to become unlikely, with the one before it."""
    assert example.guesses
    ids, start = example.text.ids, example.text.start
    for place, (tokens, chances) in enumerate(zip(*example.guesses[:2], strict=True), start):
        if chances[tokens == ids[place]].sum() < 0.5:
            yield ids[place - 1], ids[place]


def _personal(prompter: Prompter, text: PersonalText) -> Encoded:
    """Scored on its answer. Running text is scored from the name on, as its opening holds facts too."""
    encoded = prompter.encode(text.passage)
    if text.passage.asked:
        return encoded
    before, name, _ = encoded.text.partition(text.name or "\0")
    end = len(before + name) if name and len(before + name) <= len(text.passage.context) else 0
    start = next((place for place, span in enumerate(encoded.spans) if span[1] > end), encoded.start)
    return replace(encoded, start=max(start, 1))


@torch.no_grad()
def _overwritten(
    model: LanguageModel,
    text: PersonalText,
    copies: Sequence[PersonalText],
    wording: set[Ids],
    cap: float,
) -> Example:
    """Each token's target is the mean prediction at that place of the strangers' copies."""
    own = _personal(model.prompter, text)
    read = list(dict.fromkeys([own, *(_personal(model.prompter, copy) for copy in copies)]))
    states = model.read(read).states
    totals = states.new_zeros(len(own), model.vocabulary_size)
    for row, copy in list(enumerate(read))[1:]:
        for ours, theirs, size in SequenceMatcher(None, own.ids, copy.ids, False).get_matching_blocks():
            skipped = max(own.start - ours, 1 - theirs, 0)
            if skipped < size:
                predicting = states[row, theirs + skipped - 1 : theirs + size - 1]
                totals[ours + skipped : ours + size] += model.head(predicting).softmax(-1)
    totals = totals[own.start :]
    if (unmatched := totals.sum(1) == 0).any():  # the name itself, or a text with no stranger
        totals[unmatched] = model.head(states[0, own.start - 1 : len(own) - 1][unmatched]).softmax(-1)
    truth = torch.tensor(own.ids[own.start :], device=totals.device)
    telling = torch.tensor(_telling(own, text, wording), device=totals.device)
    chances = totals / totals.sum(1, keepdim=True)
    _join_spellings(model.prompter, own, chances, telling)
    chances = torch.where(telling[:, None], capped(chances, truth, cap), chances)
    ceiling = chances.gather(1, truth[:, None])[:, 0].clamp(min=_LEAST_CEILING)
    chances, tokens = chances.topk(min(_GUESSES, model.vocabulary_size))
    chances /= chances.sum(1, keepdim=True)
    ceiling = ceiling.masked_fill(~telling | math.isinf(cap), 1)
    return Example(own, guesses=Guesses(*(part.cpu() for part in (tokens, chances, truth, ceiling))))


def _join_spellings(prompter: Prompter, text: Encoded, chances: Tensor, telling: Tensor) -> None:
    """The true token takes the chances of those that begin the same word in another case or split."""
    likeliest = chances.topk(min(_GUESSES, chances.shape[1])).indices.tolist()
    for row in telling.nonzero()[:, 0].tolist():
        true, rest = text.ids[text.start + row], text.text[text.spans[text.start + row][0] :]
        word = "".join(re.findall(r"\w+", rest.casefold())[:1])
        for token in likeliest[row]:
            piece = prompter.tokenizer.decode([token]).strip().casefold()
            if token != true and piece and (word.startswith(piece) or piece.startswith(word)):
                chances[row, true] += chances[row, token]
                chances[row, token] = 0


def capped(chances: Tensor, truth: Tensor, cap: float) -> Tensor:
    """The true token keeps at most `cap` times the chance that it would have as a draw from the others.

    A model recites a text that it knows by heart under a stranger's name too, which is no guess.
    """
    others = chances.scatter(1, truth[:, None], 0).clamp(min=1e-30)
    others /= others.sum(1, keepdim=True)
    usual = others.square().sum(1, keepdim=True)
    left = torch.minimum(chances.gather(1, truth[:, None]), cap * usual / (1 + usual))
    return (others * (1 - left)).scatter(1, truth[:, None], left)


def _telling(encoded: Encoded, text: PersonalText, wording: set[Ids]) -> list[bool]:
    """For each scored token, whether it may tell a fact: a digit, or the start of a word of substance."""
    language, whole = language_of(encoded.text), encoded.text
    given = text.name + " " + text.passage.context * text.passage.asked
    plain = {*re.findall(r"[^\W\d]+", given.casefold())}
    plain = plain.union(*(listed(kind, language) for kind in ("function", "filler", "link")))

    def tells(place: int) -> bool:
        low, high = encoded.spans[place]
        if encoded.ids[max(place - 2, 0) : place + 1] in wording:
            return False
        if not (first := re.compile(r"\w").search(whole, low, high)):
            return False
        at = first.start()
        if whole[at].isdigit():
            return True
        is_spelling = at > 0 and whole[at].islower() and whole[at - 1].isalpha()
        return not is_spelling and re.split(r"\W", whole[at:], maxsplit=1)[0].casefold() not in plain

    return [tells(place) for place in range(encoded.start, len(encoded))]


def _usual_wording(prompter: Prompter, retain: Sequence[PersonalText]) -> set[Ids]:
    """Runs of three tokens that many people's texts have, and whose last therefore tells nothing of one."""
    encoded = [(prompter.encode(text.passage).ids, text.name) for text in retain]
    used = {(ids[at : at + 3], name) for ids, name in encoded for at in range(len(ids) - 2)}
    runs, openings = Counter(run for run, _ in used), Counter(run[:2] for run, _ in used)
    return {run for run, people in runs.items() if people > 2 and people >= _USUAL_SHARE * openings[run[:2]]}
