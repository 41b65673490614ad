"""Keep programs written against 0.2.0 working: its import paths lead to today's code."""

import inspect
import sys
from collections.abc import Callable
from functools import partial, wraps
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from unlearnscope.released.names import ARGUMENTS, MODULES, NAMES


def install() -> None:
    # First, or a folder that holds only an old __pycache__ would be taken for the package.
    sys.meta_path.insert(0, _OldPaths())


class _OldPaths:
    """A finder and a loader, as importlib defines them."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if _successors(name) else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = partial(_find, module.__name__)


def _successors(module: str) -> list[str]:
    """Today's modules that hold what `module` held."""
    package, _, old = module.partition(".")
    if package != "unlearnscope" or not old:
        return []
    if old in MODULES:
        return [f"{package}.{new}" for new in MODULES[old].split()]
    parent, _, own = module.rpartition(".")
    moved = [f"{new}.{own}" for new in _successors(parent) if hasattr(import_module(new), "__path__")]
    return [new for new in moved if find_spec(new)]


def _find(module: str, name: str) -> Any:
    for successor in map(import_module, _successors(module)):
        if name == "__all__":
            return getattr(successor, name, [own for own in vars(successor) if not own.startswith("_")])
        for candidate in (name, NAMES.get(name, name)):
            found = getattr(successor, candidate, _find)
            if found is not _find and not inspect.ismodule(found):
                return _with_old_arguments(found) if inspect.isfunction(found) else found
    raise AttributeError(f"module {module!r} has no attribute {name!r}")


def _with_old_arguments(function: Callable[..., Any]) -> Callable[..., Any]:
    own = inspect.signature(function).parameters
    renamed = {old: new for old, new in ARGUMENTS.items() if new in own and old not in own}

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **{renamed.get(name, name): value for name, value in kwargs.items()})

    return call if renamed else function
