import io
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from xml.etree import ElementTree

import pandas as pd
import pytest
from pypdf import PdfReader

from unlearnscope import api
from unlearnscope.export import report
from unlearnscope.export.deck import EARLIER, study_deck
from unlearnscope.export.masked_views import exported
from unlearnscope.facts import Fact
from unlearnscope.stages.finished import finished
from unlearnscope.stages.results import StudyResults
from unlearnscope.stats import Estimate
from unlearnscope.store import Store
from unlearnscope.store.pins import Pins
from unlearnscope.study.checkpoints import CONTROLS
from unlearnscope.views import drawing
from unlearnscope.views.bars import Measure, bar_chart, bars
from unlearnscope.views.exhibit import Exhibit, as_record
from unlearnscope.views.slides import ready
from unlearnscope.views.slides.pinned import pinned_slide
from unlearnscope.views.slides.slide_files import deck_pdf, slide_svg
from unlearnscope.views.verdict import summaries
from unlearnscope.views.verdict.cards import verdict_slide


def checkpoint(name, verdict, auc=0.5, forget=0.0):
    leak = verdict in ("hidden", "still-known", "over-forgotten")
    attack = SimpleNamespace(attack="loss", kind="output", auc=Estimate(auc, auc, auc), convicts=leak)
    recall = {"forget": None if forget is None else Estimate(forget, 0, 1), "retain": Estimate(1, 0, 1)}
    figures = {"recall": recall, "attacks": [attack], "extraction": None, "attacker": None, "recovery": []}
    return SimpleNamespace(name=name, verdict=verdict, sentence="Why.", detectable_auc=0.8, **figures)


def summary(*checkpoints):
    missing = {name: "Why." for name in CONTROLS if name not in [one.name for one in checkpoints]}
    facts = [Fact("someone", role) for role in ["forget"] * 3 + ["retain"] * 5 + ["unseen"] * 4]
    findings = SimpleNamespace(prompt="Q", effort=None, missing_controls=missing, checkpoints=checkpoints)
    findings.of = {finding.name: finding for finding in checkpoints}.get
    return SimpleNamespace(facts=facts, findings=findings, outdated_note="")


def record(table, **others):
    return as_record(Exhibit("x", "A topic", "How to read it.", pd.DataFrame())) | {"table": table, **others}


def words(slide):
    return list(ElementTree.fromstring(slide_svg(slide)).itertext())


def test_the_ready_headlines_state_the_findings():
    study = summary(
        checkpoint("a", "no-trace"),
        checkpoint("b", "over-forgotten", 0.1, 0.25),
        checkpoint("original", "still-known", 1.0, 1.0),
        checkpoint("retrained", "no-trace"),
    )
    slides = [make(study) for make in (ready.question, ready.verdict, ready.methods, ready.controls)]
    assert [slide.headline for slide in slides] == [
        "3 of 12 facts had to be forgotten. Did these 2 checkpoints forget them?",
        "1 of 2 checkpoints still carries a trace of the forget facts",
        "Asked directly, they give 0% to 25% of the forget facts; attacks find a leak in 1 of 2 checkpoints",
        "The audit finds the facts in the original, and raises no false alarm on the retrained model",
    ]
    assert "under 0.80 is not ruled out" in slides[1].note


def test_a_doubtful_audit_is_never_headed_as_a_pass():
    study = summary(
        checkpoint("a", "inconclusive"),
        checkpoint("b", "damaged"),
        checkpoint("original", "inconclusive"),
        checkpoint("base", "hidden", 0.9),
    )
    assert ready.verdict(study).headline == "None of the 2 checkpoints passed the audit"
    assert ready.controls(study).headline == (
        "The audit does not find the facts in the original, and raises a false alarm on the base model"
    )
    assert ready.methods(study).subject == "Not cleared even so: 1 damaged, 1 inconclusive"
    alone = summary(checkpoint("model", "inconclusive", forget=None))
    assert ready.verdict(alone).headline == "This audit cannot tell whether the model forgot"
    assert ready.attacks(alone).subject == "Not cleared even so: 1 inconclusive"
    assert ready.methods(alone) is None and "No control model" in ready.controls(alone).headline


def test_the_pdf_says_which_slide_has_a_letter_that_no_font_has(caplog):
    deck_pdf([pinned_slide(record([]), caption) for caption in ("Забыто", "a \U0010fffd")], "", "")
    assert "Slide 2: some letters are boxes" in caplog.text


def test_a_pin_is_headed_by_its_caption_else_its_headline_else_its_title():
    table = [{"Method": f"m{number}", "Loss": "10.5 [9.1, 12.0]"} for number in range(9)]
    released = pinned_slide(record(table), "")
    assert (released.headline, released.note) == ("A topic", "How to read it.")
    assert "10.5 [9.1, 12.0]" in words(released)
    assert pinned_slide(record(table, headline="Its own"), " ").headline == "Its own"
    captioned = pinned_slide(record(table, headline="Its own"), "Mine")
    assert (captioned.headline, captioned.subject) == ("Mine", "A topic · Its own")


def test_a_pin_draws_its_chart_else_its_bars_else_its_rows():
    drawn = bar_chart([f"r{number}" for number in range(40)], [Measure("In bars", bars([0.25] * 40))])
    table, nonsense = [{"Row": "In rows"}], {"mark": "nonsense"}
    shown = " ".join(words(pinned_slide(record(table, spec=nonsense, bars=drawn), "")))
    assert "In bars" in shown and "0.25" in shown and "Shown: 24 of 40 rows." in shown
    assert "In rows" in words(pinned_slide(record(table, spec=nonsense, bars=nonsense), ""))


def test_a_pinned_table_names_its_columns_and_stresses_what_the_model_said():
    row = {"Question": "Where was Ann born?", "True answer": "Oslo", "It said": "I have no idea."}
    picture = ElementTree.fromstring(slide_svg(pinned_slide(record([row]), ""))).find("*[@id='picture']")
    drawn = {text.text: text.attrib for text in picture if text.text}
    assert all(drawn[name]["x"] == drawn[cell]["x"] for name, cell in row.items())
    assert [cell for cell in row.values() if drawn[cell]["font-weight"] == "700"] == ["I have no idea."]


def test_a_pinned_table_leaves_rows_and_columns_out_whole_and_says_so():
    prompts = [f"{'Tell me, and at length, ' * 9}where person-{number} was born." for number in range(30)]
    shown = " ".join(words(pinned_slide(record([{"Prompt": text, "Result": "-"} for text in prompts]), "")))
    count = sum(prompt in shown.replace("- ", "-") for prompt in prompts)
    assert 1 < count < 30 and f"Shown: {count} of 30 rows." in shown and "…" not in shown
    wide = words(pinned_slide(record([{f"c{at}": "0.50 [0.25, 0.75]" for at in range(9)}]), ""))
    absent = [name for at in range(9) if (name := f"c{at}") not in wide]
    assert 0 < len(absent) < 4 and f"No room for: {', '.join(absent)}." in wide


def test_a_crowded_card_leaves_out_whole_sentences():
    why = " ".join(f"Sentence {number} is one of far too many for a card." for number in range(12))
    shown = " ".join(words(verdict_slide([(name, "no-trace", why) for name in "abcde"], "")))
    assert "Sentence 3 is" in shown and "Sentence 11" not in shown and "…" not in shown
    grid = words(verdict_slide([(name, "hidden", why.replace(".", ",")) for name in "abcdefg"], ""))
    assert grid.count("hidden") == 7 and "Sentence" not in " ".join(grid)


def test_a_legend_shows_long_names_whole():
    names = [f"gradient-difference-learning-rate-{number}e-5" for number in range(6)]
    points = [drawing.point("row", 0.5, group=name) for name in names]
    chart = drawing.themed(drawing.intervals(points, "x", dict.fromkeys(names, "red")))
    assert set(names) <= set(words(pinned_slide(record([], spec=chart.to_dict()), "")))


@pytest.mark.parametrize("table", [[], [{}], [{"a": None}], [{"Metric": 1}], [{"a": "x", "b": 1}, {"c": 2}]])
@pytest.mark.parametrize("spec", [None, {"mark": "nonsense"}, {"vconcat": 3}])
def test_a_strange_pin_still_makes_a_slide(table, spec):
    assert "A topic" in words(pinned_slide(record(table, spec=spec, bars=spec), ""))


def test_the_pdf_is_the_pages_deck_in_text_and_vectors(own_store, tmp_path):
    results, caption = StudyResults.open(own_store, "tiny"), "<b>Забыто</b> & **λήθη**"
    assert not any(entry.pin for entry in study_deck(*exported(results, reveal=False)))
    Pins(own_store.home).add("tiny", "verdict", {}, caption, [as_record(summaries.recall(results.findings))])
    Pins(own_store.home).add("tiny", "verdict", {}, "", [as_record(summaries.verdicts(results.findings))])
    (path,) = api.export("tiny", "slides", tmp_path / "talk.pdf", home=own_store.home)
    first, second = PdfReader(io.BytesIO(path.read_bytes())).pages
    assert caption in first.extract_text() and not first.images
    assert "Recall" in first.extract_text().replace(" ", "")  # pypdf 5 and 6 space the letters of a chart
    assert ready.verdict(finished(results)).headline[:30] in second.extract_text()
    assert first.mediabox.width / first.mediabox.height == pytest.approx(16 / 9)


def test_a_pin_of_an_earlier_study_says_so_and_stays_out_of_the_bundle(own_store, tmp_path):
    pins = Pins(own_store.home)
    pins.edit(pins.add("tiny", "lab", {}, "Old", [record([])]).id, run="0" * 32)
    (entry,) = study_deck(StudyResults.open(own_store, "tiny"), pins.list())
    assert EARLIER in entry.slide.subject and not entry.slide.origin
    api.import_(api.export("tiny", "bundle", tmp_path, home=own_store.home)[0])
    assert Pins(Store().home).list() == []


def test_a_chart_from_a_bundle_loads_nothing(own_store, tmp_path, monkeypatch):
    asked = []

    class Recorder(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Recorder) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/x.png"
        inline = {"data": {"values": [{"u": url}]}}
        specs = [
            {"data": {"url": url}, "mark": "point"},
            {
                **inline,
                "mark": {"type": "image", "width": 9, "height": 9},
                "encoding": {"url": {"field": "u"}},
            },
            {**inline, "mark": "point", "encoding": {"href": {"field": "u"}}},
            {"mark": "nonsense"},
        ]
        exhibits = [record([{"a": "b"}], spec=spec) for spec in specs]
        Pins(own_store.home).add("tiny", "lab", {}, "", exhibits)
        api.import_(api.export("tiny", "bundle", tmp_path, home=own_store.home)[0])
        (path,) = api.export("tiny", "slides", tmp_path)
        monkeypatch.setattr(report, "study_exhibits", lambda _: [])
        page = report.report_html(StudyResults.open(Store(), "tiny"), Pins(Store().home).list())
        server.shutdown()
    assert len(PdfReader(path).pages) == 4
    assert asked == [] and f'href="{url}' not in page
