"""What only a real GPU can show. `./run test cuda` runs these; elsewhere they are skipped."""

import diffusers
import numpy as np
import program
import pytest
import torch
from seeded import SD1, SDXL, build, cache_directory

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU and a PyTorch for CUDA"),
]

PROMPT = "an elven forest at dawn"


def pytorch_image(folder, dtype):
    pipeline = diffusers.DiffusionPipeline.from_pretrained(folder, torch_dtype=dtype).to("cuda")
    pipeline.scheduler = diffusers.EulerDiscreteScheduler.from_config(pipeline.scheduler.config)
    side = pipeline.unet.config.sample_size
    noise = torch.randn(1, 4, side, side, generator=torch.Generator().manual_seed(3))
    result = pipeline(PROMPT, num_inference_steps=4, guidance_scale=5, latents=noise.to(dtype))
    return np.asarray(result.images[0])


@pytest.mark.parametrize("recipe", [SD1, SDXL], ids=["sd1", "sdxl"])
def test_our_error_is_no_larger_than_pytorchs(recipe, tmp_path):
    folder = build(recipe.stored_as("float16"), cache_directory())
    torch.backends.cudnn.allow_tf32 = False
    exact = pytorch_image(folder, torch.float32)

    def error(image):
        return np.sqrt(np.mean((image.astype(float) - exact) ** 2))

    def our_error(precision):
        options = {"steps": 4, "cfg": 5, "seed": 3, "sampler": "euler", "device": "cuda"}
        [image] = program.generate(folder, PROMPT, tmp_path, precision=precision, **options)
        return error(image)

    assert our_error("f32") < 0.8  # Of 255, which is 50 dB.
    assert our_error("f16") <= error(pytorch_image(folder, torch.float16))
