import csv
import html
import io
import json
import re
import subprocess
import sys
from xml.etree import ElementTree

import pandas as pd
import pytest

from unlearnscope import api
from unlearnscope.errors import UserError
from unlearnscope.export import downloads, figure_bytes, report, table_text
from unlearnscope.export.exhibits import paper_exhibits, study_exhibits
from unlearnscope.formatting import figure, share
from unlearnscope.stats import Estimate
from unlearnscope.store.pins import Pins
from unlearnscope.views import drawing
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.table_cells import Number, as_numbers, as_rows
from unlearnscope.views.verdict import summaries

HOSTILE = [
    '=HYPERLINK("x")',
    "+1+1",
    "-2+3",
    "@SUM(A1)",
    "\t=1",
    "<script>alert(1)</script>",
    r"\input{x} 5% & $_#",
]


def command(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "unlearnscope", *map(str, arguments)], capture_output=True, text=True
    )


def hostile_exhibit():
    points = [drawing.point(f"{text}\0", 0.5, None, group="a") for text in HOSTILE]
    table = pd.DataFrame({"=Text": HOSTILE, "Figure": Number(Estimate(-0.25, -0.5, 0.1))})
    return Exhibit("hostile", HOSTILE[-2], HOSTILE[-1], table, drawing.intervals(points, "x", {"a": "red"}))


@pytest.fixture(scope="module")
def exhibits(results):
    """Built once: the ablations take seconds."""
    built = study_exhibits(results)
    with pytest.MonkeyPatch.context() as patch:
        for module in (downloads, report):
            patch.setattr(module, "study_exhibits", lambda _: built)
        yield built


@pytest.fixture(scope="module")
def exported(studied_home, exhibits, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    names = {"html": "report.html", "csv": "all.csv", "latex": "all.tex"}
    return {
        kind: api.export("tiny", kind, folder / name, home=studied_home)[0].read_text(encoding="utf-8")
        for kind, name in names.items()
    }


@pytest.mark.parametrize("kind", ["html", "csv", "latex"])
def test_exports_hold_the_command_lines_numbers_and_their_origin(exported, results, tiny_base, kind):
    text = html.unescape(exported[kind])
    if kind == "latex":
        text = re.sub(r"\\([%_])", r"\1", text).replace("{[}", "[").replace("{]}", "]")
    summary = api.results("tiny", home=results.store.home)

    def written(value, interval, style):
        return ",".join(map(str, (value, *interval))) if kind == "csv" else style(value, interval)

    for finding in summary["checkpoints"]:
        assert finding["verdict"] in text
        assert written(finding["recall"]["forget"], finding["recall_intervals"]["forget"], share) in text
        for audit in finding["audits"]:
            assert written(audit["forget_vs_unseen_auc"], audit["auc_interval"], figure) in text
    for origin in (
        f"[local]/{tiny_base.name}",
        "generated (90 facts",
        f"torch {summary['versions']['torch']}",
    ):
        assert origin in text
    assert re.search(r"Seed(: |</dt><dd>)1\b|source_seed", text)


def test_the_report_is_whole_and_begins_with_the_verdicts(exported):
    page = exported["html"]
    assert page.index("<h2>Verdicts") < page.index("<svg")
    assert not re.search(r"<script|<link|<img|\bsrc=|href=\"(?!#)|url\((?!#)", page)
    ids = re.findall(r'\bid="([^"]+)"', page)
    assert len(ids) == len(set(ids))
    assert set(re.findall(r"url\(#([^)]+)\)", page)) <= set(ids)


def test_a_folder_gets_the_pages_tables_cell_for_cell(results, exhibits, tmp_path):
    paths = api.export("tiny", "csv", tmp_path / "new" / "tables", home=results.store.home)
    for path, exhibit in zip(paths, [*exhibits, *paper_exhibits(results)], strict=True):
        read = pd.read_csv(path, dtype=str, keep_default_na=False)
        for row, numbers in zip(read.to_dict("records"), as_numbers(exhibit.table), strict=True):
            assert all(row[name] == ("" if cell is None else str(cell)) for name, cell in numbers.items())
        assert set(read.source_seed) == {"1"}


def test_figures_state_their_origin(results):
    exhibit = summaries.recall(results.findings)
    words = " ".join(ElementTree.fromstring(figure_bytes(exhibit, "svg", results)).itertext())
    assert all(part in words for part in ("Model:", "generated", "Seed:", "unlearnscope"))
    assert figure_bytes(exhibit, "png", results).startswith(b"\x89PNG")
    assert figure_bytes(exhibit, "pdf", results).startswith(b"%PDF")


def test_formulas_stay_text_and_negative_numbers_stay_numbers(results):
    header, *rows = csv.reader(io.StringIO(table_text(hostile_exhibit(), "csv", results)))
    assert header[1] == "'=Text"
    assert [row[1] for row in rows] == [f"'{text}" for text in HOSTILE[:5]] + HOSTILE[5:]
    assert {tuple(row[2:5]) for row in rows} == {("-0.25", "-0.5", "0.1")}


def test_latex_stays_text(results):
    text = table_text(hostile_exhibit(), "latex", results)
    assert r"\input" not in text
    assert r"\textbackslash{}input\{x\} 5\% \& \$\_\#" in text


def test_latex_escapes_what_styler_leaves(results):
    """After a row's end LaTeX reads [ as a length, and pdfLaTeX has no Δ."""
    table = pd.DataFrame([["[x]", "Δ<1"]], columns=["Same", "Same"])
    assert "[x] & Δ<1" in table.style.format(escape="latex").to_latex()
    assert r"{[}x{]} & $\Delta$\textless{}1" in table_text(Exhibit("a", "A", "", table), "latex", results)


def test_a_long_latex_table_is_split_into_pages_and_loses_no_row(results):
    exhibit = Exhibit("long", "Long", "", pd.DataFrame({"Row": range(61)}))
    floats = table_text(exhibit, "latex", results).split(r"\begin{table}")[1:]
    rows = [re.findall(r"^(\d+) \\\\$", one, re.MULTILINE) for one in floats]
    assert rows == [list(map(str, part)) for part in (range(30), range(30, 60), [60])]
    assert "Long (part 3 of 3)" in floats[2] and "Row" in floats[2]
    assert all("\\clearpage" in one for one in floats)


def test_sentences_wrap_in_latex_and_figures_align_right(results):
    table = pd.DataFrame({"Name": ["a"], "Why": ["word " * 20], "AUC": [Number(0.5)]})
    text = table_text(Exhibit("why", "Did it forget?", "No.", table), "latex", results)
    assert r"{tabular}{lp{0.45\linewidth}r}" in text and "{Did it forget? No.}" in text


def test_latex_never_has_more_floats_waiting_than_it_can_hold(exported):
    waiting = [part.count(r"\begin{table}") for part in exported["latex"].split(r"\clearpage")]
    assert max(waiting) <= 18 < sum(waiting)


def test_a_full_disk_leaves_the_earlier_export_as_it_was(studied_home, tmp_path):
    resource = pytest.importorskip("resource")
    (path := tmp_path / "tiny.bundle").write_text("earlier")
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, usual[1]))
    try:
        with pytest.raises(UserError, match="Free some space"):
            api.export("tiny", "bundle", path, home=studied_home)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"tiny.bundle": "earlier"}


def test_html_stays_text_in_the_report_and_its_pins(renamed, monkeypatch):
    results, exhibit = renamed("<b>bold</b>"), hostile_exhibit()
    monkeypatch.setattr(report, "study_exhibits", lambda _: [exhibit])
    pinned = {
        "title": "<i>",
        "caption": "<u>",
        "table": as_rows(exhibit.table),
        "spec": exhibit.spec,
    }
    Pins(results.store.home).add(results.name, "heads", {}, "<marquee>", [pinned])
    page = report.report_html(results, Pins(results.store.home).list())
    assert "&lt;marquee&gt;" in page and "&lt;script&gt;" in page
    assert not re.search("<(script|b|i|u|marquee)>", page)
    ElementTree.fromstring(figure_bytes(exhibit, "svg", results))


def test_a_studys_name_cannot_lead_a_file_elsewhere(renamed, tmp_path):
    results = renamed("../../up")
    (folder := tmp_path / "out").mkdir()
    assert api.export(results.name, "bundle", folder, home=results.store.home) == [folder / "up.bundle"]


def test_mistakes_are_explained_and_harm_no_file(studied_home, tmp_path):
    (kept := tmp_path / "kept.md").write_text("mine")
    for kind, path, message in (
        ("pdf", kept, "no export format"),
        ("csv", kept, "is a file"),
        ("bundle", kept / "x", "lies under the file"),
    ):
        with pytest.raises(UserError, match=message):
            api.export("tiny", kind, path, home=studied_home)
    assert kept.read_text() == "mine"


def test_the_command_line_moves_a_study(studied_home, tmp_path):
    (path := tmp_path / "tiny.bundle").write_text("an older file")
    refused = command("import", path)
    assert refused.returncode == 2 and "damaged" in refused.stderr and "Traceback" not in refused.stderr
    assert command("export", "tiny", "--format", "bundle", "-o", path, "--home", studied_home).returncode == 0
    assert (
        json.loads(command("import", path, "--home", tmp_path / "laptop", "--json").stdout)["study"] == "tiny"
    )


def test_importing_the_package_loads_no_drawing_library():
    check = "import sys, unlearnscope.export; assert not {'altair', 'vl_convert'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
