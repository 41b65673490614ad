"""The estimate of peak memory against the measured peak, on real shapes with random weights.

python experiments/memory.py [SHAPE ...] [--method conrep] [--device cuda] [--json]
"""

import argparse
import json
import random
import sys
from functools import partial

from speed import shapes, subjects
from speed.harness import Options
from speed.meter import measure

from unlearnscope.audit.traces.tracing import trace
from unlearnscope.benchmarks import BENCHMARKS
from unlearnscope.benchmarks.text_scores import attack_scores
from unlearnscope.lm.devices import device_bytes, pick_device
from unlearnscope.lm.memory import Footprint
from unlearnscope.lm.run.prompts import Encoded
from unlearnscope.lm.trainable import TrainableModel
from unlearnscope.records import unwatched
from unlearnscope.stages.memory_needs import method_needs
from unlearnscope.study.settings import Unlearning
from unlearnscope.study.training_settings import Training
from unlearnscope.study.treatments import BATCH, Gates, Relearning
from unlearnscope.unlearn import methods, recovery
from unlearnscope.unlearn.loop import Course, train
from unlearnscope.unlearn.step import Example

WORKS = ("audit", "attacks", "benchmark", "lora", "blocks", "full")
TOLERANCE = 0.25


def unlearning(method: str, weights: str) -> Unlearning:
    return Unlearning.model_validate(
        {"method": method, "weights": weights, "epochs": 2, "early_stopping": False}
    )


def run(work: str, options: Options, texts: int, tokens: int, name: str) -> None:
    """From no model to the work's end. Training is two steps on random texts, which share nothing."""
    model = subjects.load_model(options, master_weights=work in ("blocks", "full"))
    if work == "audit":
        facts = subjects.worded_facts(texts)
        trace(model, facts, "question+answer")
        model.log_probabilities(passages := [fact.passage for fact in facts])
        model.write(passages, slack=0)
        return
    if work == "attacks":
        facts = subjects.worded_facts(texts)
        recovery.fit_gates(model, facts, Gates(2), 0, unwatched)
        recovery.round_weights(model, 4)
        recovery.relearn(model, facts, Relearning(2), 0, unwatched)
        return
    draw = partial(random.Random(0).choices, range(model.vocabulary_size), k=tokens)
    if work == "benchmark":
        attack_scores(model, [Encoded(tuple(draw()), 1)], unwatched)
        return
    settings = unlearning(name, work)
    trainable, method = TrainableModel(model, settings, 0), methods.resolve(settings)
    if method.needs_reference:
        trainable.keep_reference()

    def example() -> Example:
        text, reworded, refusal = (Encoded(tuple(draw()), 1) for _ in range(3))
        return Example(text, (reworded,), refusal)

    forget, retain = ([example() for _ in range(settings.batch_size)] for _ in "fr")
    loss = method.with_settings
    train(trainable, Course(loss, retain, forget), settings, 1e-5, 0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("shapes", nargs="*", default=["135m", "160m", "1b"], help=", ".join(shapes.SHAPES))
    parser.add_argument("--works", nargs="+", default=WORKS, choices=WORKS)
    parser.add_argument("--method", default="npo", choices=("npo", "dpo", "conrep"))
    parser.add_argument("--device", default=Options.device)
    parser.add_argument("--precision", default=Options.precision, choices=("float32", "bfloat16"))
    parser.add_argument("--texts", type=int, default=32, help="audited")
    parser.add_argument("--tokens", type=int, default=16, help="of a trained text")
    parser.add_argument("--document", type=int, default=BENCHMARKS["muse"].attacked_tokens, help="its tokens")
    parser.add_argument(
        "--most-gb", type=float, help="larger work is only estimated (default: 10, or the GPU)"
    )
    parser.add_argument("--json", action="store_true", help="print a list of objects")
    given = parser.parse_args()
    if unknown := set(given.shapes) - set(shapes.SHAPES):
        parser.error(f"there is no shape {min(unknown)}; choose from {', '.join(shapes.SHAPES)}")
    device = pick_device(given.device)
    room = device_bytes(device)
    most_mb = (
        (room / 1e6 if device.type == "cuda" else 10_000) if given.most_gb is None else 1000 * given.most_gb
    )
    small = Options("random-tiny", given.device, given.precision)
    for work in ("audit", "lora"):  # the libraries' own memory is taken here
        run(work, small, 2, 4, given.method)
    prompter = subjects.load_model(small).prompter
    longest = max(len(prompter.encode(fact.passage)) for fact in subjects.worded_facts(given.texts))
    rows, faults = [], 0
    for shape in given.shapes:
        footprint = Footprint(shapes.config(shape), device, room)
        for work in given.works:
            if work == "audit":
                estimate = footprint.audit(given.precision, longest, given.texts)
            elif work == "attacks":
                step = Training(weights="lora", batch_size=BATCH)
                estimate = footprint.training(given.precision, longest, step, reference=False, batches=1)
            elif work == "benchmark":
                estimate = footprint.audit(given.precision, given.document, 1, gradient_norms=True)
            else:
                needs = method_needs(settings := unlearning(given.method, work))
                estimate = footprint.training(
                    given.precision, given.tokens, settings, needs["reference"], batches=needs["batches"]
                )
            expected, weights, peak = estimate.total / 1e6, estimate.weights / 1e6, None
            line = f"{shape}, {work}: estimated {expected:.0f} MB, of which {weights:.0f} are weights"
            if expected <= most_mb:
                options = Options(f"random-{shape}", given.device, given.precision)
                shapes.resolved(options.model, given.device)
                tokens = given.document if work == "benchmark" else given.tokens
                peak = measure(partial(run, work, options, given.texts, tokens, given.method))[1].peak_mb
            if peak:
                line += f"; measured {peak:.0f} ({expected / peak - 1:+.0%})"
                faults += shape != "tiny" and abs(expected / peak - 1) > TOLERANCE
            sizes = {"estimated_mb": expected, "weights_mb": weights, "measured_mb": peak}
            rows.append({"shape": shape, "work": work, **sizes})
            print(line, file=sys.stderr if given.json else sys.stdout, flush=True)
    if given.json:
        print(json.dumps(rows, indent=2))
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
