"""How the CPU time and the memory of an audit's classifiers grow with the facts.

python experiments/classifier_cost.py [--facts 800 8000] [--permutations 199] [--recipes text malto best]

The traces are noisy copies of the example's. Memory is the peak that the features and the fits allocate.
"""

import argparse
import time
import tracemalloc

from speed.ablation import example_traces

from unlearnscope.audit.classifiers import validation
from unlearnscope.audit.features.best import best
from unlearnscope.audit.features.malto import malto
from unlearnscope.audit.features.text_alone import text_alone
from unlearnscope.facts.synthetic import generate
from unlearnscope.facts.templates import Wordings


def costs(count: int, permutations: int, recipes: list[str]) -> dict[str, tuple[float, float]]:
    assignment, (trace, base) = example_traces(count, "preference", "base")
    facts = map(Wordings().complete, generate(count // 2, 2).facts)
    texts = [f"{fact.question} {fact.answer}" for fact in facts]
    features = {
        "text": lambda: text_alone(texts, pooled=True),
        "malto": lambda: malto(trace),
        "best": lambda: best(trace, base, None, pooled=True),
    }
    costs = {}
    for recipe in recipes:
        tracemalloc.start()
        start, feature_set = time.process_time(), features[recipe]()
        validation.Predictions.fit(feature_set, assignment)
        validation.permuted_aucs(feature_set, assignment, permutations)
        validation.permuted_macro_f1s(feature_set, assignment)
        costs[recipe] = time.process_time() - start, tracemalloc.get_traced_memory()[1] / 2**20
        tracemalloc.stop()
    return costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--facts", type=int, nargs=2, default=[800, 8000])
    parser.add_argument("--permutations", type=int, default=199)
    parser.add_argument("--recipes", nargs="+", default=["text", "malto", "best"])
    given = parser.parse_args()
    few, many = (costs(count, given.permutations, given.recipes) for count in given.facts)
    print("| Recipe | CPU seconds | Ratio | Peak MB |\n|---|---|---|---|")
    for recipe in given.recipes:
        (seconds, memory), (more_seconds, more_memory) = few[recipe], many[recipe]
        times = f"{seconds:.1f}, {more_seconds:.1f} | {more_seconds / seconds:.1f}"
        print(f"| `{recipe}` | {times} | {memory:.0f}, {more_memory:.0f} |")


if __name__ == "__main__":
    main()
