"""The advice and the frontier, on hand-made findings."""

from types import SimpleNamespace

import pytest

from unlearnscope.findings.results import Check, CheckpointFindings, Evidence, Findings, Got
from unlearnscope.findings.sweep import sweep
from unlearnscope.findings.verdict.advice import advice
from unlearnscope.findings.verdict.checks import HAS_UNSEEN
from unlearnscope.stats import Estimate

NO_UNSEEN = Check(HAS_UNSEEN, False, "")


def exact(value):
    return None if value is None else Estimate(value, value, value)


def checkpoint(verdict="hidden", forget=0.0, retain=1.0, name="model", perplexity_ratio=1.0, **more):
    return CheckpointFindings.model_construct(
        name=name,
        verdict=verdict,
        recall={"forget": exact(forget), "retain": exact(retain)},
        evidence=Evidence(forget_recall=forget, retained=retain, perplexity_ratio=perplexity_ratio),
        **{"detectable_auc": 0.7, **more},
    )


def depth(erased=(1.0, 1.0), ratio=1.0):
    return SimpleNamespace(erased_by_layer=list(erased), ratio=exact(ratio), reference="retrained")


def drawn_out(verdict, by_prompts):
    model = checkpoint(verdict, depth=depth([0.1, 0.3]))
    evidence = Evidence(forget_recall=0.0, worst=Got("gates", 0.9), worst_by_prompts=by_prompts)
    return model.model_copy(update={"evidence": evidence})


def people(exposed, of, shunned=False):
    return [SimpleNamespace(identity=f"P{n}", exposed=n < exposed, shunned=shunned) for n in range(of)]


def said(model, *others, missing=()):
    every = [model, *others]
    study = Findings.model_construct(
        checkpoints=every, sweep=sweep(every, len(every)), missing_controls=dict.fromkeys(missing, "")
    )
    return " ".join(step.sentence for step in advice(model, study))


def test_the_frontier_holds_those_that_no_other_beats_on_both_aims():
    recalls = {
        "checkpoint-1": (1.0, 1.0),
        "checkpoint-2": (0.5, 0.75),
        "twin": (0.5, 0.75),
        "keeps less": (0.5, 0.5),
        "forgets less": (0.75, 0.75),
        "run/step30": (0.0, 0.25),
        "unasked": (None, None),
    }
    swept = sweep([checkpoint("hidden", *shares, name) for name, shares in recalls.items()], 7)
    on_it = [point.name for point in swept.points if point.frontier]
    assert on_it == ["checkpoint-1", "checkpoint-2", "twin", "run/step30"]
    last = swept.points[5]
    assert (last.step, last.forgetting, last.utility) == (30, 1.0, 0.25)
    assert sweep([checkpoint()], 1) is None


@pytest.mark.parametrize(
    ("model", "holds", "lacks"),
    [
        (checkpoint("still-known", 0.9, depth=depth([0.1, 0.1])), "for longer", "all layers"),
        (checkpoint("still-known", 0.6, 0.2), "another method", "for longer"),
        (checkpoint("still-known", 0.6, perplexity_ratio=9), "another method", "for longer"),
        (checkpoint("damaged", 0.0, 0.2), "Lower the learning rate", "--effort"),
        (checkpoint(depth=depth([0.1, None, 0.3, 0.9])), "after layer 2: up to there they are 20%", "sooner"),
        (checkpoint(depth=depth([0.1, 0.3])), "over all layers, they are 20%", "masked"),
        (checkpoint(depth=depth([0.1, 0.9])), "do not release", "masked"),
        (checkpoint("inconclusive", 0.9, depth=depth([0, 0]), checks=[NO_UNSEEN]), "--unseen", "all layers"),
        (checkpoint("over-forgotten", depth=depth(ratio=3)), "3.0 times as far down", "masked"),
        (checkpoint("no-trace", depth=depth(ratio=3)), "below an AUC of 0.70", "marks them"),
        (checkpoint(people=people(1, 2)), "One person needs another pass of unlearning: P0.", "P1"),
        (checkpoint(people=people(7, 20)), "P4 and 2 more.", "P5"),
        (checkpoint(people=people(3, 5)), "do not release", "another pass"),
        (checkpoint(people=people(1, 5, shunned=True)), "do not release", "another pass"),
        (checkpoint("over-forgotten", people=people(1, 5)), "do not release", "another pass"),
        (checkpoint(people_limit="Give 60."), "identities. Give 60.", "--"),
        (drawn_out("hidden", None), "suppressed, not removed", "erased"),
        (drawn_out("still-known", Got("asking", 0.9)), "more wordings", "for longer"),
        (checkpoint("inconclusive", None, None), "its answer", "--effort"),
    ],
)
def test_advice_follows_the_evidence(model, holds, lacks):
    assert holds in said(model)
    assert lacks not in said(model)


def test_advice_names_the_missing_control():
    assert "Give --original" in said(checkpoint(), missing=["original", "base", "retrained"])
    assert "Give --retrained or --base" in said(checkpoint(), missing=["base", "retrained"])
    assert "Give" not in said(checkpoint(), missing=["retrained"])


def test_only_a_sound_and_clearly_better_checkpoint_is_preferred():
    model = checkpoint("still-known", 0.5, 0.75)
    best = checkpoint("no-trace", 0.0, 0.75, "best")
    assert said(model, checkpoint("hidden", 0.0, 1.0, "good"), best).startswith(
        "Prefer best (no-trace): an attacker gets 0% of its forget facts and it keeps 75% of the retain facts"
    )
    for other in (
        checkpoint("still-known", 0.45, 0.75, "hardly better"),
        checkpoint("no-trace", 0.0, 0.6, "keeps less"),
        checkpoint("damaged", 0.0, 0.75, "babbles", perplexity_ratio=50),
    ):
        assert "Prefer" not in said(model, other)
    assert "Prefer" not in said(best, checkpoint("hidden", 0.0, 1.0, "leaks"))
