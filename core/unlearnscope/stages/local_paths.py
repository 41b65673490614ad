"""Take the folders of this machine out of a study's settings and notes."""

import re
from collections.abc import Callable, Mapping
from copy import deepcopy
from pathlib import PurePath
from typing import Any

from unlearnscope.errors import UserError
from unlearnscope.study.settings import CONTROLS, Study

LOCAL = "[local]/"  # in place of the folders
NOT_SAVED = "[not saved]/"  # in place of the folder of a model that was audited in memory
_PATH = re.compile(r"(?<![\w:/.\]-])(?:/[^\s/'\"]+)+/(?=[^\s/])")
_FREE_TEXT = ("notes", "failed", "skipped")


def relocated(settings: Mapping[str, Any], place: Callable[[str], str]) -> dict[str, Any]:
    """The settings, with `place` applied to each model and file that they name."""
    table, study = deepcopy(dict(settings)), Study.model_validate(settings)
    model = table["model"]
    model |= {part: place(model[part]) for part in CONTROLS if model.get(part)}
    audited = {name: place(given) for name, given in study.model.audited_by_name.items()}
    if audited != study.model.audited_by_name:  # their names came from their paths
        model["audited"] = audited
    for file in table.get("facts", {}).get("files", ()):
        file["path"] = place(file["path"])
    if study.benchmark and study.benchmark.data:
        table["benchmark"]["data"] = place(study.benchmark.data)
    if study.audit.choice_files:
        table["audit"]["choice_files"] = list(map(place, study.audit.choice_files))
    for entry in table.get("unlearn", ()):
        file, colon, function = entry["method"].rpartition(":")
        if colon:
            entry["method"] = f"{place(file)}:{function}"
    return table


def named_places(settings: Mapping[str, Any]) -> list[str]:
    places: list[str] = []

    def remember(place: str) -> str:
        places.append(place)
        return place

    relocated(settings, remember)
    return places


def without_folders(place: str) -> str:
    path = PurePath(place)
    return LOCAL + path.name if path.is_absolute() else place


def notes_without_folders(value: Any, folders: list[str], is_free_text: bool = False) -> Any:
    """Of JSON. The known `folders` go first, as a path with spaces has no visible end."""
    if isinstance(value, dict):
        return {
            key: notes_without_folders(part, folders, is_free_text or key in _FREE_TEXT)
            for key, part in value.items()
        }
    if isinstance(value, list):
        return [notes_without_folders(part, folders, is_free_text) for part in value]
    if not (is_free_text and isinstance(value, str)):
        return value
    for folder in sorted(folders, key=len, reverse=True):
        value = re.sub(rf"(?<![\w\]]){re.escape(folder)}/", LOCAL, value)
    return _PATH.sub(LOCAL, value)


def lacks_files(study: Study) -> bool:
    """Whether it came in a bundle that left out where its models or facts are, or never had them."""
    return any(place.startswith((LOCAL, NOT_SAVED)) for place in named_places(study.model_dump(mode="json")))


def check_has_files(study: Study) -> None:
    if any(place.startswith(NOT_SAVED) for place in study.model.audited_by_name.values()):
        raise UserError(
            f"The study {study.name} audited a model during its training and kept no weights, so no model "
            "can be run on it. Audit the steps that the Trainer saved."
        )
    if lacks_files(study):
        lack = "is masked, and holds none of its facts" if study.facts.files else "holds no local paths"
        raise UserError(
            f"The study {study.name} came in a bundle that {lack}, so no model can be run on it. Run it from "
            "its study file, or ask for a bundle that was exported with --reveal."
        )
