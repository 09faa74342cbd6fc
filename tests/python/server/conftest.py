import functools
import shutil

import program
import pytest
import seeded
import torch
from safetensors.torch import load_file, save_file
from seeded import tiny
from serving import serve

from .common import OPTIONS

SD1 = tiny(seeded.SD1)


def lora(seed):
    generator = torch.Generator().manual_seed(seed)
    layer = "lora_unet_down_blocks_0_attentions_0_transformer_blocks_0_attn1_to_v"
    return {
        f"{layer}.lora_down.weight": torch.randn(4, 32, generator=generator),
        f"{layer}.lora_up.weight": torch.randn(32, 4, generator=generator),
    }


@pytest.fixture(scope="session")
def library(folder_of, tmp_path_factory):
    """A folder to serve, laid out as A1111's."""
    root = tmp_path_factory.mktemp("library")
    for name, recipe in {
        "base": SD1,
        "Stable-diffusion/large/xl": tiny(seeded.SDXL),
        "Stable-diffusion/damaged": SD1,
        "ControlNet/edges": seeded.controlnet(SD1),
        "VAE/small": seeded.tiny_taesd(),
    }.items():
        shutil.copytree(folder_of(recipe), root / name)
    [file] = (root / "Stable-diffusion/damaged/unet").glob("*.safetensors")
    tensors = {name: tensor.clone() for name, tensor in load_file(file).items()}
    tensors["conv_out.bias"][0] = torch.nan
    file.unlink()
    save_file(tensors, file)
    for folder in ("Lora/styles", "embeddings"):
        (root / folder).mkdir(parents=True)
    save_file(lora(0), root / "Lora/styles/ink.safetensors", {"ss_output_name": "sumi"})
    vectors = torch.randn(2, 32, generator=torch.Generator().manual_seed(0))
    save_file({"emb_params": vectors}, root / "embeddings/sks.safetensors")
    save_file({"<toy>": vectors}, root / "embeddings/teddy.safetensors")
    return root


@pytest.fixture(scope="session")
def running(library):
    with serve("--models", library, "--threads", 1, "--queue", 6) as server:
        yield server


@pytest.fixture
def server(running):
    """Tests share it, and each finds the same model selected."""
    yield running
    selected = {"sd_model_checkpoint": "base", "sd_vae": "Automatic", "CLIP_stop_at_last_layers": 1}
    assert running.post("/sdapi/v1/options", selected).ok


@pytest.fixture(scope="session")
def command_line(library, tmp_path_factory):
    """The images that `sfumato generate` draws."""
    output = tmp_path_factory.mktemp("generated")
    folders = {"base": library / "base", "xl": library / "Stable-diffusion/large/xl"}

    @functools.cache
    def draw(prompt="a fox", model="base", **options):
        options = OPTIONS | {"threads": 1, "lora_dir": library / "Lora"} | options
        report = program.report(folders[model], prompt, output=output, **options)
        return program.read_images(report["images"])

    return draw
