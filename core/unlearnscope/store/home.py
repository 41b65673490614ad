"""Where the store lives when the user does not say."""

import os
from pathlib import Path

HOME_VARIABLE = "UNLEARNSCOPE_HOME"


def default_home() -> Path:
    if named := os.environ.get(HOME_VARIABLE):
        return Path(named)
    checkout = Path(__file__).resolve().parents[3]
    if (checkout / "app.py").exists() and (checkout / "cache").is_dir():
        return checkout / "cache"
    return Path.home() / ".cache" / "unlearnscope"
