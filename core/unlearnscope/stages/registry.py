"""Every kind of stage, found by importing the files that declare them."""

from importlib import import_module
from pkgutil import iter_modules

from unlearnscope.stages import kinds
from unlearnscope.stages.stage import DECLARED

for module in iter_modules(kinds.__path__):
    import_module(f"{kinds.__name__}.{module.name}")

STAGES = DECLARED  # by name


def stage_versions() -> dict[str, int]:
    return {name: kind.version for name, kind in STAGES.items()}
