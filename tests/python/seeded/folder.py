import hashlib
import json
import math
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from safetensors.torch import save_file

from .published import END_TOKEN
from .recipe import Config, Network, Recipe
from .weights import GAINS, random_weights, shapes_of, with_old_names

_VOCABULARY = Path(__file__).parents[3] / "assets/starter/tokenizer"

# Raise it when a change to the code alters what is written, so that cached folders are remade.
_FORMAT_VERSION = 1


def cache_directory() -> Path:
    """Where full-size folders are kept between runs."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sfumato/seeded"


def build(recipe: Recipe | Network, root: Path) -> Path:
    """The recipe's folder under `root`, written unless it is there already."""
    digest = hashlib.sha256(repr((_FORMAT_VERSION, GAINS, recipe)).encode()).hexdigest()
    folder = root / f"{recipe.name}-{digest[:10]}"
    if not folder.exists():
        root.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=root) as scratch:
            unfinished = Path(scratch) / folder.name
            if isinstance(recipe, Network):
                _write_network(recipe, unfinished)
            else:
                _write_folder(recipe, unfinished, _write_weights)
            unfinished.rename(folder)
    return folder


def build_hollow(recipe: Recipe, folder: Path) -> Path:
    """A folder to plan with: its f16 weights are all zero, and take no room on disk."""
    _write_folder(recipe, folder, _write_hollow_weights)
    return folder


def _write_network(network: Network, folder: Path) -> None:
    _write_json(folder / "config.json", network.config)
    weights = random_weights(network.name, network.config, network.dtype)
    save_file(weights, folder / "diffusion_pytorch_model.safetensors", metadata={"format": "pt"})


def _write_folder(
    recipe: Recipe, folder: Path, write_weights: Callable[[Recipe, str, Path], None]
) -> None:
    _write_json(folder / "model_index.json", recipe.index)
    for part, pad_token in recipe.pad_tokens.items():
        _write_tokenizer(folder / part, pad_token)
    for part, config in recipe.configs.items():
        if part == "scheduler":
            _write_json(folder / part / "scheduler_config.json", config)
        else:
            _write_json(folder / part / "config.json", config)
            write_weights(recipe, part, folder / part)


def _write_json(path: Path, value: Config) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=2))


def _write_tokenizer(folder: Path, pad_token: str) -> None:
    flags = {"lstrip": False, "rstrip": False, "normalized": True, "single_word": False}
    tokens = {
        "bos_token": {"content": "<|startoftext|>", **flags},
        "eos_token": {"content": END_TOKEN, **flags},
        "unk_token": {"content": END_TOKEN, **flags},
    }
    settings = {
        "tokenizer_class": "CLIPTokenizer",
        "model_max_length": 77,
        "do_lower_case": True,
        "add_prefix_space": False,
        "errors": "replace",
        # SD 2.1's two files disagree on padding, and special_tokens_map.json wins.
        "pad_token": END_TOKEN,
    }
    typed = {name: {"__type": "AddedToken", **token} for name, token in tokens.items()}
    _write_json(folder / "tokenizer_config.json", settings | typed)
    _write_json(folder / "special_tokens_map.json", {**tokens, "pad_token": pad_token})
    for name in ("vocab.json", "merges.txt"):
        shutil.copyfile(_VOCABULARY / name, folder / name)


def _write_weights(recipe: Recipe, part: str, folder: Path) -> None:
    weights = random_weights(part, recipe.configs[part], recipe.dtype)
    if recipe.old_weight_names:
        weights = with_old_names(part, weights)
    save_file(weights, folder / _weights_name(recipe, part), metadata={"format": "pt"})


def _write_hollow_weights(recipe: Recipe, part: str, folder: Path) -> None:
    entries, end = {}, 0
    for name, shape in shapes_of(recipe.configs[part]).items():
        start, end = end, end + 2 * math.prod(shape)
        entries[name] = {"dtype": "F16", "shape": list(shape), "data_offsets": [start, end]}
    header = json.dumps(entries).encode()
    header += b" " * (-len(header) % 8)
    with (folder / _weights_name(recipe, part)).open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        file.truncate(file.tell() + end)


def _weights_name(recipe: Recipe, part: str) -> str:
    stem = "model" if part.startswith("text_encoder") else "diffusion_pytorch_model"
    return ".".join(filter(None, [stem, recipe.variant, "safetensors"]))
