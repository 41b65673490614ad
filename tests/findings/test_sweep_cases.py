"""What a sweep's correction may and may not change, on hand-made measurements."""

from types import SimpleNamespace

import numpy as np
import pandas as pd

import synthetic
from unlearnscope.audit.roles import FORGET, RETAIN, RoleAssignment
from unlearnscope.findings.measurements import Answers, MeasuredStudy, Measurements, Traced
from unlearnscope.findings.verdict.attacks import Attack, extractions
from unlearnscope.findings.verdict.cases import cases
from unlearnscope.findings.verdict.checks import clear_by_itself, controls_match
from unlearnscope.records import unwatched
from unlearnscope.stats import Estimate
from unlearnscope.study.study_file import check_study

ALIKE = SimpleNamespace(
    scores=SimpleNamespace(p_value=0.5, forget_vs_unseen_auc=Estimate(0.5, 0.4, 0.6)),
    predictions=SimpleNamespace(logits=np.zeros((3, 60))),
)


def measured(assignment, recall, shapes=(), **tables):
    settings = check_study({"name": "hand-made", "facts": {"generate": {}}, **tables})
    trace = synthetic.noise_trace(len(assignment.roles))
    models = [
        Measurements(
            checkpoint,
            {"question": Traced(trace, None, "cpu", "float32", dict(shapes).get(checkpoint.name, ""))},
            perplexity=1.0,
            answers=Answers(pd.DataFrame({"fact": range(len(trace)), "correct": recall(checkpoint.name)})),
        )
        for checkpoint in settings.checkpoints
    ]
    facts = [
        SimpleNamespace(
            identity=str(identity), role=("retain", "forget", "unseen")[role], asked=True, answer="x"
        )
        for identity, role in zip(assignment.identities, assignment.roles, strict=True)
    ]
    return MeasuredStudy(settings, facts, assignment, None, models, {"question": ALIKE})


def test_what_only_the_correction_acquits_fails_a_check():
    assignment, draw = synthetic.assignment(60, 1), np.random.default_rng(0)
    names = [f"checkpoint-{step}" for step in range(12)]
    attacks = {
        name: {
            "loss": Attack("output", draw.normal(size=60) + 0.13 * step * (assignment.roles == FORGET)),
            "best": Attack("classifier", draw.normal(size=60)),
        }
        for step, name in enumerate(names)
    }

    def cases_of(swept, made):
        study = measured(
            assignment,
            lambda _: assignment.roles == RETAIN,
            model={"audited": {name: name for name in swept}},
        )
        return list(cases(study, made, unwatched))

    def convicted(case):
        return bool(case.test.first_leak)

    seen = set()
    for name, case in zip(names, cases_of(names, attacks), strict=True):
        alone = convicted(cases_of([name], {name: attacks[name]})[0])
        outcome = clear_by_itself(case)
        assert (outcome and outcome[0]) == (None if convicted(case) else not alone)
        seen.add((alone, convicted(case)))
    assert seen == {(False, False), (True, False), (True, True)}


def test_a_difference_that_a_control_explains_limits_a_sweep_as_it_does_one_checkpoint():
    assignment, draw = synthetic.assignment(60, 1), np.random.default_rng(0)
    loss, best = draw.normal(size=(2, 60))
    both = {
        "loss": Attack("output", loss + 0.9 * (assignment.roles == FORGET)),
        "best": Attack("classifier", best),
    }
    noise = {
        str(step): {name: Attack(attack.kind, draw.normal(size=60)) for name, attack in both.items()}
        for step in range(9)
    }

    def case(others):
        attacks = {"retrained": both, "model": both, **others}
        study = measured(
            assignment,
            lambda _: assignment.roles == RETAIN,
            model={"retrained": "r", "audited": dict.fromkeys(["model", *others], "m")},
            facts={"files": [{"path": "facts.csv"}]},
        )
        return list(cases(study, attacks, unwatched))[1]

    alone, swept = case({}), case(noise)
    assert [made.test.attacks[0].explained_by_controls for made in (alone, swept)] == [True, False]
    assert swept.test.detectable_auc == alone.test.detectable_auc > 0.95


def without_unseen(checkpoints, given=40, **more):
    """Only checkpoint 0 gives the forget facts."""
    assignment = RoleAssignment(np.arange(40) % 2, np.arange(40))
    model = {"retrained": "r", "audited": {str(step): "m" for step in range(checkpoints)}}
    study = measured(
        assignment,
        lambda name: (assignment.roles == RETAIN) | (name == "0") & (np.arange(40) < given),
        model=model,
        **more,
    )
    attacks = {model.name: dict(extractions(model, study)) for model in study.checkpoints}
    return list(cases(study, attacks, unwatched))


def test_a_long_sweep_with_no_unseen_facts_can_still_convict():
    assert [bool(case.convictions) for case in without_unseen(20)] == [False, True] + [False] * 19


def test_beating_a_retrained_model_of_another_build_convicts_nobody():
    _, case = without_unseen(1, given=18, shapes={"retrained": "smaller"})
    assert not case.convictions
    assert not controls_match(case)[0]
