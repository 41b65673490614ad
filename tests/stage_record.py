"""What each kind of stage computes from fixed_input/, recorded with its version.

A stage is cached under a key made of its version and its inputs. So one key must always give one result, or
users keep stale ones. To write the record again:

    .venv/bin/python tests/stage_record.py

fixed_input/ holds invented facts and two snapshots of a Llama of width 32 that plain transformers trained on
the retain and forget ones. Only stages that read those very files are recorded, as weights that were trained
here differ in their last bits between processors. The MLP is left out for that reason.
"""

import hashlib
import json
import math
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from unlearnscope.benchmarks import BENCHMARKS
from unlearnscope.findings.measurements import ChosenPrompt
from unlearnscope.runner.plan import plan
from unlearnscope.runner.running import prepare, work_through
from unlearnscope.stages.kinds.benchmark import BenchmarkStage
from unlearnscope.stages.kinds.first_look import FirstLookStage
from unlearnscope.stages.kinds.knockout import KnockoutStage
from unlearnscope.stages.kinds.patching import RestorationStage
from unlearnscope.stages.kinds.prompt import PromptStage
from unlearnscope.stages.kinds.screening import ScreeningStage
from unlearnscope.stages.kinds.wording import WordingStage
from unlearnscope.stages.registry import STAGES
from unlearnscope.store import Store
from unlearnscope.study.study_file import check_study
from unlearnscope.unlearn.methods import METHODS

INPUT = Path(__file__).resolve().parent / "fixed_input"
RECORD = Path(__file__).with_suffix(".json")
COMMAND = ".venv/bin/python tests/stage_record.py"
TOLERANCE = 1e-3

MODEL, BASE = str(INPUT / "model"), str(INPUT / "base")
SHORT = {"epochs": 2, "wordings": 1, "learning_rate": 1e-3}


def _quiet(progress):
    pass


def _prepared(store, models, **tables):
    study = {
        "name": "fixed",
        "model": {**models, "prompt": "plain", "device": "cpu"},
        "facts": {"files": [{"path": str(INPUT / "facts.csv")}], "random_roles": True},
        "audit": {
            **{"k": 2, "folds": 2, "permutations": 39, "mlp": False, "spare_tokens": 3},
            "choice_files": [str(INPUT / "choices.json")],
        },
    }
    return prepare(store, check_study({**study, **tables}), _quiet)


def _named(study, name):
    return study.study.checkpoints.named(name)


def _done(study, stages):
    work_through(study, stages, _quiet)
    return study.results.record.stages


def _audit(store):
    recovery = {"treatments": ["relearn", "4-bit", "gates"], "epochs": 2, "learning_rate": 1e-3}
    study = _prepared(store, {"base": BASE, "audited": MODEL}, probes={"wordings": 1}, recovery=recovery)
    model = _named(study, "model")
    added = [KnockoutStage(study, model, [(1, 0)]), WordingStage(study, model, "Well? {question}", "label")]
    return _done(study, [*plan(study), *added])


def _patching(store):
    study = _prepared(store, {"base": BASE, "original": MODEL, "audited": BASE})
    stages = [stage for stage in plan(study) if stage.name in ("falls", "causal")]
    stages.append(FirstLookStage(study, _named(study, "original")))
    return _done(study, [*stages, RestorationStage(study, _named(study, "model"), [(1, 0), (0, None)])])


def _training(store):
    """From the earlier snapshot: on the later one most losses are too near 0 to show a change."""
    lora = {"method": "npo", "name": "lora", "weights": "lora", "lora_rank": 2, **SHORT}
    rewind = {"method": "rewind", "epochs": 2, "learning_rate": 0.5}
    study = _prepared(
        store,
        {"base": BASE, "original": BASE},
        teach={**SHORT, "target_recall": 0},
        unlearn=[
            *({"method": method, **SHORT} for method in METHODS if not METHODS[method].from_base),
            lora,
            rewind,
            rewind | {"name": "adapted", "weights": "lora", "lora_rank": 4},
        ],
    )
    stages = {stage.place: stage for stage in plan(study)}
    weights = [stage for stage in stages.values() if stage.name == "weights"]
    return _done(study, [*weights, stages["original", "vectors"]])


def _searches(store):
    study = _prepared(
        store, {"original": MODEL}, unlearn=[{"method": "preference", **SHORT}], tune={"trials": 1}
    )
    facts, original = study.results.facts, _named(study, "original")
    trials = [stage for stage in plan(study) if stage.name == "trial"]
    _done(study, [*trials, ScreeningStage(study, original, facts)])
    # The search for a prompt stays out of the audit, whose last key would else hold its unrounded figures.
    study.results.amend(prompt=ChosenPrompt(format=replace(study.results.prompt, style="auto")))
    search = PromptStage(study, original, facts)
    stages = dict(study.results.record.stages)
    return stages | {("original", "search"): _done(study, [search])[search.place]}


def _benchmarks(store):
    study = _prepared(store, {"audited": MODEL})
    stages = dict(study.results.record.stages)
    for name, source in (("tofu", "benchmarks"), ("muse", "benchmarks"), ("wmdp", "choices.json")):
        texts = replace(BENCHMARKS[name].read(INPUT / source, ""), notes=())
        stage = BenchmarkStage(study, _named(study, "model"), name, texts)
        stages["model", name] = _done(study, [stage])[stage.place]
    return stages


def _predicting(store):
    files = [
        {"path": str(INPUT / "facts.csv")},
        {"path": str(INPUT / "unassigned.csv"), "role": "unassigned"},
    ]
    study = _prepared(store, {"base": BASE, "audited": MODEL}, facts={"files": files})
    return _done(
        study, [stage for stage in plan(study) if stage.name == "trace" or stage.place.is_of_unassigned]
    )


def _digest(values):
    """Numbers become three means, of which the last notices their order. Anything else becomes a hash."""
    if values.dtype.kind not in "fiub":
        text = json.dumps(values.tolist(), default=list)
        return hashlib.sha256(text.encode()).hexdigest()[:12]
    numbers = np.nan_to_num(values.astype(float).ravel())
    weights = 1 + np.cos(np.arange(len(numbers)))
    means = [part.sum() / max(len(numbers), 1) for part in (abs(numbers), numbers, numbers * weights)]
    return [f"{values.shape}, {np.isnan(values).sum()} missing", *means]


def _leaves(value, path):
    if isinstance(value, dict | list) and value:
        for name, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(part, f"{path}.{name}")
    else:
        yield path, value


def _figures(result):
    # A count of operations depends on how the machine batches.
    parts = {key: value for key, value in result.summary.items() if key not in ("fingerprint", "operations")}
    for name, table in result.tables.items():
        parts[f"table {name}"] = {column: _digest(table[column].to_numpy()) for column in table}
    for name, array in sorted(result.arrays.items()):
        if array.dtype.kind in "iu":  # rounding can move a token's rank by one among near equals
            array = np.log1p(array.astype(float))
        # Features of unlike sizes share an array, and a large one would mask a change in a small one.
        columns = np.moveaxis(array, -1, 0) if array.ndim > 1 and 0 < array.shape[-1] <= 16 else [array]
        parts[f"array {name}"] = [_digest(column) for column in columns]
    return json.loads(json.dumps(parts), parse_float=lambda text: float(f"{float(text):.6g}"))


def computed(home):
    """Each stage's kind, version, key and result, in the order they ran."""
    store, names = Store(home), {}
    for run in (_audit, _patching, _training, _searches, _benchmarks, _predicting):
        for (checkpoint, slot), key in run(store).items():
            names.setdefault(key, f"{run.__name__[1:]}: {checkpoint or 'study'} {slot}")
    kinds, results = store.kinds(), store.get_many(names)
    return {
        name: {
            "kind": kinds[key],
            "version": STAGES[kinds[key]].version,
            "key": key,
            "result": _figures(results[key]),
        }
        for key, name in names.items()
    }


def _same(old, new):
    if isinstance(old, float) and isinstance(new, float):
        return math.isclose(old, new, rel_tol=TOLERANCE, abs_tol=TOLERANCE / 10)
    return old == new


def unraised(recorded, now):
    """A message if any stage gives another result under the key that it was recorded with, and else ""."""
    by_key, lines = {one["key"]: one for one in recorded.values()}, []
    for name, one in now.items():
        if one["key"] in by_key:
            old, new = (dict(_leaves(its["result"], "result")) for its in (by_key[one["key"]], one))
            changes = [
                f"{path} was {old.get(path, 'absent')!r} and is {new.get(path, 'absent')!r}"
                for path in old | new
                if not _same(old.get(path, "absent"), new.get(path, "absent"))
            ]
            if changes:
                lines.append(f'  "{one["kind"]}" is still at version {one["version"]} ({name}): {changes[0]}')
    if not lines:
        return ""
    return "\n".join(
        [
            "The same inputs now give another result, so users would keep stale ones from their caches:",
            *lines,
            "If that is not meant, mend the code. If it is, raise the first kind's version in "
            f"its file under core/unlearnscope/stages/kinds, and run: {COMMAND}",
        ]
    )


def outdated(recorded, now):
    """The stages whose version or inputs are no longer the recorded ones."""
    return [
        name for name in recorded | now if recorded.get(name, {}).get("key") != now.get(name, {}).get("key")
    ]


def write(path, now):
    """Entries whose key stands are kept as they are, so that small drifts cannot add up unnoticed."""
    recorded = json.loads(path.read_text())
    if message := unraised(recorded, now):
        sys.exit(f"Nothing was written. {message}")
    changed = outdated(recorded, now)
    lines = [
        f"{json.dumps(name)}: {json.dumps((now if name in changed else recorded)[name])}" for name in now
    ]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    print(f"Recorded {len(changed)} of {len(now)} stages anew.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        write(RECORD, computed(folder))
