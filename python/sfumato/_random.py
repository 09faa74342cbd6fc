"""Random tensors.

The generator is a variable that holds a seed and a count of the draws. So a compiled function
draws afresh at every call, and draws the same values as it would eagerly.
"""

import secrets
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from . import _core
from ._core import RandomStream, Tensor
from ._creation import DType, Size, shape_from, tensor

_WORD = 2**64
_ODD_MULTIPLIER = 0x9E3779B97F4A7C15  # 2^64 over the golden ratio spreads neighbours far apart.
_ONE_DRAW = tensor([[0, 1]])


def key_of(seed: int, count: int) -> Tensor:
    return _core.sample_keys(seed % _WORD, count, 1)


class _Thread(threading.local):
    keyed: RandomStream | None = None


_thread = _Thread()
_generator = _core.Variable(key_of(secrets.randbits(64), 0))
_generator_lock = threading.Lock()


def manual_seed(seed: int) -> None:
    """Makes all later draws repeatable: random tensors, dropout and the weights of new layers."""
    with _generator_lock:
        _generator.assign(key_of(seed, 0))


@contextmanager
def keyed(keys: Tensor) -> Iterator[None]:
    """Draws on this thread depend on `keys` and their order alone, and leave the generator be.

    With a key for each sample of a batch, a draw whose first axis counts the samples is the same
    however the batch is split.
    """
    outer, _thread.keyed = _thread.keyed, RandomStream(keys, 0)
    try:
        yield
    finally:
        _thread.keyed = outer


def is_keyed() -> bool:
    return _thread.keyed is not None


def next_stream(shape: Sequence[int] = ()) -> RandomStream:
    if (latest := _thread.keyed) is not None:
        _thread.keyed = RandomStream(latest.keys, latest.number + 1)
        is_by_sample = len(latest.keys) == 1 or (shape and shape[0] % len(latest.keys) == 0)
        return _thread.keyed if is_by_sample else RandomStream(latest.keys[:1], latest.number + 1)
    with _generator_lock:
        keys = _generator.value
        _generator.assign(keys + _ONE_DRAW)
    return RandomStream(keys, 0)


def next_seed() -> int:
    """For the generator that initialises a layer."""
    stream = next_stream()
    if not _core.has_values(stream.keys):
        raise _core.Error("a layer cannot be made in a compiled function: make it before")
    seed, count = stream.keys[0].tolist()
    return int(((seed * _ODD_MULTIPLIER + count) * _ODD_MULTIPLIER + stream.number) % _WORD)


def _draw(shape: Sequence[int], each: Callable[[RandomStream, Sequence[int]], Tensor]) -> Tensor:
    """`each` gives values of a shape for each of a stream's keys."""
    stream = next_stream(shape)
    part = (shape[0] // len(stream.keys), *shape[1:]) if shape else ()
    return each(stream, part).reshape(shape)


def rand(*size: Size, dtype: DType | None = None) -> Tensor:
    """Uniform in [0, 1). Rounding to 16 bits can give 1."""
    values = _draw(
        shape_from(size), lambda at, part: _core.random_uniform(at.keys, part, at.number)
    )
    return values.to(dtype or values.dtype)


def randn(*size: Size, dtype: DType | None = None) -> Tensor:
    values = _draw(shape_from(size), lambda at, part: _core.random_normal(at.keys, part, at.number))
    return values.to(dtype or values.dtype)


def rand_like(input: Tensor) -> Tensor:
    return rand(input.shape, dtype=input.dtype)


def randn_like(input: Tensor) -> Tensor:
    return randn(input.shape, dtype=input.dtype)


def randint(low: int, high: int | Sequence[int], size: Sequence[int] | None = None) -> Tensor:
    """`randint(low, high, size)` or `randint(high, size)`: int64 in [low, high)."""
    if isinstance(high, Sequence):
        return randint(0, low, high)
    if size is None:
        raise TypeError("randint needs a size, as in randint(0, 10, (4,))")
    return _draw(size, lambda at, part: _core.random_integers(at, part, low, high))


def randperm(n: int) -> Tensor:
    return randint(2**32, (n,)).argsort()
