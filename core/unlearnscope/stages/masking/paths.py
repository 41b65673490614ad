"""STOPGAP"""

from unlearnscope.stages.local_paths import lacks_files  # noqa
