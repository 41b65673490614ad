"""A whole audit, stage by stage: its CPU time, its memory beside the estimate, and its first figure.

python experiments/whole_audit.py [--facts 800 8000] [--model M] [--tofu FOLDER] [--released CHECKOUT]
python experiments/whole_audit.py --made FOLDER [--base M]
python experiments/whole_audit.py --preset quick
python experiments/whole_audit.py --checkpoint example rewind --efforts standard quick

By default the model is the tests' tiny one, so that the work around the model shows. `--tofu` takes the facts
from TOFU's files. `--made` audits what examples/unlearn_tofu.py wrote. `--checkpoint` audits one of a study
in the home, by itself and on that study's facts. `--released` adds a column for another checkout's defaults.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
TINY = ROOT / "tests" / "fixed_input"
_TOFU = {"retain": "retain90", "forget": "forget10", "unseen": "holdout10"}
_PER_AUTHOR, _FOLDS = 20, 5

Options = dict[str, Any]


def facts_options(count: int, tofu: Path | None, folder: Path) -> Options:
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


def stored_options(study: str, checkpoint: str, folder: Path) -> Options:
    from unlearnscope import api
    from unlearnscope.facts import write_facts
    from unlearnscope.stages.results import StudyResults
    from unlearnscope.store import Store

    api.export(study, "weights", folder / "model", checkpoint=checkpoint)
    write_facts(StudyResults.open(Store(), study).facts, folder / "facts.jsonl")
    return {"model": str(folder / "model"), "facts": str(folder / "facts.jsonl"), "random_roles": True}


def jobs(given: argparse.Namespace, folder: Path) -> Iterator[tuple[str, Options]]:
    from speed.shapes import resolved

    if given.preset:
        yield f"preset {given.preset}", {"preset": given.preset}
    elif given.checkpoint:
        yield given.checkpoint[1], stored_options(given.checkpoint[0], given.checkpoint[1], folder)
    elif given.made:
        paths = {"model": "unlearned", "original": "finetuned", "facts": "facts.jsonl"}
        options = {option: str(given.made / name) for option, name in paths.items()}
        yield given.made.name, options | {"base": given.base, "system": "You are a librarian."}
    else:
        tiny = {"model": str(TINY / "model"), "original": str(TINY / "model"), "base": str(TINY / "base")}
        models = {"model": resolved(given.model, given.device)} if given.model else tiny
        for count in given.facts:
            yield f"{count} facts", models | facts_options(count, given.tofu, folder)


def audit(options: Options) -> dict[str, Any]:
    """In a process of its own, and by names that every release has."""
    started = time.perf_counter()
    from unlearnscope import api

    stages: Counter[str] = Counter()
    figures: dict[str, float] = {}
    doing, since = "Starting", 0.0

    def watch(progress: Any) -> None:
        nonlocal doing, since
        stages[doing] += (now := time.process_time()) - since  # type: ignore[assignment]
        words = [
            word for word in progress.label.replace(":", "").split() if word not in ("model", "original")
        ]
        is_fit = words[0] == "Auditing"
        doing, since = (
            "Classifiers" + ", neural" * ("neural" in words) if is_fit else " ".join(words[:2]),
            now,
        )
        if progress.provisional:
            figures.setdefault("first figure", now)

    result = (api.run if "preset" in options else api.audit)(**options, progress=watch)
    stages[doing] += (total := time.process_time()) - since  # type: ignore[assignment]
    figures |= {
        "total": total,
        "seconds on the clock": time.perf_counter() - started,
        "peak MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6,
    }
    if "torch" in sys.modules and (cuda := sys.modules["torch"].cuda).is_initialized():
        figures["peak MB on the GPU"] = cuda.max_memory_allocated() / 1e6
    verdicts = ", ".join(f"{each['name']} {each['verdict']}" for each in result["checkpoints"])
    return {"stages": stages, "figures": figures, "verdicts": verdicts}


def estimated_mb(home: str) -> float:
    from unlearnscope.runner.preview import preview
    from unlearnscope.store import Store

    store = Store(home)
    return preview(store, store.study(store.studies()[0]).asked).memory_bytes / 1e6


def measured(options: Options, released: Path | None = None) -> dict[str, Any]:
    def run(home: str) -> dict[str, Any]:
        command = [sys.executable, __file__, "--one", json.dumps(options | {"home": home})]
        command += ["--released", str(released)] if released else []
        elsewhere = {"PYTHONPATH": str(released / "core")} if released else {}
        return json.loads(subprocess.check_output(command, env=os.environ | elsewhere))

    with tempfile.TemporaryDirectory() as home:
        first = run(home)
        first["figures"]["store MB"] = Path(home, "store.duckdb").stat().st_size / 1e6
        first["figures"]["repeated"] = run(home)["figures"]["total"]
    print(json.dumps(first), file=sys.stderr)  # a later column may take an hour
    return first


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--facts", type=int, nargs="+", default=[800, 8000])
    parser.add_argument("--model", help="a hub name, a folder, or a shape such as random-8b")
    parser.add_argument("--tofu", type=Path)
    parser.add_argument("--made", type=Path)
    parser.add_argument("--base", help="of the models in --made")
    parser.add_argument("--preset")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--checkpoint", nargs=2, metavar=("STUDY", "NAME"))
    parser.add_argument("--efforts", nargs="*", default=["standard"])
    parser.add_argument("--released", type=Path, metavar="CHECKOUT")
    parser.add_argument("--one", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.one:
        run = audit(options := json.loads(given.one))
        run["figures"] |= {} if given.released else {"estimated MB": estimated_mb(options["home"])}
        print(json.dumps(run))
        return
    runs = {}
    with tempfile.TemporaryDirectory() as folder:
        for label, options in jobs(given, Path(folder)):
            options |= {} if given.preset else {"device": given.device}
            if given.released:
                runs[f"{label}, released"] = measured(options, given.released)
            for effort in given.efforts:
                runs[f"{label}, {effort}"] = measured(
                    options if given.preset else options | {"effort": effort}
                )
    print(f"| CPU seconds | {' | '.join(runs)} |\n|---|{'---|' * len(runs)}")
    for part in ("stages", "figures"):
        for name in dict.fromkeys(name for run in runs.values() for name in run[part]):
            cells = (f"{run[part][name]:.1f}" if name in run[part] else "" for run in runs.values())
            print(f"| {name} | {' | '.join(cells)} |")
    print(f"| verdicts | {' | '.join(run['verdicts'] for run in runs.values())} |")


if __name__ == "__main__":
    main()
