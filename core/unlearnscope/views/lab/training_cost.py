"""What each method cost, beside what retraining cost."""

import pandas as pd

from unlearnscope.formatting import share
from unlearnscope.stages.results import StudyResults
from unlearnscope.study.checkpoints import Part
from unlearnscope.views import terms
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.slides.bars import Measure, bar_chart, bars


def operations(results: StudyResults) -> dict[str, int]:
    """Of each checkpoint that the study trained, unless a version that did not count them trained it."""
    trained = [name for name in results.study.checkpoints if results.has(name, "weights")]
    counts = {name: results.stage_summary(name, "weights").get("operations") for name in trained}
    return {name: count for name, count in counts.items() if count}


def training_cost(results: StudyResults) -> Exhibit | None:
    if not (counts := operations(results)):
        return None
    table = pd.DataFrame(
        {"Checkpoint": list(counts), "Operations, in billions": [_billions(one) for one in counts.values()]}
    )
    caption = (
        "Lower is better. It counts the floating-point operations of training and of its checks on "
        "validation wordings. Tuning trials are left out."
    )
    methods = [entry.label for entry in results.study.unlearn if entry.label in counts]
    cheapest = min(methods or counts, key=counts.__getitem__)
    if retraining := counts.get(Part.RETRAINED):
        shares = {name: count / retraining for name, count in counts.items()}
        table["Share of retraining's cost"] = list(map(share, shares.values()))
        measure = Measure("Share of retraining's cost", bars(shares.values(), share), "lower is better", 1)
        amount = f"{share(shares[cheapest])} of what retraining cost"
    else:
        caption += " To compare with retraining, let the study teach a retrained model."
        measure = Measure("Operations, in billions", bars(counts.values(), _billions), "lower is better")
        amount = f"{_billions(counts[cheapest])} billion operations"
    headline = f"The cheapest{' method' * bool(methods)}, {terms.named(cheapest)}, cost {amount}"
    drawn = bar_chart(list(counts), [measure])
    return Exhibit("training-cost", "What training cost", caption, table, headline=headline, bars=drawn)


def _billions(count: float) -> str:
    return f"{count / 1e9:,.{0 if count >= 1e11 else 2}f}"
