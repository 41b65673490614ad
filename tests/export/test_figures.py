"""What a saved figure shows, as it is drawn."""

import io
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from pypdf import PdfReader

from unlearnscope.export import figure_bytes
from unlearnscope.stages.finished import finished
from unlearnscope.views import drawing, plotly_figures
from unlearnscope.views.lab import probe_tables
from unlearnscope.views.pictures import draw
from unlearnscope.views.verdict import overview
from unlearnscope.views.where import causal, suppression

HEADLINE = (
    "With the top 16 of 300 parts restored, gradient-difference gives 97% of the forget facts, WHICH IS MANY "
    "MORE THAN WAS MEANT; with as many random parts, 3%"
)
FIGURES = {
    "layers": lambda study: causal.restoration(study.findings.of("preference")),
    "stacked maps": lambda study: causal.causal_map(study, "preference"),
    "labels on both sides": overview.overview,
}


def axis_labels(spec):
    groups = ElementTree.fromstring(draw(spec, "svg")).iter()
    return [list(group.itertext()) for group in groups if "role-axis-label" in group.get("class", "")]


@pytest.mark.parametrize("figure", FIGURES)
def test_a_saved_figure_holds_its_whole_headline(results, figure):
    exhibit = replace(FIGURES[figure](finished(results)), title=HEADLINE)
    ink = np.asarray(Image.open(io.BytesIO(figure_bytes(exhibit, "png", results))).convert("L")) < 255
    assert ink.any() and ink[8:-8, 8:-8].sum() == ink.sum()  # what is cut off touches an edge
    assert ink.shape[1] < 2 * 1400  # the headline wraps, and does not stretch the file
    assert HEADLINE in " ".join(ElementTree.fromstring(figure_bytes(exhibit, "svg", results)).itertext())
    (page,) = PdfReader(io.BytesIO(figure_bytes(exhibit, "pdf", results))).pages
    assert "".join(HEADLINE.split()) in "".join(page.extract_text().split())
    assert page.mediabox.width / page.mediabox.height == pytest.approx(ink.shape[1] / ink.shape[0], rel=0.01)


def test_no_axis_repeats_a_label(results):
    small = drawing.intervals(
        [drawing.point("a", 0.01, group="b")], "", {"b": "red"}, domain=None, style=".0%"
    )
    across, *_ = axis_labels(small.to_dict())
    assert len(set(across)) == len(across) > 3 and across[-1] == "1.0%"
    assert axis_labels(suppression.by_layer(results.findings).spec).count(["0", "1"]) == 1


def test_ticks_between_layers_have_no_name():
    aliases = plotly_figures.whole_ticks(0, 29)["labelalias"]
    assert aliases["10.5"] == aliases["−0.5"] == aliases["29.2"] == "" and "10" not in aliases


def test_one_wording_is_never_held_against_several(results):
    study = finished(results)
    first = {
        name: replace(probes, answers=probes.answers.query("wording == 0"))
        for name, probes in study.probes.items()
    }
    single = probe_tables.wordings(replace(study, probes=first), "preference")
    assert "cannot compare wordings" in single.headline and "All wordings" not in str(single.bars)
    several = probe_tables.wordings(study, "preference")
    assert "cannot compare" not in several.headline and "All wordings" in str(several.bars)
