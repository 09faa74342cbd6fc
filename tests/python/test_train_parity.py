"""`sfumato train` against PyTorch, PEFT and LyCORIS, on the same noise and timesteps."""

import functools
import re

import pytest
import torch
import training
from reference_training import Trainer
from safetensors.torch import load, save_file
from seeded import SD1, SD2_V, SDXL, tiny

STEPS = 10
FAMILIES = {"sd1": tiny(SD1), "sd2v": tiny(SD2_V), "sdxl": tiny(SDXL)}
COMMON = {"size": "128x64", "batch": 2, "seed": 5, "lr": 1e-3}
EXACT = {"precision": "f32"}
QUIET = {"validate_every": 0, "sample_every": 0, "threads": 1}
METHODS = {
    "lora": {"rank": 4, "alpha": 3},
    # At this rank w2 is whole in the narrow layers, and low-rank in the others.
    "lokr": {"rank": 4, "alpha": 3},
    "full": {"lr": 1e-4},
    "embedding": {"token": "<toy>", "vectors": 2, "initial_text": "red fox"},
}
PRIOR = {"class_prompt": "a toy", "prior_weight": 0.7, "batch": 1}
EXTRAS = {
    ("lora", "sd1"): {"convolutions": True, "min_snr": 0.5, "caption_dropout": 0.4},
    ("lora", "sd2v"): {"noise_offset": 0.3, **PRIOR},
    ("lora", "sdxl"): {"text_encoders": True, "text_lr": 3e-4},
    ("lokr", "sd1"): {"text_encoders": True, "caption_dropout": 0.4, "factor": 4},
    ("lokr", "sd2v"): {"convolutions": True, "min_snr": 5},
    ("lokr", "sdxl"): {"noise_offset": 0.1, "caption_dropout": 0.4, **PRIOR},
    ("full", "sd1"): PRIOR,
    ("full", "sdxl"): {"text_encoders": True, "min_snr": 5, "batch": 1},
    ("embedding", "sd2v"): {"min_snr": 1},
    ("embedding", "sdxl"): PRIOR,
}


def read(file):
    """Not mapped, since a later run replaces the file."""
    return load(file.read_bytes())


def errors(ours, theirs):
    """Relative L2 for each network, lest the UNet's numbers hide a text encoder's."""
    assert ours.keys() == theirs.keys()
    sums = {}
    for name, expected in theirs.items():
        network = re.match(r"lora_[^_]+|[^.]+", name)[0]
        pair = torch.stack([ours[name] - expected, expected]).double().square()
        sums[network] = sums.get(network, 0) + pair.flatten(1).sum(1)
    return [(error / size).sqrt().item() for error, size in sums.values()]


class Case:
    """One method on one family, with PyTorch's results."""

    def __init__(self, method, model, extras, scratch):
        self.model, self.scratch = model, scratch
        self.options = {"method": method} | COMMON | METHODS[method] | extras
        captions = ["a <toy> in the snow", "two of <toy>, on a table", "<toy>"]
        if method != "embedding":
            captions = [caption.replace("<toy>", "sks toy") for caption in captions]
        sizes = [(128, 64), (144, 64), (128, 72)]
        self.data = training.write_images(scratch / "data", sizes, captions)
        if "class_prompt" in extras:
            self.options["class_images"] = training.write_images(scratch / "class", sizes, seed=1)
        start = self._random_adapter() if method in ("lora", "lokr") else None
        results = Trainer(model, self.options, start).train(self.data, STEPS, scratch)
        self.losses, self.gradients, self.before, self.changes = results

    def _train(self, output, **options):
        return training.report(
            self.data, self.model, output, **(self.options | QUIET | EXACT | options)
        )

    def _random_adapter(self):
        """A new adapter has a factor of zeros, which leaves the other factor with no gradient."""
        self._train(self.scratch / "template", steps=1, eager=True)
        tensors = read(training.result_file(self.scratch / "template"))
        generator = torch.Generator().manual_seed(0)
        for name in sorted(tensors):
            if not name.endswith(".alpha"):
                tensors[name] += 0.05 * torch.randn(tensors[name].shape, generator=generator)
        self.options["start_from"] = self.scratch / "start.safetensors"
        save_file(tensors, self.options["start_from"])
        return tensors

    def first_step(self, output, **options):
        """The errors of the loss and the gradients, and the report."""
        report = self._train(output, steps=1, **options)
        [line] = training.log(output)
        # After one step, Adam's mean is the clipped gradient.
        scale = max(1, line["gradient_norm"])
        state = read(training.result_file(output).with_name("state.safetensors"))
        gradients = {name: scale * state[f"optimizer/mean/{name}"] for name in self.gradients}
        return [abs(line["loss"] / self.losses[0] - 1), *errors(gradients, self.gradients)], report

    def all_steps(self, output, **options):
        """The errors of the change in the weights."""
        self._train(output, steps=STEPS, **options)
        after = read(training.result_file(output))
        return errors({k: after[k] - start for k, start in self.before.items()}, self.changes)


@pytest.fixture(scope="module")
def case_of(folder_of, tmp_path_factory):
    @functools.cache
    def make(method, family):
        extras = EXTRAS.get((method, family), {})
        return Case(method, folder_of(FAMILIES[family]), extras, tmp_path_factory.mktemp(method))

    return make


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("method", METHODS)
def test_loss_gradients_and_weights_match_pytorch(case_of, tmp_path, method, family):
    case = case_of(method, family)
    first, _ = case.first_step(tmp_path)
    changes = case.all_steps(tmp_path)
    print(f"loss and gradients {max(first):.1e}, change in the weights {max(changes):.1e}")
    assert all(error < 1e-4 for error in first), first
    assert all(error < 1e-2 for error in changes), changes
    assert [line["loss"] for line in training.log(tmp_path)] == pytest.approx(case.losses, rel=1e-3)


@pytest.mark.parametrize(
    ("method", "family", "mode"),
    [
        ("lora", "sd1", {"eager": True}),
        ("lora", "sdxl", {"recompute": 1000}),
        ("lokr", "sdxl", {"eager": True, "recompute": 1000}),
        ("full", "sd2v", {"recompute": 5}),
        ("embedding", "sd1", {"eager": True, "recompute": 5}),
    ],
)
def test_eager_and_recomputed_runs_agree(case_of, tmp_path, method, family, mode):
    case = case_of(method, family)
    first, report = case.first_step(tmp_path, **mode)
    assert (report["recomputed"] >= 5) == ("recompute" in mode)
    assert all(error < 1e-4 for error in first), first
    assert all(error < 1e-2 for error in case.all_steps(tmp_path, **mode))


@pytest.mark.parametrize(
    "mistake", [{"prediction": "eps"}, {"noise_offset": 0.29}, {"prior_weight": 0.69}]
)
def test_the_check_sees_a_small_mistake_in_the_objective(case_of, tmp_path, mistake):
    [_, *gradients], _ = case_of("lora", "sd2v").first_step(tmp_path, **mistake)
    assert min(gradients) > 1e-3


def test_the_check_sees_a_small_mistake_in_the_rate(case_of, tmp_path):
    assert min(case_of("lora", "sd2v").all_steps(tmp_path, lr=1.02e-3)) > 1e-2


@pytest.mark.parametrize("method", ["lora", "full"])
def test_int16_gives_better_gradients_than_bf16(case_of, tmp_path, method):
    case = case_of(method, "sdxl")
    [_, *ours], _ = case.first_step(tmp_path / "int16", precision="int16")
    [_, *mixed], _ = case.first_step(tmp_path / "bf16", precision="bf16")
    print(f"int16 {max(ours):.1e}, bf16 {max(mixed):.1e}")
    assert all(1e-5 < error < limit for error, limit in zip(ours, mixed, strict=True))


@pytest.mark.parametrize(("precision", "limit"), [("f16", 0.02), ("bf16", 0.15)])
def test_mixed_precision_rounds_and_stays_close(case_of, tmp_path, precision, limit):
    case = case_of("lora", "sd2v")
    case.all_steps(tmp_path, precision=precision)
    losses = [line["loss"] for line in training.log(tmp_path)]
    assert losses[0] != pytest.approx(case.losses[0], rel=2e-6)
    assert losses == pytest.approx(case.losses, rel=limit)
