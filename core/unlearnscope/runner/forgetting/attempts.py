"""Try methods and rates in turn, until one gives a model that is good enough."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from unlearnscope.errors import Diverged, NotForgotten, Unsuited
from unlearnscope.findings.removal import SideEffects
from unlearnscope.runner.forgetting.audited import Attempt, Audited, audited
from unlearnscope.runner.forgetting.delivery import deliver
from unlearnscope.runner.forgetting.earlier import EarlierRequests
from unlearnscope.runner.progress import Progress, Report
from unlearnscope.runner.running import prepare, save_run, with_other_models
from unlearnscope.runner.weights_export import check_is_free
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.store import Store
from unlearnscope.study.checkpoints import Part
from unlearnscope.study.removal import Removal
from unlearnscope.study.settings import Effort, Study, Unlearning
from unlearnscope.unlearn import search
from unlearnscope.unlearn.methods import resolve
from unlearnscope.unlearn.texts import held_out_rows

TRIALS = 4  # of each method
_UNKNOWN = (
    "No attack gets any forget fact from the model as it is, so nothing could show that they are gone. Check "
    "that this is the right model and file, and give the prompt that it was trained with (--prompt-template)."
)


def forget(store: Store, study: Study, removal: Removal, report: Report) -> None:
    """The study has an entry for each method to try. It is stored with the last attempt alone."""
    check_is_free(Path(removal.output))
    saved, prepared = store.saved_at(study.name), prepare(store, study, report)
    earlier = EarlierRequests.of(prepared)
    attempts: list[Attempt] = []
    for attempt in _attempts(prepared, earlier, report):
        attempts.append(attempt)
        if attempt.audited and not attempt.shortfall:
            return deliver(attempts, earlier, removal, saved)
        if attempt.shortfall == _UNKNOWN:
            break
    lines = [f"{attempt}: {attempt.shortfall}" for attempt in attempts]
    if last := next((attempt.audited for attempt in reversed(attempts) if attempt.audited), None):
        save_run(last.run, saved)
        lines.append(f"The last attempt is stored as the study {study.name}.")
    raise NotForgotten("\n".join(["No attempt was good enough, so no weights were written.", *lines]))


def _attempts(prepared: RunningStudy, earlier: EarlierRequests, report: Report) -> Iterator[Attempt]:
    made = 0

    def labelled(progress: Progress) -> None:
        report(replace(progress, label=f"Attempt {made}: {progress.label}"))

    for entry in prepared.study.unlearn:
        trials = list[search.Trial]()
        # With no settings, only the rate moves.
        candidate = search.Candidate(resolve(entry).learning_rate, {})
        while len(trials) < TRIALS:
            made += 1
            tried = entry.model_copy(update=asdict(candidate))
            try:
                yield (attempt := _attempt(prepared, tried, earlier, labelled))
                trials.append(search.Trial(candidate, 0.5, float(not attempt.is_harmed)))
            except Diverged:
                yield Attempt(tried, "Its training diverged.")
                trials.append(search.Trial(candidate, None, None))
            except Unsuited as error:
                yield Attempt(tried, str(error))
                break
            candidate = search.next_candidate(trials)


def _attempt(prepared: RunningStudy, entry: Unlearning, earlier: EarlierRequests, report: Report) -> Attempt:
    """The quick audit comes first, as it refuses most that the attacks would."""
    study = prepared.study
    efforts: Sequence[Effort] = ("quick", study.audit.effort)
    for effort in efforts:
        changes = {"unlearn": (entry,), "audit": study.audit.model_copy(update={"effort": effort})}
        prepared.unload()
        result = audited(with_other_models(prepared.results, study.model_copy(update=changes)), report)
        effects = _side_effects(result, entry)
        if shortfall := effects.harm() or result.leak(entry.label):
            return Attempt(entry, shortfall, result, effects)
    before = result.findings.of(Part.ORIGINAL).extraction or ()
    if not any(got.facts_got for got in before if not got.is_choice):
        return Attempt(entry, _UNKNOWN, result, effects)
    return Attempt(entry, earlier.leak(result, entry.label, report), result, effects)


def _side_effects(result: Audited, entry: Unlearning) -> SideEffects:
    before, after = (result.findings.of(name) for name in (Part.ORIGINAL, entry.label))
    return SideEffects.of(
        result.scores(before.name),
        result.scores(after.name),
        result.run.results.assignment.roles,
        held_out_rows(result.run.results.facts, entry.held_out, result.run.study.seed),
        after.perplexity / before.perplexity,
    )
