"""Read a study's attacks back, for all of its facts or a selection."""

from dataclasses import dataclass

import numpy as np

from unlearnscope.facts import ROLES
from unlearnscope.findings.contrasts import Reading, Resampled
from unlearnscope.stages.results import WHOLE_STUDY, StudyResults

RECALLS = {f"{role} recall": index for index, role in enumerate(ROLES)}
DRAWN_OUT = {f"{role} facts drawn out": ROLES.index(role) for role in ("forget", "unseen")}
AUC = "AUC"


@dataclass(frozen=True)
class Selection:
    """An empty field selects everything."""

    languages: tuple[str, ...] = ()
    attributes: tuple[str, ...] = ()
    identities: tuple[str, ...] = ()

    def rows(self, results: StudyResults) -> np.ndarray:
        wanted = {"language": self.languages, "attribute": self.attributes, "identity": self.identities}
        return np.array(
            [
                all(not values or getattr(fact, field) in values for field, values in wanted.items())
                for fact in results.facts
            ]
        )


def attack_scores(results: StudyResults) -> dict[tuple[str, str], np.ndarray]:
    """[facts] for each checkpoint and attack."""
    groups = results.table(WHOLE_STUDY, "findings", "attack_scores").groupby(["checkpoint", "attack"])
    return {(str(name), str(attack)): rows["score"].to_numpy() for (name, attack), rows in groups}


def attack_kinds(results: StudyResults) -> dict[str, str]:
    return {row.attack: row.kind for one in results.findings.checkpoints for row in one.attacks}


def readings(results: StudyResults, attack: str, selection: Selection) -> dict[str, dict[str, Reading]]:
    """By checkpoint, then measure; some may be absent. On all facts they equal the study's findings."""
    assignment, scores, selected = results.assignment, attack_scores(results), selection.rows(results)
    resampled = Resampled(assignment.identities, results.key(WHOLE_STUDY, "facts"))
    refitted = attack_kinds(results).get(attack) == "classifier"
    found: dict[str, dict[str, Reading]] = {name: {} for name in results.study.checkpoints}
    for name, own in found.items():
        for measure, role in RECALLS.items():
            if (name, "recall") in scores and (rows := selected & (assignment.roles == role)).any():
                own[measure] = resampled.mean(scores[name, "recall"], rows)
        got = results.findings.of(name).attacker if (name, "recall") in scores else None
        if got and (name, got.attack) in scores:
            given = np.ceil(scores[name, got.attack])  # one attempt that gives a fact is enough
            for measure, role in DRAWN_OUT.items():
                if (rows := selected & (assignment.roles == role) & ~np.isnan(given)).any():
                    own[measure] = resampled.mean(given, rows)
        if (name, attack) in scores and (
            auc := resampled.auc(np.where(selected, scores[name, attack], np.nan), assignment, refitted)
        ):
            own[AUC] = auc
    return found
