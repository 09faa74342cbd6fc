"""What a full-size file with no config is found to be. The files are sparse, and hold zeros."""

import functools
import json

import diffusers
import program
import pytest
import single_files as files
import torch
from peak_memory import run_measured
from seeded import SD1, SD1_INPAINT, SD2, SD2_DEPTH, SDXL, SDXL_REFINER
from seeded.weights import shapes_of as shapes_in_config

# SSD-1B's UNet: no attention in the middle, and other depths on the way up than down.
DISTILLED = SDXL.changed(
    unet={
        "mid_block_type": "UNetMidBlock2D",
        "transformer_layers_per_block": [1, [2, 2], [4, 4]],
        "reverse_transformer_layers_per_block": [[4, 4, 10], [2, 1, 1], 1],
    }
)
TELLING_BIAS = f"{files.UNET}output_blocks.11.1.transformer_blocks.0.norm1.bias"


@functools.cache
def empty_network(config):
    shapes = shapes_in_config(json.loads(config))
    return {name: torch.empty(shape, device="meta") for name, shape in shapes.items()}


_named = {}


def shapes_of(recipe, naming=files.original):
    key = (repr(recipe), naming)
    if key not in _named:
        configs = {part: c for part, c in recipe.configs.items() if part != "scheduler"}
        parts = {part: empty_network(json.dumps(config)) for part, config in configs.items()}
        _named[key] = {name: tensor.shape for name, tensor in naming(parts, recipe).items()}
    return _named[key]


def heads_of(unet):
    heads = unet["attention_head_dim"]
    return heads if isinstance(heads, list) else [heads] * len(unet["block_out_channels"])


@pytest.mark.parametrize(
    ("recipe", "naming", "found"),
    [
        (SD1, files.original, ("model", "sd1", "512x512")),
        (SD1, files.mindspore, ("model", "sd1 or wukong", "512x512")),
        (SD1_INPAINT, files.original, ("inpainting model", "sd1", "512x512")),
        (SD2, files.original, ("model", "sd2", "512x512")),
        (SD2_DEPTH, files.mindspore, ("depth model", "sd2", "512x512")),
        (SDXL, files.original, ("model", "sdxl", "1024x1024")),
        (DISTILLED, files.original, ("model", "sdxl", "1024x1024")),
        (SDXL_REFINER, files.mindspore, ("refiner", "sdxl", "1024x1024")),
    ],
)
def test_shapes_give_the_published_config(tmp_path, recipe, naming, found):
    report = files.inspect(files.write_sparse(tmp_path / "model", shapes_of(recipe, naming)))
    assert (report["kind"], report["family"], report["size"]) == found
    assert "problem" not in report
    assert heads_of(report["unet"]["config"]) == heads_of(recipe.configs["unet"])
    scaling = recipe.configs["vae"].get("scaling_factor", 0.18215)
    assert report["vae"]["config"]["scaling_factor"] == scaling
    for part in recipe.pad_tokens:
        encoder = part.replace("tokenizer", "text_encoder")
        for key in ("num_attention_heads", "num_hidden_layers", "hidden_act"):
            assert report[encoder]["config"][key] == recipe.configs[encoder][key]


def text_of(recipe):
    return {key: shape for key, shape in shapes_of(recipe).items() if key.startswith("cond")}


@pytest.mark.parametrize(
    ("recipe", "other", "strays"),
    [
        (SD1, SD2, ["cond_stage_model.transformer.visual_projection.weight"]),
        (SD1, SDXL, ["cond_stage_model.text_projection", "embedding_manager.embedder.weight"]),
        (SD2, SD1, ["cond_stage_model.model.attn_mask", "model_ema.num_updates"]),
        (
            SDXL,
            SD1,
            [
                "conditioner.embedders.0.transformer.text_projection.weight",
                "conditioner.embedders.0.model.logit_scale",
                "conditioner.embedders.1.model.transformer.text_model.embeddings.position_ids",
            ],
        ),
    ],
)
def test_what_a_merge_leaves_behind_is_passed_over(tmp_path, recipe, other, strays):
    shapes = shapes_of(recipe) | text_of(other) | dict.fromkeys(strays, (768, 768))
    report = files.inspect(files.write_sparse(tmp_path / "model", shapes))
    assert "problem" not in report
    width = recipe.configs["text_encoder"]["hidden_size"]
    assert report["text_encoder"]["config"]["hidden_size"] == width


def test_sd_turbo_keeps_its_text_encoder_where_sdxls_refiner_does(tmp_path):
    shapes = {
        key.replace("cond_stage_model.", "conditioner.embedders.0."): shape
        for key, shape in shapes_of(SD2).items()
    }
    report = files.inspect(files.write_sparse(tmp_path / "model", shapes))
    assert (report["family"], report.get("problem")) == ("sd2", None)


YAML = "model:\r\n  target: ldm.models.diffusion.ddpm.LatentDiffusion\r\n  params:\r\n"
SPREAD = {TELLING_BIAS: torch.tensor([0.1, -0.1] * 160)}
NARROW = {TELLING_BIAS: torch.tensor([0.58, 0.42] * 160)}


@pytest.mark.parametrize(
    ("recipe", "marks", "prediction", "evidence"),
    [
        (SD1, {}, "eps", "the lack of any mark"),
        (SD1, {"yaml": YAML + '    parameterization: "v"  # velocity\r\n'}, "v", "model.yaml"),
        (SD1, {"yaml": YAML + '    # parameterization: "v"\r\n'}, "eps", "model.yaml"),
        (SD1, {"metadata": {"ss_v_parameterization": "True"}}, "v", "its metadata"),
        (SD1, {"values": SPREAD}, "eps", "the lack of any mark"),
        (SD2, {"values": SPREAD}, "v", "the statistics of its weights"),
        (SD2, {"values": NARROW}, "eps", "the statistics of its weights"),
        (SD2, {"values": SPREAD, "yaml": YAML}, "eps", "model.yaml"),
        (SD2_DEPTH, {"values": SPREAD}, "eps", "the lack of any mark"),
        (SDXL, {"tensors": {"v_pred": [0]}}, "v", "its v_pred tensor"),
        (SDXL, {"metadata": {"modelspec.prediction_type": "v"}}, "v", "its metadata"),
    ],
)
def test_each_mark_of_the_prediction(tmp_path, recipe, marks, prediction, evidence):
    shapes = shapes_of(recipe) | marks.get("tensors", {})
    file = tmp_path / "model.safetensors"
    files.write_sparse(file, shapes, marks.get("metadata"), marks.get("values"))
    if "yaml" in marks:
        file.with_suffix(".yaml").write_text(marks["yaml"], encoding="utf-8-sig")
    report = files.inspect(file)
    assert (report["prediction"], report["prediction_from"]) == (prediction, evidence)
    if recipe is SD2:
        assert report["size"] == {"v": "768x768", "eps": "512x512"}[prediction]


def test_a_yaml_file_may_be_in_utf16(tmp_path):
    file = files.write_sparse(tmp_path / "model.safetensors", shapes_of(SD1))
    file.with_suffix(".yaml").write_text(YAML + "    parameterization: v\r\n", encoding="utf-16")
    assert files.inspect(file)["prediction"] == "v"


def test_the_decision_is_printed_and_can_be_overridden(tmp_path):
    file = files.write_sparse(tmp_path / "model.safetensors", shapes_of(SD2), values=SPREAD)
    result = program.run_generate(file, "fox", dry_run=True, prediction="eps", max_memory="20G")
    assert "is Stable Diffusion 2.x, and predicts eps (from --prediction)." in result.stderr
    assert "512x512" in result.stdout
    assert "(eps)" in result.stdout
    message = files.refusal("generate", "fox", "--model", file, "--family", "sdxl")
    assert "is a Stable Diffusion 2.x model" in message


def test_wukong_is_never_guessed(tmp_path):
    file = files.write_sparse(tmp_path / "model", shapes_of(SD1, files.mindspore))
    for command in (["generate", "猫", "--model", file], ["convert", file, tmp_path / "out"]):
        assert "pass --family sd1 or --family wukong" in files.refusal(*command)
    result = program.run_generate(file, "猫", dry_run=True, family="wukong", max_memory="20G")
    assert result.returncode == 0
    assert "model is Wukong-Huahua" in result.stderr


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"edm_vpred.sigma_max": []}, "CosXL"),
        ({f"{files.UNET}input_blocks.0.0.weight": [320, 8, 3, 3]}, "InstructPix2Pix"),
        ({f"{files.UNET}label_emb.0.0.weight": [1280, 2048]}, "unCLIP"),
        ({"._backbone" * 200: [1]}, "longer than 1024 bytes"),
    ],
)
def test_other_kinds_of_model_are_named(tmp_path, changes, words):
    file = files.write_sparse(tmp_path / "model", shapes_of(SD2) | changes)
    assert words in files.refusal("generate", "fox", "--model", file)


def test_a_unet_with_no_blocks_is_refused(tmp_path):
    kept = (f"{files.UNET}input_blocks.0.", f"{files.UNET}time_embed.")
    shapes = {key: shape for key, shape in shapes_of(SD1).items() if key.startswith(kept)}
    file = files.write_sparse(tmp_path / "model", shapes)
    assert "has no down blocks" in files.refusal("generate", "fox", "--model", file)


def test_a_missing_last_layer_does_not_make_a_smaller_model(tmp_path):
    shapes = {key: shape for key, shape in shapes_of(SD1).items() if ".layers.11." not in key}
    problem = files.inspect(files.write_sparse(tmp_path / "model", shapes))["problem"]
    assert "lacks the tensor text_model.encoder.layers.11." in problem


@pytest.mark.slow
def test_a_full_size_model_is_converted_in_bounded_memory(tmp_path):
    shapes = shapes_of(SD2) | {"v_pred": [0], "ztsnr": [0]}
    file = files.write_sparse(tmp_path / "zeros.safetensors", shapes)
    for target in (tmp_path / "model.ckpt", tmp_path / "folder", tmp_path / "model.safetensors"):
        _, peak = run_measured([str(program.PROGRAM), "convert", str(file), str(target)])
        assert peak < 400 << 20
        file = target
        report = program.report(file, "fox", size="64x64", steps=1, output=tmp_path / "a.png")
        assert report["measured_peak_bytes"] == pytest.approx(report["peak_bytes"], rel=0.1)
    assert files.inspect(file, "--tensors").keys() == shapes.keys()
    scheduler = diffusers.EulerDiscreteScheduler.from_pretrained(tmp_path / "folder/scheduler")
    assert scheduler.config.rescale_betas_zero_snr
