"""What 0.2.0 (commit 5556d9f) defined can still be imported from where it was, and called as it was.

names.json is what `defined()` gave at that commit. Never write it again. not_kept.txt lists the exceptions.
"""

import inspect
import json
from fnmatch import fnmatch
from importlib import import_module
from pathlib import Path

from unlearnscope.released.names import ARGUMENTS

HERE = Path(__file__).parent


def parameters(function):
    """Each one's place (None if it is given by name alone), and whether it is required."""
    return {
        one.name: [None if one.kind == one.KEYWORD_ONLY else place, one.default is one.empty]
        for place, one in enumerate(inspect.signature(function).parameters.values())
        if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)
    }


def defined(module):
    """Each public name's parameters; None for what is not called."""
    found = {}
    for name, value in vars(module).items():
        if name.startswith("_") or getattr(value, "__module__", None) != module.__name__:
            continue
        if inspect.isfunction(value) or inspect.isclass(value):
            found[name] = parameters(value if inspect.isfunction(value) else value.__init__)
        for member in vars(value) if inspect.isclass(value) else ():
            if not member.startswith(("_", "model_")):
                own = getattr(value, member)
                found[f"{name}.{member}"] = parameters(own) if inspect.isfunction(own) else None
    return found


def fault(path, released):
    module, _, name = path.partition(":")
    try:
        value = import_module(module)
        for part in name.split("."):
            value = getattr(value, part)
    except (ImportError, AttributeError):
        return "is gone"
    if released is None:
        return None
    now = parameters(value.__init__ if inspect.isclass(value) else value)
    now, released = ({ARGUMENTS.get(one, one): how for one, how in own.items()} for own in (now, released))
    if any(required and not released.get(one, [0, False])[1] for one, (_, required) in now.items()):
        return "needs another argument"
    if any(one not in now or place not in (None, now[one][0]) for one, (place, _) in released.items()):
        return "takes other arguments"
    return None


def test_released_names_are_kept():
    lines = (HERE / "not_kept.txt").read_text().splitlines()
    excused = [f"unlearnscope.{line}" for line in lines if line and not line.startswith("#")]
    faults = [
        f"{path} {found}"
        for path, released in json.loads((HERE / "names.json").read_text()).items()
        if not any(fnmatch(path, pattern) for pattern in excused) and (found := fault(path, released))
    ]
    assert not faults, "\n".join(faults)


def test_an_old_path_gives_todays_class_and_takes_old_keywords():
    import numpy as np
    from unlearnscope.audit.cohort import Cohort
    from unlearnscope.audit.validation import training_sets

    from unlearnscope.audit import roles

    assert Cohort is roles.RoleAssignment
    cohort = Cohort(np.arange(6) % 3, np.arange(6), fold_count=2)
    assert [train.sum() for train in training_sets(cohort=cohort, split="identity")] == [3, 3]
