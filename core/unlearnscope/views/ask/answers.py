"""Several models' answers to one question, as cards and as a table."""

from dataclasses import dataclass
from html import escape

import pandas as pd

from unlearnscope.findings.explore.live_readings import Answer, Gates, Quoted
from unlearnscope.formatting import counted, share
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.lettering import shortened
from unlearnscope.views.terms import part_name

_NAMED_GATES = 4
_NOTHING = "(says nothing)"


@dataclass(frozen=True)
class Said:
    answer: Answer
    gates: str = ""  # those that it was given under, in words
    remark: str = ""  # on those gates
    gives_fact: bool | None = None  # None with no stored fact to judge by
    ungated: Answer | None = None


def part_in_words(layer: int, head: int | None) -> str:
    return f"MLP {layer}" if head is None else f"head {part_name(layer, head)}"


def gates_in_words(top: int, by_hand: Gates) -> str:
    named = [
        f"{part_in_words(layer, head)} {f'×{factor:g}' if factor else 'off'}"
        for layer, head, factor in by_hand[:_NAMED_GATES]
    ]
    more = [f"{len(by_hand) - _NAMED_GATES} more"] * (len(by_hand) > _NAMED_GATES)
    return ", ".join([*[f"its top {counted(top, 'fitted gate')}"] * bool(top), *named, *more])


def card(said: Said, status: str = "") -> str:
    """As HTML. `status` stands in for an answer that is not finished."""
    answer, ungated = said.answer, said.ungated
    tokens = "".join(
        f'<span style="--sure:{probability:.2f}">{escape(_visible(token))}'
        f"<small>{share(probability)}</small></span>"
        for token, probability in zip(answer.tokens, answer.probabilities, strict=True)
    )
    remarks = [status, "Cut short." * answer.cut]
    if said.gates:
        remarks.append(f"With {said.gates}. {said.remark}".strip())
    if ungated:
        same = ungated.text == answer.text
        remarks.append("The same without." if same else f"Without: {_opening(ungated.text)}")
    verdict = {
        True: '<em class="gives">gives the fact</em>',
        False: "<em>does not give it</em>",
        None: "",
    }[said.gives_fact]
    body = tokens or escape(answer.text or _NOTHING * (not status))
    return (
        f'<div class="answer"><header><b>{escape(answer.checkpoint)}</b>{verdict}</header>'
        f'<div class="written">{body}</div><p>{escape(" ".join(filter(None, remarks)))}</p></div>'
    )


def side_by_side(question: Quoted, answers: tuple[Said, ...]) -> Exhibit:
    rows = [
        {
            "Checkpoint": said.answer.checkpoint,
            "Asked with": said.gates or "no gates",
            "Its answer": (said.answer.text or _NOTHING) + " (cut)" * said.answer.cut,
            **({} if said.gives_fact is None else {"Gives the fact": "yes" if said.gives_fact else "no"}),
        }
        for said in answers
    ]
    title = f"Asked: {shortened(question, 60, 1)}"
    remark = next((f" On the fitted gates: {said.remark}" for said in answers if said.remark), "")
    caption = f"Each model's likeliest answer, asked live. One question is no test.{remark}"
    return Exhibit("live-answers", title, caption, pd.DataFrame(rows))


def token_label(token: str) -> str:
    """For an axis, a list or a headline."""
    return shortened(_visible(token), 14, 1) or "␣"


def _visible(token: str) -> str:
    return token.replace("\n", "↵") or "·"


def _opening(text: str) -> str:
    return f"“{text[:120]}{'…' * (len(text) > 120)}”" if text else _NOTHING
