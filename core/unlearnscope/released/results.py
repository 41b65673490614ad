"""0.2.0's ways of reading a stored study."""

from unlearnscope.stages.results import StudyResults
from unlearnscope.store.bundles.writing import pack_study


def bundle_bytes(results: StudyResults) -> bytes:
    return pack_study(results.store, results.record)
