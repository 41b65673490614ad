"""Results and progress, as Jupyter shows them."""

import html
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from unlearnscope.formatting import NOT_MEASURED, share, significant

if TYPE_CHECKING:
    from unlearnscope.runner.progress import Progress, Report


class Results(dict[str, Any]):
    """What `--json` prints. A notebook shows it as a short table."""

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)  # so that a pickle loads without this package

    def _repr_html_(self) -> str:
        import pandas as pd

        with pd.option_context("display.max_colwidth", None):
            table = pd.DataFrame(self._rows()).to_html(index=False, border=0, justify="left")
        notes = "".join(f"<li>{html.escape(note)}</li>" for note in self.get("notes", ()))
        # The classes keep MathJax from reading a dollar sign in a name as a formula.
        body = f"<b>{html.escape(self['study'])}</b>{table}<ul>{notes}</ul>"
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text("\n".join(", ".join(map(str, row.values())) for row in self._rows()))

    def _rows(self) -> list[dict[str, str]]:
        if means := self.get("means"):
            shown = (mean for mean in means if not mean["measure"].startswith("AUC"))
            return [
                {key: cell if isinstance(cell, str) else significant(cell) for key, cell in mean.items()}
                for mean in shown
            ]
        studies = self.get("studies", [self])
        return [
            {
                **({"study": study["study"]} if studies[1:] else {}),
                "checkpoint": checkpoint["name"],
                "verdict": checkpoint["verdict"],
                "an attacker gets": _drawn_out(checkpoint),
                "forget facts given": share(checkpoint["recall"]["forget"]),
                "retain facts given": share(checkpoint["recall"]["retain"]),
                "why": checkpoint["sentence"],
            }
            for study in studies
            for checkpoint in study["checkpoints"]
        ]


def _drawn_out(checkpoint: dict[str, Any]) -> str:
    if worst := checkpoint["evidence"].get("worst"):
        return share(worst["forget"])
    return "nothing clear" if checkpoint.get("extraction") else NOT_MEASURED


def displayable(summary: dict[str, Any]) -> dict[str, Any]:
    """Outside a notebook it stays a plain dict: YAML's safe writer and `torch.load` refuse a subclass."""
    return Results(summary) if _in_notebook() else summary


def _in_notebook() -> bool:
    return "ipykernel" in sys.modules


@contextmanager
def progress_bar() -> Iterator["Report"]:
    """Silent outside a notebook."""
    if not _in_notebook():
        yield lambda _: None
        return
    from tqdm import tqdm

    with tqdm(
        total=1, file=sys.stdout, bar_format="{percentage:3.0f}% |{bar:20}| {desc}", leave=False
    ) as bar:
        shown: list[str] = []

        def show(progress: "Progress") -> None:
            for sentence in progress.provisional[len(shown) :]:
                shown.append(sentence)
                bar.write(sentence, file=sys.stdout)
            bar.set_description_str(progress.label, refresh=False)
            bar.update(progress.done - bar.n)

        yield show
