"""Tensors, networks and their training, and Stable Diffusion, on Sfumato's C++ engine.

Names, arguments and axis order are PyTorch's. Tensors are immutable, and `grad`, `compile` and
`checkpoint` map functions to functions.
"""

from pathlib import Path as _Path
from typing import TYPE_CHECKING as _TYPE_CHECKING

from . import (
    _core,
    _hints,
    diffusion as diffusion,
    distributed as distributed,
    models as models,
    nn as nn,
    optim as optim,
)
from ._autodiff import checkpoint as checkpoint, grad as grad, value_and_grad as value_and_grad
from ._compile import Compiled as Compiled, Plan as Plan, compile as compile
from ._core import (
    Diverged as Diverged,
    Error as Error,
    Progress as Progress,
    Tensor as Tensor,
    Variable as Variable,
    autocast as autocast,
    cat as cat,
    dtype as dtype,
    from_dlpack as from_dlpack,
    full as full,
    get_device as get_device,
    get_num_threads as get_num_threads,
    set_device as set_device,
    set_num_threads as set_num_threads,
    stack as stack,
    where as where,
)
from ._creation import (
    arange as arange,
    eye as eye,
    full_like as full_like,
    linspace as linspace,
    ones as ones,
    ones_like as ones_like,
    tensor as tensor,
    zeros as zeros,
    zeros_like as zeros_like,
)
from ._files import load as load, save as save
from ._functions import *  # noqa: F403
from ._onnx import export_onnx as export_onnx
from ._random import (
    manual_seed as manual_seed,
    rand as rand,
    rand_like as rand_like,
    randint as randint,
    randn as randn,
    randn_like as randn_like,
    randperm as randperm,
)
from ._selection import Selection as Selection
from ._trainer import Hook as Hook, Trainer as Trainer
from ._trees import tree_map as tree_map

__version__ = _core.version

bool = dtype.bool
uint8 = dtype.uint8
int32 = dtype.int32
int64 = long = dtype.int64
float16 = half = dtype.float16
bfloat16 = dtype.bfloat16
float32 = dtype.float32
float64 = double = dtype.float64

from_numpy = tensor

_core.set_asset_root(_Path(__file__).parent / "assets")
_hints.install()

if not _TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        hint = _hints.FOR_THE_PACKAGE.get(name)
        raise AttributeError(f"sfumato has no {name}" + (f": {hint}" if hint else ""))
