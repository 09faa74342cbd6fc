"""Stable Diffusion. The keywords are the options of `sfumato generate` and `sfumato train`."""

import io
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypedDict, Unpack

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._files import StrPath
from ._trainer import print_note

type Picture = Any
"""A path, a file's bytes, an `Image`, a Pillow image, or uint8 [height, width] or [..., 3]."""
type Size = int | tuple[int, int] | str
"""A side, or (width, height)."""
type Adapter = StrPath | tuple[StrPath, float]


@dataclass(frozen=True, eq=False)
class Image:
    pixels: NDArray[np.uint8] = field(repr=False)
    """[height, width, 3], in sRGB."""
    seed: int
    parameters: str
    """The prompt and the settings, as the file will hold them."""

    def save(self, path: StrPath) -> None:
        """Writes a .png, .jpg or .webp file, atomically."""
        _core.write_image(path, self.pixels, self.parameters)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.pixels, dtype, copy=copy)

    def _repr_png_(self) -> bytes:
        return _core.encode_png(self.pixels)


@dataclass(frozen=True)
class Control:
    """A ControlNet, by its path or hub id, and what it is shown: with `canny`, only the edges."""

    model: StrPath
    image: Picture
    weight: float = 1
    canny: bool = False


class ModelOptions(TypedDict, total=False):
    family: str
    prediction: str
    vae: StrPath


class GenerateOptions(TypedDict, total=False):
    negative: str
    clip_skip: int
    emphasis: str
    size: Size
    steps: int
    cfg: float
    sampler: str
    schedule: str
    seed: int
    count: int
    batch: int
    precision: str | _core.dtype
    max_memory: int | str
    lora: StrPath | list[Adapter]
    lora_dir: StrPath | list[StrPath]
    embedding: StrPath | list[StrPath]
    image: Picture
    strength: float
    mask: Picture
    extend: tuple[int, int, int, int]
    mask_blur: float
    inpaint: str
    inpaint_padding: int
    inpaint_size: Size
    depth: Picture
    control: Control | Sequence[Control]
    hires: float
    hires_steps: int
    hires_strength: float
    refiner_start: float


class TrainOptions(ModelOptions, total=False):
    method: str
    rank: int
    alpha: float
    factor: int
    convolutions: bool
    text_encoders: bool
    token: str
    vectors: int
    initial_text: str
    start_from: StrPath
    instance_prompt: str
    size: Size
    class_prompt: str
    class_images: StrPath
    class_count: int
    prior_weight: float
    min_snr: float
    noise_offset: float
    caption_dropout: float
    steps: int
    batch: int
    accumulate: int
    seed: int
    optimizer: str
    weight_decay: float
    lr: float
    text_lr: float
    schedule: str
    warmup: int
    decay_steps: int
    clip: float
    ema: float
    validate_every: int
    sample_every: int
    sample_prompt: str
    save_every: int
    precision: str | _core.dtype
    eager: bool
    recompute: int
    max_memory: int | str


def _file_of(picture: Picture) -> Picture:
    """Every picture reaches the library as a file, so that all are read by the same rules."""
    if isinstance(picture, (str, os.PathLike, bytes)):
        return picture
    if hasattr(picture, "getexif"):
        file = io.BytesIO()
        drawable = picture.convert("RGB") if picture.mode in ("CMYK", "YCbCr") else picture
        drawable.save(file, "PNG", compress_level=1, exif=picture.getexif())
        return file.getvalue()
    pixels = np.asarray(picture)
    if pixels.dtype == np.bool:
        pixels = pixels * np.uint8(255)
    if pixels.ndim == 2:
        pixels = np.stack([pixels] * 3, -1)
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,):
        raise TypeError(
            "an array that is a picture must be uint8 [height, width] or [height, width, 3], not "
            f"{pixels.dtype} {list(pixels.shape)}"
        )
    return _core.encode_png(pixels)


def _joined(separator: str) -> Callable[[Any], str]:
    return lambda value: separator.join(
        map(str, value if isinstance(value, (tuple, list)) else [value])
    )


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


# From Python's forms to those that the library parses.
_TRANSLATIONS: dict[str, Callable[[Any], object]] = {
    **dict.fromkeys(["image", "mask", "depth"], _file_of),
    **dict.fromkeys(["size", "inpaint_size"], _joined("x")),
    **dict.fromkeys(["vae", "refiner"], os.fspath),
    **dict.fromkeys(["embedding", "lora_dir"], _listed),
    "lora": lambda adapters: list(map(_joined(":"), _listed(adapters))),
    "extend": _joined(","),
    "max_memory": str,
}


def _translated(options: Mapping[str, object]) -> dict[str, object]:
    return {
        name: _TRANSLATIONS[name](value) if name in _TRANSLATIONS and value is not None else value
        for name, value in options.items()
    }


class Pipeline:
    """A model that stays open: a file, a diffusers folder, a hub id or "starter".

    `on_note` gets sentences for the user, such as what is being downloaded.
    """

    def __init__(
        self,
        model: StrPath,
        *,
        refiner: StrPath | None = None,
        on_note: Callable[[str], object] = print_note,
        **options: Unpack[ModelOptions],
    ) -> None:
        keywords = _translated({"refiner": refiner, **options})
        self._pipeline = _core.Pipeline.open(os.fspath(model), keywords, on_note)
        self._on_note = on_note
        self._lock = threading.RLock()
        self._is_running = False

    def __call__(
        self,
        prompt: str,
        *,
        on_image: Callable[[Image], object] | None = None,
        on_progress: Callable[[float], object] | None = None,
        **options: Unpack[GenerateOptions],
    ) -> list[Image]:
        """`on_image` gets each as soon as it is made, and `on_progress` the share that is done."""
        images: list[Image] = []

        def keep(data: bytearray, width: int, seed: int, parameters: str) -> None:
            pixels = np.frombuffer(data, np.uint8).reshape(-1, width, 3)
            images.append(Image(pixels, seed, parameters))
            if on_image is not None:
                on_image(images[-1])

        self._run(prompt, options, keep, on_progress)
        return images

    def peak_bytes(self, prompt: str, **options: Unpack[GenerateOptions]) -> int:
        """Checks and plans such a call, and gives the most memory that the process would hold."""
        return self._run(prompt, options, None, None)

    def _run(self, prompt: str, options: GenerateOptions, keep: object, on_progress: object) -> int:
        given = options.pop("control", None) or []
        controls = [
            (os.fspath(each.model), _file_of(each.image), each.weight, each.canny)
            for each in ([given] if isinstance(given, Control) else given)
        ]
        keywords = _translated(options)
        with self._lock:
            if self._is_running:
                raise RuntimeError("a pipeline cannot be called from one of its own callbacks")
            self._is_running = True
            try:
                return self._pipeline.run(
                    prompt, keywords, controls, keep, on_progress, self._on_note
                )
            finally:
                self._is_running = False


@dataclass(frozen=True)
class Trained:
    path: Path
    """Of the adapter, the embedding or the model."""
    parameters: int
    peak_bytes: int
    """As planned, for the whole process."""


def train(
    data: StrPath,
    *,
    model: StrPath,
    output: StrPath,
    dry_run: bool = False,
    on_step: Callable[[_core.Progress], object] | None = None,
    on_validation: Callable[[int, dict[str, float]], object] | None = None,
    on_note: Callable[[str], object] = print_note,
    **options: Unpack[TrainOptions],
) -> Trained:
    """Fine-tunes `model` on the images of `data`. The same call again resumes the run."""
    job = Path(data), os.fspath(model), Path(output), _translated(options)
    return Trained(*_core.finetune(*job, dry_run, on_step, on_validation, on_note))
