"""STOPGAP"""

from unlearnscope.stages.kinds.patching import CausalStage as CAUSAL  # noqa
