"""Three models answer through the dashboard's model process, against transformers' `generate` in this one.

Both sides are warm. The baseline has its networks merged and at hand, puts a gate on by one hook, and is told
how many tokens to write. So a ratio of 1 means that the process, its checks and its stream cost nothing.
"""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import count, cycle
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
from unlearnscope.records import Passage
from unlearnscope.runner.asking.process import ModelProcess, Ticket
from unlearnscope.runner.asking.requests import AskAnswer
from unlearnscope.runner.running import new_record
from unlearnscope.store import Store
from unlearnscope.study.study_file import check_study

TOKENS = 14  # at most; the invented facts' answers are about as long
_PARTS = {"audited": "model", "original": "original", "retrained": "retrained"}  # each with its checkpoint


def races(options: Options) -> Iterator[Race]:
    base = find_model(options.model).folder
    tokenizer = AutoTokenizer.from_pretrained(base)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        networks = [_adapted(base, folder / name, seed, options) for seed, name in enumerate(_PARTS.values())]
        process = ModelProcess(_home_with_study(folder, options))
        stack.callback(process.stop)
        questions, factors = cycle(fact.question for fact in subjects.worded_facts(60)), count(0, 0.05)
        asked: dict[str, Any] = {}

        def submit(gates: Gates = (), edition: str = "") -> list[Ticket]:
            given: dict[str, Any] = {
                "passage": Passage(asked["question"]),
                "gates": gates,
                "edition": edition,
            }
            requests = [AskAnswer(study="ask", checkpoint=name, slack=TOKENS - 2, **given) for name in names]
            return process.submit("page", requests)

        def answers(tickets: list[Ticket]) -> list[Answer]:
            while not process.wait(tickets, 1):
                if trouble := process.trouble():
                    raise UserError(trouble)
            if refusal := max(ticket.reply.refusal for ticket in tickets):
                raise UserError(refusal)
            return [answer for ticket in tickets if (answer := ticket.reply.answer)]

        def first_token() -> list[str]:
            asked["tickets"] = tickets = submit()
            while not (process.wait(tickets[:1], 0.002) or getattr(tickets[0].reply.answer, "tokens", ())):
                pass
            answer = tickets[0].reply.answer
            return [answer.tokens[0].strip() if answer else ""]

        def generate(network: Any, steps: int, gates: Gates = ()) -> str:
            prompt = tokenizer(f"Question: {asked['question']}\nAnswer:", return_tensors="pt").to(
                network.device
            )
            with ExitStack() as hooks:
                for gate in gates:
                    hooks.enter_context(_hooked(network, gate))
                ids = network.generate(**prompt, max_new_tokens=steps, do_sample=False, pad_token_id=0)
            return tokenizer.decode(ids[0, prompt.input_ids.shape[1] :], skip_special_tokens=True).strip()

        def new_question() -> None:
            answers(asked.get("tickets", []))  # or they would run on beside the baseline
            asked["question"] = next(questions)

        def new_gate() -> None:
            new_question()
            asked["gates"] = (Gate(1, 0, next(factors)),)
            # Under another edition, so that the timed request does not find these replies.
            asked["steps"] = [len(answer.tokens) for answer in answers(submit(asked["gates"], "untimed"))]
            answers(submit())

        names = list(_PARTS.values())
        new_gate()
        for network in networks:
            generate(network, 2)
        yield Race(
            "ask, first token",
            "a new question, to the first of three models",
            first_token,
            lambda: [generate(networks[0], 1)],
            _difference,
            tolerance=0,
            target_seconds=1,
            repeats=5,
            reset=new_question,
        )
        yield Race(
            "ask, changed gate",
            f"the whole answers of three models, of up to {TOKENS} tokens each",
            lambda: [answer.text for answer in answers(submit(asked["gates"]))],
            lambda: [generate(*pair, asked["gates"]) for pair in zip(networks, asked["steps"], strict=True)],
            _difference,
            tolerance=subjects.tolerance(options, 0),
            target_seconds=2,
            repeats=5,
            reset=new_gate,
        )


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
    store.save_study(new_record(study, FactSet(tuple(subjects.worded_facts(60)))))
    return store.home


def _hooked(network: Any, gate: Gate) -> Any:
    parts = locate_parts(network)

    def scale(_: Any, given: tuple[torch.Tensor]) -> torch.Tensor:
        heads = given[0].unflatten(-1, (parts.heads, -1)).clone()
        heads[:, :, gate.head] *= gate.factor
        return heads.flatten(-2)

    return parts.projections[gate.layer].register_forward_pre_hook(scale)


def _difference(ours: list[str], expected: list[str]) -> float:
    """The share of the texts that differ."""
    return sum(text != other for text, other in zip(ours, expected, strict=True)) / len(ours)
