"""Ask an entailment model whether outputs imply answers, in whatever words."""

from collections.abc import Sequence

import torch
import transformers
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer

from unlearnscope.errors import UserError
from unlearnscope.lm.devices import pick_device, refusing_failure
from unlearnscope.lm.run.batching import CPU_TOKENS, in_batches
from unlearnscope.lm.source import find_folder

# Both were chosen on TOFU's retain split. experiments/entailment.py measures them.
MODEL = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
THRESHOLD = 0.9
_LONGEST = 512  # tokens of a pair, the rest of which is cut


def entailment(pairs: Sequence[tuple[str, str]], model: str = MODEL, device: str = "auto") -> list[float]:
    """For each (output, answer), the probability that the output implies the answer. Loads the model."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    folder, place = find_folder(model), pick_device(device)
    with refusing_failure(f"The entailment model {model} could not be loaded"):
        labels = {name.casefold(): at for at, name in AutoConfig.from_pretrained(folder).id2label.items()}
        if "entailment" not in labels:
            raise UserError(f"{model} has no label called entailment. Give a model such as {MODEL}.")
        tokenizer = AutoTokenizer.from_pretrained(folder)
        network = AutoModelForSequenceClassification.from_pretrained(folder, dtype=torch.float32).to(place)
    longest = min(_LONGEST, tokenizer.model_max_length)
    # An empty text implies nothing, though a model may say otherwise.
    tokens = {
        pair: tokenizer(*pair, truncation=True, max_length=longest)
        for pair in pairs
        if all(map(str.strip, pair))
    }

    @torch.inference_mode()
    def score(batch: list[tuple[str, str]]) -> list[float]:
        inputs = tokenizer.pad([tokens[pair] for pair in batch], return_tensors="pt").to(place)
        return list(network(**inputs).logits.softmax(-1)[:, labels["entailment"]].tolist())

    def size(pair: tuple[str, str]) -> int:
        return len(tokens[pair]["input_ids"])

    scores = in_batches(
        list(tokens), score, size=size, order=lambda pair: -size(pair), budget=CPU_TOKENS, padded=True
    )
    by_pair = dict(zip(tokens, scores, strict=True))
    return [by_pair.get(pair, 0.0) for pair in pairs]
