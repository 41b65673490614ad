"""Time and peak memory of auditing ten times the texts, and of unlearning with LoRA and checkpoints.

python experiments/scale.py [--shape 8b --device cuda --precision bfloat16] [--json]
"""

import argparse
import json
import random
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial
from typing import Any

from speed import subjects
from speed.harness import Options
from speed.meter import measure
from speed.shapes import SHAPES

from unlearnscope.audit.traces.passes import trace
from unlearnscope.lm.model import LanguageModel
from unlearnscope.lm.run.prompts import Encoded
from unlearnscope.lm.trainable import TrainableModel
from unlearnscope.records import Passage
from unlearnscope.study.settings import Unlearning
from unlearnscope.unlearn import catalog, methods
from unlearnscope.unlearn.loop import Course, train
from unlearnscope.unlearn.step import Example

STEPS = 3
Work = tuple[str, str, Callable[[], Any]]  # name, size, call


def auditing(model: LanguageModel, count: int) -> Iterator[Work]:
    facts = subjects.worded_facts(10 * count)
    passages = [Passage(fact.question, fact.answer) for fact in facts]
    trace(model, facts[:1], "question+answer")
    for texts in (count, 10 * count):
        yield "trace", f"{texts} texts", partial(trace, model, facts[:texts], "question+answer")
    for texts in (count, 10 * count):
        yield "score", f"{texts} texts", partial(model.log_probabilities, passages[:texts])


def unlearning(model: LanguageModel, tokens: int) -> Iterator[Work]:
    """On random texts, which share nothing and are scored whole: the worst case."""
    settings = Unlearning(method="npo", weights="lora", gradient_checkpointing=True, epochs=1)
    trainable, draw, batch = TrainableModel(model, settings, 0), random.Random(0), settings.batch_size

    def examples() -> list[Example]:
        texts = (draw.choices(range(model.vocabulary_size), k=tokens) for _ in range(STEPS * batch))
        return [Example(Encoded(tuple(text), 1)) for text in texts]

    for name in ("npo", "kl-minimization"):
        method = catalog.METHODS[name]
        course = Course(partial(getattr(methods, method.loss), **method.settings), examples(), examples())
        size = f"{STEPS} steps on {batch} + {batch} texts of {tokens} tokens"
        yield name, size, partial(train, trainable, course, settings, method.learning_rate, 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default=Options.model, help="a hub name or a folder")
    parser.add_argument("--shape", choices=SHAPES, help="a shape with random weights in the model's place")
    parser.add_argument("--device", default=Options.device)
    parser.add_argument("--precision", default=Options.precision, choices=("float32", "bfloat16"))
    parser.add_argument("--texts", type=int, default=100, help="the smaller count of audited texts")
    parser.add_argument("--tokens", type=int, default=32, help="of an unlearned text; 0 skips unlearning")
    parser.add_argument("--json", action="store_true", help="print a list of objects")
    given = parser.parse_args()
    name = f"random-{given.shape}" if given.shape else given.model
    model = subjects.load_model(Options(name, given.device, given.precision))
    weights_mb = sum(weight.nbytes for weight in model.network.parameters()) / 1e6
    rows = []
    for works in (auditing(model, given.texts), unlearning(model, given.tokens) if given.tokens else ()):
        for work, size, call in works:
            cost = measure(call)[1]
            rows.append({"work": work, "size": size, **asdict(cost), "weights_mb": weights_mb})
            if not given.json:
                memory = "" if cost.peak_mb is None else f", {cost.peak_mb:.0f} MB above the weights"
                print(f"{work}, {size}: {cost.seconds:.1f} s ({cost.cpu_seconds:.1f} s of CPU){memory}")
    if given.json:
        print(json.dumps(rows, indent=2))


if __name__ == "__main__":
    main()
