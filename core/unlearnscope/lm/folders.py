"""Tell what a checkpoint's folder holds, from its files' names and its JSON. No tensor is read."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unlearnscope.errors import UserError

CONFIG, ADAPTER_CONFIG = "config.json", "adapter_config.json"
SMALL_FILES = ["*.json", "*.txt", "*.model", "*.jinja", "*.tiktoken", "*.py"]
GGUF_CURE = (
    "Give the model that it was made from, or load it with from_pretrained(gguf_file=...) and write it out "
    "with save_pretrained."
)
QUANTISED_CURE = (
    "and the audit needs gradients of plain weights. Give the model from before quantisation, or dequantise "
    "it and save it again."
)
_ANY_WEIGHTS = ("*.safetensors", "*.bin", "*.pt", "*.pth", "*.ckpt")
_VOCABULARIES = ["tokenizer.json", "*.model", "vocab.json", "vocab.txt", "tekken.json", "*.tiktoken"]
_WHOLE = ("model.safetensors", "pytorch_model.bin")
_ADAPTER = ("adapter_model.safetensors", "adapter_model.bin")
_SHARD = re.compile(r"(?P<stem>model|pytorch_model)(\.safetensors)?-\d+-of-(?P<count>\d+)\.(safetensors|bin)")
_TRAINING_STATE = re.compile(r"training_args|optimizer|scheduler|rng_state|random_states|scaler|sampler")


@dataclass(frozen=True)
class WeightSet:
    """The files that one save wrote, or what is left of them."""

    files: tuple[Path, ...]
    fault: str = ""  # why the set is not whole, and the cure

    def __str__(self) -> str:
        return self.files[0].name + (f" to {self.files[-1].name}" if self.files[1:] else "")


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise UserError(f"{path} cannot be read as JSON ({error}). Mend it, or fetch it again.") from error
    if not isinstance(content, dict):
        raise UserError(f"{path} holds no JSON object. Mend it, or fetch it again.")
    return content


def matching(folder: Path, patterns: list[str]) -> list[Path]:
    return sorted({path for pattern in patterns for path in folder.glob(pattern) if path.is_file()})


def weight_files(folder: Path, patterns: tuple[str, ...] = ("*.safetensors", "*.bin")) -> list[Path]:
    return [path for path in matching(folder, list(patterns)) if not _TRAINING_STATE.match(path.name)]


def has_vocabulary(folder: Path) -> bool:
    return bool(matching(folder, _VOCABULARIES))


def is_lfs_pointer(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(23) == b"version https://git-lfs"


def adapter_sets(folder: Path) -> list[WeightSet]:
    return [WeightSet((folder / name,)) for name in _ADAPTER if (folder / name).is_file()]


def model_sets(folder: Path) -> list[WeightSet]:
    """Every save of full weights that has left a file here. Those in safetensors come first."""
    sets = [WeightSet((folder / name,)) for name in _WHOLE if (folder / name).is_file()]
    sets += [save for save in _indexed_sets(folder).values() if save.files]
    indexed, groups = {path for save in sets for path in save.files}, defaultdict(list)
    for path in weight_files(folder):
        if path not in indexed and (shard := _SHARD.fullmatch(path.name)):
            groups[shard["stem"], int(shard["count"]), path.suffix].append(path)
    for (_, count, _), paths in groups.items():
        fault = f"Only {len(paths)} of its {count} shards are there. Fetch the others."
        sets.append(WeightSet(tuple(paths), fault if len(paths) < count else ""))
    return sorted(sets, key=lambda save: save.files[0].suffix != ".safetensors")


def is_plain_save(folder: Path) -> bool:
    """One save in safetensors and nothing else, so that from_pretrained has no choice to make."""
    saves = [
        *(save.files for save in _indexed_sets(folder).values() if not save.fault),
        (folder / _WHOLE[0],),
    ]
    files = tuple(weight_files(folder))
    return files in saves and files[0].suffix == ".safetensors" and not (folder / ADAPTER_CONFIG).exists()


def readable_sets(folder: Path, name: str, adapter: bool = False) -> tuple[list[WeightSet], list[str]]:
    """The sets to read, a whole one first, and notes on the files that are passed over."""
    saves = adapter_sets(folder) if adapter else model_sets(folder)
    pointers = [save for save in saves if any(map(is_lfs_pointer, save.files))]
    sets = sorted((save for save in saves if save not in pointers), key=lambda save: bool(save.fault))
    indexes = {} if adapter else _indexed_sets(folder)
    emptied = {index: save for index, save in indexes.items() if not save.files}
    if not sets or sets[0].fault:
        if pointers:
            raise UserError(
                f"{name} holds git-LFS pointers in place of its weights ({pointers[0]}). Run `git lfs pull` "
                "in that folder, or give the model's hub name."
            )
        if partial := [*sets, *emptied.values()]:
            raise UserError(f"{name} is incomplete. {partial[0].fault}")
        raise UserError(why_no_model(folder, name))
    if sets[0].files[0].suffix == ".safetensors":  # a download of one format leaves the other's index
        emptied.pop("pytorch_model.bin.index.json", None)
    known = {path for save in (*model_sets(folder), *adapter_sets(folder)) for path in save.files}
    others = weight_files(folder, _ANY_WEIGHTS)
    passed_over = [
        *(f"{save} (a git-LFS pointer)" for save in pointers),
        *(f"{index} (its shards are gone)" for index in emptied),
        *(path.name for path in others if path not in known),
    ]
    note = f"The weights of {name} are read from {sets[0]}, and not from {', '.join(passed_over)}."
    return sets, [note] if passed_over else []


def why_no_model(folder: Path, name: str) -> str:
    """The cause and the cure, for a folder that lacks its weights or its config."""
    has_config = (folder / CONFIG).exists() or (folder / ADAPTER_CONFIG).exists()
    if adapter_sets(folder) and not (folder / ADAPTER_CONFIG).exists():
        return f"{name} holds an adapter's weights but no {ADAPTER_CONFIG}. Copy that file from the same run."
    if not has_config and model_sets(folder):
        return f"{name} holds no {CONFIG}. Copy it there from the model that training began from."
    if inner := {path.parent for path in matching(folder, [f"*/{CONFIG}", f"*/{ADAPTER_CONFIG}"])}:
        ordered = sorted(inner, key=lambda path: (len(path.name), path.name))  # checkpoint-90, checkpoint-100
        return (
            f"{name} holds no model itself, but its folders do: {', '.join(path.name for path in ordered)}. "
            f"Give one of them, such as {ordered[-1]}."
        )
    if matching(folder, ["*_model_states.pt", "*/*_model_states.pt", "zero_to_fp32.py"]):
        return (
            f"{name} holds DeepSpeed's ZeRO shards, which were never gathered. Gather them with the "
            f"zero_to_fp32.py that DeepSpeed saved, and put the result beside the model's {CONFIG}."
        )
    if matching(folder, ["*.distcp", "*/*.distcp", "*rank*.bin", "*rank*.pt", "pytorch_model_fsdp*"]):
        return (
            f"{name} holds an FSDP checkpoint, not a saved model. Gather its shards (`accelerate "
            f"merge-weights` does) into model.safetensors or pytorch_model.bin, beside the model's {CONFIG}."
        )
    if matching(folder, ["*.gguf"]) or (not Path(name).is_dir() and "gguf" in name.lower()):
        return f"{name} holds a GGUF model, which is not read. {GGUF_CURE}"
    if others := weight_files(folder, _ANY_WEIGHTS):
        usual = (_ADAPTER if (folder / ADAPTER_CONFIG).exists() else _WHOLE)[
            others[0].suffix != ".safetensors"
        ]
        return (
            f"{name} holds {', '.join(path.name for path in others)}, but nothing that save_pretrained "
            f"wrote. If {others[0].name} is the model's state dict, rename it {usual}, and keep the model's "
            "config beside it."
        )
    if has_config:
        return f"{name} holds no weights (.safetensors or .bin). Finish its download, or save it again."
    return f"{name} holds no {CONFIG}. Give the folder that save_pretrained wrote."


def refuse_quantised(folder: Path, name: str) -> None:
    config = read_json(folder / CONFIG) if (folder / CONFIG).exists() else {}
    stated = config.get("quantization_config") or config.get("quantization")
    if not isinstance(stated, dict) or ((folder / ADAPTER_CONFIG).exists() and not model_sets(folder)):
        return  # beside an adapter, the config only tells how the base was held in training
    raise UserError(f"{name} is quantised ({stated.get('quant_method', 'see its config')}), {QUANTISED_CURE}")


def _indexed_sets(folder: Path) -> dict[str, WeightSet]:
    sets = {}
    for index in matching(folder, [f"{name}.index.json" for name in _WHOLE]):
        places = read_json(index).get("weight_map")
        if not places or not isinstance(places, dict):
            raise UserError(f"{index} has no weight_map. Fetch it again, or delete it.")
        named = {folder / str(shard) for shard in places.values()}
        present = named & set(weight_files(folder))
        absent = sorted(path.name for path in named - present)
        fault = f"{index.name} names shards that are missing: {', '.join(absent)}. Fetch them again."
        sets[index.name] = WeightSet(tuple(sorted(present)), fault if absent else "")
    return sets
