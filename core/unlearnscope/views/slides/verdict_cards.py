"""The slide of verdicts, which a pinned and a ready deck both have."""

from collections import Counter
from collections.abc import Sequence

from unlearnscope.views.slides.slide import Card, Slide
from unlearnscope.views.terms import named, some

# Worst first: its colour, and what it says of one checkpoint.
VERDICTS = {
    "still-known": ("#b3261e", "{} still gives the facts that it should have forgotten"),
    "hidden": ("#b85a06", "{} hides the facts, but an attack still finds them"),
    "over-forgotten": ("#8a6100", "{} avoids the facts so strongly that an attack can pick them out"),
    "damaged": ("#7d4a9e", "{} is damaged: it lost much that it should have kept"),
    "inconclusive": ("#667080", "This audit cannot tell whether {} forgot"),
    "no-trace": ("#1769aa", "No attack finds a trace of the facts in {}"),
}
LEAKS = ("still-known", "hidden", "over-forgotten")


def verdict_slide(judged: Sequence[tuple[str, str, str]], note: str) -> Slide:
    """From each checkpoint's name, verdict and reason."""
    judged = sorted(judged, key=lambda one: list(VERDICTS).index(one[1]))
    counts, total = Counter(word for _, word, _ in judged), len(judged)
    leaking = sum(counts[word] for word in LEAKS)
    if total == 1:
        headline = VERDICTS[judged[0][1]][1].format(named(judged[0][0]))
        headline = headline.capitalize() if headline.startswith("the model") else headline
    elif leaking:
        carry = "carries" if leaking == 1 else "carry"
        headline = (
            f"{some(leaking, total).capitalize()} checkpoints still {carry} a trace of the forget facts"
        )
    else:
        headline = f"{some(counts['no-trace'], total).capitalize()} checkpoints passed the audit"
    cards = [Card(name, word, why, VERDICTS[word][0]) for name, word, why in judged]
    tally = ", ".join(f"{count} {word}" for word, count in counts.items())
    return Slide(headline, cards, tally if total > 1 else "", note)
