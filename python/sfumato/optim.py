"""Optimizers. Each takes PyTorch's arguments, and `step` takes the gradients."""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NoReturn

from . import _core
from ._core import Schedule as Schedule, Tensor, Variable
from ._creation import tensor
from ._trees import flatten, tree_map
from .nn._module import Parameter

type Parameters = Iterable[Parameter] | Iterable[Mapping[str, Any]]


def clip_grad_norm[T](gradients: T, max_norm: float) -> tuple[T, Tensor]:
    """The gradients, scaled to a joint norm of at most `max_norm`, and their norm before."""
    norm = _core.global_norm(flatten(gradients)[0])
    factor = _core.clipping_factor(norm, max_norm)
    return tree_map(lambda gradient: gradient * factor, gradients), norm


class Optimizer:
    """`params` are parameters, or groups: dicts of "params", and perhaps "lr" and other options."""

    def __init__(
        self, params: Parameters, lr: float, rule: Callable[..., _core.Rule], **options: Any
    ) -> None:
        entries: list[Any] = list(params)
        is_grouped = entries and isinstance(entries[0], Mapping)
        groups: list[Mapping[str, Any]] = entries if is_grouped else [{"params": entries}]
        self._lr = Variable(tensor(0.0))
        self.lr = lr
        self._rule = rule(**options)
        self._settings: dict[Parameter, tuple[float, _core.Rule | None]] = {}
        for group in groups:
            own = {name: value for name, value in group.items() if name not in ("params", "lr")}
            if unknown := own.keys() - options.keys():
                raise TypeError(f"{type(self).__name__} has no option {unknown.pop()!r}")
            if group.get("lr", lr) != lr and lr == 0:
                raise ValueError(
                    "a group's lr is kept as a multiple of the optimizer's, so not of 0"
                )
            factor = group["lr"] / lr if group.get("lr", lr) != lr else 1.0
            self._add(group["params"], factor, rule(**options | own) if own else None)
        names = {parameter: str(number) for number, parameter in enumerate(self._settings)}
        self._optimizer = _core.Optimizer.make(self._trainables(names), self._rule)

    @property
    def lr(self) -> float:
        """The learning rate. A compiled step sees a new one, and groups keep their share of it."""
        return self._given_lr

    @lr.setter
    def lr(self, value: float) -> None:
        if not (math.isfinite(value) and value >= 0):
            raise ValueError(f"a learning rate is 0 or more, not {value}")
        self._lr.assign(tensor(value))
        self._given_lr = value

    def step(self, gradients: Mapping[Parameter, Tensor]) -> None:
        """Takes what `grad` gives for a module. A parameter that is not in it stays as it is."""
        if not (
            isinstance(gradients, Mapping) and any(each in gradients for each in self._settings)
        ):
            raise ValueError(
                "step takes a dict from this optimizer's parameters to their gradients, as "
                "sfumato.grad(loss)(model, ...) gives it"
            )
        given = [gradients.get(parameter) for parameter in self._settings]
        for parameter, gradient in zip(self._settings, given, strict=True):
            if gradient is not None and gradient.shape != parameter.shape:
                raise ValueError(
                    f"a parameter of {parameter.shape} has a gradient of {gradient.shape}"
                )
        self._optimizer.step(given, list(self._settings), self._lr)

    def state_dict(self) -> dict[str, Tensor]:
        """All that it remembers, for `sfumato.save`. Parameters are named by their position."""
        state = {name: variable.value for name, variable in self._optimizer.state().items()}
        return state | {"lr": tensor(self.lr, _core.dtype.float64)}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        shapes = {name: value.shape for name, value in self.state_dict().items()}
        if shapes != {name: value.shape for name, value in state.items()}:
            raise _core.Error(
                "this is the state of another kind of optimizer, or of other parameters"
            )
        self.lr = float(state["lr"])
        for name, variable in self._optimizer.state().items():
            variable.assign(state[name])

    @property
    def zero_grad(self) -> NoReturn:
        raise AttributeError("gradients never add up, so there is no zero_grad(): leave it out")

    def _add(self, parameters: Any, factor: float, rule: _core.Rule | None) -> None:
        for parameter in [parameters] if isinstance(parameters, Tensor) else parameters:
            if not isinstance(parameter, Parameter):
                raise TypeError(
                    f"an optimizer takes nn.Parameters, not a {type(parameter).__name__}"
                )
            if parameter in self._settings:
                raise ValueError(
                    f"a parameter of {parameter.shape} is given to the optimizer twice"
                )
            if not parameter.is_frozen:
                self._settings[parameter] = factor, rule

    def _trainables(self, names: Mapping[Parameter, str]) -> list[_core.Trainable]:
        return [_core.Trainable(name, each, *self._settings[each]) for each, name in names.items()]


class SGD(Optimizer):
    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        momentum: float = 0,
        *,
        weight_decay: float = 0,
        nesterov: bool = False,
    ) -> None:
        super().__init__(
            params, lr, _core.sgd, momentum=momentum, weight_decay=weight_decay, nesterov=nesterov
        )


class AdamW(Optimizer):
    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
    ) -> None:
        super().__init__(params, lr, _core.adamw, betas=betas, eps=eps, weight_decay=weight_decay)


class Adam(Optimizer):
    """It has no weight decay: for that, use AdamW."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
    ) -> None:
        super().__init__(params, lr, partial(_core.adamw, weight_decay=0), betas=betas, eps=eps)


class Adafactor(Optimizer):
    """That of transformers, with `relative_step=False` and `scale_parameter=False`."""

    def __init__(
        self,
        params: Parameters,
        lr: float,
        *,
        decay_rate: float = -0.8,
        clip_threshold: float = 1,
        weight_decay: float = 0,
    ) -> None:
        super().__init__(
            params,
            lr,
            _core.adafactor,
            decay_rate=decay_rate,
            clip_threshold=clip_threshold,
            weight_decay=weight_decay,
        )


class Prodigy(Optimizer):
    """It finds the step size itself, so `lr` stays 1."""

    def __init__(
        self, params: Parameters, lr: float = 1, *, weight_decay: float = 0, d_coef: float = 1
    ) -> None:
        super().__init__(params, lr, _core.prodigy, weight_decay=weight_decay, d_coef=d_coef)

    def step(self, gradients: Mapping[Parameter, Tensor]) -> None:
        super().step(gradients)
        # The engine notes where a parameter starts as it first moves it. One that has no gradient
        # yet starts at the first step too, and may have been loaded since this was made.
        idle = {
            str(number): parameter
            for number, parameter in enumerate(self._settings)
            if gradients.get(parameter) is None
        }
        if not idle:
            return
        state = self._optimizer.state()
        for name, start in state.items():
            group, _, number = name.partition("start/")
            if number in idle:
                is_first = state[group + "steps"] <= 1
                start.assign(_core.where(is_first, idle[number], start))


class Muon(Optimizer):
    """For matrices and filters. Its steps are as large as AdamW's, which should have the rest."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        *,
        momentum: float = 0.95,
        weight_decay: float = 0,
    ) -> None:
        super().__init__(params, lr, _core.muon, momentum=momentum, weight_decay=weight_decay)


class LARS(Optimizer):
    """SGD whose gradients are scaled to `trust_coefficient` times the norm of their parameter."""

    def __init__(
        self,
        params: Parameters,
        lr: float,
        momentum: float = 0.9,
        *,
        weight_decay: float = 0,
        trust_coefficient: float = 1e-3,
    ) -> None:
        super().__init__(
            params,
            lr,
            _core.lars,
            momentum=momentum,
            weight_decay=weight_decay,
            trust_coefficient=trust_coefficient,
        )


class LAMB(Optimizer):
    """AdamW whose steps are scaled to the norm of their parameter."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-6,
        weight_decay: float = 0.01,
    ) -> None:
        super().__init__(params, lr, _core.lamb, betas=betas, eps=eps, weight_decay=weight_decay)
