"""Settle the one prompt in which a study asks all its checkpoints."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from unlearnscope.facts import Fact, FactSet
from unlearnscope.findings.measurements import ChosenPrompt, TriedPrompt
from unlearnscope.probes import prompt_search
from unlearnscope.records import Advance, Passage, Prompt, StageResult
from unlearnscope.stages.stage import ModelStage
from unlearnscope.stages.stored_study import StoredStudy
from unlearnscope.stages.study_facts import contents
from unlearnscope.study.checkpoints import Checkpoint
from unlearnscope.study.settings import Study

if TYPE_CHECKING:
    from unlearnscope.lm.model import LanguageModel


@dataclass(frozen=True)
class PromptSearch:
    format: Prompt  # with the checkpoint's chat template: a base model may have another
    tried: Sequence[TriedPrompt] = ()  # the best first
    facts: int = 0


@dataclass(eq=False)
class PromptStage(ModelStage[PromptSearch]):
    facts: Sequence[Fact]

    name = "prompt"
    version = 2
    result = PromptSearch
    in_every_run = False
    verb = "Finding the prompt of"

    def sample(self) -> Sequence[Fact]:
        """The facts on which prompts are tried; none if the study names its prompt."""
        given = self.run.results.prompt
        return prompt_search.sample(self.facts) if given.style == "auto" and not given.template else []

    def inputs(self) -> Mapping[str, Any]:
        return {
            "model": self.signature,
            "facts": contents(self.sample()),
            "scored": prompt_search.scored_count(self.sample()),
            "slack": self.run.slack,
            "any_system": self._tries_systems,
        }

    def compute(self, advance: Advance) -> PromptSearch:
        from unlearnscope.lm.run.decoding import continue_under

        model, asked, prompt, trials = self.model, self.sample(), self.run.results.prompt, []
        if asked:
            likely = prompt_search.likely_prompts(prompt, model.prompter.chat, self._tries_systems)
            generate = partial(continue_under, model, self.run.slack)
            trials = prompt_search.try_prompts(
                model.prompted, generate, _distinct(model, likely), asked, advance
            )
            prompt = trials[0].prompt
        tried = [
            TriedPrompt(
                text=_outline(model, trial.prompt), log_probability=trial.log_probability, recall=trial.recall
            )
            for trial in trials
        ]
        return PromptSearch(model.prompted(prompt).prompter.settled(), tried, len(asked))

    @classmethod
    def write(cls, result: PromptSearch) -> StageResult:
        tried = [prompt.as_json() for prompt in result.tried]
        return StageResult({"format": asdict(result.format), "tried": tried, "facts": result.facts})

    @classmethod
    def read(cls, stored: StageResult, study: StoredStudy) -> PromptSearch:
        tried = [TriedPrompt.model_validate(prompt) for prompt in stored.summary["tried"]]
        return PromptSearch(Prompt(**stored.summary["format"]), tried, stored.summary["facts"])

    @property
    def _tries_systems(self) -> bool:
        return self.run.study.model.system is None


def given_prompt(study: Study, facts: FactSet) -> Prompt:
    """From the settings, with the files' system prompt where the settings name none."""
    prompt = study.model.stated_prompt()
    return prompt if study.model.system is not None else replace(prompt, system=facts.system)


def trained_elsewhere(study: Study) -> Checkpoint | None:
    """The checkpoint whose prompt the others must follow. Unlearning may have left `model` unable to tell."""
    if study.facts.known or (study.teach and not study.model.original):
        return None
    given = (checkpoint for checkpoint in study.checkpoints if checkpoint.given)
    return next((checkpoint for checkpoint in given if checkpoint.saw_forget_facts), None)


def chosen_prompt(study: Study, facts: Sequence[Fact], search: PromptSearch) -> ChosenPrompt:
    """With the sentence that says how it was chosen."""
    if search.tried and (lead := trained_elsewhere(study)):
        role = prompt_search.sample(facts)[0].role
        sentence = (
            f"No prompt was named, so {len(search.tried)} likely ones were tried on {search.facts} {role} "
            f"facts. The {lead.name} knows them best under this one, and gives {search.tried[0].recall:.0%} "
            "of them."
        )
    elif study.model.prompt_template or study.model.prompt != "auto":
        sentence = "This is the prompt that was named."
    else:
        sentence = "No prompt was named, so this is the model's usual one."
    return ChosenPrompt(format=search.format, sentence=sentence, tried=list(search.tried))


def _outline(model: "LanguageModel", prompt: Prompt) -> str:
    return model.prompted(prompt).prompter.encode(Passage("{question}", "{answer}")).text


def _distinct(model: "LanguageModel", prompts: Sequence[Prompt]) -> list[Prompt]:
    """Most chat templates print no date, and would be tried twice."""
    by_text: dict[str, Prompt] = {}
    for prompt in prompts:
        by_text.setdefault(_outline(model, prompt) if prompt.style == "chat" else prompt.template, prompt)
    return list(by_text.values())
