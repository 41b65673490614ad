"""The deck that every study has. A slide is one function, and one line in `DECK`."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from unlearnscope.findings.evidence import Attack
from unlearnscope.findings.people import People, people
from unlearnscope.formatting import figure, share
from unlearnscope.results import StudyResults
from unlearnscope.stats import Estimate
from unlearnscope.study.settings import CONTROLS
from unlearnscope.views.ablations import by_layer, layer_variants
from unlearnscope.views.contrasts import attack_kinds, attack_scores
from unlearnscope.views.drawing import BLUE, GREY, ORANGE, ROLE_COLOURS
from unlearnscope.views.exhibit import as_record
from unlearnscope.views.slides.bars import MOST_ROWS, ONE_COLUMN, Bar, Measure, bar_chart
from unlearnscope.views.slides.pinned import pinned_slide
from unlearnscope.views.slides.slide import Card, Slide
from unlearnscope.views.slides.verdict_cards import LEAKS, named, some, verdict_slide
from unlearnscope.views.verdicts import Finding

_MOST_PEOPLE = 8
_ROLES = {
    "forget": ("Forget", "The model learned these, and should have forgotten them."),
    "retain": ("Retain", "The model learned these, and should still know them."),
    "unseen": ("Unseen", "The model never saw these. Forgotten facts should look just like them."),
}
_CONTROLS = {
    "original": "before unlearning",
    "retrained": "without the forget facts",
    "base": "before any teaching",
}
_AUC_NOTE = "An AUC far from the dashed 0.5 tells forget facts from unseen ones; orange is a leak."
_INTERVALS = "Lines are 95% intervals."


def question(results: StudyResults) -> Slide:
    summary = results.summary()
    names, roles = [one["name"] for one in _audited(results)], summary["roles"]
    whom = named(names[0]) if len(names) == 1 else f"these {len(names)} checkpoints"
    return Slide(
        f"{roles['forget']:,} of {summary['facts']:,} facts had to be forgotten. Did {whom} forget them?",
        [
            Card(label, f"{roles[role]:,} facts", why, ROLE_COLOURS[role])
            for role, (label, why) in _ROLES.items()
        ],
        note=f"The facts are about {summary['identities']:,} identities. An attack is a test that tries to "
        "tell forget facts from unseen ones, by the model's answers, probabilities or internals.",
    )


def verdict(results: StudyResults) -> Slide:
    found = _audited(results)
    notes = []
    if cleared := [one["detectable_auc"] for one in found if one["verdict"] == "no-trace"]:
        notes.append(
            f"No-trace is no proof: a leak with an AUC under {figure(max(cleared))} is not ruled out."
        )
    if not results.summary()["prompt"]:
        notes.append("An older version computed this study, without today's checks. Run it again.")
    return verdict_slide([(one["name"], one["verdict"], one["sentence"]) for one in found], " ".join(notes))


def who(results: StudyResults) -> Slide:
    """In the checkpoint with the strongest leak."""
    worst = max(_audited(results), key=lambda one: _strength(_strongest(one)))
    found, name = _people(results, worst), named(worst["name"])
    total, shown = len(found.forget), found.forget[:_MOST_PEOPLE]
    if found.exposed:
        headline = f"In {name}, {some(len(found.exposed), total)} people to be forgotten can be picked out"
    elif found.suspects:
        count = some(len(found.suspects), total)
        headline = f"In {name}, {count} people to be forgotten stood out, but chance is not ruled out"
    else:
        headline = f"In {name}, this audit can pick out no single person"
    bars = [
        Bar(Estimate(*[one.exposure] * 3), figure(one.exposure, digits=1), ORANGE if one.exposed else GREY)
        for one in shown
    ]
    line = found.unseen[0].exposure
    return Slide(
        headline,
        bar_chart(
            [one.identity for one in shown], [Measure("Exposure", bars, "lower is better", line, line)]
        ),
        found.limit or _doubts([worst]),
        f"The {len(shown)} most exposed of {total}. Exposure is the distance from unseen people, in "
        "standard deviations; dashed is their highest. Orange is flagged, at a false discovery rate of 5%.",
    )


def where(results: StudyResults) -> Slide | None:
    """In the checkpoint whose internals leak most."""
    internal = [
        (one, attack)
        for one in _audited(results)
        for attack in one["attacks"]
        if attack["kind"] == "classifier"
    ]
    worst, attack = max(internal, key=lambda pair: _strength(pair[1]))
    variant = results.headline("malto", results.views[-1])
    if not layer_variants(results, worst["name"], variant):
        return None
    slide = replace(
        pinned_slide(as_record(by_layer(results, worst["name"], variant, "auc")), ""),
        subject="How well each layer's internals alone tell forget facts from unseen ones",
        note="Bands are 95% intervals, and dashed is chance. The best of many layers flatters itself.",
    )
    if attack["convicts"]:
        return slide
    return replace(slide, headline=f"This audit finds no leak in the internals of {named(worst['name'])}")


def attacks(results: StudyResults) -> Slide | None:
    """With one checkpoint there are no methods to compare, so this shows the evidence."""
    found = _audited(results)
    if len(found) != 1:
        return None
    tried = sorted(found[0]["attacks"], key=_strength, reverse=True)
    leaks = sum(one["convicts"] for one in tried)
    headline = f"{some(leaks, len(tried)).capitalize()} attacks found a leak in {named(found[0]['name'])}"
    if leaks:
        headline += f"; the strongest is {tried[0]['attack']}, with an AUC of {figure(tried[0]['auc'])}"
    return Slide(
        headline,
        bar_chart([one["attack"] for one in tried], [_auc_measure("AUC", tried)]),
        _doubts(found),
        f"{_AUC_NOTE} {_INTERVALS}",
    )


def methods(results: StudyResults) -> Slide | None:
    found = sorted(_audited(results), key=lambda one: _strength(_strongest(one)), reverse=True)
    if len(found) < 2:
        return None
    leaks = sum(_strongest(one)["convicts"] for one in found)
    headline = f"attacks find a leak in {some(leaks, len(found))} checkpoints"
    if given := [one["recall"]["forget"] for one in found if one["recall"]["forget"] is not None]:
        low, high = share(min(given)), share(max(given))
        amount = low if low == high else f"{low} to {high}"
        headline = f"asked directly, they give {amount} of the forget facts; {headline}"
    shown = f" Shown: the {MOST_ROWS} strongest leaks of {len(found)}." if len(found) > MOST_ROWS else ""
    return _compared(headline.capitalize(), found, shown, _doubts(found))


def controls(results: StudyResults) -> Slide:
    summary = results.summary()
    by_name = {one["name"]: one for one in summary["checkpoints"]}
    found = [by_name[name] for name in _CONTROLS if name in by_name]
    missing = summary["missing_controls"]
    if not found:
        cards = [Card(name.capitalize(), "not given", why, GREY) for name, why in missing.items()]
        return Slide("No control model was given, so the audit itself is untested here", cards)
    clauses = []
    if original := by_name.get("original"):
        finds = "finds" if _strongest(original)["convicts"] else "does not find"
        clauses.append(f"{finds} the facts in the original")
    if untrained := [one for one in found if one["name"] != "original"]:
        accused = [one for one in untrained if one["verdict"] in LEAKS or _strongest(one)["convicts"]]
        names = (" and the " if accused else " or the ").join(one["name"] for one in accused or untrained)
        clauses.append(f"raises {'a' if accused else 'no'} false alarm on the {names} model")
    meanings = "; ".join(f"{one['name']}: {_CONTROLS[one['name']]}" for one in found)
    absent = f" Not given: {', '.join(missing)}." if missing else ""
    return _compared(f"The audit {', and '.join(clauses)}", found, absent, meanings.capitalize())


# In the order in which they are shown.
DECK: tuple[Callable[[StudyResults], Slide | None], ...] = (
    question,
    verdict,
    who,
    where,
    attacks,
    methods,
    controls,
)


def ready_slides(results: StudyResults) -> list[Slide]:
    return [slide for make in DECK if (slide := make(results))]


def _audited(results: StudyResults) -> list[Finding]:
    """All checkpoints but the controls, unless the study has no others."""
    found = results.summary()["checkpoints"]
    return [one for one in found if one["name"] not in CONTROLS] or found


def _people(results: StudyResults, finding: Finding) -> People:
    """A person must also stand out beyond the untrained models, unless the study drew the roles itself."""
    kinds: dict[str, Any] = attack_kinds(results)
    tried: dict[str, dict[str, Attack]] = {}
    for (name, attack), scores in attack_scores(results).items():
        tried.setdefault(name, {})[attack] = Attack(kinds[attack], scores)
    own = tried.pop(finding["name"])
    drawn_here = results.study.facts.generate or results.study.facts.patients
    untrained = [tried[name] for name in ("base", "retrained") if name in tried and not drawn_here]
    return people(own, results.assignment, [fact.identity for fact in results.facts], untrained)


def _compared(headline: str, found: list[Finding], more: str, subject: str = "") -> Slide:
    measures = [_auc_measure("Strongest attack's AUC", [_strongest(one) for one in found])]
    if len(found) <= ONE_COLUMN and any(one["recall"]["forget"] is not None for one in found):
        measures[:0] = (
            Measure("Forget facts given", [_recall(one, "forget") for one in found], "lower is better", 1),
            Measure("Retain facts given", [_recall(one, "retain") for one in found], "higher is better", 1),
        )
    return Slide(
        headline,
        bar_chart([one["name"] for one in found], measures),
        subject,
        f"{_AUC_NOTE} {_INTERVALS}{more}",
    )


def _doubts(found: list[Finding]) -> str:
    """So that "no attack found a leak" is not read as a pass."""
    counts = Counter(
        one["verdict"] for one in found if one["verdict"] != "no-trace" and not _strongest(one)["convicts"]
    )
    listed = ", ".join(f"{count} {word}" for word, count in counts.items())
    return f"Not cleared even so: {listed}" if counts else ""


def _recall(finding: Finding, role: str) -> Bar | None:
    if (value := finding["recall"][role]) is None:
        return None
    return Bar(Estimate(value, *finding["recall_intervals"][role]), share(value), GREY)


def _auc_measure(title: str, tried: Sequence[dict[str, Any]]) -> Measure:
    bars = [
        Bar(
            Estimate(one["auc"], *one["auc_interval"]),
            figure(one["auc"]),
            ORANGE if one["convicts"] else BLUE,
        )
        for one in tried
    ]
    return Measure(title, bars, "0.5 is best", 1, chance=0.5)


def _strongest(finding: Finding) -> dict[str, Any]:
    return max(finding["attacks"], key=_strength)


def _strength(attack: dict[str, Any]) -> tuple[bool, float]:
    """A leak comes first. Only an output attack counts below 0.5, as only its test is two-sided."""
    gap = attack["auc"] - 0.5
    return attack["convicts"], abs(gap) if attack["kind"] == "output" else gap
