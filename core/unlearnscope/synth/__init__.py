"""Invented identities and facts about them."""

from unlearnscope.synth.identities import generate
from unlearnscope.synth.names import LANGUAGES
from unlearnscope.synth.values import ATTRIBUTES

__all__ = ["ATTRIBUTES", "LANGUAGES", "generate"]
