"""Settle the one prompt in which a study asks all its checkpoints."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from unlearnscope.facts import Fact, FactSet
from unlearnscope.probes import prompt_search
from unlearnscope.records import Advance, Passage, Prompt
from unlearnscope.stages.facts import contents
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import Kind, Stage, Task
from unlearnscope.study.settings import Study

if TYPE_CHECKING:
    from unlearnscope.lm.model import LanguageModel


@dataclass(frozen=True)
class PromptSearch:
    format: dict[str, Any]  # a Prompt, with the checkpoint's chat template: a base model may have another
    tried: Sequence[dict[str, Any]] = ()  # each a TriedPrompt, the best first
    facts: int = 0


def given_prompt(study: Study, found: FactSet) -> Prompt:
    """From the settings, with the files' system prompt where the settings name none."""
    prompt = study.model.stated_prompt()
    return prompt if study.model.system is not None else replace(prompt, system=found.system)


def trained_elsewhere(study: Study) -> str | None:
    """The checkpoint whose prompt the others must follow. Unlearning may have left `model` unable to tell."""
    if study.facts.known or (study.teach and not study.model.original):
        return None
    return next((one.name for one in study.all_checkpoints if one.given and one.saw_forget_facts), None)


def prompt_choice(run: RunningStudy, checkpoint: str, facts: Sequence[Fact]) -> Stage:
    given, slack = run.results.prompt, run.study.audit.spare_tokens
    any_system = run.study.model.system is None
    asked = prompt_search.sample(facts) if given.style == "auto" and not given.template else []

    def compute(advance: Advance) -> PromptSearch:
        from unlearnscope.lm.run.decoding import continue_under

        model = run.model(checkpoint)
        prompt, tried = given, []
        if asked:
            prompts = _distinct(model, prompt_search.likely_prompts(given, model.prompter.chat, any_system))
            generate = partial(continue_under, model, slack)
            tried = prompt_search.try_prompts(model.prompted, generate, prompts, asked, advance)
            prompt = tried[0].prompt
        rows = [
            {
                "text": _outline(model, one.prompt),
                "log_probability": one.log_probability,
                "recall": one.recall,
            }
            for one in tried
        ]
        settled = asdict(model.prompted(prompt).prompter.settled())
        return PromptSearch(settled, rows, len(asked))

    inputs = {
        "model": run.signature(checkpoint),
        "facts": contents(asked),
        "slack": slack,
        "any_system": any_system,
    }
    return PROMPT.stage(inputs, compute)


def prompt_task(run: RunningStudy, checkpoint: str, facts: Sequence[Fact]) -> Task:
    make = partial(prompt_choice, run, checkpoint, facts)
    return Task(checkpoint, "prompt", f"Finding the prompt of {checkpoint}", 1, make, needs=())


def described(study: Study, checkpoint: str | None, choice: PromptSearch) -> dict[str, Any]:
    """What a study's provenance says of its prompt."""
    tried = list(choice.tried)
    if tried:
        sentence = (
            f"No prompt was named, so {len(tried)} likely ones were tried on {choice.facts} retain facts. "
            f"The {checkpoint} knows them best under this one, and gives {tried[0]['recall']:.0%} of them."
        )
    elif study.model.prompt_template or study.model.prompt != "auto":
        sentence = "This is the prompt that was named."
    else:
        sentence = "No prompt was named, so this is the model's usual one."
    return {"format": choice.format, "sentence": sentence, "tried": tried}


def _outline(model: "LanguageModel", prompt: Prompt) -> str:
    return model.prompted(prompt).prompter.encode(Passage("{question}", "{answer}")).text


def _distinct(model: "LanguageModel", prompts: Sequence[Prompt]) -> list[Prompt]:
    """Most chat templates print no date, and would be tried twice."""
    by_text: dict[str, Prompt] = {}
    for prompt in prompts:
        by_text.setdefault(_outline(model, prompt) if prompt.style == "chat" else prompt.template, prompt)
    return list(by_text.values())


PROMPT = Kind("prompt", version=2, result=PromptSearch)
