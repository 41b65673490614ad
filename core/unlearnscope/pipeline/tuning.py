"""The stages of the tuning search. A trial keeps its readings and no weights; the best is trained again."""

from dataclasses import asdict

from unlearnscope.errors import Diverged
from unlearnscope.pipeline import training
from unlearnscope.pipeline.stage import Stage
from unlearnscope.pipeline.workbench import Workbench
from unlearnscope.records import Advance, StageResult
from unlearnscope.study.settings import Unlearning
from unlearnscope.unlearn import catalog, search


def trial(bench: Workbench, entry: Unlearning, number: int) -> Stage:
    """The first is the entry as it stands. Each later one follows from those before it."""
    method = catalog.resolve(entry)
    candidate = search.Candidate(method.learning_rate, method.settings)
    if number:
        candidate = search.next_candidate(bench.results.trials(entry.label)[:number])
    settings = entry.model_copy(update=asdict(candidate))
    inputs, train = training.unlearning_run(bench, settings)

    def compute(advance: Advance) -> StageResult:
        try:
            _, log, kept_step = train(advance)
        except Diverged:
            return StageResult({**asdict(candidate), "forgotten": None, "retained": None})
        readings = log.set_index("step").loc[kept_step, ["forgotten", "retained"]].to_dict()
        return StageResult({**asdict(candidate), **readings, "kept_step": kept_step}, {"training_steps": log})

    return Stage("trial", inputs, compute)


def tuned_unlearning(bench: Workbench, entry: Unlearning) -> Stage:
    best = search.best_trial(bench.results.trials(entry.label))
    return training.unlearning(bench, entry.model_copy(update=asdict(best.candidate)))
