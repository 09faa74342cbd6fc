"""Random weights in which mistakes show.

Freshly initialised norms are the identity, fresh attention is flat and the prompt barely counts,
so a wrong engine would draw nearly the right picture from them.
"""

import functools
import math
import re
import zlib

import diffusers
import torch
import transformers

from .recipe import Config

# It gives pixels from 0 to 1, where clipping would hide a mistake.
_TAESD_OUTPUT = "decoder.layers.18."

# A matrix's standard deviation times the root of its fan-in. The first pattern that matches wins.
GAINS = {
    r"\.(to_q|to_k|q_proj|k_proj)\.": 1.3,
    r"\.attn2\.to_v\.": 2.0,
    # An untrained UNet removes no noise. Unshrunk, its latents would drown the VAE's residuals.
    r"^post_quant_conv\.": 0.05,
    # With no norms between them, these layers would let their input fade below their biases.
    r"^controlnet_cond_embedding\.": 1.7,
    r"^encoder\.layers\.\d+\.weight": 1.6,
    rf"^{_TAESD_OUTPUT}": 0.25,
    r"^decoder\.layers\.\d+\.weight": 0.9,
    r"": 0.6,
}

_OLD_ATTENTION_NAMES = {"to_q": "query", "to_k": "key", "to_v": "value", "to_out.0": "proj_attn"}


@functools.cache
def _pool() -> torch.Tensor:
    """Repeating these is far quicker than drawing billions. A prime length keeps rows distinct."""
    return torch.randn(1_048_573, generator=torch.Generator().manual_seed(0))


def _values(label: str, shape: torch.Size, deviation: float, dtype: torch.dtype) -> torch.Tensor:
    count = math.prod(shape)
    start = zlib.crc32(label.encode()) % len(_pool())
    period = torch.cat([_pool()[start : start + count], _pool()[: min(start, count)]])
    period = (period * deviation).to(dtype)
    return period.repeat(math.ceil(count / len(period)))[:count].reshape(shape)


def _weight(part: str, name: str, shape: torch.Size, dtype: torch.dtype) -> torch.Tensor:
    values = functools.partial(_values, f"{part}.{name}", shape, dtype=dtype)
    if name.endswith(".bias"):
        return 0.5 + values(0.02) if name.startswith(_TAESD_OUTPUT) else values(0.1)
    if len(shape) == 1:
        return 1 + values(0.2)
    if ".embeddings." in name:
        return values(0.5)
    gain = next(gain for pattern, gain in GAINS.items() if re.search(pattern, name))
    return values(gain / math.sqrt(math.prod(shape[1:])))


def shapes_of(config: Config) -> dict[str, torch.Size]:
    with torch.device("meta"):
        if "architectures" in config:
            model_class = getattr(transformers, config["architectures"][0])
            model = model_class(model_class.config_class(**config))
        else:
            model = getattr(diffusers, config["_class_name"]).from_config(config)
    return {name: tensor.shape for name, tensor in model.state_dict().items()}


def random_weights(part: str, config: Config, dtype: str) -> dict[str, torch.Tensor]:
    shapes = shapes_of(config)
    return {name: _weight(part, name, shapes[name], getattr(torch, dtype)) for name in shapes}


def with_old_names(part: str, weights: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """The weights as diffusers and transformers wrote them in 2022."""
    if part == "text_encoder":
        positions = len(weights["text_model.embeddings.position_embedding.weight"])
        return weights | {"text_model.embeddings.position_ids": torch.arange(positions)[None]}
    if part == "vae":
        for new, old in _OLD_ATTENTION_NAMES.items():
            weights = {name.replace(f".{new}.", f".{old}."): weights[name] for name in weights}
    return weights
