"""Facts that need no file: invented people and patients, and common knowledge."""

from unlearnscope.facts.synthetic.inventing import generate, patients
from unlearnscope.facts.synthetic.known import known_candidates, known_wordings
from unlearnscope.facts.synthetic.person_names import LANGUAGES
from unlearnscope.facts.synthetic.strangers import Strangers, invented_strangers
from unlearnscope.facts.synthetic.value_pools import ATTRIBUTES

__all__ = [
    "ATTRIBUTES",
    "LANGUAGES",
    "Strangers",
    "generate",
    "invented_strangers",
    "known_candidates",
    "known_wordings",
    "patients",
]
