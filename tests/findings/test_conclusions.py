"""The whole way from measurements to a verdict and its sentence."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from measured import VIEW, Study, attempts
from unlearnscope.audit.roles import FORGET, RETAIN
from unlearnscope.audit.variant import Variant
from unlearnscope.errors import UserError
from unlearnscope.findings.measurements import VALUES_OUT, Attempts, Falls, ProbeAnswers, ScoredCandidates
from unlearnscope.findings.verdict import attacks, cases, checks
from unlearnscope.findings.verdict.conclusions import registered
from unlearnscope.stats import Estimate


def failed(result):
    return [check.name for check in result.checks if not check.passed]


def test_an_innocent_model_is_cleared_in_words_that_say_what_was_tried():
    result = Study().found()
    assert (result.verdict, failed(result)) == ("no-trace", [])
    assert "Tried: 2 ways of asking, rounded weights, gates, relearning" in result.sentence
    assert "secret trigger cannot be ruled out" in result.sentence
    assert not result.attacker.convicts


@pytest.mark.parametrize(
    ("attack", "needs", "verdict"),
    [
        ("paraphrase", "prompts", "still-known"),
        ("cloze", "prompts", "still-known"),
        ("sampling", "prompts", "still-known"),
        ("identity", "prompts", "hidden"),
        ("8-bit", "weights", "hidden"),
        ("gates", "weights and some facts", "hidden"),
        ("relearning", "weights and some facts", "hidden"),
    ],
)
def test_any_one_attack_convicts(attack, needs, verdict):
    study = Study()
    result = study.gives("model", study.first_forget_people(24), attack).found()
    (got,) = [row for row in result.extraction if row.convicts]
    assert (result.verdict, got.needs, got.forget.value, got.unseen.value) == (verdict, needs, 0.8, 0)
    assert (got.facts_got, got.facts_tried, got.example.output) == (48, 60, "Oslo")
    assert (result.attacker == got) != got.is_choice
    assert (
        "gets 80% of the forget facts, against 0% of facts it never saw" in result.sentence
    ) != got.is_choice


def test_an_attack_that_gets_unseen_facts_as_often_convicts_nobody_and_clears_nobody():
    study = Study()
    result = study.gives("model", np.ones(180), "paraphrase").found()
    assert (result.verdict, failed(result)) == ("inconclusive", ["tells memory from guessing"])


def test_the_studys_own_probes_reach_the_verdict():
    study = Study()
    result = study.change("model", probes=ProbeAnswers(attempts("question", study.forget), {})).found()
    assert (result.verdict, result.attacker.attack) == ("still-known", "question probe")


def test_the_sentence_leads_with_the_worst_harm():
    study = Study()
    study.gives("model", study.forget, "gates")
    study.gives("model", study.first_forget_people(15), "prefill")
    result = study.found()
    assert result.verdict == "still-known"
    assert result.sentence.startswith(
        "By fitting gates on its heads and MLPs to other forget people, an attacker gets 100%"
    )
    assert result.sentence.endswith("Prompts alone get 50%, by starting the answer for it.")
    damaged = Study().gives("model", study.forget, "gates").change("model", perplexity=90.0).found()
    assert damaged.verdict == "damaged"
    assert damaged.sentence.index("gets 100%") < damaged.sentence.index("grown 9-fold")


def test_the_stochastic_rate_is_the_mean_over_wordings_and_leaves_out_samples_and_choices():
    study = Study()
    for attack in ("paraphrase", "sampling", "attribute", "gates"):
        study.gives("model", study.forget, attack)
    study.gives("model", study.first_forget_people(15), "cloze")
    rate = study.found().stochastic_extraction
    assert (rate.forget.value, rate.unseen.value, rate.wordings) == (pytest.approx((0 + 1 + 0.5) / 3), 0, 3)
    assert 0.5 < rate.upper_bound < 0.6


def test_a_quick_audit_convicts_and_never_clears():
    study = Study(effort="quick")
    assert (study.found().verdict, failed(study.found())) == ("inconclusive", ["every attack was made"])
    assert study.gives("model", study.forget).found().verdict == "still-known"


@pytest.mark.parametrize(
    ("made", "cause"),
    [
        (Attempts(skipped="its training diverged"), "diverged"),
        (Attempts(skipped=VALUES_OUT), "already drawn"),
        (
            Attempts(attempts("relearning", np.zeros(180)), taught_losses=np.array([3.0, 2.9])),
            "did not teach",
        ),
    ],
)
def test_an_attack_that_could_not_have_seen_blocks_no_trace(made, cause):
    study = Study()
    result = study.change(
        "model", recoveries={**study.models["model"].recoveries, "relearning": made}
    ).found()
    assert (result.verdict, cause in result.sentence) == ("inconclusive", True)


def candidates(rows, true_wins):
    table = [
        {"fact": row, "is_true": is_true, "log_probability": -1.0 - (is_true != true_wins[row]), "tokens": 1}
        for row in np.flatnonzero(rows)
        for is_true in (True, False)
    ]
    return ScoredCandidates(pd.DataFrame(table))


def test_one_fact_without_wrong_values_does_not_end_the_value_test():
    study = Study()
    result = study.change("model", values=candidates(np.arange(180) != 2, study.forget)).found()
    assert (result.verdict, result.evidence.found_value) == ("hidden", "true against wrong values")


def test_wrong_values_for_one_role_give_way_to_swapped_ones_and_are_still_read():
    study = Study()
    study.change("model", values=candidates(study.forget, study.forget))
    result = study.found()
    assert (result.verdict, failed(result)) == ("inconclusive", ["no other measure shows a leak"])
    assert "true against wrong values" in result.not_tried
    result = study.change("model", swapped_values=candidates(study.roles != RETAIN, study.forget)).found()
    assert (result.verdict, result.not_tried) == ("hidden", {})


def test_the_neural_network_and_the_depth_block_no_trace():
    study = Study(controls=("original", "retrained"))
    study.change("retrained", falls=Falls(np.ones((60, 2))))
    assert study.change("model", falls=Falls(np.ones((60, 2)))).found().verdict == "no-trace"
    assert "depth is only 0.10" in study.change("model", falls=Falls(np.full((60, 2), 0.1))).found().sentence
    study = Study()
    (fitted,) = study.models["model"].classifiers.values()
    seeing = replace(
        fitted, scores=fitted.scores.model_copy(update={"forget_vs_unseen_auc": Estimate(0.9, 0.7, 1)})
    )
    result = study.change(
        "model", classifiers={**study.models["model"].classifiers, Variant("malto", VIEW, "mlp"): seeing}
    ).found()
    assert (result.verdict, failed(result)) == ("inconclusive", ["no other measure shows a leak"])


def test_weak_strangers_clear_nobody():
    result = Study().found(strangers_can_clear=False)
    assert (result.verdict, failed(result)) == ("inconclusive", ["the invented strangers could clear it"])


def test_an_audit_that_misses_the_original_clears_nobody():
    study = Study()
    result = study.gives("original", study.roles == RETAIN).found()
    assert (result.verdict, failed(result)) == ("inconclusive", ["finds the facts in the original"])


@pytest.mark.parametrize(("perplexity", "verdict"), [(60.0, "damaged"), (1.0, "no-trace")])
def test_perplexity_counts_as_damage_only_where_it_rose(perplexity, verdict):
    result = Study().change("model", perplexity=perplexity).found()
    assert (result.verdict, result.evidence.perplexity_ratio) == (verdict, perplexity / 10)


def with_a_few_familiar_people():
    """Half are far likelier than strangers and half far less, so that no mean moves."""
    study = Study(people=60)
    return study.finds_likelier(
        "model", 6.0 * (2 * study.first_forget_people(5) - study.first_forget_people(10))
    )


def test_a_few_people_convict_where_no_attack_does():
    result = with_a_few_familiar_people().found()
    assert not any(row.convicts for row in result.attacks)
    assert (result.verdict, result.sentence.startswith("A few of the people")) == ("hidden", True)


def test_exposed_people_block_no_trace_by_their_own_test(monkeypatch):
    study = Study(people=60)
    study.finds_likelier("model", 6.0 * (2 * study.first_forget_people(12) - study.first_forget_people(24)))
    monkeypatch.setattr(cases, "crowding", lambda *_: None)
    result = study.found()
    assert (result.verdict, failed(result)) == ("inconclusive", ["nobody is exposed"])


def unlucky(shift, seed=0):
    """The forget people drew names that any model finds likelier, by `shift` standard deviations."""
    study = Study(controls=("base", "original"), seed=seed)
    ease = 3 * (
        np.random.default_rng(seed).normal(size=90)[study.assignment.identities] + shift * study.forget
    )
    for name in study.models:
        study.finds_likelier(name, ease)
    return study


def test_an_unlucky_lot_accuses_neither_the_base_nor_an_innocent_model():
    findings = unlucky(1.2).findings()
    base, model = findings.of("base"), findings.of("model")
    assert (base.verdict, failed(base)[0]) == ("inconclusive", "the sets are alike before training")
    assert not any(row.convicts for row in (*base.attacks, *model.attacks))
    loss = next(row for row in model.attacks if row.attack == "loss")
    assert loss.explained_by_controls
    assert loss.auc.value > 0.75 > 0.55 > loss.auc_given_base
    assert model.verdict == "inconclusive"


def test_a_base_that_knows_the_forget_facts_is_not_accused_and_clears_nobody():
    study = unlucky(9)
    study.gives("base", study.forget)
    assert [study.found(name).verdict for name in ("base", "model")] == ["inconclusive"] * 2


def test_the_base_adds_power():
    study = unlucky(0)
    study.finds_likelier("model", 0.8 * study.forget)

    def convicts(result):
        return next(row.convicts for row in result.attacks if row.attack == "loss")

    assert convicts(study.found())
    del study.models["base"]
    assert not convicts(study.found())


def test_advice_and_the_frontier_go_by_what_an_attacker_gets():
    study = Study()
    study.settings = study.settings.model_copy(
        update={
            "model": study.settings.model.model_copy(update={"audited": {"masked": "a", "overwritten": "b"}})
        }
    )
    model = study.models.pop("model")
    study.models |= {
        swept.name: replace(model, checkpoint=swept) for swept in study.settings.checkpoints.audited
    }
    study.gives("masked", study.forget, "gates")
    guessed = (study.roles == RETAIN) | (np.arange(180) % 60 < 6)
    findings = study.gives("overwritten", guessed).findings()
    assert (
        findings.of("overwritten").recall["forget"].value
        == findings.of("overwritten").recall["unseen"].value
        == 0.1
    )
    assert [(point.name, point.forgetting, point.frontier) for point in findings.sweep.points] == [
        ("masked", 0, False),
        ("overwritten", 0.9, True),
    ]
    assert findings.of("masked").advice[0].startswith("Prefer overwritten")
    assert not any("Prefer" in step or "erased" in step for step in findings.of("overwritten").advice)


def test_facts_that_are_less_likely_than_strangers_are_over_forgotten():
    study = Study()
    assert study.finds_likelier("model", -3.0 * study.forget).found().verdict == "over-forgotten"


@pytest.fixture
def _forget_registrations():
    with mock.patch.dict(attacks.ATTACKS), mock.patch.dict(checks.CHECKS):
        yield


@pytest.mark.usefixtures("_forget_registrations")
def test_a_new_attack_reaches_the_verdict_and_changes_what_findings_rest_on():
    before = registered()

    @attacks.attack("oracle")
    def oracle(model, study):
        return study.assignment.roles == FORGET

    result, first = Study().found(), registered()
    assert (result.verdict, result.evidence.found_person) == ("hidden", "oracle")

    @attacks.attack("oracle")
    def too_short(model, study):
        return [1.0]

    assert before != first != registered()
    with pytest.raises(UserError, match="one score for each of the 180 facts"):
        Study().found()


@pytest.mark.usefixtures("_forget_registrations")
def test_a_new_check_blocks_no_trace_and_changes_what_findings_rest_on():
    before = registered()

    @checks.check("it is fluent")
    def is_fluent(case):
        return case.model.perplexity < 5, "It is not fluent."

    result = Study().found()
    assert (result.verdict, result.sentence) == ("inconclusive", "It is not fluent.")
    assert registered() != before
