"""What a study would ask its models, and its time and memory. No weight is fetched or read.

python -m unlearnscope.runner.forecast HOME < study.json
"""

import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

from unlearnscope.errors import UserError
from unlearnscope.facts import Fact
from unlearnscope.lm.source import ModelSource, find_outline
from unlearnscope.probes import prompt_search
from unlearnscope.records import Passage
from unlearnscope.runner.plan import plan
from unlearnscope.runner.running import checked_facts, within_context
from unlearnscope.stages import memory_needs, prompt, screening
from unlearnscope.stages.facts import facts_stage
from unlearnscope.stages.fingerprints import noted_fingerprint
from unlearnscope.stages.results import StudyResults
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import Task
from unlearnscope.store import WHOLE_STUDY, Store, StudyRecord
from unlearnscope.study.checkpoints import Part
from unlearnscope.study.settings import Settings, Study

# Work is counted in the operations of a large matrix product that takes as long. These figures are from one
# audit of SmolLM2-135M-Instruct on a CPU; benchmarks/forecast.py compares the result with other runs.
_PER_PARAMETER = 3.4  # for a unit of a task's cost
_PER_PARAMETER_WRITING = 6.1  # the same, where the model writes a token at a time
_PER_FIT = 9e8  # for a unit of a classifier's cost
_TO_START = 9e11  # the imports, and the findings
_WRITING = ("prompt", "screening", "answers", "probes", "extraction", "recovery")
_PACE_SECONDS = 0.5

Clock = Callable[[], float]


class Forecast(Settings):
    prompt: str = ""  # for one fact, as the model gets it
    searched: bool = False  # other prompts will be tried too, and the best is used
    seconds: float = 0
    stages: int = 0
    cached: int = 0  # of those; they take no time
    memory_bytes: int = 0  # at the peak, with nothing for Python and the libraries
    device: str = ""
    device_bytes: int = 0
    refusal: str = ""  # why the run would not start
    notes: tuple[str, ...] = ()  # on the facts


def forecast(store: Store, study: Study, clock: Clock = time.perf_counter) -> Forecast:
    found = checked_facts(study)
    origin = {"prompt": {"format": asdict(prompt.given_prompt(study, found))}}
    record = StudyRecord(study.name, study.model_dump(mode="json"), origin, {})
    lenders = study.all_checkpoints.playing(Part.ORIGINAL, Part.BASE, Part.UNLEARNED)
    names = [one.given for one in lenders if one.given]
    sources = {one.given: find_outline(one.given, names) for one in study.all_checkpoints if one.given}
    given = {name: (one, _fingerprint(name, one, store)) for name, one in sources.items()}
    run, known = RunningStudy(StudyResults(store, record), given), set(store.kinds())

    def is_cached(task: Task) -> bool:
        with suppress(UserError):  # it rests on a stage that has yet to be computed
            if (stage := task.make()).key in known and stage.is_intact():
                run.results.enter(task.checkpoint, stage.slot or task.slot, stage.key)
                return True
        return False

    facts: Sequence[Fact] = (found := within_context(run, found)).facts
    first, searched = [], False  # the tasks that come before the plan, and are not cached
    if lead := prompt.trained_elsewhere(study):
        if is_cached(task := prompt.prompt_task(run, lead, facts)):
            origin["prompt"]["format"] = run.results.read(prompt.PROMPT, lead).format
        else:
            sample = prompt_search.sample(facts) if study.model.prompt == "auto" else []
            searched = bool(sample) and not study.model.prompt_template
            first.append((task, searched * len(prompt_search.TEMPLATES) * _tokens(sample)))
    if wanted := study.facts.known:
        identities: Sequence[str] = [fact.identity for fact in facts]
        if is_cached(task := screening.screening_task(run, facts)):
            identities = run.results.read(screening.SCREENING, task.checkpoint).known
        else:
            first.append((task, _tokens(facts)))
        found = screening.known_facts(facts, identities, wanted.identities, study.audit.folds)
    run.results.facts = facts = found.facts
    record.stages[WHOLE_STUDY, "facts"] = facts_stage(found).key
    *tasks, findings = plan(run)
    left = first + [(task, task.cost) for task in tasks if not is_cached(task)]
    cached = len(tasks) + len(first) - len(left)
    left += [(findings, findings.cost)] * bool(left)
    asked = memory_needs.given_ancestor(study.all_checkpoints.named(lead or study.checkpoints[0]))
    return Forecast(
        prompt=_prompt_text(run, asked.name, max(facts, key=lambda fact: fact.asked)),
        searched=searched,
        seconds=_seconds(run, left, clock),
        stages=cached + len(left),
        cached=cached,
        notes=found.notes,
        **_memory(run),
    )


def pace(clock: Clock, device: str, precision: str = "float32") -> float:
    """Operations a second in a matrix product, now: a busy machine gives less."""
    import torch

    from unlearnscope.lm.devices import pick_device, pick_dtype

    place = pick_device(device)
    side = 512 if place.type == "cpu" else 4096
    matrix = torch.ones(side, side, device=place, dtype=pick_dtype(precision))
    (matrix @ matrix)[0, 0].item()  # the first one sets the device up
    start, products = clock(), 0
    while clock() - start < _PACE_SECONDS:
        (matrix @ matrix)[0, 0].item()
        products += 1
    return products * 2 * side**3 / (clock() - start)


def _fingerprint(name: str, source: ModelSource, store: Store) -> str:
    """The hub names weights by their content. A folder that this home has never read matches no stage."""
    on_hub = not Path(name).is_dir()
    return source.fingerprint() if on_hub else noted_fingerprint(source, store.home) or ""


def _tokens(facts: Sequence[Fact]) -> float:
    return sum(memory_needs.rough_tokens(fact.question + fact.answer) for fact in facts)


def _prompt_text(run: RunningStudy, checkpoint: str, fact: Fact) -> str:
    """With the start token, if the tokenizer adds one."""
    from unlearnscope.lm.load.tokenizer import load_tokenizer
    from unlearnscope.lm.run.prompts import Prompter

    prompter = Prompter(
        load_tokenizer(run.source(checkpoint), run.study.model.trust_remote_code), run.results.prompt
    )
    given = prompter.prompt(Passage.of(fact))
    added = given.ids[:1] if given.spans[:1] == ((0, 0),) else ()
    return "".join(prompter.pieces(added)) + given.text


def _seconds(run: RunningStudy, left: Sequence[tuple[Task, float]], clock: Clock) -> float:
    from unlearnscope.lm.load.loading import decoder_config
    from unlearnscope.lm.memory import Footprint

    settings = run.study.model

    @cache
    def parameters(name: str) -> int:
        trusted = settings.trust_remote_code
        return Footprint(decoder_config(run.source(name).folder, trusted), trusted=trusted).parameters

    on_cpu, on_device = _TO_START * bool(left), 0.0
    for task, cost in left:
        if task.group == "audit":
            on_cpu += cost * _PER_FIT
        elif task.checkpoint != WHOLE_STUDY:
            model = memory_needs.given_ancestor(run.study.all_checkpoints.named(task.checkpoint))
            if task.group == "answers" and model.name == task.checkpoint:  # it was not taught to stop
                cost += len(run.results.facts) * run.study.audit.spare_tokens
            alike = run.study.all_checkpoints.audited[0] if model.is_audited else model
            each = _PER_PARAMETER_WRITING if task.group in _WRITING else _PER_PARAMETER
            on_device += cost * each * parameters(alike.name)
    return on_cpu / pace(clock, "cpu") + on_device / pace(clock, settings.device, settings.number_format)


def _memory(run: RunningStudy) -> dict[str, Any]:
    from unlearnscope.lm.devices import device_bytes, pick_device

    every, device = run.study.all_checkpoints, pick_device(run.study.model.device)
    distinct = [one for one in every if one not in every.audited[1:]]
    tokens = memory_needs.longest_text(run.results.facts, run.results.prompt)
    try:
        needed = memory_needs.peak_bytes(run.study, distinct, run.source, tokens)
    except UserError as error:
        return {"refusal": str(error)}
    return {"memory_bytes": needed, "device": str(device), "device_bytes": device_bytes(device)}


if __name__ == "__main__":
    try:
        made = forecast(Store(sys.argv[1]), Study.model_validate_json(sys.stdin.buffer.read()))
    except UserError as error:
        made = Forecast(refusal=str(error))
    print(f"\n{made.model_dump_json(ensure_ascii=True)}")  # the last line, whatever a model's own code prints
