"""The tasks of a study, in the order they run on one machine, and what each waits for on a cluster."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from unlearnscope.audit import values
from unlearnscope.audit.variant import Variant
from unlearnscope.errors import UserError
from unlearnscope.pipeline import interventions, measuring, training, tuning
from unlearnscope.pipeline.auditing import audit_task, audit_tasks, study_variants
from unlearnscope.pipeline.figures import recall
from unlearnscope.pipeline.findings import findings
from unlearnscope.pipeline.progress import Place, Task
from unlearnscope.pipeline.stage import Stage
from unlearnscope.pipeline.workbench import Workbench
from unlearnscope.probes.items import build_items
from unlearnscope.probes.model import ProbeSet
from unlearnscope.results import WHOLE_STUDY, StudyResults
from unlearnscope.study.settings import Teaching

_TOKENS_PER_CHARACTER = 0.3
_TRAINING_COST = 4  # of a token that is trained on, against one that is only read


def plan(bench: Workbench, batch_mlps: bool = False) -> list[Task]:
    """`batch_mlps` lets a GPU train several at once. One process must then run the whole list, in order."""
    results, study = bench.results, bench.study
    tokens = sum(6 + _TOKENS_PER_CHARACTER * len(fact.question + fact.answer) for fact in results.facts)
    probes = _probe_set(bench)
    tasks: list[Task] = []
    # The original goes first: if teaching did not take, nothing else is worth the time.
    for checkpoint in sorted(study.checkpoints, key=lambda name: name != "original"):
        tasks += _making(bench, checkpoint, tokens / len(results.facts))
        tasks += _measuring(bench, checkpoint, tokens, probes)
    audits = study_variants(results)
    tasks += audit_tasks(results, audits) if batch_mlps else [_auditing(results, *one) for one in audits]
    return [
        *tasks,
        Task(WHOLE_STUDY, "findings", "Weighing the evidence", tokens / 2, partial(findings, results)),
    ]


def check_teaching(results: StudyResults, checkpoint: str) -> None:
    """Stop the run if a checkpoint that it taught has not learnt its facts."""
    settings = results.study.teach
    if not (settings and checkpoint in ("original", "retrained") and results.has(checkpoint, "weights")):
        return
    known = recall(results, checkpoint)
    roles = ("retain", "forget") if checkpoint == "original" else ("retain",)
    shares = {role: known[[fact.role == role for fact in results.facts]].mean() for role in roles}
    if min(shares.values()) < settings.min_recall:
        recalls = " and ".join(f"{share:.0%} of the {role} facts" for role, share in shares.items())
        raise UserError(
            f"Teaching did not take: the {checkpoint} checkpoint recalls {recalls}, and min_recall asks for "
            f"{settings.min_recall:.0%}. There is nothing to unlearn or audit. Raise epochs or learning_rate "
            "under [teach]."
        )


def _probe_set(bench: Workbench) -> ProbeSet | None:
    study, facts = bench.study, bench.results.facts
    if not study.probes:
        return None
    built = build_items(facts, bench.wordings, wordings_per_probe=study.probes.wordings, seed=study.seed)
    return ProbeSet(tuple(item for item in built.items if facts[item.fact].role != "unseen"), built.skipped)


def _making(bench: Workbench, checkpoint: str, tokens_per_fact: float) -> Iterator[Task]:
    study = bench.study
    if study.given_model(checkpoint):
        return
    entry = next((entry for entry in study.unlearn if entry.label == checkpoint), None)
    settings = entry or study.teach
    assert settings
    facts = training.taught_facts(bench, checkpoint)
    per_epoch = 2 * sum(fact.role == "forget" for fact in facts) if entry else len(facts)
    cost = _TRAINING_COST * tokens_per_fact * per_epoch * settings.wordings * settings.epochs
    if isinstance(settings, Teaching):
        make = partial(training.teaching, bench, checkpoint, settings)
        yield Task(checkpoint, "weights", f"Teaching {checkpoint}", cost, make, needs=())
        return
    # The original's answers show whether teaching took.
    needs: tuple[Place, ...] = (("original", "weights"), ("original", "answers")) if study.teach else ()
    for number in range(study.tune.trials if study.tune else 0):
        make = partial(tuning.trial, bench, settings, number)
        slot = f"trial/{number}"
        yield Task(checkpoint, slot, f"Tuning {checkpoint}, trial {number + 1}", cost, make, needs)
        needs += ((checkpoint, slot),)
    make = partial(tuning.tuned_unlearning if study.tune else training.unlearning, bench, settings)
    yield Task(checkpoint, "weights", f"Unlearning with {checkpoint}", cost, make, needs)


def _auditing(results: StudyResults, checkpoint: str, variant: Variant) -> Task:
    trace = f"trace/{variant.view}"
    needs = {
        "text": (),
        "malto": ((checkpoint, trace), (checkpoint, f"trace/{results.views[0]}")),  # that gives the shape
        "best": ((checkpoint, trace), ("base", trace), (checkpoint, "values")),
    }[variant.recipe]
    return replace(audit_task(results, checkpoint, variant), needs=needs)


def _measuring(bench: Workbench, checkpoint: str, tokens: float, probes: ProbeSet | None) -> Iterator[Task]:
    results, study = bench.results, bench.study

    def task(slot: str, verb: str, cost: float, make: Callable[..., Stage], **arguments: Any) -> Task:
        bound = partial(make, bench, checkpoint, **arguments)
        return Task(checkpoint, slot, f"{verb} {checkpoint}", cost, bound, needs=((checkpoint, "weights"),))

    if results.has_answers:
        yield task("answers", "Questioning", 1.5 * tokens, measuring.answers)
    for view in results.views:
        yield task(f"trace/{view}", f"Tracing the {view} view of", 3 * tokens, measuring.tracing, view=view)
    if results.has_answers and (candidates := values.candidates(results.facts, study.seed)):
        cost = tokens * len(candidates) / len(results.facts) / 2
        yield task("values", "Weighing values in", cost, measuring.value_test, candidates=candidates)
    yield task("perplexity", "Reading general text with", 600, measuring.perplexity)
    for index, path in enumerate(study.audit.choice_files):
        questions = measuring.choice_facts(path)
        verb, cost = "Testing general knowledge in", 60 * len(questions)
        yield task(f"choices/{index}", verb, cost, measuring.choices, questions=questions)
    if study.unlearn and checkpoint not in ("base", "retrained", "model"):
        yield task("vectors", "Mapping the representations of", tokens, measuring.vectors)
    if probes and checkpoint != "base":
        yield task("probes", "Probing", 25 * len(probes.items) + 1, measuring.probing, probes=probes)
    if study.recovery and results.has_answers and checkpoint not in ("base", "original"):
        for treatment in study.recovery.treatments:
            slot, verb = f"recovery/{treatment}", f"Trying {treatment} on"
            yield task(
                slot, verb, 3 * tokens, interventions.recovery, treatment=treatment, settings=study.recovery
            )
