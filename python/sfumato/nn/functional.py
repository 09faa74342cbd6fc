"""The operations of networks, with the names and arguments of torch.nn.functional."""

from collections.abc import Sequence

from .. import _core, _random
from .._core import Tensor
from ._arguments import PerAxis, chosen, per_axis
from ._spatial import Spatial

batch_norm = _core.batch_norm
elu = _core.elu
glu = _core.glu
group_norm = _core.group_norm
hardsigmoid = _core.hardsigmoid
hardswish = _core.hardswish
hardtanh = _core.hardtanh
layer_norm = _core.layer_norm
leaky_relu = _core.leaky_relu
linear = _core.linear
log_softmax = Tensor.log_softmax
logsigmoid = _core.logsigmoid
mish = _core.mish
normalize = _core.normalize
one_hot = _core.one_hot
relu = _core.relu
relu6 = _core.relu6
rms_norm = _core.rms_norm
selu = _core.selu
sigmoid = _core.sigmoid
silu = _core.silu
softmax = Tensor.softmax
softplus = _core.softplus
tanh = _core.tanh

conv1d = Spatial(1).conv
conv2d = Spatial(2).conv
conv3d = Spatial(3).conv
conv_transpose1d = Spatial(1).conv_transpose
conv_transpose2d = Spatial(2).conv_transpose
conv_transpose3d = Spatial(3).conv_transpose
max_pool1d = Spatial(1).max_pool
max_pool2d = Spatial(2).max_pool
max_pool3d = Spatial(3).max_pool
avg_pool1d = Spatial(1).avg_pool
avg_pool2d = Spatial(2).avg_pool
avg_pool3d = Spatial(3).avg_pool
adaptive_avg_pool1d = Spatial(1).adaptive_avg_pool
adaptive_avg_pool2d = Spatial(2).adaptive_avg_pool
adaptive_avg_pool3d = Spatial(3).adaptive_avg_pool

_GELUS = {"none": _core.gelu, "tanh": _core.gelu_tanh}
_LINEAR_AXES = {"nearest": 0, "linear": 1, "bilinear": 2, "trilinear": 3}


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    return chosen("approximate", approximate, _GELUS)(input)


def dropout(input: Tensor, p: float = 0.5, training: bool = True) -> Tensor:
    if not training or p == 0:
        return input
    return _core.dropout(input, p, _random.next_stream(input.shape))


def embedding(input: Tensor, weight: Tensor, padding_idx: int | None = None) -> Tensor:
    """The row `padding_idx` gets no gradient."""
    rows = weight.index_select(0, input)
    if padding_idx is None:
        return rows
    is_padding = input == range(len(weight))[padding_idx]
    return _core.where(is_padding.unsqueeze(-1), rows.detach(), rows)


def pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    return _core.pad(input, pad, chosen("mode", mode, _core.Padding.__members__), value or 0)


def interpolate(
    input: Tensor,
    size: PerAxis | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    axes = chosen("mode", mode, _LINEAR_AXES)
    if axes not in (0, input.ndim - 2):
        raise ValueError(
            f"{mode} needs an input of {axes + 2} axes, and its shape is {input.shape}"
        )
    sizes = () if size is None else per_axis("size", size, input.ndim - 2)
    scales = [scale_factor] if isinstance(scale_factor, (int, float)) else scale_factor or ()
    return _core.interpolate(input, sizes, scales, axes > 0, bool(align_corners))


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
) -> Tensor:
    """A bool mask is true where a query sees a key. A floating one is added to the scores."""
    batch = query.shape[:1] if query.ndim == 4 else ()
    random = _random.next_stream(batch) if dropout_p != 0 else None
    return _core.attention(query, key, value, attn_mask, is_causal, scale, dropout_p, random)


def _reduction(name: str) -> _core.Reduction:
    return chosen("reduction", name, _core.Reduction.__members__)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0,
) -> Tensor:
    how = _reduction(reduction)
    return _core.cross_entropy(input, target, weight, ignore_index, label_smoothing, how)


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Tensor:
    return _core.nll_loss(input, target, weight, ignore_index, 0, _reduction(reduction))


def mse_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    return _core.mse_loss(input, target, _reduction(reduction))


def l1_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    return _core.l1_loss(input, target, _reduction(reduction))


def huber_loss(input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1) -> Tensor:
    return _core.huber_loss(input, target, _reduction(reduction), delta)


def smooth_l1_loss(
    input: Tensor, target: Tensor, *, reduction: str = "mean", beta: float = 1
) -> Tensor:
    return _core.smooth_l1_loss(input, target, _reduction(reduction), beta)


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    how = _reduction(reduction)
    return _core.binary_cross_entropy_with_logits(input, target, how, weight, pos_weight)
