"""Load the tokenizer that belongs to a checkpoint, and check it against the embeddings."""

from pathlib import Path
from typing import Any

import transformers

from unlearnscope.errors import UserError
from unlearnscope.lm.folders import SMALL_FILES, has_vocabulary, is_lfs_pointer, matching, read_json
from unlearnscope.lm.source import ModelSource


def load_tokenizer(source: ModelSource, trusted: bool) -> Any:
    """The last vocabulary, with what later folders say of the chat template and the start and end tokens."""
    folders = source.tokenizer_folders()
    holders = [index for index, folder in enumerate(folders) if has_vocabulary(folder)]
    if not holders:
        raise UserError(
            f"{folders[-1]} holds no tokenizer. Save it there with tokenizer.save_pretrained, or give a base "
            "or original model that has it."
        )
    folder, *later = folders[holders[-1] :]
    settings = {name: value for overriding in later for name, value in _settings(overriding).items()}
    try:
        return _reader(folder).from_pretrained(folder, trust_remote_code=trusted, **settings)
    except Exception as error:  # the tokenizers library raises nothing narrower
        if pointers := [path for path in matching(folder, SMALL_FILES) if is_lfs_pointer(path)]:
            raise UserError(
                f"{pointers[0]} is a git-LFS pointer. Run `git lfs pull` in its folder."
            ) from error
        reason = str(error).strip().partition("\n")[0]
        raise UserError(
            f"The tokenizer in {folder} could not be loaded ({reason}). Save it there again with "
            "tokenizer.save_pretrained."
        ) from error


def check_vocabulary(tokenizer: Any, rows: int, folder: Path) -> list[str]:
    """Every token that a text can hold needs one of the embeddings' `rows`. Returns notes."""
    beyond = {token for token, index in tokenizer.get_vocab().items() if index >= rows}
    if not beyond:
        return []
    # These are often added without a row: by a training script, or by the tokenizer's class.
    never_fed = {tokenizer.pad_token, tokenizer.unk_token, getattr(tokenizer, "image_token", None)}
    if needed := beyond - (never_fed - {tokenizer.bos_token, tokenizer.eos_token}):
        raise UserError(
            f"The tokenizer of {folder} has {len(tokenizer)} tokens, but the model has embeddings for "
            f"{rows}: {min(needed)!r} has none. Give the tokenizer that the model was trained with. If "
            "tokens were added in training, save the embeddings too (for an adapter, with "
            "save_embedding_layers=True)."
        )
    return [f"The tokenizer has {', '.join(sorted(beyond))} with no embedding. It is never fed to the model."]


def _reader(folder: Path) -> Any:
    """transformers 5 saves the plain class under a name that 4 lacks."""
    path, plain = folder / "tokenizer_config.json", "TokenizersBackend"
    if not hasattr(transformers, plain) and path.exists() and read_json(path).get("tokenizer_class") == plain:
        return transformers.PreTrainedTokenizerFast
    return transformers.AutoTokenizer


def _settings(folder: Path) -> dict[str, Any]:
    stated: dict[str, Any] = {}
    for name in ("special_tokens_map.json", "tokenizer_config.json", "chat_template.json"):
        if (folder / name).exists():
            stated |= read_json(folder / name)
    if (template := folder / "chat_template.jinja").exists():
        stated["chat_template"] = template.read_text(encoding="utf-8")
    for name in ("bos_token", "eos_token"):
        if isinstance(stated.get(name), dict):
            stated[name] = stated[name].get("content")
    return {name: stated[name] for name in ("chat_template", "bos_token", "eos_token") if stated.get(name)}
