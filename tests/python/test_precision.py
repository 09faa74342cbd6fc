"""The default precision is no further from fp32 than PyTorch's bf16 is, on the same input."""

import os
import subprocess

import numpy as np
import program
import pytest
import seeded
import torch
from diffusers import AutoencoderKL, UNet2DConditionModel
from diffusers.models.attention import BasicTransformerBlock
from diffusers.models.resnet import ResnetBlock2D
from PIL import Image
from safetensors.torch import load_file, save_file

STARTER = program.ROOT / "assets/starter"

# Wide enough for every layer but the first and the last to run in integers.
WIDE = seeded.tiny(seeded.SD1).changed(
    unet={"block_out_channels": [64, 128, 128, 128], "attention_head_dim": 2},
    vae={"block_out_channels": [32, 32, 64, 64]},
)

FEW = slice(3, None, 29)


def enlarge_after_norms(network, compensate):
    """Makes a few channels 100 times the rest. Their readers may undo that, as trained ones do."""
    pairs = []
    for module in network.modules():
        if isinstance(module, ResnetBlock2D):
            pairs += [(module.norm1, [module.conv1]), (module.norm2, [module.conv2])]
        if isinstance(module, BasicTransformerBlock):
            pairs.append((module.norm3, [module.ff.net[0].proj]))
            if compensate:  # Else the scores would be 10,000 times larger, and the softmax chaotic.
                pairs.append((module.norm1, [getattr(module.attn1, f"to_{x}") for x in "qkv"]))
                module.attn1.to_k.weight[FEW] *= 100
                module.attn1.to_q.weight[FEW] /= 100
    for norm, readers in pairs:
        norm.weight[FEW] *= 100
        norm.bias[FEW] *= 100
        for reader in readers if compensate else []:
            reader.weight[:, FEW] /= 100


def enlarge_in_the_stream(network):
    for name, parameter in network.named_parameters():
        if name.rsplit(".", 1)[0].endswith(("conv_in", "conv2")):
            parameter[FEW] *= 100


CHANGES = {
    "plain": lambda _: None,
    "outliers": lambda network: enlarge_after_norms(network, compensate=False),
    "compensated outliers": lambda network: enlarge_after_norms(network, compensate=True),
    "outliers in the residual stream": enlarge_in_the_stream,
}


def distance(actual, expected):
    return ((actual.double() - expected).norm() / expected.norm()).item()


def probe(scratch, mode, folder, inputs, precision="auto"):
    save_file(inputs, scratch / "in")
    command = [program.BINARIES / "network_probe", scratch / "in", scratch / "out", mode, folder]
    subprocess.run(command, check=True, env=os.environ | {"PRECISION": precision})
    return load_file(scratch / "out")


def unet_errors(folder, change, scratch, side, precisions=("auto",)):
    """Those of Sfumato in each precision, then that of PyTorch in bf16."""
    unet = UNet2DConditionModel.from_pretrained(folder / "unet")
    change(unet)
    unet.save_pretrained(scratch)
    sample = torch.randn(1, unet.config.in_channels, side, side + 3)
    context = torch.randn(1, 77, unet.config.cross_attention_dim)
    inputs = {"sample": sample, "timestep": torch.tensor([421.0]), "context": context}
    inputs |= {unused: torch.zeros(1) for unused in ("pooled", "time_ids", "weights")}
    ours = [probe(scratch, "unet", scratch, inputs, each)["prediction"] for each in precisions]
    exact = unet(sample, 421, context).sample
    theirs = unet.bfloat16()(sample.bfloat16(), 421, context.bfloat16()).sample
    return [distance(each, exact) for each in [*ours, theirs]]


@pytest.fixture(autouse=True)
def inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.fixture(params=["seeded", "trained"])
def folder(request, folder_of):
    return STARTER if request.param == "trained" else folder_of(WIDE)


@pytest.mark.parametrize("change", CHANGES)
def test_a_unet(folder, change, tmp_path):
    ours, theirs = unet_errors(folder, CHANGES[change], tmp_path, side=16)
    print(f"{ours:.1e} against {theirs:.1e}")
    assert ours < theirs


@pytest.mark.parametrize("change", CHANGES)
def test_a_decoder(folder, change, tmp_path):
    vae = AutoencoderKL.from_pretrained(folder / "vae")
    CHANGES[change](vae)
    vae.save_pretrained(tmp_path)
    latent = torch.randn(1, vae.config.latent_channels, 6, 5)
    actual = probe(tmp_path, "vae", tmp_path, {"image": torch.zeros(1, 3, 8, 8), "latent": latent})
    exact = vae.decode(latent).sample
    ours = distance(actual["image"], exact)
    theirs = distance(vae.bfloat16().decode(latent.bfloat16()).sample, exact)
    print(f"{ours:.1e} against {theirs:.1e}")
    assert ours < theirs


@pytest.mark.slow
def test_a_full_size_unet(tmp_path):
    folder = seeded.build(seeded.SD1, seeded.cache_directory())
    auto, int8, theirs = unet_errors(folder, CHANGES["plain"], tmp_path, 64, ("auto", "int8"))
    print(f"auto {auto:.1e}, int8 {int8:.1e}, PyTorch in bf16 {theirs:.1e}")
    (tmp_path / "diffusion_pytorch_model.safetensors").unlink()
    assert auto < theirs
    assert int8 < 3 * theirs


@pytest.mark.parametrize(("precision", "least"), [("int16", 50), ("int8", 30)])
def test_an_image_is_close_and_its_precision_is_repeated(tmp_path, precision, least):
    [exact] = program.generate("starter", "a cat", tmp_path / "exact", seed=1)
    [image] = program.generate("starter", "a cat", tmp_path / "ours", seed=1, precision=precision)
    decibels = 10 * np.log10(255**2 / np.mean((image.astype(float) - exact) ** 2))
    print(f"{decibels:.0f} dB")
    assert least < decibels < np.inf

    for name, pixels in (("exact", exact), ("ours", image)):
        [file] = (tmp_path / name).iterdir()
        again = [program.PROGRAM, "generate", "--from", file, "-o", tmp_path / "again.png"]
        subprocess.run(again, check=True)
        assert np.array_equal(Image.open(tmp_path / "again.png"), pixels)
