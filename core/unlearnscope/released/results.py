"""0.2.0's ways of reading a stored study."""

from unlearnscope.stages.results import StudyResults
from unlearnscope.views.export.files import download_bytes


def bundle_bytes(results: StudyResults) -> bytes:
    return download_bytes(results, "bundle", reveal=True)
