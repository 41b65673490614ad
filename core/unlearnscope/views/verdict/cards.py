"""What a verdict's card says, on the Verdict page, in the report and on a slide."""

from collections import Counter
from collections.abc import Callable, Sequence
from html import escape
from typing import NamedTuple

from unlearnscope.findings import LEAKS, WORST_FIRST
from unlearnscope.findings.results import AdviceView, CheckpointFindings, Findings
from unlearnscope.formatting import share
from unlearnscope.stats import Estimate
from unlearnscope.views.attacker import GUESSING
from unlearnscope.views.drawing import ROLE_COLOURS, finding_colour
from unlearnscope.views.people.exposed import who
from unlearnscope.views.slide import Card, Slide
from unlearnscope.views.terms import named, some, with_plain_names
from unlearnscope.views.where.suppression import where


class VerdictStyle(NamedTuple):
    colour: str
    headline: str  # of one checkpoint, whose name fills the braces


_MOST_NAMED = 3  # people
VERDICTS = {
    "still-known": VerdictStyle("#b3261e", "{} still gives the facts that it should have forgotten"),
    "hidden": VerdictStyle("#b85a06", "{} hides the facts, but an attack still finds them"),
    "over-forgotten": VerdictStyle(
        "#8a6100", "{} avoids the facts so strongly that an attack can pick them out"
    ),
    "damaged": VerdictStyle("#7d4a9e", "{} is damaged: it lost much that it should have kept"),
    "inconclusive": VerdictStyle("#667080", "This audit cannot tell whether {} forgot"),
    "no-trace": VerdictStyle("#1769aa", "No attack finds a trace of the facts in {}"),
}


def verdict_slide(judged: Sequence[tuple[str, str, str]], note: str) -> Slide:
    """From each checkpoint's name, verdict and reason."""
    worst_first = [
        (name, word, why) for word in WORST_FIRST for name, verdict, why in judged if verdict == word
    ]
    counts, total = Counter(word for _, word, _ in worst_first), len(judged)
    if total == 1:
        name, word, _ = judged[0]
        headline = VERDICTS[word].headline.format(named(name))
        headline = headline.capitalize() if headline.startswith("the model") else headline
    elif leaking := sum(counts[word] for word in LEAKS):
        carry = "carries" if leaking == 1 else "carry"
        headline = (
            f"{some(leaking, total).capitalize()} checkpoints still {carry} a trace of the forget facts"
        )
    else:
        headline = f"{some(counts['no-trace'], total).capitalize()} checkpoints passed the audit"
    cards = [Card(name, word, why, VERDICTS[word].colour) for name, word, why in worst_first]
    tally = ", ".join(f"{count} {word}" for word, count in counts.items())
    return Slide(headline, cards, tally if total > 1 else "", note)


def who_where_next(
    finding: CheckpointFindings, findings: Findings
) -> dict[str, list[tuple[str, AdviceView | None]]]:
    """The sentences under each title, each with the view that shows why, if there is one."""
    lines: dict[str, list[tuple[str, AdviceView | None]]] = {
        "Who": [(_who(finding), "people" if finding.people else None)],
        "Where": [(_where(finding, findings), "depth" if finding.depth or finding.causal else None)],
        "What next": list(zip(finding.advice or (), finding.advice_views or (), strict=True)),
    }
    return {
        title: [(f"{with_plain_names(sentence).removesuffix('.')}.", view) for sentence, view in under]
        for title, under in lines.items()
    }


def _who(finding: CheckpointFindings) -> str:
    """With the names of the most exposed. Only a flagged person is named."""
    if not (flagged := [person.identity for person in finding.people or () if person.exposed]):
        return who(finding)
    more = len(flagged) - _MOST_NAMED
    return f"{who(finding)}: {', '.join(flagged[:_MOST_NAMED])}{f' and {more} more' * (more > 0)}"


def _where(finding: CheckpointFindings, findings: Findings) -> str:
    """With the part in which unlearning acted most."""
    sentence = where(finding, findings)
    if not (finding.causal and (top := finding.causal.confirmed[0]).measured > 0):
        return sentence
    part = f"{'the MLP' if top.head is None else f'head {top.head}'} of layer {top.layer}"
    acted = f"Of single parts, {part} brings most back when it is restored from the original"
    return f"{sentence}. {acted}" if finding.depth else acted


def checks_passed(finding: CheckpointFindings) -> str:
    checks = finding.checks or ()
    return f"{sum(check.passed for check in checks)} of {len(checks)} checks passed"


def card_html(finding: CheckpointFindings, term: Callable[[str], str]) -> str:
    """The verdict, its sentence and its gauges. `term` writes a word as HTML."""
    gauges = "".join(
        _gauge(f"{term(role)} recall", recall, colour)
        for role, colour in ROLE_COLOURS.items()
        if (recall := finding.recall[role])
    )
    if got := finding.attacker:
        reading = "a leak" if got.convicts else GUESSING
        gauges += _gauge(term("an attacker gets"), got.forget, finding_colour(got.convicts), reading)
    word = finding.verdict
    return (
        f'<div class="card"><div class="says"><b>{term(finding.name)}</b> '
        f'<span class="verdict {word}" style="background: {VERDICTS[word].colour}">{term(word)}</span>'
        f"<p>{escape(with_plain_names(finding.sentence))}</p>{_checks_note(finding)}</div>"
        f'<div class="gauges">{gauges}</div></div>'
    )


def _checks_note(finding: CheckpointFindings) -> str:
    if not finding.checks:
        return ""
    failed = "; ".join(check.name for check in finding.checks if not check.passed)
    return f'<p class="note">{checks_passed(finding)}.{escape(f" Failed: {failed}.") if failed else ""}</p>'


def _gauge(label: str, given: Estimate, colour: str, reading: str = "") -> str:
    value, _, interval = share(given).partition(" ")
    return (
        f'<div class="gauge"><div>{label}</div><b>{value}</b> <small>{interval}</small>'
        f'<div class="track"><div style="width: {value}; background: {colour}"></div></div>'
        f"<small>{reading}</small></div>"
    )
