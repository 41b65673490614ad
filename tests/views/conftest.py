import pytest

from unlearnscope.stages.finished import finished
from unlearnscope.stages.results import StudyResults
from unlearnscope.store import Store


@pytest.fixture(scope="session")
def study(studied_home):
    return finished(StudyResults.open(Store(studied_home), "tiny"))
