"""One way of auditing a checkpoint: what the sliders choose."""

from dataclasses import dataclass, replace
from typing import Literal

from unlearnscope.records import View
from unlearnscope.study.settings import FAMILIES, Classifier, Family, Split, Study

Recipe = Literal["malto", "best", "text"]


@dataclass(frozen=True)
class Variant:
    recipe: Recipe = "malto"  # "text" is the control that uses no model
    view: View = "question+answer"
    classifier: Classifier = "logistic"
    split: Split = "identity"
    k: int = 5
    families: tuple[Family, ...] = FAMILIES
    layers: tuple[int, int] | None = None  # first and last, from 0; None for all
    permutations: int = 0

    def slot(self, layer_count: int, heads: int) -> str:
        """Its name in a study. Variants that must give the same result share one."""
        parts: list[object] = ["audit", self.recipe, self.view, self.classifier, self.split]
        if self.recipe == "malto":
            first, last = self.layers or (0, layer_count - 1)
            k = min(self.k, heads) if "head" in self.families else 0
            parts += ["+".join(sorted(self.families)), f"k{k}", f"layers{first}-{last}"]
        return "/".join(map(str, [*parts, f"permuted{self.permutations}"]))


def headline(study: Study, recipe: Recipe, view: View) -> Variant:
    """The variant that the study fixed in advance, and that verdicts rest on."""
    return Variant(recipe, view, k=study.audit.k, permutations=study.audit.permutations)


def papers_own(variant: Variant) -> dict[str, Variant]:
    """With MALTO's own split, and with its own classifier, whose permutation test would be too slow."""
    untested = replace(variant, permutations=0)
    return {"random_split": replace(untested, split="random"), "mlp": replace(untested, classifier="mlp")}
