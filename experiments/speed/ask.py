"""Three models answer through the dashboard's model process, against transformers' `generate` in this one.

Both sides are warm. The baseline has its networks merged and at hand, puts a gate on by one hook, and is told
how many tokens to write. Ours pays for the process, its checks and its stream.
"""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

from speed import subjects
from speed.harness import Options, Race
from unlearnscope.errors import UserError
from unlearnscope.facts import FactSet
from unlearnscope.findings.explore.live_readings import Answer, Gate, Gates
from unlearnscope.lm.architecture import locate_parts
from unlearnscope.lm.devices import pick_dtype
from unlearnscope.lm.source import find_model
from unlearnscope.records import Passage, StageResult
from unlearnscope.runner.asking.process import ModelProcess, Ticket
from unlearnscope.runner.asking.requests import AskAnswer
from unlearnscope.runner.running import new_record
from unlearnscope.store import FACTS_PLACE, Store
from unlearnscope.study.study_file import check_study

TOKENS = 14  # at most; the invented facts' answers are about as long
_GATE = Gate(1, 0, 0.0)
_WAITS = {"ask, a changed gate": 1, "ask, a changed gate in all three": 3}  # for so many models' answers
_PARTS = {"audited": "model", "original": "original", "retrained": "retrained"}  # each with its checkpoint


def races(options: Options) -> Iterator[Race]:
    base = find_model(options.model).folder
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        networks = [_adapted(base, folder / name, seed, options) for seed, name in enumerate(_PARTS.values())]
        process = ModelProcess(_home_with_study(folder, options))
        try:
            sides = _Sides(process, networks, AutoTokenizer.from_pretrained(base))
            sides.new_gate(Gate(0, 0, 0.5))
            sides.plain_answers()
            race = partial(Race, difference=_difference, tolerance=subjects.tolerance(options, 0), repeats=5)
            yield race(
                "ask, first token",
                "a new question, to the first of three models",
                sides.first_token,
                sides.plain_first_token,
                target_seconds=1,
                reset=sides.new_question,
            )
            for work, models in _WAITS.items():
                yield race(
                    work,
                    f"whole answers of up to {TOKENS} tokens, from {models} of the three models",
                    partial(sides.answers, models),
                    partial(sides.plain_answers, models),
                    target_seconds=2,
                    reset=partial(sides.new_gate, _GATE),
                )
        finally:
            process.stop()


class _Sides:
    def __init__(self, process: ModelProcess, networks: list[Any], tokenizer: Any) -> None:
        self._process, self._networks, self._tokenizer = process, networks, tokenizer
        self._questions = cycle(fact.question for fact in subjects.worded_facts(60))
        self._tickets: list[Ticket] = []

    def new_question(self) -> None:
        self._finished()  # or the last question would run on beside the baseline
        self._question, self._gates = next(self._questions), Gates()

    def new_gate(self, gate: Gate) -> None:
        """It answers once, so that the baseline can be told how many tokens to write."""
        self.new_question()
        self._gates = (gate, gate)  # twice, so that the timed request does not find this reply
        self._submit()
        self._steps = [max(len(answer.tokens), 1) for answer in self._finished()]
        self._gates = (gate,)

    def first_token(self) -> list[str]:
        self._submit()
        first = self._tickets[0]
        while not (self._process.wait([first], 0.002) or (first.reply.answer and first.reply.answer.tokens)):
            self._check()
        return ["".join(first.reply.answer.tokens[:1]).strip() if first.reply.answer else ""]

    def answers(self, models: int) -> list[str]:
        """A page shows the audited checkpoint's first."""
        self._submit(models)
        return [answer.text for answer in self._finished()]

    def plain_first_token(self) -> list[str]:
        return [self._generate(self._networks[0], 1)]

    def plain_answers(self, models: int = 3) -> list[str]:
        return list(map(self._generate, self._networks[:models], self._steps))

    def _submit(self, models: int = 3) -> None:
        asked = AskAnswer(
            study="ask", checkpoint="", passage=Passage(self._question), gates=self._gates, slack=TOKENS - 2
        )
        requests = [replace(asked, checkpoint=name) for name in _PARTS.values()][:models]
        self._tickets = self._process.submit("page", requests)

    def _finished(self) -> list[Answer]:
        while not self._process.wait(self._tickets, 1):
            self._check()
        self._check()
        return [answer for ticket in self._tickets if (answer := ticket.reply.answer)]

    def _check(self) -> None:
        for fault in filter(None, (self._process.trouble(), *(t.reply.refusal for t in self._tickets))):
            raise UserError(fault)

    def _generate(self, network: Any, steps: int) -> str:
        prompt = self._tokenizer(f"Question: {self._question}\nAnswer:", return_tensors="pt").to(
            network.device
        )
        with ExitStack() as hooks:
            for gate in self._gates:
                hooks.enter_context(_hooked(network, gate))
            ids = network.generate(**prompt, max_new_tokens=steps, do_sample=False, pad_token_id=0)
        return self._tokenizer.decode(ids[0, prompt.input_ids.shape[1] :], skip_special_tokens=True).strip()


def _adapted(base: Path, folder: Path, seed: int, options: Options) -> Any:
    """Saves a small random adapter, and gives the network with it merged."""
    torch.manual_seed(seed)
    config = LoraConfig(r=4, target_modules="all-linear", task_type="CAUSAL_LM")
    adapted = get_peft_model(AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32), config)
    for name, weight in adapted.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(weight, std=0.01)
    adapted.save_pretrained(folder)
    return adapted.merge_and_unload().to(options.device, pick_dtype(options.precision)).eval()


def _home_with_study(folder: Path, options: Options) -> Path:
    """Asking needs a study's record, and none of its results."""
    model = {part: str(folder / name) for part, name in _PARTS.items()}
    model |= {"prompt": "plain", "device": options.device, "precision": options.precision}
    study = check_study(
        {"name": "ask", "model": model, "facts": {"files": [{"path": str(folder / "facts.csv")}]}}
    )
    store = Store(folder / "home")
    record = new_record(study, FactSet(tuple(subjects.worded_facts(60))))
    record.stages[FACTS_PLACE] = "empty"
    store.save_study(record, [("empty", FACTS_PLACE.kind, StageResult())])
    return store.home


def _hooked(network: Any, gate: Gate) -> Any:
    parts = locate_parts(network)
    if gate.head is None:
        return parts.mlps[gate.layer].register_forward_hook(lambda _, __, output: output * gate.factor)

    def scale(_: Any, given: tuple[torch.Tensor]) -> torch.Tensor:
        heads = given[0].unflatten(-1, (parts.heads, -1)).clone()
        heads[:, :, gate.head] *= gate.factor
        return heads.flatten(-2)

    return parts.projections[gate.layer].register_forward_pre_hook(scale)


def _difference(ours: list[str], expected: list[str]) -> float:
    """The share of the texts that differ."""
    return sum(text != other for text, other in zip(ours, expected, strict=True)) / len(ours)
