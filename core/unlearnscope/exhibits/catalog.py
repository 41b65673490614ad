"""The exhibits that every report of a study holds."""

from unlearnscope.exhibits.exhibit import Exhibit
from unlearnscope.results import StudyResults


def study_exhibits(results: StudyResults) -> list[Exhibit]:
    return []
