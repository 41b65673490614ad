"""Read and write a study's TOML file."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

import tomli_w
from pydantic import BaseModel, ValidationError

from unlearnscope.errors import UserError, did_you_mean
from unlearnscope.spec import CONTROLS, STUDY_FORMAT, Study

_PRESETS = Path(__file__).parent / "presets"


def presets() -> list[str]:
    return sorted(path.stem for path in _PRESETS.glob("*.toml"))


def read_preset(name: str) -> Study:
    if name not in presets():
        raise UserError(f"There is no preset {name}. The presets are: {', '.join(presets())}.")
    return read_study(_PRESETS / f"{name}.toml")


def read_study(path: str | Path) -> Study:
    """Paths in the file count from its own folder. A study with no name takes the file's."""
    path = Path(path).expanduser()
    try:
        data = path.read_bytes()
        table = tomllib.loads(
            data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        )
    except OSError as error:
        raise UserError(f"The study file {path} cannot be read: {error.strerror}.") from error
    except UnicodeError as error:
        raise UserError(f"The study file {path} is not UTF-8 text. Save it as UTF-8.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UserError(f"The study file {path} is not valid TOML: {error}.") from error
    return anchored(check_study({"name": path.stem, **table}, str(path)), path.resolve().parent)


def check_study(table: Mapping[str, Any], origin: str = "The study") -> Study:
    found = table.get("format", STUDY_FORMAT)
    if isinstance(found, int) and found > STUDY_FORMAT:
        raise UserError(
            f"{origin} has format {found}, and this release reads {STUDY_FORMAT}. Upgrade unlearnscope."
        )
    try:
        return Study.model_validate(table)
    except ValidationError as error:
        # A misspelt key is also a missing one, and its own message says all there is to say.
        problems = [problem for problem in error.errors() if problem["type"] == "extra_forbidden"]
        lines = [_explain(problem) for problem in problems or error.errors()]
        raise UserError(f"{origin}: {' '.join(lines)}") from error


def study_toml(study: Study) -> str:
    return tomli_w.dumps(study.model_dump(mode="json", exclude_none=True))


def anchored(study: Study, folder: Path) -> Study:
    """With every path absolute, so that the study can be resumed from anywhere."""

    def located(name: str) -> str:
        return str((folder / Path(name).expanduser()).resolve())

    table = study.model_dump(mode="json")
    for role in (*CONTROLS, "audited"):
        if (name := table["model"][role]) and Path(located(name)).exists():
            table["model"][role] = located(name)
    for file in table["facts"]["files"]:
        file["path"] = located(file["path"])
    for entry in table["unlearn"]:
        file, colon, function = entry["method"].rpartition(":")
        if colon:
            entry["method"] = f"{located(file)}:{function}"
    table["audit"]["choice_files"] = [located(name) for name in study.audit.choice_files]
    return Study.model_validate(table)


def _explain(problem: Any) -> str:
    place = problem["loc"]
    key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in place).lstrip(".")
    if problem["type"] == "extra_forbidden":
        return f"{key} is not a setting. {did_you_mean(str(place[-1]), _keys_at(place[:-1]))}"
    if problem["type"] == "missing":
        return f"{key} is missing."
    message = problem["msg"].removeprefix("Value error, ")
    return f"{key}: {message}." if key else f"{message}."


def _keys_at(place: tuple[str | int, ...]) -> list[str]:
    table: Any = Study
    for part in place:
        if isinstance(part, str):
            annotation = table.model_fields[part].annotation
            options = (annotation, *get_args(annotation))
            table = next(kind for kind in options if isinstance(kind, type) and issubclass(kind, BaseModel))
    return list(table.model_fields)
