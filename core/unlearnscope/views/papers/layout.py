"""What the two papers' tables have in common."""

from collections.abc import Callable, Mapping, Sequence

import pandas as pd

from unlearnscope.findings.explore.setups import Setup
from unlearnscope.views.table_cells import Brief, grouped


def blocks(
    setups: Sequence[Setup], rows: Sequence[str], cells: Callable[[Setup, str], Mapping[str, Brief]]
) -> pd.DataFrame:
    """A block of rows for each model, and a group of columns for each level. An empty row is left out."""
    lines: dict[tuple[str, str], dict[str, Brief]] = {}
    for setup in setups:
        for row in rows:
            made = cells(setup, row)
            if any(cell.amount is not None for cell in made.values()):
                group = f"{setup.level.capitalize()} level"
                lines.setdefault((setup.model, row), {}).update(
                    {grouped(group, heading): cell for heading, cell in made.items()}
                )
    models = [setup.model for setup in setups]
    ordered = sorted(lines, key=lambda place: (models.index(place[0]), rows.index(place[1])))
    return pd.DataFrame({"Model": model, "Checkpoint": row, **lines[model, row]} for model, row in ordered)


def seeds_note(setups: Sequence[Setup]) -> str:
    """For the end of a caption."""
    counts = {len(setup.studies) for setup in setups}
    if counts == {1}:
        return ""
    each = "; ".join(f"{len(setup.studies)} for {setup.model} at {setup.level} level" for setup in setups)
    return f" Figures are means over {f'{min(counts)} seeds' if len(counts) == 1 else f'seeds ({each})'}."
