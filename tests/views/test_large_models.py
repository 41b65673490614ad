"""The head explorer on made-up traces of a size that no test model has."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import synthetic
from unlearnscope.facts import Fact
from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.findings.explore.head_importance import HeadMap, rank_draws
from unlearnscope.findings.measurements import Traced
from unlearnscope.study.checkpoints import Checkpoint, Checkpoints, Part
from unlearnscope.views.heads import one_head
from unlearnscope.views.heads.head_maps import head_figure, head_map


def study_of(trace, tokens=()):
    return FinishedStudy(
        name="large",
        settings=SimpleNamespace(checkpoints=Checkpoints([Checkpoint("model", Part.UNLEARNED, "a/b")])),
        facts=[Fact("someone", "forget")],
        assignment=synthetic.assignment(),
        findings=None,
        views=["question"],
        shapes={"model": trace.gate_gradient.shape[1:]},
        traced={("model", "question"): Traced(trace, pd.DataFrame({"tokens": [tokens]}), "cpu", "float32")},
    )


def test_a_map_of_80_by_64_outlines_k_heads_in_every_layer():
    exhibit = head_map(study_of(synthetic.noise_trace(60, 80, 64)), HeadMap("model", "question", 5))
    (cells,) = map(pd.DataFrame, exhibit.spec["datasets"].values())
    assert len(cells) == 80 * 64
    assert set(cells.groupby("layer").chosen1.sum()) == {5}


@pytest.mark.parametrize("kind", ["roles", "contrast"])
def test_the_zoomable_map_has_the_values_and_colours_of_the_saved_one(kind):
    study, wanted = study_of(synthetic.noise_trace(60, 80, 64)), HeadMap("model", "question", 5, kind)
    saved, figure = head_map(study, wanted).spec, head_figure(study, wanted)
    (cells,) = map(pd.DataFrame, saved["datasets"].values())
    scale, axis = saved["vconcat"][0]["layer"][0]["encoding"]["color"]["scale"], figure.layout.coloraxis
    assert [colour for _, colour in axis.colorscale] == scale["range"]
    values, stops = (np.sign(x) * np.abs(x) ** 0.5 for x in (cells.value0, np.array(scale["domain"])))
    along = (figure.data[0].z[cells["head"], cells.layer] - axis.cmin) / (axis.cmax - axis.cmin)
    assert along == pytest.approx(np.interp(values, stops, np.linspace(0, 1, len(stops))), abs=1e-3)
    targets = next(trace for trace in figure.data if trace.customdata is not None)
    assert (targets.customdata == 64 * targets.x + targets.y).all()


def test_a_rank_that_rests_on_one_identity_is_unstable():
    assignment = synthetic.assignment()
    importance = np.tile([0.0, 1.0, 0.5], (60, 1))
    importance[assignment.identities == 1, 0] = 1000
    retain, forget, _ = rank_draws(importance, assignment)
    assert (retain == [3, 1, 2]).all()
    assert forget[0, 0] == 1
    assert abs((forget[1:, 0] == 1).mean() - (1 - (29 / 30) ** 30)) < 0.05  # as often as it is drawn


def test_a_text_of_1000_tokens_is_clearly_cut():
    looks = np.zeros((1000, 2, 4), dtype=np.uint8)
    looks[[0, 999]] = [[[204]], [[51]]]
    trace = replace(synthetic.noise_trace(1, tokens=1000), last_attention=looks)
    exhibit = one_head.attention(study_of(trace, ["word"] * 1000), "model", (0, 0), 0, (0, 999))
    assert len(exhibit.table) == one_head.MOST_TOKENS
    assert "Cut to tokens 952 to 999 of 1000, which get about 20%" in exhibit.caption
