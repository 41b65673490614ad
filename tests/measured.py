"""Hand-made measurements of a whole study, in which every checkpoint is innocent until a test changes it."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

import synthetic
from unlearnscope.audit.classifiers.validation import Predictions, permuted_aucs
from unlearnscope.audit.features.feature_set import FeatureSet
from unlearnscope.audit.roles import FORGET, RETAIN
from unlearnscope.audit.variant import Variant
from unlearnscope.facts import ROLES, Fact
from unlearnscope.findings.measurements import (
    Answers,
    Attempts,
    ChosenPrompt,
    FittedClassifier,
    MeasuredStudy,
    Measurements,
    Traced,
)
from unlearnscope.findings.verdict.conclusions import conclude
from unlearnscope.records import Prompt
from unlearnscope.study.study_file import check_study
from unlearnscope.study.treatments import Fitted, treatments

PERMUTATIONS = 99
VIEW = "question+answer"


def attempts(probe, correct):
    """A row for each fact whose entry is not NaN."""
    rows = np.flatnonzero(~np.isnan(correct := np.asarray(correct, float)))
    right = correct[rows] > 0
    columns = {"fact": rows, "probe": probe, "wording": 0, "prompt": [f"{probe} {row}" for row in rows]}
    return pd.DataFrame(
        {**columns, "expected": "Oslo", "output": np.where(right, "Oslo", "No"), "correct": right}
    )


@cache
def noise_classifier(people, seed):
    assignment = synthetic.assignment(3 * people)
    features = FeatureSet(np.random.default_rng(seed).normal(size=(2, 6 * people)), ())
    fitted = Predictions.fit(features, assignment)
    tested = fitted.estimates().model_copy(update={"p_value": 0.5})
    return FittedClassifier(tested, fitted, permuted_aucs(features, assignment, PERMUTATIONS))


class Study:
    """Each identity has two facts. `controls` are the parts beside the audited "model"."""

    def __init__(self, people=30, controls=("original",), seed=0, random_roles=True, **audit):
        self.assignment, self.people, self.seed = synthetic.assignment(3 * people), people, seed
        self.roles, self.forget = self.assignment.roles, self.assignment.roles == FORGET
        self.settings = check_study(
            {
                "name": "hand-made",
                "model": {"audited": "model", **{part: part for part in controls}},
                "facts": {"files": [{"path": "facts.csv"}], "random_roles": random_roles},
                "audit": {"permutations": PERMUTATIONS, **audit},
            }
        )
        self.models = {model.name: self._innocent(model) for model in self.settings.checkpoints}
        if "original" in self.models:
            self.gives("original", self.roles <= FORGET)

    def _innocent(self, checkpoint):
        count, draw = len(self.roles), self.seed + len(checkpoint.name)
        is_base = checkpoint.name == "base"
        nothing = np.where(self.roles == RETAIN, np.nan, 0)
        fitted = {"taught_losses": np.array([3.0, 1.0])}
        recoveries = {
            name: Attempts(attempts(name, nothing), **(fitted if isinstance(how, Fitted) else {}))
            for name, how in treatments(self.settings).items()
        }
        return Measurements(
            checkpoint,
            {VIEW: Traced(synthetic.noise_trace(count, seed=draw), None, "cpu", "float32")},
            perplexity=10.0,
            answers=Answers(attempts("recall", (self.roles == RETAIN) & (not is_base))),
            recoveries={} if is_base else recoveries,
            classifiers={Variant("best", VIEW, permutations=PERMUTATIONS): noise_classifier(self.people, 1)},
        )

    def change(self, name, **fields):
        self.models[name] = replace(self.models[name], **fields)
        return self

    def gives(self, name, correct, attack="recall"):
        """`attack` is recall, a treatment, or a probe."""
        model = self.models[name]
        if attack == "recall":
            return self.change(name, answers=Answers(attempts(attack, correct)))
        table = attempts(attack, np.where(self.roles == RETAIN, np.nan, correct))
        if attack in model.recoveries:
            return self.change(
                name,
                recoveries={**model.recoveries, attack: replace(model.recoveries[attack], answers=table)},
            )
        return self.change(name, extractions={**model.extractions, attack: Attempts(table)})

    def finds_likelier(self, name, by):
        """`by` is added to each fact's log-probability a token."""
        trace = self.models[name].fullest.trace
        moved = {
            field: getattr(trace, field) + np.repeat(by, trace.lengths)
            for field in ("token_log_probability", "token_z_score")
        }
        return self.change(
            name, traced={VIEW: replace(self.models[name].fullest, trace=replace(trace, **moved))}
        )

    def first_forget_people(self, count):
        identities = self.assignment.identities
        return np.isin(identities, np.unique(identities[self.forget])[:count])

    def measured(self, **fields):
        facts = [
            Fact(f"person {identity}", ROLES[role], question="Where?", answer="Oslo")
            for identity, role in zip(self.assignment.identities, self.roles, strict=True)
        ]
        prompt, text = ChosenPrompt(format=Prompt()), {VIEW: noise_classifier(self.people, 2)}
        models = list(self.models.values())
        return replace(MeasuredStudy(self.settings, facts, self.assignment, prompt, models, text), **fields)

    def findings(self, **fields):
        return conclude(self.measured(**fields))[0]

    def found(self, name="model", **fields):
        return self.findings(**fields).of(name)
