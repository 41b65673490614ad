"""STOPGAP"""

from unlearnscope.stages.kinds.vectors import VectorsStage as VECTORS  # noqa
