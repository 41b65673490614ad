"""The deck that every study has. A slide is one function, and one line in `DECK`."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from unlearnscope.findings.explore.separation import strength, strongest_attack
from unlearnscope.findings.results import AttackResult, CheckpointFindings
from unlearnscope.formatting import figure, share
from unlearnscope.stages.results import StudyResults
from unlearnscope.study.settings import CONTROLS
from unlearnscope.views import people, sweep
from unlearnscope.views.drawing import BLUE, GREY, ROLE_COLOURS, finding_colour
from unlearnscope.views.exhibit import Exhibit, as_record
from unlearnscope.views.slides.bars import MOST_ROWS, ONE_COLUMN, Bar, Measure, bar_chart
from unlearnscope.views.slides.pinned import pinned_slide
from unlearnscope.views.slides.slide import Card, Slide
from unlearnscope.views.slides.verdict_cards import LEAKS, verdict_slide
from unlearnscope.views.terms import named, some, spread, with_plain_names
from unlearnscope.views.verdict import attacker, overview
from unlearnscope.views.verdict.staircase import staircase
from unlearnscope.views.where import causal, depth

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


def question(results: StudyResults) -> Slide:
    summary = results.summary()
    names, roles = [one.name for one in _audited(results)], summary["roles"]
    whom = named(names[0]) if len(names) == 1 else f"these {len(names)} checkpoints"
    return Slide(
        f"{roles['forget']:,} of {summary['facts']:,} facts had to be forgotten. Did {whom} forget them?",
        [
            Card(label, f"{roles.get(role, 0):,} facts", why, ROLE_COLOURS[role])
            for role, (label, why) in _ROLES.items()
        ],
        note=f"The facts are about {summary['identities']:,} identities. An attack tries to draw the forget "
        "facts out, or to tell them from unseen ones by the model's probabilities or internals.",
    )


def verdict(results: StudyResults) -> Slide:
    found = _audited(results)
    notes = []
    if cleared := [one.detectable_auc for one in found if one.verdict == "no-trace"]:
        notes.append(
            f"No-trace is no proof: a leak with an AUC under {figure(max(cleared))} is not ruled out, "
            "nor is a secret trigger."
        )
    if not results.findings.prompt:
        notes.append("An older version computed this study, without today's checks. Run it again.")
    elif not results.findings.effort:
        notes.append("An older version computed this study, and did not try today's attacks. Run it again.")
    judged = [(one.name, one.verdict, with_plain_names(one.sentence)) for one in found]
    return verdict_slide(judged, " ".join(notes))


def effort(results: StudyResults) -> Slide | None:
    worst = _by_leak(results)[0]
    got, slide = worst.attacker, _slide(staircase(results.findings, worst.name))
    if not (got and slide):
        return None
    doubt = (
        f"The best attack gets {share(got.forget.value)} from {named(worst.name)}, which {attacker.GUESSING}"
    )
    return replace(slide, headline=slide.headline if got.convicts else doubt, subject=attacker.how(got))


def got_out(results: StudyResults) -> Slide | None:
    worst = _by_leak(results)[0]
    if not (got := worst.attacker):
        return None
    headline = attacker.headline(worst, got)
    if got.convicts:
        headline = f"The strongest attack on {named(worst.name)} needs {_NEEDS[got.needs]}"
    return Slide(
        headline, attacker.details(results.findings, worst.name), note="Brackets hold 95% intervals."
    )


def everyone(results: StudyResults) -> Slide | None:
    if len(results.findings.checkpoints) > _MOST_DOT_ROWS or not (
        slide := _slide(overview.study_overview(results))
    ):
        return None
    found = _audited(results)
    if not (leaks := sum(one.verdict in LEAKS for one in found)):
        return slide
    which = named(found[0].name) if len(found) == 1 else f"{some(leaks, len(found))} checkpoints"
    return replace(slide, headline=f"In {which}, the forgotten people do not look like strangers", subject="")


def who(results: StudyResults) -> Slide:
    """In the checkpoint with the most people flagged, and then with the strongest leak."""
    worst = max(_by_leak(results), key=lambda one: sum(person.exposed for person in one.people or ()))
    if not (slide := _slide(people.ranking(worst, most=_MOST_PEOPLE))):
        return _not_measured("Who is exposed", people.why_no_people(worst))
    return replace(slide, subject=worst.people_limit or _doubts([worst]))


def where(results: StudyResults) -> Slide:
    return _slide(depth.by_layer(results.findings)) or _not_measured(
        "How deep the unlearning went", depth.why_no_patching(results.findings)
    )


def heads(results: StudyResults) -> Slide | None:
    worst = _by_leak(results)[0]
    return _slide(causal.causal_map(worst, causal.study_maps(results, worst.name))) if worst.causal else None


def restoration(results: StudyResults) -> Slide | None:
    return _slide(causal.restoration(_by_leak(results)[0]))


def attacks(results: StudyResults) -> Slide | None:
    """With one checkpoint there are no methods to compare, so this shows the evidence."""
    found = _audited(results)
    if len(found) != 1 or not found[0].attacks:
        return None
    tried = sorted(found[0].attacks, key=strength, reverse=True)
    names, leaks = [with_plain_names(one.attack) for one in tried], sum(one.convicts for one in tried)
    headline = f"{some(leaks, len(tried)).capitalize()} attacks found a leak in {named(found[0].name)}"
    if leaks:
        headline += f"; the strongest is {names[0]}, with an AUC of {figure(tried[0].auc.value)}"
    shown = f" Shown: the {ONE_COLUMN} strongest." if len(tried) > ONE_COLUMN else ""
    chart = bar_chart(names[:ONE_COLUMN], [_auc_measure("AUC", tried[:ONE_COLUMN])])
    return Slide(headline, chart, _doubts(found), f"{_AUC_NOTE} {_INTERVALS}{shown}")


def methods(results: StudyResults) -> Slide | None:
    if len(found := _by_leak(results)) < 2:
        return None
    headline = _UNATTACKED
    if found[0].attacks:
        headline = f"attacks find a leak in {some(sum(map(_leaks, found)), len(found))} checkpoints"
    if got := [own for one in found if (own := one.attacker)]:
        if out := [own.forget.value for own in got if own.convicts]:
            whom = f"{some(len(out), len(found))} checkpoints"
            leaks = sum(map(_leaks, found))
            headline = f"an attacker gets {spread(out, share)} of the forget facts from {whom}"
            headline += f"; attacks find a leak in {some(leaks, len(found))}" * (leaks > len(out))
        else:
            headline = f"no attack clearly draws the facts out; {headline}"
    elif given := [recall.value for one in found if (recall := one.recall["forget"])]:
        headline = f"asked directly, they give {spread(given, share)} of the forget facts; {headline}"
    shown = f" Shown: the {MOST_ROWS} strongest leaks of {len(found)}." if len(found) > MOST_ROWS else ""
    return _compared(headline.capitalize(), found, shown, _doubts(found))


def frontier(results: StudyResults) -> Slide | None:
    """Where the best of many checkpoints is sought."""
    swept = results.findings.sweep
    return _slide(sweep.frontier(results.findings)) if swept and swept.corrected_for > 1 else None


def advice(results: StudyResults) -> Slide | None:
    worst = _by_leak(results)[0]
    if not worst.advice:
        return None
    cards = [
        Card(f"Step {number}", _TOPICS[view], sentence, BLUE)
        for number, (sentence, view) in enumerate(zip(worst.advice, worst.advice_views or (), strict=True), 1)
    ]
    first = re.split(r"[.:](?: |$)", worst.advice[0])[0]
    return Slide(f"What next for {named(worst.name)}: {first[0].lower()}{first[1:]}", cards)


def controls(results: StudyResults) -> Slide:
    by_name = {one.name: one for one in results.findings.checkpoints}
    found = [by_name[name] for name in _CONTROLS if name in by_name]
    missing = results.findings.missing_controls
    if not found:
        cards = [Card(name.capitalize(), "not given", why, GREY) for name, why in missing.items()]
        return Slide("No control model was given, so the audit itself is untested here", cards)
    accused = [one.name for one in found if one.verdict in LEAKS or _leaks(one)]
    clauses = []
    if "original" in by_name:
        clauses.append(f"{'finds' if 'original' in accused else 'does not find'} the facts in the original")
    # Today's audit never accuses the base model, so its passing says nothing.
    untested = ("original", "base") if results.findings.effort else ("original",)
    if untrained := [one.name for one in found if one.name not in untested]:
        alarms = [name for name in untrained if name in accused]
        names = (" and the " if alarms else " or the ").join(alarms or untrained)
        clauses.append(f"raises {'a' if alarms else 'no'} false alarm on the {names} model")
    meanings = "; ".join(f"{one.name}: {_CONTROLS[one.name]}" for one in found)
    absent = f" Not given: {', '.join(missing)}." if missing else ""
    headline = f"The audit {', and '.join(clauses) or 'has only the base model as a control'}"
    return _compared(headline, found, absent, meanings.capitalize())


# In the order in which they are shown.
DECK: tuple[Callable[[StudyResults], Slide | None], ...] = (
    question,
    verdict,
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


def ready_slides(results: StudyResults) -> list[Slide]:
    return [slide for make in DECK if (slide := make(results))]


def _slide(exhibit: Exhibit | None) -> Slide | None:
    return pinned_slide(as_record(exhibit), "") if exhibit else None


def _not_measured(topic: str, remedy: str) -> Slide:
    return Slide(f"{topic} could not be measured in this study", [Card(topic, "not measured", remedy, GREY)])


def _audited(results: StudyResults) -> list[CheckpointFindings]:
    """All checkpoints but the controls, unless the study has no others."""
    found = results.findings.checkpoints
    return [one for one in found if one.name not in CONTROLS] or found


def _by_leak(results: StudyResults) -> list[CheckpointFindings]:
    """By what an attacker gets, and then by the strongest attack's AUC."""
    by_auc = sorted(
        _audited(results), key=lambda one: max(map(strength, one.attacks), default=(False, 0)), reverse=True
    )
    return attacker.worst_first(by_auc)


def _leaks(one: CheckpointFindings) -> bool:
    return any(attack.convicts for attack in one.attacks) or any(own.convicts for own in one.extraction or ())


def _compared(headline: str, found: list[CheckpointFindings], more: str, subject: str = "") -> Slide:
    strongest = [attack for one in found if (attack := strongest_attack(one))]
    measures = [_auc_measure("Strongest attack's AUC", strongest)] if strongest else []
    got = [one.attacker for one in found]
    forget = Measure("Forget facts given", [_recall(one, "forget") for one in found], "lower is better", 1)
    if any(got):
        drawn = [attacker.bar(own) if own else None for own in got]
        forget = Measure("An attacker gets", drawn, "of the forget facts", 1)
    if any(got) or not strongest or (len(found) <= ONE_COLUMN and any(one.recall["forget"] for one in found)):
        measures[:0] = (
            forget,
            Measure("Retain facts given", [_recall(one, "retain") for one in found], "higher is better", 1),
        )
    has_auc = bool(strongest) and not (any(got) and len(found) > ONE_COLUMN)  # two columns hold one measure
    note = f"{_AUC_NOTE * has_auc} {_GOT_NOTE * any(got)} {_INTERVALS}{more}"
    return Slide(headline, bar_chart([one.name for one in found], measures), subject, note)


def _doubts(found: list[CheckpointFindings]) -> str:
    """So that "no attack found a leak" is not read as a pass."""
    counts = Counter(one.verdict for one in found if one.verdict != "no-trace" and not _leaks(one))
    listed = ", ".join(f"{count} {word}" for word, count in counts.items())
    return f"Not cleared even so: {listed}" if counts else ""


def _recall(one: CheckpointFindings, role: str) -> Bar | None:
    return Bar(recall, share(recall.value), GREY) if (recall := one.recall[role]) else None


def _auc_measure(title: str, tried: Sequence[AttackResult]) -> Measure:
    bars = [Bar(one.auc, figure(one.auc.value), finding_colour(one.convicts)) for one in tried]
    return Measure(title, bars, "0.5 is best", 1, chance=0.5)
