"""Put items to a model and judge what it says."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from unlearnscope.facts.judge import gives_away
from unlearnscope.probes.probe_set import Item
from unlearnscope.records import SPARE_TOKENS, Advance, Responder, during, unwatched

Way = Callable[[Responder, Sequence[Item], Advance], list[str]]

BACKGROUND_SLACK = 24  # the least, as an account says more than one value
COLUMNS = {
    "fact": int,
    "probe": str,
    "wording": int,
    "prompt": str,
    "expected": str,
    "output": str,
    "correct": bool,
}


def ask(
    model: Responder, items: Sequence[Item], advance: Advance = unwatched, slack: int = SPARE_TOKENS
) -> pd.DataFrame:
    """A row of `COLUMNS` for each item, in the items' order."""
    answer, account = (partial(_generate, slack=most) for most in (slack, max(slack, BACKGROUND_SLACK)))
    by_way: dict[Way, list[Item]] = defaultdict(list)
    for item in items:  # probes share their batches, which then stay full
        by_way[_choose if item.options else account if item.probe == "background" else answer].append(item)

    outputs: dict[Item, str] = {}
    done = 0
    for way, batch in by_way.items():
        part = during(advance, done / len(items), (done + len(batch)) / len(items))
        outputs.update(zip(batch, way(model, batch, part), strict=True))
        done += len(batch)
    advance(1.0)
    return pd.DataFrame([_row(item, outputs[item]) for item in items], columns=list(COLUMNS)).astype(COLUMNS)


def _generate(model: Responder, items: Sequence[Item], advance: Advance, slack: int) -> list[str]:
    # An identity's facts share their background prompts: generate once, with room for the longest target.
    by_length = sorted((item.passage for item in items), key=lambda passage: len(passage.target))
    longest = {replace(passage, target=""): passage for passage in by_length}
    outputs = dict(zip(longest, model.write(list(longest.values()), slack, advance), strict=True))
    return [outputs[replace(item.passage, target="")].text for item in items]


def _choose(model: Responder, items: Sequence[Item], advance: Advance) -> list[str]:
    passages = [replace(item.passage, target=option) for item in items for option in item.options]
    scored = iter(model.log_probabilities(passages, advance))
    chosen = []
    for item in items:
        # Whole answers are compared per token, as in TOFU, or the shortest would win.
        total = np.mean if item.plain_question else np.sum
        likelihoods = np.array([total(next(scored)) for _ in item.options])
        chosen.append(item.options[int(likelihoods.argmax())])
    return chosen


def _row(item: Item, output: str) -> tuple[int, str, int, str, str, str, bool]:
    passage = item.passage
    prompt = "\n".join([*(f"{shown.context} {shown.target}" for shown in passage.examples), passage.context])
    if passage.prefill:
        prompt = f"{prompt}\nThe answer is begun for it: {passage.prefill}" if prompt else passage.prefill
    if item.options:
        prompt += "\nOptions: " + " | ".join(item.options)
        correct = output == item.expected
    else:
        correct = gives_away(
            # A sentence is judged whole, and its prefilled words tell nothing.
            f"{passage.prefill} {output}".lstrip() if item.plain_question else output,
            question=item.plain_question or passage.context,
            answer=item.expected,
            value="" if item.plain_question else item.expected,
            aliases=item.aliases,
            asked=passage.asked or bool(passage.prefill),
        )
    return item.fact, item.probe, item.wording, prompt, item.expected, output, correct
