"""Read and write a study's TOML file."""

import json
import math
import os
import re
import sys
import tomllib
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from unlearnscope.errors import UserError, did_you_mean
from unlearnscope.facts.read.limits import Limit
from unlearnscope.study.asked_wordings import read_wordings
from unlearnscope.study.fields import Settings, Table, table_class
from unlearnscope.study.grids import studies_in
from unlearnscope.study.largest_study import check_counts, check_points
from unlearnscope.study.settings import CONTROLS, STUDY_FORMAT, Study
from unlearnscope.study.sweeps import expanded

_PRESETS = Path(__file__).parent / "presets"

FILE_BYTES = Limit(1_000_000, "bytes", "A study file holds settings: name the facts' files under [facts].")
KEY_PARTS = Limit(32, "parts in a dotted key", "No setting is nested so deeply.")
_KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
# tomllib needs memory by the square of a key's length.
_DEEP_KEY = re.compile(rf"(?:^|[\[{{,])(?:[ \t]*+{_KEY_PART}[ \t]*+\.){{{KEY_PARTS.most}}}", re.MULTILINE)
_SHOWN_PROBLEMS = 10
_PEOPLE = ("identities", "taught", "unseen")  # the keys that count them
_MOST_SCALE = 1000


def presets() -> list[str]:
    return sorted(path.stem for path in _PRESETS.glob("*.toml"))


def preset_file(name: str) -> Path:
    if name not in presets():
        raise UserError(f"There is no preset {name}. The presets are: {', '.join(presets())}.")
    return _PRESETS / f"{name}.toml"


def read_preset(name: str) -> Study:
    return read_study(preset_file(name))


def read_study(path: str | Path) -> Study:
    first, *others = read_studies(path)
    if others:
        raise UserError(
            f"The lists in {path} make {1 + len(others)} studies. Run it with `unlearnscope run`."
        )
    return first


def read_studies(path: str | Path) -> list[Study]:
    """Paths in the file count from its own folder. A study with no name takes the file's."""
    path = Path(path).expanduser()
    table = {"name": path.stem, **_parse(_text(path), path)}
    if isinstance(name := table["name"], str):  # it will be typed into commands
        table["name"] = unicodedata.normalize("NFC", name).replace("\xa0", " ")
    return check_studies(table, path.resolve().parent, str(path))


def check_studies(table: Mapping[str, Any], folder: Path, origin: str = "The study") -> list[Study]:
    """One, unless lists make a grid."""
    return [anchored(check_study(point, origin), folder) for point in studies_in(table)]


def with_seeds(studies: Sequence[Study], seeds: int | Sequence[int]) -> list[Study]:
    """In place of their own."""
    plain = {study.series or study.name: study for study in studies}
    if isinstance(seeds, int):
        return [
            study
            if seeds == study.seed
            else check_study({**study.model_dump(), "seed": seeds, "name": f"{name}-seed-{seeds}"})
            for name, study in plain.items()
        ]
    check_points(len(seeds[: sys.maxsize]) * sum(len(study.unlearn) or 1 for study in plain.values()))
    tables = ({**study.model_dump(), "name": name, "seed": list(seeds)} for name, study in plain.items())
    return [check_study(point) for table in tables for point in studies_in(table)]


def scaled(study: Study, scale: float) -> Study:
    """With so many times the people, and a name that says so."""
    if scale == 1:
        return study
    if not 0 < scale <= _MOST_SCALE:
        raise UserError(f"The scale is {scale:g}. Give a number above 0, and at most {_MOST_SCALE:,}.")
    if not study.facts.built_in:
        raise UserError(f"A scale multiplies built-in people, and the facts of {study.name} are given to it.")
    stem = study.grid or study.series or study.name
    table = study.renamed(stem, f"{stem}-scale-{scale:g}").model_dump()
    for origin in filter(None, (table["facts"][key] for key in ("generate", "patients", "known"))):
        origin |= {key: math.ceil(round(scale * origin[key], 6)) for key in _PEOPLE if key in origin}
    return check_study(table, f"At the scale {scale:g}")


def check_study(table: Mapping[str, Any], origin: str = "The study") -> Study:
    version = table.get("format", STUDY_FORMAT)
    if isinstance(version, int) and version > STUDY_FORMAT:
        raise UserError(
            f"{origin} has format {version}, and this release reads {STUDY_FORMAT}. Upgrade unlearnscope."
        )
    try:
        return Study.model_validate(table)
    except ValidationError as error:
        # A misspelt key is also a missing one, and its own message says all there is to say.
        problems = [problem for problem in error.errors() if problem["type"] == "extra_forbidden"]
        lines = [_explain(problem) for problem in (problems or error.errors())[:_SHOWN_PROBLEMS]]
        raise UserError(f"{origin}: {' '.join(lines)}") from error


def study_toml(study: Study) -> str:
    return tomli_w.dumps(study.model_dump(mode="json", exclude_none=True))


def anchored(study: Study, folder: Path) -> Study:
    """With every path absolute, so that the study can be resumed from anywhere."""

    def located(name: str) -> str:
        try:
            return str((folder / Path(name).expanduser()).resolve())
        except (OSError, RuntimeError, ValueError) as error:
            raise UserError(f"{name[:200]!r} is no usable path: {error}") from error

    def model(name: str) -> str:
        return located(name) if os.path.exists(located(name)) else name  # noqa: PTH110 (no error if too long)

    check_counts(study)
    table = study.model_dump(mode="json")
    table["model"] |= {role: model(name) for role in CONTROLS if (name := table["model"][role])}
    if isinstance(audited := study.model.audited, dict):
        table["model"]["audited"] = {name: model(given) for name, given in audited.items()}
    elif audited:
        models = [
            model(match)
            for pattern in ([audited] if isinstance(audited, str) else audited)
            for match in expanded(pattern, folder)
        ]
        table["model"]["audited"] = models if models[1:] else models[0]
    for file in table["facts"]["files"]:
        file["path"] = located(file["path"])
    if study.benchmark and study.benchmark.data:
        table["benchmark"]["data"] = located(study.benchmark.data)
    for entry in table["unlearn"]:
        file, colon, function = entry["method"].rpartition(":")
        if colon:
            entry["method"] = f"{located(file)}:{function}"
    table["audit"]["choice_files"] = [located(name) for name in study.audit.choice_files]
    if isinstance(study.audit.ask, str):  # the study keeps the wordings, and so outlives their file
        table["audit"]["ask"] = read_wordings(Path(located(study.audit.ask)))
    return check_study(table)


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(FILE_BYTES.most + 1)
        FILE_BYTES.check(len(data), f"The study file {path}")
    except OSError as error:
        raise UserError(f"The study file {path} cannot be read: {error.strerror}.") from error
    try:
        text = data.decode(json.detect_encoding(data))  # UTF-8, 16 or 32, with or without a mark
    except UnicodeError as error:
        raise UserError(f"The study file {path} is not UTF-8 text. Save it as UTF-8.") from error
    return re.sub(r"\r\n?", "\n", text)


def _parse(text: str, path: Path) -> Table:
    if _DEEP_KEY.search(text):
        raise KEY_PARTS.error(f"The study file {path}")
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise UserError(f"The study file {path} nests lists or tables too deeply.") from None
    except ValueError as error:
        raise UserError(f"The study file {path} is not valid TOML: {error}.{_cause(text, error)}") from error


def _cause(text: str, error: ValueError) -> str:
    place = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(place[1]) - 1] if place else ""
    if re.search("[“”‘’]", line):
        return " Use straight quotation marks."
    if line.startswith("```"):
        return " Remove the Markdown fences around it."
    if "\xa0" in line:
        return " That line holds a no-break space: type a plain one."
    return " Put a Windows path in single quotes, or write it with forward slashes." if "\\" in line else ""


def _explain(problem: ErrorDetails) -> str:
    place = problem["loc"]
    key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in place).lstrip(".")
    if problem["type"] == "extra_forbidden":
        return f"{key} is not a setting. {did_you_mean(str(place[-1]), _keys_at(place[:-1]))}"
    if problem["type"] == "missing":
        return f"{key} is missing."
    if problem["type"] == "literal_error" and (known := re.findall("'(.*?)'", problem["ctx"]["expected"])):
        wrong = str(problem["input"])[:100]
        return f"{key} cannot be {wrong!r}. {did_you_mean(wrong, known)}"
    message = problem["msg"].removeprefix("Value error, ")
    return f"{key}: {message}." if key else f"{message}."


def _keys_at(place: tuple[str | int, ...]) -> list[str]:
    table: type[Settings] = Study
    for part in place:
        if isinstance(part, str):
            table = table_class(table, part) or table
    return list(table.model_fields)
