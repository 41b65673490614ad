"""Facts that need no file: invented people and patients, and common knowledge."""

from unlearnscope.synth.clinic import patients
from unlearnscope.synth.identities import generate
from unlearnscope.synth.known import known_candidates, known_wordings
from unlearnscope.synth.names import LANGUAGES
from unlearnscope.synth.values import ATTRIBUTES

__all__ = ["ATTRIBUTES", "LANGUAGES", "generate", "known_candidates", "known_wordings", "patients"]
