"""The library's training loop, for a module and a loss that are written in Python."""

import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, SupportsFloat

from . import _core, _random
from ._compile import Template, bytes_in
from ._core import Progress, Schedule, Tensor
from ._files import StrPath
from .nn._module import Module
from .optim import Optimizer

# A key's count has 64 bits, of which the number of a batch takes at most 40.
_BATCH_BITS = 40
_SAMPLE_BITS = 23


@dataclass(frozen=True)
class Hook:
    """Work between steps, such as validation. The numbers that it returns join the log."""

    run: Callable[[int], Mapping[str, SupportsFloat] | None]
    every: int = 0
    """In steps. It also runs after the last step; with 0, only then."""
    at_start: bool = False

    def __call__(self, step: int) -> dict[str, float]:
        return {name: float(value) for name, value in (self.run(step) or {}).items()}


def _sample_keys(seed: int, number: int, tensors: list[Tensor], rank: int) -> Tensor:
    """For part `rank` of a batch. There is one key for all if no first axis counts the samples."""
    lengths = {len(x) for x in tensors if x.ndim > 0}
    count = max(lengths.pop(), 1) if len(lengths) == 1 else 1
    return _core.sample_keys(seed % 2**64, (number << _SAMPLE_BITS) + rank * count, count)


def print_note(sentence: str) -> None:
    print(sentence, file=sys.stderr)


class Trainer:
    """Trains `model` so that `loss(model, batch(n))` falls, for n = 0, 1, 2, ...

    The constructor checks and plans. However a run stops, the same arguments resume it from
    `folder`, and it ends with the weights of an unbroken run. So `batch` must be a pure function of
    its number; it is called ahead of time on another thread. In both functions, sfumato's random
    draws depend only on `seed` and that number.

    `optimizer` gives the parameters, the rule and, unless there is a `schedule`, the rate.
    `examples` holds a batch of each shape that will come, if not all have that of the first.
    `fingerprint` names the settings and data that a resumed run must share.

    Under mpirun or srun each process takes its own rows of every batch, and only rank 0 gets the
    callbacks. With `gives_own_rows`, `batch` makes only those of `distributed.rows_of`.
    """

    def __init__[M: Module](
        self,
        model: M,
        loss: Callable[[M, Any], Tensor],
        batch: Callable[[int], Any],
        optimizer: Optimizer,
        *,
        folder: StrPath,
        steps: int,
        schedule: Schedule | None = None,
        accumulation: int = 1,
        max_grad_norm: float = 1,
        ema_decay: float = 0,
        precision: _core.dtype = _core.dtype.float32,
        eager: bool = False,
        memory_budget: int | str | None = None,
        save_every_steps: int = 0,
        save_every_seconds: float = 300,
        seed: int = 0,
        examples: Iterable[Any] = (),
        fingerprint: Mapping[str, object] | None = None,
        gives_own_rows: bool = False,
    ) -> None:
        part = _core.get_rank() if gives_own_rows else 0

        def split_batch(number: int) -> tuple[Template, list[Tensor]]:
            # Negative counts keep these draws apart from those of the loss.
            with _random.keyed(_random.key_of(seed, -1 - number - (part << _BATCH_BITS))):
                template, tensors = Template.split(batch(number))
            return template, [*tensors, _sample_keys(seed, number, tensors, part)]

        template, first = split_batch(0)

        def flat_batch(number: int) -> list[Tensor]:
            given, tensors = split_batch(number)
            if given != template:
                raise ValueError(
                    f"batch {number} differs from the first in more than its tensors: the loss is "
                    "traced once, so make a tensor of all that varies"
                )
            return tensors

        def flat_loss(inputs: list[Tensor]) -> list[Tensor]:
            with _random.keyed(inputs[-1]):
                value = loss(model, template.fill(inputs[:-1]))
            if not isinstance(value, Tensor):
                raise TypeError(f"the loss must be a tensor, not a {type(value).__name__}")
            return [value]

        names = {each: name for name, each in model.named_parameters()}
        if any(parameter not in names for parameter in optimizer._settings):
            raise ValueError("the optimizer has a parameter that is not the model's")
        learnt = {each: names[each] for each in optimizer._settings if each.requires_grad}
        others = [Template.split(each)[1] for each in examples]
        batches = [first, *([*each, _sample_keys(seed, 0, each, part)] for each in others)]
        forms = {tuple((x.dtype, x.shape) for x in tensors): tensors for tensors in batches}
        task = _core.TrainingTask.make(
            optimizer._trainables(learnt),
            dict(model.named_buffers()),
            flat_loss,
            flat_batch,
            list(forms.values()),
            [(name, str(value)) for name, value in {"seed": seed, **(fingerprint or {})}.items()],
            gives_own_rows,
        )
        options = _core.TrainingOptions.make(
            Path(folder),
            steps,
            optimizer._rule,
            schedule or Schedule(optimizer.lr),
            accumulation,
            max_grad_norm,
            ema_decay,
            precision,
            eager,
            bytes_in(memory_budget),
            save_every_steps,
            save_every_seconds,
        )
        self._model = model
        self._untrained = [each for each in names if each not in learnt and not each.is_frozen]
        self._borrowed_by_the_trainer = flat_loss, flat_batch
        self._trainer = _core.Trainer(task, options)

    @property
    def peak_bytes(self) -> int:
        """The most memory that training will take, beside Python and your data."""
        return self._trainer.peak_bytes()

    @property
    def step(self) -> int:
        """How many steps are done. Before `run`, those of the saved state."""
        return self._trainer.step()

    def run(
        self,
        *,
        on_step: Callable[[Progress], object] | None = None,
        on_save: Callable[[int], object] | None = None,
        on_note: Callable[[str], object] | None = print_note,
        hooks: Iterable[Hook] = (),
    ) -> None:
        """Trains up to `steps`. On Ctrl-C or an exception it first saves the last whole step."""
        _core.follow_leader(self._untrained)
        self._trainer.run(on_step, on_save, on_note, list(hooks))

    def state_dict(self) -> dict[str, Tensor]:
        """The model's, with the moving average of the weights if one is kept."""
        trained = self._trainer.weights()
        by_identity = {id(each): trained.get(name) for name, each in self._model.named_parameters()}
        return {
            name: variable.value if (value := by_identity.get(id(variable))) is None else value
            for name, variable in self._model._variables("", saved_only=True)
        }
