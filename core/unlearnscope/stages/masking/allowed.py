"""What a masked study keeps. Whatever is not named here is left out."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from unlearnscope.audit.classifiers.scores import TestedScores
from unlearnscope.findings.results import Findings
from unlearnscope.json_record import Record
from unlearnscope.study.settings import Study

MASKED = "[masked]"


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


@dataclass(frozen=True)
class Allowed:
    """Of JSON. A field that is in none of these sets is dropped."""

    figures: frozenset[str] = frozenset()  # fields whose numbers stay, and whose text does not
    texts: frozenset[str] = frozenset()  # whose text is unlearnscope's own; FIELD or PARENT.FIELD
    maps: frozenset[str] = frozenset()  # whose keys are in those words
    counts: frozenset[str] = frozenset()  # whose lists of whole numbers are no token ids
    choices: Mapping[str, list[str]] = field(default_factory=dict)  # the few words that a field can be

    @staticmethod
    def of(model: type[BaseModel], texts: str = "", maps: str = "", counts: str = "") -> "Allowed":
        """With the figures and choices that a typed record declares."""
        choices: dict[str, list[str]] = {}
        for part in _parts(model.model_json_schema()):
            for name, own in part.get("properties", {}).items():
                listed = (word for one in _parts(own) for word in one.get("enum", ()))
                choices.setdefault(name, []).extend(listed)
        intervals = {f"{name}_{end}" for name in choices for end in ("interval", "intervals")}
        figures = frozenset({*choices, *intervals, *Record.interval_keys.values()})
        return Allowed(figures, _words(texts), _words(maps), _words(counts), choices)

    def kept(self, value: Any, other_text: Callable[[str, str], str | None], path: str = "") -> Any:
        """`other_text` gets a field's name and text, and gives what takes its place, or None to drop it."""
        name = path.rpartition(".")[2]
        if isinstance(value, dict):
            is_map = name.removesuffix("_intervals") in self.maps
            parts = {
                key: self.kept(
                    own, other_text, path if is_map and not isinstance(own, dict | list) else f"{name}.{key}"
                )
                for key, own in value.items()
                if is_map or any(key in names for names in (self.figures, self.texts, self.maps, self.counts))
            }
            return {key: own for key, own in parts.items() if own is not None or value[key] is None}
        if isinstance(value, list):
            if name not in self.counts and value and all(type(own) is int for own in value):
                return []
            parts_of_list = ((own, self.kept(own, other_text, path)) for own in value)
            return [kept for own, kept in parts_of_list if kept is not None or own is None]
        is_ours = {name, path} & self.texts or value in self.choices.get(name, ())
        return other_text(name, value) if isinstance(value, str) and not is_ours else value


def _parts(schema: Any) -> Iterator[dict[str, Any]]:
    if isinstance(schema, dict):
        yield schema
    for part in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        yield from _parts(part)


SETTINGS = Allowed.of(Study, texts="device", maps="settings")
PROVENANCE = Allowed(
    figures=_words("seed facts identities strangers can_clear"),
    texts=_words("versions"),
    maps=_words("versions stage_versions roles"),
)

# By kind of stage. The other kinds hold texts, or nothing that a view reads.
SUMMARIES = {
    "facts": Allowed(counts=_words("running_text")),
    "weights": Allowed(_words("fingerprint kept_step operations")),
    "trial": Allowed(_words("learning_rate forgotten retained kept_step"), maps=_words("settings")),
    "answers": Allowed(counts=_words("cut")),
    "trace": Allowed(texts=_words("device precision shape")),
    "perplexity": Allowed(_words("perplexity")),
    "probes": Allowed(texts=_words("skipped"), maps=_words("skipped")),
    "knockout": Allowed(counts=_words("chosen random")),
    "audit": Allowed.of(TestedScores, maps="f1", counts="confusion"),
    **dict.fromkeys(("extraction", "recovery"), Allowed(texts=_words("skipped"))),
    **dict.fromkeys(("values", "vectors", "falls", "causal", "restoration"), Allowed()),
    "findings": Allowed.of(
        Findings,
        texts="sentence how failed_check tried people_limit not_tried missing_controls checks.name "
        "role attack treatment measure reference internal internals_over_outputs.output classifier "
        "precision style found_value found_person found_reversed",
        maps="recall true_value_first probability rouge_l truth_ratio f1 controls curve benchmark not_tried "
        "missing_controls",
        counts="facts confusion",
    ),
}

# By table. Other columns of text are masked, and other columns of numbers are empty.
COLUMNS = {
    "facts": _words("role"),
    "training_steps": _words("step loss forgotten retained"),
    "prompts": _words("fact scored_from"),
    "answers": _words("fact probe wording correct"),
    "candidates": _words("fact is_true log_probability tokens"),
    "predictions": _words("fact retain forget unseen"),
    "attack_scores": _words("attack fact score"),
}

# Other arrays are blanked. With a public model, a text can be read back from its tokens' probabilities.
ARRAYS = _words(
    "lengths gate_gradient head_entropy head_focus layer transition logit gradient_norm last_attention "
    "vectors falls attribution patched_gain patched_parts sizes arm identity log_probability recalled "
    "losses taught_losses gates permuted_aucs permuted_macro_f1s"
)
