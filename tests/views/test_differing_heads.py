"""The finding that the Heads page opens on, and a head's summary, on traces with planted heads."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import synthetic
from unlearnscope.audit.roles import FORGET
from unlearnscope.findings.explore.differing_heads import differing_heads, head_test
from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.findings.results import Check
from unlearnscope.findings.verdict.checks import ROLES_ALIKE
from unlearnscope.study.checkpoints import Checkpoint, Checkpoints, Part
from unlearnscope.views.heads.differing import differing_figure, differing_map
from unlearnscope.views.heads.summary import head_summary
from unlearnscope.views.table_cells import as_text

METHOD, VIEW = "gradient-difference", "question+answer"


def planted(shifts, people=60, by_lot=True, look_alike=True, verdict="no-trace"):
    """`shifts` has, by checkpoint and head, how much more it matters to forget facts, in SDs."""
    assignment, traced = synthetic.assignment(people), {}
    for seed, (name, heads) in enumerate(shifts.items()):
        trace = synthetic.noise_trace(2 * people, seed=seed)
        trace.gate_gradient[:] -= 20
        for head, shift in heads.items():
            trace.gate_gradient[assignment.roles == FORGET, *head] -= shift
        traced[name, VIEW] = SimpleNamespace(trace=trace)
    parts = [Checkpoint(name, Part.UNLEARNED if name == "npo" else Part(name), "a/b") for name in shifts]
    finding = SimpleNamespace(verdict=verdict, checks=[Check(ROLES_ALIKE, look_alike, "")])
    return FinishedStudy(
        name="planted",
        settings=SimpleNamespace(checkpoints=Checkpoints(parts), roles_are_random=by_lot),
        facts=[],
        assignment=assignment,
        findings=SimpleNamespace(of=lambda _: finding),
        views=[VIEW],
        shapes=dict.fromkeys(shifts, (2, 4)),
        traced=traced,
    )


def found(study):
    return np.argwhere(differing_heads(study, "npo", VIEW).found).tolist()


def test_any_of_120_heads_of_noise_is_named_in_one_study_in_twenty():
    """A person's facts are alike, so shuffling single facts would name one in most studies."""
    draw, alarms = np.random.default_rng(0), []
    for seed in range(400):
        assignment = synthetic.assignment(45, 4, seed)
        noise = draw.normal(size=(45, 10, 12))[assignment.identities] + draw.normal(size=(180, 10, 12)) / 2
        test = head_test(np.maximum(noise, 0), np.ones(10, bool), assignment)
        assert (test.differs == (test.p_corrected <= 0.05)).all()
        alarms.append(test.differs.any())
    assert 0.02 <= np.mean(alarms) <= 0.075


def test_planted_heads_are_named_with_their_direction_beside_the_control():
    study = planted({"npo": {(1, 2): 3, (0, 1): -1.5}, "retrained": {}})
    exhibit = differing_map(study, "npo", VIEW)
    assert exhibit.table[["Layer", "Head", "Result"]].to_numpy()[:2].tolist() == [
        [1, 2, "matters more to forget facts"],
        [0, 1, "matters less to forget facts"],
    ]
    assert (
        exhibit.headline
        == "In npo, 2 of 8 heads treat forget and unseen facts differently; in retrained, none"
    )
    roles, importance = study.assignment.roles, study.traced["npo", VIEW].trace.importance[:, 0, 1]
    auc = roc_auc_score(roles[roles > 0] == FORGET, importance[roles > 0])
    assert exhibit.table.AUC[1].amount == pytest.approx(auc)
    shades = differing_figure(study, "npo", VIEW).data[0].z.T
    assert shades[0, 1] == pytest.approx(2 * auc - 1) and np.sort(np.abs(shades), None)[-3] < 0.1


@pytest.mark.parametrize(
    ("verdict", "said"), [("no-trace", "that alone clears nothing"), ("hidden", "yet its verdict is hidden")]
)
def test_finding_no_head_is_no_pass(verdict, said):
    assert differing_map(planted({"npo": {}}, verdict=verdict), "npo", VIEW).headline.endswith(said)


@pytest.mark.parametrize("shift", [0, 9])
def test_five_people_a_role_could_show_no_head(shift):
    """A fold holds one of each role, so one shuffle in 16 parts them as well as the truth does."""
    headline = differing_map(planted({"npo": {(0, 0): shift}}, people=15), "npo", VIEW).headline
    assert headline == "In npo no head could have shown: 5 forget and 5 unseen people are too few"


@pytest.mark.parametrize("doubt", [{"by_lot": False}, {"look_alike": False}])
def test_without_a_lot_a_head_must_pass_the_controls(doubt):
    shifts = {"npo": {(0, 0): 3, (0, 1): -1.2, (1, 3): -4}, "retrained": {(0, 0): 3, (0, 1): -9}, "base": {}}
    assert found(planted(shifts)) == [[0, 0], [0, 1], [1, 3]]
    assert found(planted(shifts, **doubt)) == [[1, 3]]
    alone = differing_map(planted({"npo": shifts["npo"]}, **doubt), "npo", VIEW)
    assert alone.headline.endswith("which their wording alone may cause")
    control = differing_map(planted(shifts, **doubt), "retrained", VIEW)
    assert control.headline.endswith("by chance or wording: it was taught neither")


def test_a_heads_summary_holds_its_gain_and_gate_or_says_that_they_were_not_measured(study):
    def summary(checkpoint, head):
        gated = replace(study, gates={METHOD: gates})
        return as_text(head_summary(gated, checkpoint, VIEW, head).table).set_index("Measure")["This head"]

    gains, gates = study.restored[METHOD].map.gains[:, :-1], np.ones((2, 5))
    head = tuple(map(int, np.unravel_index(gains.argmax(), gains.shape)))
    gates[head], gates[1 - head[0], 0], gates[0, -1] = 0.25, 3, 9
    table = summary(METHOD, head)
    assert table["Causal gain"].startswith(f"{gains.max():.3f} by estimate (number 1 of 8)")
    assert table["Fitted gate"] == "0.25, turned down from 1 (number 2 of 8 by how far)"
    assert summary("original", head)[["Causal gain", "Fitted gate"]].str.startswith("Not measured").all()
