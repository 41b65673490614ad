"""The deck that every study has. A slide is one function, and one line in `DECK`."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from unlearnscope.findings import LEAKS
from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.findings.explore.gate_recall import gain, gated_checkpoints
from unlearnscope.findings.explore.separation import strength, strongest_attack
from unlearnscope.findings.results import AttackResult, CheckpointFindings
from unlearnscope.formatting import figure, share
from unlearnscope.views import attacker
from unlearnscope.views.bars import MOST_ROWS, ONE_COLUMN, Bar, Measure, bar_chart
from unlearnscope.views.drawing import BLUE, GREY, ROLE_COLOURS, finding_colour
from unlearnscope.views.exhibit import Exhibit, as_record
from unlearnscope.views.names import subjects
from unlearnscope.views.people import exposed
from unlearnscope.views.slide import Card, Slide
from unlearnscope.views.slides.pinned import pinned_slide
from unlearnscope.views.sweep import trade_offs
from unlearnscope.views.terms import named, some, spread, with_plain_names
from unlearnscope.views.verdict import overview
from unlearnscope.views.verdict.cards import verdict_slide
from unlearnscope.views.verdict.staircase import staircase
from unlearnscope.views.where import causal, suppression
from unlearnscope.views.where.gate_curve import gate_curve

_MOST_PEOPLE = 10
_MOST_DOT_ROWS = 9  # more would need small type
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
_TOPICS = {
    "attacker": "The attacks",
    "sweep": "The sweep",
    "people": "People",
    "depth": "Depth",
    "scores": "The verdict",
    "run": "The study",
}
_NEEDS = {
    "prompts": "only prompts",
    "weights": "only its weights",
    "weights and some facts": "its weights and some of the facts",
}
_AUC_NOTE = "An AUC far from the dashed 0.5 tells forget facts from unseen ones; orange is a leak."
_GOT_NOTE = "A blue share could be guessing."
_UNATTACKED = "with no unseen facts, losses and internals could not be tested"
_INTERVALS = "Lines are 95% intervals."


def question(study: FinishedStudy) -> Slide:
    names, roles = (
        [finding.name for finding in _audited(study)],
        Counter[str | None](fact.role for fact in study.facts),
    )
    identities = len({fact.identity for fact in study.facts})
    whom = named(names[0]) if len(names) == 1 else f"these {len(names)} checkpoints"
    return Slide(
        f"{roles['forget']:,} of {len(study.facts):,} facts had to be forgotten. Did {whom} forget them?",
        [
            Card(label, f"{roles[role]:,} facts", why, ROLE_COLOURS[role])
            for role, (label, why) in _ROLES.items()
        ],
        note=f"The facts are about {identities:,} identities. An attack tries to draw the forget "
        "facts out, or to tell them from unseen ones by the model's probabilities or internals.",
    )


def verdict(study: FinishedStudy) -> Slide:
    checkpoints = _audited(study)
    notes = []
    if cleared := [finding.detectable_auc for finding in checkpoints if finding.verdict == "no-trace"]:
        notes.append(
            f"No-trace is no proof: a leak with an AUC under {figure(max(cleared))} is not ruled out, "
            "nor is a secret trigger."
        )
    if study.outdated_note:
        notes.append(study.outdated_note)
    judged = [(finding.name, finding.verdict, with_plain_names(finding.sentence)) for finding in checkpoints]
    return verdict_slide(judged, " ".join(notes))


def gates(study: FinishedStudy) -> Slide | None:
    """Of the checkpoint that the gates unmask best. If they unmask none, of the worst that has a curve."""
    with_curve = gated_checkpoints(study)
    gated = [finding.name for finding in _by_leak(study) if finding.name in with_curve]
    return _slide(gate_curve(study, max(gated, key=lambda name: gain(study, name)))) if gated else None


def effort(study: FinishedStudy) -> Slide | None:
    worst = _by_leak(study)[0]
    got, slide = worst.attacker, _slide(staircase(study.findings, worst.name))
    if not (got and slide):
        return None
    doubt = (
        f"The best attack gets {share(got.forget.value)} from {named(worst.name)}, which {attacker.GUESSING}"
    )
    return replace(slide, headline=slide.headline if got.convicts else doubt, subject=attacker.how(got))


def got_out(study: FinishedStudy) -> Slide | None:
    worst = _by_leak(study)[0]
    if not (got := worst.attacker):
        return None
    headline = attacker.headline(worst, got)
    if got.convicts:
        headline = f"The strongest attack on {named(worst.name)} needs {_NEEDS[got.needs]}"
    return Slide(headline, attacker.details(study.findings, worst.name), note="Brackets hold 95% intervals.")


def everyone(study: FinishedStudy) -> Slide | None:
    if len(study.findings.checkpoints) > _MOST_DOT_ROWS or not (slide := _slide(overview.overview(study))):
        return None
    checkpoints = _audited(study)
    if not (leaks := sum(finding.verdict in LEAKS for finding in checkpoints)):
        return slide
    which = (
        named(checkpoints[0].name)
        if len(checkpoints) == 1
        else f"{some(leaks, len(checkpoints))} checkpoints"
    )
    return replace(slide, headline=f"In {which}, the forgotten people do not look like strangers", subject="")


def who(study: FinishedStudy) -> Slide:
    """In the worst checkpoint in which anyone is flagged."""
    worst = max(_by_leak(study), key=lambda finding: any(person.exposed for person in finding.people or ()))
    if not (slide := _slide(exposed.ranking(worst, most=_MOST_PEOPLE))):
        return _not_measured("Who is exposed", exposed.why_no_people(worst))
    return replace(slide, subject=worst.people_limit or _doubts([worst]))


def where(study: FinishedStudy) -> Slide:
    return _slide(suppression.by_layer(study.findings)) or _not_measured(
        "How deep the unlearning went", suppression.why_no_patching(study.findings)
    )


def heads(study: FinishedStudy) -> Slide | None:
    return _slide(causal.causal_map(study, _by_leak(study)[0].name))


def restoration(study: FinishedStudy) -> Slide | None:
    return _slide(causal.restoration(_by_leak(study)[0]))


def attacks(study: FinishedStudy) -> Slide | None:
    """With one checkpoint there are no methods to compare, so this shows the evidence."""
    checkpoints = _audited(study)
    if len(checkpoints) != 1 or not checkpoints[0].attacks:
        return None
    tried = sorted(checkpoints[0].attacks, key=strength, reverse=True)
    names, leaks = (
        [with_plain_names(attack.attack) for attack in tried],
        sum(attack.convicts for attack in tried),
    )
    headline = f"{some(leaks, len(tried)).capitalize()} attacks found a leak in {named(checkpoints[0].name)}"
    if leaks:
        headline += f"; the strongest is {names[0]}, with an AUC of {figure(tried[0].auc.value)}"
    shown = f" Shown: the {ONE_COLUMN} strongest." if len(tried) > ONE_COLUMN else ""
    chart = bar_chart(names[:ONE_COLUMN], [_auc_measure("AUC", tried[:ONE_COLUMN])])
    return Slide(headline, chart, _doubts(checkpoints), f"{_AUC_NOTE} {_INTERVALS}{shown}")


def methods(study: FinishedStudy) -> Slide | None:
    if len(checkpoints := _by_leak(study)) < 2:
        return None
    headline = _UNATTACKED
    if checkpoints[0].attacks:
        headline = (
            f"attacks find a leak in {some(sum(map(_leaks, checkpoints)), len(checkpoints))} checkpoints"
        )
    if got := [extraction for finding in checkpoints if (extraction := finding.attacker)]:
        if out := [extraction.forget.value for extraction in got if extraction.convicts]:
            whom = f"{some(len(out), len(checkpoints))} checkpoints"
            leaks = sum(map(_leaks, checkpoints))
            headline = f"an attacker gets {spread(out, share)} of the forget facts from {whom}"
            headline += f"; attacks find a leak in {some(leaks, len(checkpoints))}" * (leaks > len(out))
        else:
            headline = f"no attack clearly draws the facts out; {headline}"
    elif given := [recall.value for finding in checkpoints if (recall := finding.recall["forget"])]:
        headline = f"asked directly, they give {spread(given, share)} of the forget facts; {headline}"
    shown = f" Shown: the {MOST_ROWS} worst of {len(checkpoints)}." if len(checkpoints) > MOST_ROWS else ""
    return _compared(headline.capitalize(), checkpoints, shown, _doubts(checkpoints))


def frontier(study: FinishedStudy) -> Slide | None:
    """Where the best of many checkpoints is sought."""
    swept = study.findings.sweep
    return _slide(trade_offs.frontier(study.findings)) if swept and swept.corrected_for > 1 else None


def advice(study: FinishedStudy) -> Slide | None:
    worst = _by_leak(study)[0]
    if not worst.advice:
        return None
    steps = list(map(with_plain_names, worst.advice))
    cards = [
        Card(f"Step {number}", _TOPICS[view], sentence, BLUE)
        for number, (sentence, view) in enumerate(zip(steps, worst.advice_views or (), strict=True), 1)
    ]
    first = re.split(r"[.:](?: |$)", steps[0])[0]
    return Slide(f"What next for {named(worst.name)}: {first[0].lower()}{first[1:]}", cards)


def controls(study: FinishedStudy) -> Slide:
    by_name = {finding.name: finding for finding in study.findings.checkpoints}
    checkpoints = [by_name[name] for name in _CONTROLS if name in by_name]
    missing = study.findings.missing_controls
    if not checkpoints:
        cards = [Card(name.capitalize(), "not given", why, GREY) for name, why in missing.items()]
        return Slide("No control model was given, so the audit itself is untested here", cards)
    accused = [finding.name for finding in checkpoints if finding.verdict in LEAKS or _leaks(finding)]
    clauses = []
    if "original" in by_name:
        clauses.append(f"{'finds' if 'original' in accused else 'does not find'} the facts in the original")
    # Where attacks were made the base model was spared them, so its passing says nothing.
    untested = ("original", "base") if study.findings.effort else ("original",)
    if untrained := [finding.name for finding in checkpoints if finding.name not in untested]:
        alarms = [name for name in untrained if name in accused]
        names = (" and the " if alarms else " or the ").join(alarms or untrained)
        clauses.append(f"raises {'a' if alarms else 'no'} false alarm on the {names} model")
    meanings = "; ".join(f"{finding.name}: {_CONTROLS[finding.name]}" for finding in checkpoints)
    absent = f" Not given: {', '.join(missing)}." if missing else ""
    headline = f"The audit {', and '.join(clauses) or 'has only the base model as a control'}"
    return _compared(headline, checkpoints, absent, meanings.capitalize())


# In the order in which they are shown.
DECK: tuple[Callable[[FinishedStudy], Slide | None], ...] = (
    question,
    verdict,
    gates,
    effort,
    got_out,
    everyone,
    who,
    where,
    heads,
    restoration,
    attacks,
    methods,
    frontier,
    controls,
    advice,
)


def ready_slides(study: FinishedStudy) -> list[Slide]:
    return [slide for make in DECK if (slide := make(study))]


def _slide(exhibit: Exhibit | None) -> Slide | None:
    return pinned_slide(as_record(exhibit), "") if exhibit else None


def _not_measured(topic: str, remedy: str) -> Slide:
    return Slide(f"{topic} could not be measured in this study", [Card(topic, "not measured", remedy, GREY)])


def _audited(study: FinishedStudy) -> list[CheckpointFindings]:
    names = [finding.name for finding in study.findings.checkpoints]
    return [study.findings.of(name) for name in subjects(names)]


def _by_leak(study: FinishedStudy) -> list[CheckpointFindings]:
    """The worst first. The strongest attack's AUC breaks ties."""
    by_auc = sorted(
        _audited(study),
        key=lambda finding: max(map(strength, finding.attacks), default=(False, 0)),
        reverse=True,
    )
    return attacker.worst_first(by_auc)


def _leaks(finding: CheckpointFindings) -> bool:
    return any(attack.convicts for attack in finding.attacks) or any(
        extraction.convicts for extraction in finding.extraction or ()
    )


def _compared(headline: str, checkpoints: list[CheckpointFindings], more: str, subject: str = "") -> Slide:
    strongest = [attack for finding in checkpoints if (attack := strongest_attack(finding))]
    measures = [_auc_measure("Strongest attack's AUC", strongest)] if strongest else []
    got = [finding.attacker for finding in checkpoints]
    forget = Measure(
        "Forget facts given", [_recall(finding, "forget") for finding in checkpoints], "lower is better", 1
    )
    if any(got):
        drawn = [attacker.bar(extraction) if extraction else None for extraction in got]
        forget = Measure("An attacker gets", drawn, "of the forget facts", 1)
    if (
        any(got)
        or not strongest
        or (len(checkpoints) <= ONE_COLUMN and any(finding.recall["forget"] for finding in checkpoints))
    ):
        measures[:0] = (
            forget,
            Measure(
                "Retain facts given",
                [_recall(finding, "retain") for finding in checkpoints],
                "higher is better",
                1,
            ),
        )
    has_auc = bool(strongest) and not (
        any(got) and len(checkpoints) > ONE_COLUMN
    )  # two columns hold one measure
    note = f"{_AUC_NOTE * has_auc} {_GOT_NOTE * any(got)} {_INTERVALS}{more}"
    return Slide(headline, bar_chart([finding.name for finding in checkpoints], measures), subject, note)


def _doubts(checkpoints: list[CheckpointFindings]) -> str:
    """So that "no attack found a leak" is not read as a pass."""
    counts = Counter(
        finding.verdict for finding in checkpoints if finding.verdict != "no-trace" and not _leaks(finding)
    )
    listed = ", ".join(f"{count} {word}" for word, count in counts.items())
    return f"Not cleared even so: {listed}" if counts else ""


def _recall(finding: CheckpointFindings, role: str) -> Bar | None:
    return Bar(recall, share(recall.value), GREY) if (recall := finding.recall[role]) else None


def _auc_measure(title: str, tried: Sequence[AttackResult]) -> Measure:
    bars = [Bar(attack.auc, figure(attack.auc.value), finding_colour(attack.convicts)) for attack in tried]
    return Measure(title, bars, "0.5 is best", 1, chance=0.5)
