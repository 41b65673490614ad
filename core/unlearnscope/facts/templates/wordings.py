"""Turn facts into questions and statements."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Literal

from unlearnscope.facts.model import Fact
from unlearnscope.facts.templates.builtin import builtin_wordings, elided
from unlearnscope.facts.templates.kinds import FINAL_VALUE, OPEN_ENDED, PLACEHOLDER, checked, gist
from unlearnscope.records import Passage


def is_templated(fact: Fact) -> bool:
    """Whether the fact can be reworded. If not, it is a plain question, with or without an answer."""
    return bool(fact.attribute and fact.value)


class Wordings:
    """The built-in wordings. A user's list for an attribute replaces the built-in list of its kind."""

    def __init__(self, custom: Mapping[str, Mapping[str, Sequence[str]]] = MappingProxyType({})) -> None:
        self._custom = {attribute: checked(attribute, table) for attribute, table in custom.items()}
        self._tables: dict[tuple[str, str], dict[str, Sequence[str]]] = {}

    def complete(self, fact: Fact) -> Fact:
        """The fact with a question and an answer, where it lacked them and they can be made."""
        question = next(iter(self.questions(fact, "train")), "")
        return replace(fact, question=question, answer=fact.answer or fact.value)

    def questions(self, fact: Fact, use: Literal["train", "validation", "test"]) -> list[str]:
        """Questions for the fact's value, its own coming first. No question serves two uses."""
        own = {"train": fact.question, "test": fact.paraphrased_question}
        # A paraphrase that only repeats the question holds nothing out.
        if gist(fact.paraphrased_question) == gist(fact.question):
            del own["test"]
        return ([own[use]] if own.get(use) else []) + self.prompts(fact, use)

    def statements(self, fact: Fact) -> list[Passage]:
        """Declarative sentences to train on, each split before its value."""
        target = fact.value.removesuffix(".") + "."
        return [Passage(context, target, asked=False) for context in self.prompts(fact, "statements")]

    def prompts(self, fact: Fact, kind: str, options: Sequence[str] = ()) -> list[str]:
        """The wordings of one of `KINDS`, filled in, except any that repeats one of the fact's own questions.

        Statements and clozes stop before the value.
        """
        if not is_templated(fact):
            return []
        name = fact.name or fact.identity
        fields = {"name": name, "value": fact.value, "options": ", ".join(options)}
        # One pass, so that braces in a name or value stay text.
        filled = [
            PLACEHOLDER.sub(lambda found: fields[found[1]], elided(wording, name, fact.language))
            for wording in self._table(fact.attribute, fact.language)[kind]
        ]
        own = {gist(fact.question), gist(fact.paraphrased_question)}
        return [prompt for prompt in filled if gist(prompt) not in own]

    def _table(self, attribute: str, language: str) -> dict[str, Sequence[str]]:
        if (attribute, language) not in self._tables:
            custom = self._custom.get(attribute, {})
            taken = {gist(wording) for wordings in custom.values() for wording in wordings}
            table: dict[str, Sequence[str]] = {
                kind: custom.get(kind) or [wording for wording in wordings if gist(wording) not in taken]
                for kind, wordings in builtin_wordings(attribute, language).items()
            }
            for kind in OPEN_ENDED:
                table[kind] = [FINAL_VALUE.sub("", wording) for wording in table[kind]]
            self._tables[attribute, language] = table
        return self._tables[attribute, language]
