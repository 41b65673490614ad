"""The cache of results: the only importer of duckdb."""

from unlearnscope.store.home import default_home
from unlearnscope.store.schema import ITEM_TABLES, STORE_FORMAT
from unlearnscope.store.store import Store
from unlearnscope.store.study_record import (
    FACTS_PLACE,
    FINDINGS_PLACE,
    UNASSIGNED_PLACE,
    WHOLE_STUDY,
    Place,
    Provenance,
    StudyRecord,
)

__all__ = [
    "FACTS_PLACE",
    "FINDINGS_PLACE",
    "ITEM_TABLES",
    "STORE_FORMAT",
    "UNASSIGNED_PLACE",
    "WHOLE_STUDY",
    "Place",
    "Provenance",
    "Store",
    "StudyRecord",
    "default_home",
]
