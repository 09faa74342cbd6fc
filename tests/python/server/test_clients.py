"""The clients that people use, unmodified, get the pixels that the command line draws."""

import base64
import io
import shutil
import typing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pictures
import pytest
import webuiapi
from numpy.testing import assert_array_equal
from openapi_spec_validator import validate
from PIL import Image, ImageOps
from serving import decoded, png, serve, wait_for

from .common import A1111, ENDLESS, OPENAI, images_of, on, refusal, step_of, txt2img

PHOTO, MASK = pictures.photo(48, 32), pictures.blob(48, 32)


@pytest.fixture
def a1111(server):
    return webuiapi.WebUIApi(port=server.port)


@pytest.fixture
def images(server):
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused").images


@pytest.fixture
def files(tmp_path):
    return {
        "image": pictures.save(PHOTO, tmp_path / "photo.png"),
        "mask": pictures.save(MASK, tmp_path / "mask.png"),
    }


def with_alpha(image, alpha):
    image = image.convert("RGBA")
    image.putalpha(alpha)
    return image


def test_webuiapi_draws_batches_and_reads_their_settings(a1111, command_line):
    result = a1111.txt2img(prompt="a fox", negative_prompt="snow", batch_size=2, n_iter=2, **A1111)
    assert_array_equal(result.images, command_line(negative="snow", count=4))
    assert result.info["all_seeds"] == [7, 8, 9, 10]
    stored = a1111.png_info(result.images[1])
    assert stored.info == result.info["infotexts"][1]
    assert (stored.parameters["Seed"], stored.parameters["Model"]) == ("8", "base")


@pytest.mark.parametrize(
    ("fields", "options"),
    [
        ({"sampler_name": "DPM++ 2M"}, {"sampler": "dpm++2m", "schedule": "karras"}),
        ({"sampler_name": "Heun Exponential"}, {"sampler": "heun", "schedule": "exponential"}),
        ({"enable_hr": True, "hr_scale": 1.5}, {"size": "48x48", "hires": 1.5}),
        ({"override_settings": {"CLIP_stop_at_last_layers": 2}}, {"clip_skip": 2}),
    ],
)
def test_a1111s_words_mean_our_options(a1111, command_line, fields, options):
    result = a1111.txt2img(prompt="a fox", **(A1111 | fields))
    assert_array_equal(result.images, command_line(**options))
    assert not np.array_equal(result.images, command_line())


def test_adapters_come_and_go(server, command_line, library):
    for prompt in ["a fox <lora:ink:0.8>", "a fox", "a fox <lora:ink:0.3>"]:
        assert_array_equal(images_of(txt2img(server, prompt)), command_line(prompt))
    expected = command_line("a fox <lora:ink:0.8>")
    assert not np.array_equal(expected, command_line())
    for name in ("styles/ink", "sumi"):
        assert_array_equal(images_of(txt2img(server, f"a fox <lora:{name}:0.8>")), expected)

    learnt = command_line("a sks", embedding=library / "embeddings/sks.safetensors")
    assert_array_equal(images_of(txt2img(server, "a sks")), learnt)
    other_family = txt2img(server, "a sks", **on("xl"))
    assert_array_equal(images_of(other_family), command_line("a sks", "xl"))
    assert "An embedding is left out" in other_family.json()["info"]
    assert "teddy has no effect: its word is" in txt2img(server, "a teddy").json()["info"]


def test_a_vae_and_a_controlnet_by_name(a1111, command_line, library, files):
    unit = webuiapi.ControlNetUnit(image=PHOTO, module="canny", model="edges", weight=0.5)
    result = a1111.txt2img(
        prompt="a fox",
        controlnet_units=[unit],
        alwayson_scripts={},
        override_settings={"sd_vae": "small"},
        **A1111,
    )
    canny = f"{library / 'ControlNet/edges'}:{files['image']}:0.5"
    assert_array_equal(result.images, command_line(canny=canny, vae=library / "VAE/small"))


def test_both_masks_repaint_the_same_part(a1111, images, command_line, files):
    expected = command_line(size="48x32", strength=1, **files)
    changed = (expected[0] != np.asarray(PHOTO)).any(axis=-1)
    assert changed[np.asarray(MASK) > 0].mean() > 0.99 and not changed[:, 0].any()

    fields = A1111 | {"width": 48, "denoising_strength": 1, "inpaint_full_res": False}
    for mask, invert in [(MASK, 0), (with_alpha(PHOTO, MASK), 0), (ImageOps.invert(MASK), 1)]:
        result = a1111.img2img(
            [PHOTO], prompt="a fox", mask_image=mask, inpainting_mask_invert=invert, **fields
        )
        assert_array_equal(result.images, expected)

    holed = png(with_alpha(Image.new("RGB", PHOTO.size, "white"), ImageOps.invert(MASK)))
    request = OPENAI | {"prompt": "a fox", "size": "auto"}
    for image in (png(PHOTO), [png(PHOTO)]):
        [edited] = images.edit(image=image, mask=holed, **request).data
        assert_array_equal(decoded(edited.b64_json), expected[0])
    with pytest.raises(openai.BadRequestError, match="nothing of the mask is transparent"):
        images.edit(image=png(PHOTO), mask=png(MASK), **request)


def test_a1111s_default_zooms_in_on_the_mask(a1111, command_line, files):
    result = a1111.img2img([PHOTO], prompt="a fox", mask_image=MASK, **A1111)
    options = {"inpaint": "masked", "inpaint_padding": 0, "inpaint_size": "32x32"}
    assert_array_equal(result.images, command_line(size=None, strength=0.75, **options, **files))


def test_img2img_crops_or_stretches(a1111, command_line, files):
    cropped, stretched = (
        a1111.img2img([PHOTO], prompt="a fox", resize_mode=mode, **A1111).images for mode in (1, 0)
    )
    assert_array_equal(cropped, command_line(image=files["image"], strength=0.75))
    assert stretched[0].size == (32, 32) and not np.array_equal(stretched, cropped)


def test_openai_draws_with_any_model_and_format(server, images, command_line):
    for model, name in [("large/xl", "xl"), ("dall-e-2", "base")]:
        data = images.generate(prompt="a fox", model=model, n=2, **OPENAI).data
        assert_array_equal([decoded(d.b64_json) for d in data], command_line(model=name, count=2))
    [linked] = images.generate(
        prompt="a fox", output_format="webp", response_format="url", **OPENAI
    ).data
    kind, content = linked.url.split(",")
    assert kind == "data:image/webp;base64"
    assert Image.open(io.BytesIO(base64.b64decode(content))).format == "WEBP"
    with pytest.raises(openai.NotFoundError, match="no model named"):
        images.generate(prompt="a fox", model="absent")
    client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused")
    assert {model.id for model in client.models.list()} == {
        "base",
        "damaged",
        "large/xl",
        "starter",
    }


def test_openais_names_mean_the_selected_model_unless_one_is_served(
    library, command_line, tmp_path
):
    shutil.copytree(library / "Stable-diffusion/large/xl", tmp_path / "dall-e-3-xl")
    with serve("--model", library / "base", "--models", tmp_path, "--threads", 1) as server:
        images = openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused").images
        theirs = dict.fromkeys(typing.get_args(openai.types.ImageModel), "base")
        for model, name in (theirs | {"dall-e-3-xl": "xl"}).items():
            [image] = images.generate(prompt="a fox", model=model, **OPENAI).data
            assert_array_equal([decoded(image.b64_json)], command_line(model=name))


def test_webuiapi_switches_the_model(server, a1111, command_line):
    a1111.util_set_model("large/xl")
    a1111.util_wait_for_ready()
    assert a1111.util_get_current_model() == "large/xl"
    assert_array_equal(a1111.txt2img(prompt="a fox", **A1111).images, command_line(model="xl"))
    # Open WebUI sends all the options back, and A1111's titles end in a hash.
    a1111.set_options(a1111.get_options() | {"sd_model_checkpoint": "base.safetensors [0123abcd]"})
    assert "absent" in refusal(server.post("/sdapi/v1/options", {"sd_vae": "absent"}), 404)
    assert_array_equal(a1111.txt2img(prompt="a fox", **A1111).images, command_line())


def test_webuiapi_polls_and_interrupts_either_client(server, a1111, images):
    poller = webuiapi.WebUIApi(port=server.port)
    with ThreadPoolExecutor() as pool:
        drawing = pool.submit(a1111.txt2img, prompt="a fox", **ENDLESS)
        wait_for(lambda: step_of(server) > 0)
        progress = poller.get_progress()
        poller.interrupt()
        assert drawing.result().images == []
        assert 0 < progress["progress"] < 1 and progress["eta_relative"] > 0
        assert progress["state"]["sampling_steps"] == 200
        assert decoded(progress["current_image"]).shape == (64, 64, 3)

        long = {"size": "512x512", "n": 32, "extra_body": {"steps": 200}}
        drawing = pool.submit(images.generate, prompt="a fox", **long)
        wait_for(lambda: step_of(server) > 0)
        poller.interrupt()
        with pytest.raises(openai.ConflictError):  # It does not try again.
            drawing.result()
    assert poller.get_progress()["progress"] == 0


def test_the_lists_that_front_ends_fill_their_menus_from(server):
    def names(route, key="name"):
        return [entry[key] for entry in server.get(f"/sdapi/v1/{route}").json()]

    assert (names("loras"), names("sd-vae", "model_name")) == (["styles/ink"], ["small"])
    assert list(server.get("/sdapi/v1/embeddings").json()["loaded"]) == ["sks", "teddy"]
    for sampler in names("samplers"):
        assert images_of(txt2img(server, sampler_name=sampler, scheduler="normal"))
    for scheduler in names("schedulers"):
        assert images_of(txt2img(server, scheduler=scheduler))
    for upscaler in names("upscalers") + names("latent-upscale-modes"):
        assert images_of(txt2img(server, enable_hr=True, hr_scale=1, hr_upscaler=upscaler))


def test_an_alias_draws_as_its_sampler_does(server):
    aliases = {each["name"]: each["aliases"] for each in server.get("/sdapi/v1/samplers").json()}
    assert "k_euler_a" in aliases["Euler a"] and "k_dpmpp_2m" in aliases["DPM++ 2M"]
    for name, others in aliases.items():
        expected = images_of(txt2img(server, sampler_name=name))
        for alias in others:
            assert_array_equal(images_of(txt2img(server, sampler_name=alias)), expected)


def test_numbers_pass_as_loosely_as_a1111_takes_them(server, command_line):
    loose = txt2img(server, steps=2.0, seed="7", tiling=0, negative_prompt=None, unknown=[1])
    assert_array_equal(images_of(loose), command_line())


def test_the_description_is_valid_and_each_of_its_routes_answers(server):
    description = server.get("/openapi.json").json()
    validate(description)
    assert "cfg_scale" in str(description["paths"]["/sdapi/v1/txt2img"]["post"]["requestBody"])
    for path, methods in description["paths"].items():
        for method in methods:
            response = server.request(method, path, data="" if method == "get" else "{")
            assert response.status_code < 500 and "no such route" not in response.text, path
    assert "no such route" in refusal(server.get("/sdapi/v1/absent"), 404)
