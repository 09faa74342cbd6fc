"""Stable Diffusion folders with seeded random weights, for the tests and the benchmark.

folder = build(tiny(SD1).changed(unet={"mid_block_type": None}), tmp_path)
"""

from .controlnets import controlnet
from .folder import build, build_hollow, cache_directory
from .published import (
    SD1,
    SD1_INPAINT,
    SD2,
    SD2_DEPTH,
    SD2_INPAINT,
    SD2_V,
    SDXL,
    SDXL_INPAINT,
    SDXL_REFINER,
    TAESD,
)
from .recipe import Network, Recipe
from .tiny import tiny, tiny_taesd

__all__ = [
    "SD1",
    "SD1_INPAINT",
    "SD2",
    "SD2_DEPTH",
    "SD2_INPAINT",
    "SD2_V",
    "SDXL",
    "SDXL_INPAINT",
    "SDXL_REFINER",
    "TAESD",
    "Network",
    "Recipe",
    "build",
    "build_hollow",
    "cache_directory",
    "controlnet",
    "tiny",
    "tiny_taesd",
]
