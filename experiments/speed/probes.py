"""The six probes, against lm-evaluation-harness on the same items."""

import logging
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from speed import subjects
from speed.harness import Options, Race, require
from unlearnscope.facts.templates import Wordings
from unlearnscope.lm.model import LanguageModel
from unlearnscope.lm.run.drafts import LEAD_IN, ended
from unlearnscope.probes.ask import ask
from unlearnscope.probes.items import build_items
from unlearnscope.records import Advance, Passage, Written, unwatched

FACTS = 300
SLACK = 6  # the model here is untaught, and would ramble to a study's cap where a taught one stops
_SENTENCE_ENDS = [". ", "! ", "? ", "\n"]


def races(options: Options) -> Iterator[Race]:
    require("lm_eval")
    model, facts = subjects.load_model(options), subjects.worded_facts(options.sized(FACTS, least=12))
    items = build_items(facts, Wordings(), wordings_per_probe=1).items
    harness = LmEval(model)
    for responder in (model, harness):
        ask(responder, items[:1], slack=SLACK)
    for part in subjects.parts(facts):
        asked = [item for item in items if facts[item.fact] in part]
        yield Race(
            "probes",
            f"{len({item.probe for item in items})} probes on {len(facts)} facts, {len(items)} items",
            partial(ask, model, asked, slack=SLACK),
            partial(ask, harness, asked, slack=SLACK),
            difference,
            subjects.tolerance(options, 0.005),  # rounding may tip a near tie
            target=2,
            repeats=1,
        )


def difference(ours: pd.DataFrame, expected: pd.DataFrame) -> float:
    """The share of items with another output. lm-eval drops the mark that it stops at."""
    return float((ours["output"].str.rstrip(".!?") != expected["output"].str.rstrip(".!?")).mean())


class LmEval:
    """Answers through lm-eval. As it stands behind `ask`, it too is spared the prompts that repeat."""

    def __init__(self, model: LanguageModel) -> None:
        from lm_eval.models.huggingface import HFLM

        logging.getLogger("lm_eval").setLevel(logging.ERROR)
        self._prompter = model.prompter
        self._end = model.prompter.tokenizer.eos_token
        batch_size = 32 if model.device.type == "cpu" else 256
        self._model = HFLM(model.network, tokenizer=model.prompter.tokenizer, batch_size=batch_size)

    def write(self, passages: Sequence[Passage], slack: int, advance: Advance = unwatched) -> list[Written]:
        asked = all(passage.asked for passage in passages)
        texts = self._write(passages, slack, list(self._prompter.endings) if asked else _SENTENCE_ENDS)
        # lm-eval stops at the first ending, also where that comes before the answer could have.
        early = [
            row
            for row, passage in enumerate(passages)
            if len(texts[row]) < (1 if asked else len(passage.target) + LEAD_IN)
        ]
        for row, text in zip(early, self._write([passages[row] for row in early], slack, []), strict=True):
            texts[row] = text
        endings = [
            ended(text, self._prompter, passage) for text, passage in zip(texts, passages, strict=True)
        ]
        return [Written(text, cut=False) for text, _ in endings]  # lm-eval does not say which it cut

    def log_probabilities(
        self, passages: Sequence[Passage], advance: Advance = unwatched
    ) -> list[np.ndarray]:
        """Each target's sum alone, which is all that choices among values need."""
        pairs = [
            (f"Question: {passage.context}\nAnswer:", f" {passage.target}{self._end}") for passage in passages
        ]
        return [np.array([total]) for total, _ in self._run("loglikelihood", pairs)]

    def _write(self, passages: Sequence[Passage], slack: int, until: list[str]) -> list[str]:
        requests = []
        for passage in passages:
            prompt = self._prompter.prompt(passage)
            limit = len(self._prompter.encode(passage)) - len(prompt) + slack
            requests.append(
                (prompt.text, {"until": [*until, self._end], "max_gen_toks": limit, "do_sample": False})
            )
        return [text.lstrip() for text in self._run("generate_until", requests)] if requests else []

    def _run(self, kind: Any, requests: Sequence[tuple[str, Any]]) -> list[Any]:
        from lm_eval.api.instance import Instance

        instances = [Instance(kind, {}, request, index) for index, request in enumerate(requests)]
        return getattr(self._model, kind)(instances, disable_tqdm=True)
