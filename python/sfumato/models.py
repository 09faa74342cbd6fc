"""The library's ResNet, MobileNetV2 and BERT, as modules with transformers' names."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from . import _core, _random
from ._core import Tensor, Variable
from ._creation import ones_like, zeros_like
from ._files import StrPath
from ._trainer import print_note
from .nn import Module, Parameter

_KEY_RANGE = 2**32


class _Pretrained(Module):
    """Opens a folder that transformers saved, or a hub id. It starts in `eval` mode."""

    def __init__(
        self,
        model: StrPath,
        task: str,
        labels: Sequence[str] | None,
        on_note: Callable[[str], object],
    ) -> None:
        super().__init__()
        if labels is not None and (
            isinstance(labels, str) or not 1 < len(set(labels)) == len(labels)
        ):
            raise ValueError(f"the labels must be two or more different names, not {labels!r}")
        self._network = _core.Classifier.open(os.fspath(model), task, labels, on_note)
        weights, state = self._network.read(0 if labels is None else _random.next_seed())
        self._place(weights, Parameter)
        self._place(state, Variable)
        self.eval()

    def save(self, folder: StrPath, state: Mapping[str, Tensor] | None = None) -> None:
        """Writes a folder that transformers opens too. `state` defaults to `state_dict()`."""
        self._network.save(Path(folder), self.state_dict() if state is None else state)

    def _place(self, tensors: Mapping[str, Tensor], kind: type[Variable]) -> None:
        for name, value in tensors.items():
            *path, leaf = name.split(".")
            owner: Module = self
            for part in path:
                if part not in vars(owner):
                    owner.add_module(part, Module())
                owner = getattr(owner, part)
            setattr(owner, leaf, kind(value))

    def _run(self, *inputs: Tensor) -> Tensor:
        keys = None
        if self.training:
            stream = _random.next_stream(inputs[0].shape)
            keys = _core.random_integers(stream, (2,), 0, _KEY_RANGE)
        return self._network.run(dict(self._variables("")), inputs, keys)


class ImageClassifier(_Pretrained):
    """A ResNet or a MobileNetV2. With `labels` it gets a new last layer, to learn those classes."""

    def __init__(
        self,
        model: StrPath,
        *,
        labels: Sequence[str] | None = None,
        on_note: Callable[[str], object] = print_note,
    ) -> None:
        super().__init__(model, "pictures", labels, on_note)
        self.labels = self._network.labels

    def prepare(self, files: Sequence[StrPath]) -> Tensor:
        """Reads, crops and normalises pictures: float32 [files, 3, height, width]."""
        return self._network.prepare_pictures(files)

    def forward(self, pixel_values: Tensor) -> Tensor:
        """Logits [pictures, labels]."""
        return self._run(pixel_values)


class _Bert(_Pretrained):
    def prepare(self, texts: Sequence[str], length: int | None = None) -> tuple[Tensor, Tensor]:
        """The ids and the attention mask, cut or padded to `length`, or padded to the longest."""
        ids, mask = self._network.prepare_texts(texts, length)
        return ids, mask

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
    ) -> Tensor:
        return self._run(
            input_ids,
            ones_like(input_ids) if attention_mask is None else attention_mask,
            zeros_like(input_ids) if token_type_ids is None else token_type_ids,
        )


class TextClassifier(_Bert):
    """A BERT that gives logits [texts, labels]. With `labels` it gets a new last layer."""

    def __init__(
        self,
        model: StrPath,
        *,
        labels: Sequence[str] | None = None,
        on_note: Callable[[str], object] = print_note,
    ) -> None:
        super().__init__(model, "texts", labels, on_note)
        self.labels = self._network.labels


class MaskedLanguageModel(_Bert):
    """A BERT that gives logits [texts, length, vocabulary] for the token at each place."""

    def __init__(self, model: StrPath, *, on_note: Callable[[str], object] = print_note) -> None:
        super().__init__(model, "masked words", None, on_note)
