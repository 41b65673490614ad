"""STOPGAP: import from `unlearn.methods`, and read `Method.from_base` in place of REWIND."""

from unlearnscope.unlearn.method import Method
from unlearnscope.unlearn.methods import METHODS, resolve

__all__ = ["METHODS", "REWIND", "Method", "resolve"]
REWIND = "rewind"
