"""Which heads matter to each role, how sure that is, and what switching them off does to recall."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np
import pandas as pd

from unlearnscope.audit.features.heads import class_importance, top_heads
from unlearnscope.audit.patching.parts import best_first
from unlearnscope.audit.roles import FORGET, RETAIN, UNSEEN, RoleAssignment
from unlearnscope.audit.traces.trace import Head
from unlearnscope.facts import ROLES
from unlearnscope.findings.explore.contrasts import Resampler, difference
from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.records import View
from unlearnscope.stats import Estimate

MapKind = Literal["roles", "contrast", "change", "stability"]
MapScale = Literal["study", "checkpoint", "layer"]

_CONTRASTS = ((FORGET, UNSEEN), (FORGET, RETAIN), (RETAIN, UNSEEN))  # the privacy question comes first
_FULL_COLOUR = 0.995  # the quantile at which a scale ends, so that one head cannot wash out the rest


@dataclass(frozen=True)
class HeadMap:
    checkpoint: str
    view: View
    k: int
    kind: MapKind = "roles"
    scale: MapScale = "checkpoint"
    against: str = ""  # the checkpoint that a map of change subtracts


@dataclass(frozen=True)
class HeadGrids:
    panels: dict[str, np.ndarray]  # each [layers, heads]; NaN where a layer has no such part
    chosen: np.ndarray  # [panels, layers, heads]: the top ones
    limit: float = 1  # where the scale that the panels share ends
    ends_with_mlp: bool = False  # each layer's last "head" is its MLP
    scaled_to: str = ""  # the checkpoint whose maps set that limit


@dataclass(frozen=True)
class KnockoutRecall:
    intact: Estimate
    chosen: Estimate
    random: Estimate
    chosen_less_random: Estimate


def importance(study: FinishedStudy, checkpoint: str, view: View) -> np.ndarray:
    """[roles, layers, heads]; NaN in a layer that has no heads."""
    trace = study.traced[checkpoint, view].trace
    means = class_importance(trace.importance, study.assignment.roles)
    return np.where(trace.has_heads[:, None], means, np.nan)


@lru_cache(maxsize=4)  # a page draws them twice, and again with each head that is clicked
def head_grids(study: FinishedStudy, wanted: HeadMap) -> HeadGrids:
    name, view = wanted.checkpoint, wanted.view
    means = {name: importance(study, name, view)}
    exists = np.isfinite(means[name])
    chosen = top_heads(means[name], wanted.k) & exists
    if wanted.kind == "stability":
        shares = stability(study.traced[name, view].trace.importance, study.assignment, wanted.k)
        return HeadGrids(dict(zip(ROLES, np.where(exists, shares, np.nan), strict=True)), chosen)
    if wanted.scale != "checkpoint":
        alike = (other for other, shape in study.shapes.items() if shape == study.shapes[name])
        means = {other: importance(study, other, view) for other in alike}
    against = importance(study, wanted.against, view) if wanted.kind == "change" else None
    maps = {other: _mapped(theirs, against, wanted) for other, theirs in means.items()}
    panels: list[str] = list(ROLES)
    if wanted.kind == "contrast":
        chosen = chosen[[first for first, _ in _CONTRASTS]]
        panels = [f"{ROLES[first]} minus {ROLES[second]}" for first, second in _CONTRASTS]
    limits = {other: float(np.nanquantile(np.abs(grids), _FULL_COLOUR)) for other, grids in maps.items()}
    widest = max(limits, key=limits.__getitem__)
    by_panel = dict(zip(panels, maps[name], strict=True))
    return HeadGrids(by_panel, chosen, limits[widest] or 1.0, scaled_to=widest)


def _mapped(means: np.ndarray, against: np.ndarray | None, wanted: HeadMap) -> np.ndarray:
    def scaled(grids: np.ndarray) -> np.ndarray:
        return grids / np.maximum(grids.sum(-1, keepdims=True), 1e-30) if wanted.scale == "layer" else grids

    means = scaled(means)
    if wanted.kind == "contrast":
        return np.stack([means[first] - means[second] for first, second in _CONTRASTS])
    return means if against is None else means - scaled(against)


def place_among_heads(values: np.ndarray, head: Head) -> tuple[int, int]:
    """Its place from 1 in `values` [layers, heads], the largest first, and how many heads there are."""
    return int((values > values[head]).sum()) + 1, int(np.isfinite(values).sum())


def gains_and_importance(study: FinishedStudy, checkpoint: str) -> tuple[np.ndarray, np.ndarray]:
    """Each [layers, heads + 1], the MLP last: what restoring a part gives back, and LAHIS's figure for it."""
    of_heads = importance(study, checkpoint, study.fullest_view)[FORGET]
    return study.restored[checkpoint].map.gains, _with_mlp(of_heads, np.nan)


def causal_grids(gains: np.ndarray, lahis: np.ndarray, causal_heads: int, k: int) -> HeadGrids:
    """`gains_and_importance` as shares of the strongest head's, each with the heads that it would choose."""
    head_gains, head_lahis = gains[:, :-1], lahis[:, :-1]
    causal = np.zeros(head_gains.shape, bool)
    causal.flat[best_first(head_gains.ravel())[:causal_heads]] = True
    top = top_heads(head_lahis, k) & np.isfinite(head_lahis)
    panels = {
        "causal: gain when restored": gains / (np.nanmax(np.abs(head_gains)) or 1),
        "importance by gradient": lahis / (np.nanmax(lahis) or 1),
    }
    return HeadGrids(panels, np.stack([_with_mlp(causal, False), _with_mlp(top, False)]), ends_with_mlp=True)


def _with_mlp(of_heads: np.ndarray, value: float) -> np.ndarray:
    return np.pad(of_heads, ((0, 0), (0, 1)), constant_values=value)


def rank_draws(layer_importance: np.ndarray, assignment: RoleAssignment) -> np.ndarray:
    """[roles, 1 + resamples, heads]: ranks from 1, given one layer's importance [texts, heads]."""
    of_roles = (assignment.roles == role for role in range(3))
    sums = np.stack([assignment.resamples[:, rows] @ layer_importance[rows] for rows in of_roles])
    return np.argsort(np.argsort(-sums, axis=-1, kind="stable"), axis=-1) + 1


def stability(importance: np.ndarray, assignment: RoleAssignment, k: int) -> np.ndarray:
    """[roles, layers, heads]: how often a resample has a head in the top k, from [texts, layers, heads]."""
    layers = importance.swapaxes(0, 1)
    return np.stack([(rank_draws(layer, assignment)[:, 1:] <= k).mean(1) for layer in layers], 1)


def head_ranks(layer_importance: np.ndarray, assignment: RoleAssignment, head: int) -> list[Estimate]:
    """For each role, with the range of 95% of the resamples."""
    return [
        Estimate(float(ranks[0]), *np.quantile(ranks[1:], [0.025, 0.975], method="nearest").tolist())
        for ranks in rank_draws(layer_importance, assignment)[..., head]
    ]


def quartiles_by_role(values: np.ndarray, roles: np.ndarray) -> pd.DataFrame:
    """Of `values` [texts]: a row for each role, with the columns mean, 25%, 50% and 75%."""
    by_role = pd.Series(values, dtype=float).groupby(np.array(ROLES)[roles])
    return by_role.describe()[["mean", "25%", "50%", "75%"]]


def knockout_recalls(study: FinishedStudy, checkpoint: str, heads: str) -> dict[str, KnockoutRecall]:
    """By role."""
    assignment, silenced = study.assignment, study.knockouts[checkpoint, heads]
    asked = (
        study.answers[checkpoint],
        *(silenced[silenced.probe == probe] for probe in ("chosen", "random")),
    )
    known = [answers.groupby("fact").correct.mean().to_numpy(float) for answers in asked]
    recalls: dict[str, KnockoutRecall] = {}
    for index, role in enumerate(ROLES):
        rows = assignment.roles == index
        resampler = Resampler(assignment.identities[rows], facts_key=role)
        intact, chosen, random = (resampler.mean(right[rows]) for right in known)
        gap = difference(chosen, random)
        recalls[role] = KnockoutRecall(intact.estimate, chosen.estimate, random.estimate, gap)
    return recalls
