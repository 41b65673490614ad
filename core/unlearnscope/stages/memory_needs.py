"""The memory that a study's audits and trainings need, from its models' configs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TypedDict

from unlearnscope.benchmarks import BENCHMARKS
from unlearnscope.errors import RunStopped, UserError
from unlearnscope.facts import Fact
from unlearnscope.lm.source import ModelSource
from unlearnscope.records import Prompt
from unlearnscope.study.checkpoints import Checkpoint
from unlearnscope.study.settings import Study
from unlearnscope.study.training_settings import Teaching, Training, Unlearning
from unlearnscope.study.treatments import BATCH, FineTuning, Relearning, treatments
from unlearnscope.unlearn.methods import resolve

SourceOf = Callable[[Checkpoint], ModelSource]


class MemoryOptions(TypedDict, total=False):
    """Of `check_memory`."""

    reference: bool
    layers: int | None
    batches: int
    contrastive: bool
    gradient_norms: bool


def rough_tokens(text: str) -> float:
    return 6 + 0.3 * len(text)


def longest_text(facts: Sequence[Fact], prompt: Prompt) -> int:
    """In tokens, roughly."""
    frame = prompt.system + prompt.template
    return round(max(rough_tokens(frame + fact.question + fact.answer) for fact in facts))


def given_ancestor(checkpoint: Checkpoint) -> Checkpoint:
    """Itself, or the model that it is trained from. They have one shape."""
    return checkpoint if checkpoint.given or not checkpoint.parent else given_ancestor(checkpoint.parent)


def peak_bytes(study: Study, checkpoints: Sequence[Checkpoint], source_of: SourceOf, tokens: int) -> int:
    """The most that any work on these checkpoints needs. Raises if some of it cannot fit."""
    from unlearnscope.lm.memory import check_memory

    attacked = BENCHMARKS[study.benchmark.name].attacked_tokens if study.benchmark else 0
    done, peak = [], 0
    for checkpoint in checkpoints:
        source = source_of(given_ancestor(checkpoint))
        work = [(tokens, *kind) for kind in _work(study, checkpoint)]
        work += [(attacked, None, {"gradient_norms": True})] if attacked else []
        for length, training, options in work:
            sizes = training and training.model_dump(include=set(Training.model_fields))
            if (case := (source, sizes, options)) not in done:  # a grid has hundreds alike
                done.append(case)
                with suppress(ValueError, ImportError):  # transformers cannot build it, and loading says why
                    peak = max(peak, check_memory(source, study.model, length, training, **options).total)
    return peak


def check_before_loading(study: Study, loaded: Checkpoint, source_of: SourceOf, tokens: int) -> None:
    """The checkpoints of a sweep share a shape, so this one stands for all. No other fault leaves it out."""
    every, sweep = study.checkpoints, study.sweep
    swept = [checkpoint for checkpoint in every.audited if checkpoint.name in sweep]
    if loaded in swept:
        peak_bytes(study, [loaded], source_of, tokens)
    try:
        peak_bytes(study, [checkpoint for checkpoint in every if checkpoint not in swept], source_of, tokens)
    except UserError as error:
        raise RunStopped(str(error)) from error


def method_needs(settings: Unlearning) -> MemoryOptions:
    method = resolve(settings)
    return {
        "reference": method.needs_reference,
        "layers": method.trained_blocks.number if method.trained_blocks else None,
        "batches": method.batches,
        "contrastive": method.contrastive,
    }


def _work(study: Study, checkpoint: Checkpoint) -> Iterator[tuple[Training | None, MemoryOptions]]:
    """Each kind of work that is done on it. An audit is the one without training."""
    settings = checkpoint.source
    yield None, {}
    if isinstance(settings, Teaching):
        yield settings, {"reference": bool(settings.replay)}
    elif isinstance(settings, Unlearning) and resolve(settings).from_base:
        yield Training(), {"reference": False, "layers": 1}  # no optimiser: it solves one matrix at a time
    elif isinstance(settings, Unlearning):
        yield settings, method_needs(settings)
    for how in treatments(study).values():
        if isinstance(how, Relearning):  # training falls back on the leanest step by itself
            yield Training(weights="lora", batch_size=BATCH, accumulation=BATCH), {"reference": False}
        elif isinstance(how, FineTuning) and not checkpoint.is_control:
            yield Training(weights=how.settings.weights, batch_size=4), {"reference": False}
