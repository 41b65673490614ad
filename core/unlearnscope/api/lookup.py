"""Find stored studies: by name, by their series of seeds, or by a result that a call returned."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from unlearnscope.errors import UserError
from unlearnscope.findings.seeds import seed_means
from unlearnscope.stages.results import StudyResults
from unlearnscope.store import Store
from unlearnscope.store.bundles.example import EXAMPLE_NAME, install_example
from unlearnscope.store.home import DATABASE, resolved_home

Home = str | Path | None

# Where each result of this process came from. A result is plain data, and the same in every home.
_homes: dict[tuple[str, str], Path] = {}


def by_name(study: str, home: Home) -> StudyResults:
    if study == EXAMPLE_NAME:
        install_example(Store(home))
    if not (resolved_home(home) / DATABASE).exists():  # to look would make one
        raise UserError(f"There is no study called {study} in {resolved_home(home)}, which holds none yet.")
    return StudyResults.open(Store(home), study)


def side_by_side(names: str | Sequence[str], home: Home) -> list[StudyResults]:
    """A name that no study has may be that of a grid, or of a series of seeds."""

    def members(name: str) -> list[str]:
        if not (resolved_home(home) / DATABASE).exists() or name in (store := Store(home)).studies():
            return [name]
        return store.made_by_lists(name) or [name]

    if not (given := [names] if isinstance(names, str) else list(names)):
        raise UserError("Name at least one study.")
    return [by_name(name, home) for name in dict.fromkeys(chain.from_iterable(map(members, given)))]


def result_of(study: str, home: Home) -> dict[str, Any]:
    """What `--json` prints. `home_of` can tell afterwards where it came from."""
    stored = by_name(study, home)
    result = stored.summary()
    _homes[_identity(result)] = stored.store.home
    return result


def home_of(result: Mapping[str, Any]) -> Path | None:
    return _homes.get(_identity(result))


def by_result(result: Mapping[str, Any], home: Home) -> StudyResults:
    """The study that gave a result. A later run may have taken its name."""
    called, figures = _identity(result)
    store = (latest := by_name(called, home)).store
    renamed = [name for name in store.studies() if store.study(name).provenance.earlier_name == called]
    for stored in (latest, *(by_name(name, home) for name in renamed)):
        if _identity(stored.summary())[1] == figures:
            return stored
    raise UserError(
        f"A later run has replaced the study {called} in {store.home}, so its tables are no longer those of "
        "this result. Run it again under a `name` of its own: its stages are kept."
    )


def means_over_seeds(series: str, home: Home, among: Sequence[str] = ()) -> list[dict[str, Any]]:
    """As JSON. It looks among all of the home's studies, unless some are named."""
    studies = [by_name(name, home) for name in among or Store(home).studies()]
    if not (members := [stored for stored in studies if stored.study.series == series]):
        raise UserError(
            f"No list of seeds was run under the name {series}. Give seed = [0, 1, 2] in the study."
        )

    def settings(stored: StudyResults) -> object:
        return stored.study.model_dump(exclude={"name", "seed"})

    # The newest comes first. An earlier run with other settings may have left studies of further seeds.
    alike = [stored.findings for stored in members if settings(stored) == settings(members[0])]
    return [mean.as_json() for mean in seed_means(alike)]


def _identity(result: Mapping[str, Any]) -> tuple[str, str]:
    """A result's name, and a digest of enough figures to tell it from another run of that name."""
    keys = ("name", "sentence", "perplexity", "recall", "attacks")
    figures = [[checkpoint.get(key) for key in keys] for checkpoint in result.get("checkpoints", ())]
    figures += [[predicted["stage"]] for predicted in result.get("predictions", ())]
    return result["study"], hashlib.sha256(json.dumps(figures, sort_keys=True).encode()).hexdigest()
