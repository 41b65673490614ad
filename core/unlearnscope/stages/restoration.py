"""STOPGAP"""

from unlearnscope.stages.kinds.patching import RestorationStage as RESTORATION, parts_name  # noqa
