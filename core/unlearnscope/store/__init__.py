"""The cache of results: the only importer of duckdb."""

from unlearnscope.store.home import default_home
from unlearnscope.store.schema import ITEM_TABLES, STORE_FORMAT
from unlearnscope.store.store import WHOLE_STUDY, Store, StudyRecord

__all__ = ["ITEM_TABLES", "STORE_FORMAT", "WHOLE_STUDY", "Store", "StudyRecord", "default_home"]
