"""STOPGAP"""

import runpy

from unlearnscope.runner.preview import Preview


class Forecast(Preview):
    seconds: float = 0
    stages: int = 0
    cached: int = 0


if __name__ == "__main__":
    runpy.run_module("unlearnscope.runner.preview", run_name="__main__")
