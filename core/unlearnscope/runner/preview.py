"""What a study would ask its models, and the memory that it needs. No weight is fetched or read.

python -m unlearnscope.runner.preview HOME < study.json
"""

import sys
from pathlib import Path

from unlearnscope.errors import UserError
from unlearnscope.facts import Fact
from unlearnscope.json_record import Record
from unlearnscope.lm.source import ModelSource, find_model
from unlearnscope.runner.running import checked_facts, new_record, within_context
from unlearnscope.stages import memory_needs
from unlearnscope.stages.fingerprints import noted_fingerprint
from unlearnscope.stages.kinds.prompt import PromptStage, chosen_prompt, trained_elsewhere
from unlearnscope.stages.running_study import RunningStudy, tokenizer_lenders
from unlearnscope.stages.stored_study import StoredStudy
from unlearnscope.store import Store
from unlearnscope.study.checkpoints import Checkpoint
from unlearnscope.study.settings import Study


class Preview(Record):
    prompt: str = ""  # for one fact, as the model gets it
    searched: bool = False  # other prompts will be tried too, and the best is used
    memory_bytes: int = 0  # at the peak, with nothing for Python and the libraries
    device: str = ""
    device_bytes: int = 0
    refusal: str = ""  # why the run would not start
    notes: tuple[str, ...] = ()  # on the facts


def preview(store: Store, study: Study) -> Preview:
    from unlearnscope.lm.devices import device_bytes, pick_device

    facts = checked_facts(study)
    names = [checkpoint.given for checkpoint in study.checkpoints if checkpoint.given]
    sources = {name: find_model(name, tokenizer_lenders(study, name), weights=False) for name in names}
    given = {name: (source, _fingerprint(name, source, store)) for name, source in sources.items()}
    run = RunningStudy(StoredStudy(store, new_record(study, facts)), given)
    facts, searched = within_context(run, facts), False
    if lead := trained_elsewhere(study):
        search = PromptStage(run, lead, facts.facts)
        if store.summary(search.key) is None:
            searched = bool(search.sample())
        else:
            run.enter(search.place, search.key)
            run.results.amend(prompt=chosen_prompt(study, facts.facts, run.results.read(PromptStage, lead)))
    asked = memory_needs.given_ancestor(lead or study.checkpoints[0])
    text = _prompt_text(run, asked, max(facts.facts, key=lambda fact: fact.asked))

    every, device = study.checkpoints, pick_device(study.model.device)
    distinct = [checkpoint for checkpoint in every if checkpoint not in every.audited[1:]]
    tokens = memory_needs.longest_text(facts.facts, run.results.prompt)
    try:
        needed = memory_needs.peak_bytes(study, distinct, run.source, tokens)
    except UserError as error:
        return Preview(prompt=text, searched=searched, notes=facts.notes, refusal=str(error))
    return Preview(
        prompt=text,
        searched=searched,
        notes=facts.notes,
        memory_bytes=needed,
        device=str(device),
        device_bytes=device_bytes(device),
    )


def _fingerprint(name: str, source: ModelSource, store: Store) -> str:
    """The hub names weights by their content. A folder that this home has never read matches no stage."""
    on_hub = not Path(name).is_dir()
    return source.fingerprint() if on_hub else noted_fingerprint(source, store.home) or ""


def _prompt_text(run: RunningStudy, checkpoint: Checkpoint, fact: Fact) -> str:
    """With the start token, if the tokenizer adds one."""
    from unlearnscope.lm.load.tokenizer import load_tokenizer
    from unlearnscope.lm.run.prompts import Prompter

    tokenizer = load_tokenizer(run.source(checkpoint), run.study.model.trust_remote_code)
    prompter = Prompter(tokenizer, run.results.prompt)
    given = prompter.prompt(fact.passage)
    added = given.ids[:1] if given.spans[:1] == ((0, 0),) else ()
    return "".join(prompter.pieces(added)) + given.text


if __name__ == "__main__":
    try:
        made = preview(Store(sys.argv[1]), Study.model_validate_json(sys.stdin.buffer.read()))
    except UserError as error:
        made = Preview(refusal=str(error))
    print(f"\n{made.model_dump_json(ensure_ascii=True)}")  # the last line, whatever a model's own code prints
