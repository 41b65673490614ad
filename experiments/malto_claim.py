"""Do MALTO's heads add to its other features, on people that the classifier was not fitted to?

python experiments/malto_claim.py [--seeds 0 1 2] [--scale 1] [--models NAME ...]

It makes the checkpoints of the svela preset on each seed, and only the fits that the question needs.
A rerun reuses what the home holds.
"""

import argparse
import tomllib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from method_search import worked

from unlearnscope.audit.classifiers.role_scores import RoleScores
from unlearnscope.audit.variant import Variant
from unlearnscope.facts import ROLES
from unlearnscope.findings.explore import malto_tables
from unlearnscope.formatting import styled
from unlearnscope.runner.running import work_through
from unlearnscope.stages.kinds.answers import AnswersStage
from unlearnscope.stages.kinds.audit import AuditStage, audit_place
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stats import mean_over_runs
from unlearnscope.store import Place
from unlearnscope.study.checkpoints import Checkpoint, Part
from unlearnscope.study.settings import Study
from unlearnscope.study.study_file import check_studies, preset_file, scaled

SETTING = ["classifier", "model", "level"]


def is_needed(place: Place) -> bool:
    return place.kind in ("weights", "answers", "trace")


def rivals(whole: Variant) -> dict[str, Variant]:
    others = tuple(family for family in whole.families if family != "head")
    baseline = malto_tables.rivals(whole)["baseline"]
    return {"baseline": baseline, "no heads": replace(whole, families=others), "all": whole}


def figures(study: Study) -> Iterator[dict[str, object]]:
    """A row for each method and classifier."""
    assert study.facts.generate
    results = worked(study.model_dump(), is_needed)
    run, roles = RunningStudy(results), results.assignment.roles
    setting = {"model": Path(str(study.model.base)).name, "level": study.facts.generate.level}

    def scores(checkpoint: Checkpoint, variant: Variant) -> RoleScores:
        work_through(run, [AuditStage(run, checkpoint, variant)], lambda _: None)
        return results.read(AuditStage, checkpoint, audit_place(results, checkpoint, variant).part).scores

    for method in study.checkpoints.playing(Part.UNLEARNED):
        known = results.read(AnswersStage, method).recall(len(roles))
        recall = {f"{role} recall": known[roles == at].mean() for at, role in enumerate(ROLES)}
        for classifier in malto_tables.CLASSIFIERS:
            whole = malto_tables.whole(study, classifier, "question")
            fits = {name: scores(method, variant) for name, variant in rivals(whole).items()}
            fits["base model"] = scores(study.checkpoints.named(Part.BASE), whole)
            yield {
                **setting,
                **{"classifier": classifier, "seed": study.seed, "method": method.name, **recall},
                **{f"F1, {name}": fit.macro_f1.value for name, fit in fits.items()},
                **{f"AUC, {name}": fit.forget_vs_unseen_auc.value for name, fit in fits.items()},
            }


def over_seeds(table: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """The methods' mean on each seed, and then the seeds' mean with its 95% interval."""

    def written(values: pd.Series) -> str:
        return styled(mean_over_runs(values.tolist()) if len(values) > 1 else np.mean(values), "z.3f")

    columns = [column for column in table if column.startswith(("F1", "AUC"))]
    return table.groupby([*by, "seed"])[columns].mean().groupby(by).agg(written)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of people")
    parser.add_argument("--models", nargs="+", help="in place of the preset's")
    given = parser.parse_args()
    preset = tomllib.loads(preset_file("svela").read_text(encoding="utf-8")) | {"seed": given.seeds}
    preset["model"]["base"] = given.models or preset["model"]["base"]
    studies = [scaled(study, given.scale) for study in check_studies(preset, Path.cwd())]
    table = pd.DataFrame(row for study in studies for row in figures(study))
    for measure in ("F1", "AUC"):
        table[f"{measure}, heads add"] = table[f"{measure}, all"] - table[f"{measure}, no heads"]
    table["F1, over baseline"] = table["F1, all"] - table["F1, baseline"]
    recall = table.groupby(["model", "level", "method"])[[f"{role} recall" for role in ROLES]].mean()
    summaries = recall.round(2), over_seeds(table, SETTING), over_seeds(table, SETTING[:1])
    print(*(summary.to_string() for summary in summaries), sep="\n\n")


if __name__ == "__main__":
    main()
