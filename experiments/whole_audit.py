"""A whole audit, stage by stage: its CPU time and memory at two sizes, and how soon it shows a figure.

python experiments/whole_audit.py [--facts 800 8000] [--model M] [--tofu FOLDER]
python experiments/whole_audit.py --checkpoint example rewind --efforts standard quick

By default the model is the tests' tiny one, so that the work around the model shows. `--tofu` takes the facts
from TOFU's files. `--checkpoint` audits one of a study in the home, by itself and on that study's facts.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
TINY = ROOT / "tests" / "fixed_input"
_TOFU = {"retain": "retain90", "forget": "forget10", "unseen": "holdout10"}
_PER_AUTHOR, _FOLDS = 20, 5


def facts_options(count: int, tofu: Path | None, folder: Path) -> dict[str, Any]:
    from unlearnscope import api
    from unlearnscope.facts import synthetic, write_facts

    if tofu:
        each = min(_PER_AUTHOR, count // 3 // _FOLDS)  # every fold needs an author of each role
        for role, name in _TOFU.items():
            facts = api.facts(tofu / f"{name}.json").facts
            kept = [fact for row, fact in enumerate(facts) if row % _PER_AUTHOR < each][: count // 3]
            rows = [{"question": fact.question, "answer": fact.answer} for fact in kept]
            (folder / f"{role}.json").write_text(json.dumps(rows), encoding="utf-8")
        return {role: str(folder / f"{role}.json") for role in _TOFU} | {"rows_per_identity": each}
    write_facts(synthetic.generate(count // 4, 4).facts, folder / "facts.jsonl")
    return {"facts": str(folder / "facts.jsonl")}


def stored_options(study: str, checkpoint: str, folder: Path) -> dict[str, Any]:
    from unlearnscope import api
    from unlearnscope.facts import write_facts
    from unlearnscope.stages.results import StudyResults
    from unlearnscope.store import Store

    api.export(study, "weights", folder / "model", checkpoint=checkpoint)
    write_facts(StudyResults.open(Store(), study).facts, folder / "facts.jsonl")
    return {"model": str(folder / "model"), "facts": str(folder / "facts.jsonl"), "random_roles": True}


class _FirstFigure(Exception):
    """Ends an audit of which only the start is timed."""


def audit(options: dict[str, Any], whole: bool) -> dict[str, Any]:
    """In a process of its own."""
    from unlearnscope import api

    stages: Counter[str] = Counter()
    report: dict[str, Any] = {"stages": stages, "first figure": None}
    doing, since = "Starting", 0.0

    def watch(progress: Any) -> None:
        nonlocal doing, since
        stages[doing] += (now := time.process_time()) - since  # type: ignore[assignment]
        name, _, variant = progress.label.partition(": ")
        words = name.split()
        doing, since = f"Classifier: {variant}" if variant else " ".join(words[:-1] or words), now
        if progress.provisional:
            report["first figure"] = report["first figure"] or now
            if not whole:
                raise _FirstFigure

    with suppress(_FirstFigure):
        report["verdict"] = api.audit(**options, progress=watch)["checkpoints"][-1]["verdict"]
    stages[doing] += (total := time.process_time()) - since  # type: ignore[assignment]
    return report | {
        "total": total if whole else None,
        "MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3,
    }


def measured(options: dict[str, Any], whole: bool) -> dict[str, Any]:
    def run(home: str) -> dict[str, Any]:
        command = [sys.executable, __file__, "--one", json.dumps(options | {"home": home})]
        command += [] if whole else ["--until-first-figure"]
        return json.loads(subprocess.check_output(command))

    with tempfile.TemporaryDirectory() as home:
        first = run(home) | {"store MB": Path(home, "store.duckdb").stat().st_size / 1e6}
        return first | {"repeated": run(home)["total"] if whole else None}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--facts", type=int, nargs="+", default=[800, 8000])
    parser.add_argument("--model", help="a hub name or a folder")
    parser.add_argument("--tofu", type=Path)
    parser.add_argument("--checkpoint", nargs=2, metavar=("STUDY", "NAME"))
    parser.add_argument("--efforts", nargs="*", default=["standard"])
    parser.add_argument("--until-first-figure", action="store_true")
    parser.add_argument("--no-mlp", action="store_true")
    parser.add_argument("--one", help=argparse.SUPPRESS)
    given = parser.parse_args()
    whole = not given.until_first_figure
    if given.one:
        print(json.dumps(audit(json.loads(given.one), whole)))
        return
    tiny = {"model": str(TINY / "model"), "original": str(TINY / "model"), "base": str(TINY / "base")}
    runs = {}
    for count in [None] if given.checkpoint else given.facts:
        with tempfile.TemporaryDirectory() as folder:
            if count is None:
                study, label = given.checkpoint
                options = stored_options(study, label, Path(folder))
            else:
                label, options = f"{count} facts", {"model": given.model} if given.model else dict(tiny)
                options |= facts_options(count, given.tofu, Path(folder))
            options |= {"mlp": False} if given.no_mlp else {}
            for effort in given.efforts:
                runs[f"{label}, {effort}"] = measured(options | {"effort": effort}, whole)
    print(f"| CPU seconds | {' | '.join(runs)} |\n|---|{'---|' * len(runs)}")
    rows = {
        name: [run["stages"].get(name) for run in runs.values()]
        for timed in runs.values()
        for name in timed["stages"]
    }
    totals = ("total", "first figure", "repeated", "MB", "store MB")
    rows |= {name: [run[name] for run in runs.values()] for name in totals}
    for name, figures in rows.items():
        print(f"| {name} | {' | '.join('' if value is None else f'{value:.1f}' for value in figures)} |")
    print(f"| verdict | {' | '.join(run.get('verdict', '') for run in runs.values())} |")


if __name__ == "__main__":
    main()
