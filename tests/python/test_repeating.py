"""`generate --prompts` and `generate --from`, as people use them."""

import hashlib
import json
import shutil
import subprocess
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, PngImagePlugin
from program import PROGRAM, read_images
from safetensors.numpy import load_file, save_file
from seeded import SD1, SDXL, controlnet, tiny

QUICK = ["--size", "32x24", "--steps", "2", "--seed", "7"]
A1111 = (
    "一只猫, (crème:1.2)\nsecond line\nNegative prompt: blur\n"
    "Steps: 2, Sampler: DPM++ 2M, Schedule type: Automatic, CFG scale: 4.5, Seed: 11, Size: 32x24, "
    "Model hash: 0123456789, Model: fox, Clip skip: 2, RNG: CPU, Version: v1.10.1"
)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch, folder_of):
    """A folder that holds the model `fox`, with an empty hub cache and no network."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    Path("fox").symlink_to(folder_of(tiny(SD1)))


def run(*arguments):
    command = [PROGRAM, "generate", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def draw(*arguments):
    result = run(*arguments, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def assert_refused(result, *words):
    assert (result.returncode, result.stdout) == (1, "")
    [line] = result.stderr.splitlines()
    assert all(word in line for word in words), line


def text_of(file):
    with Image.open(file) as image:
        return image.text["parameters"]


def departures(report):
    return [notice for notice in report["notices"] if "by the name in" not in notice]


def save_with(text, file="a.png", **options):
    info = PngImagePlugin.PngInfo()
    info.add_text("parameters", text, **options)
    Image.new("RGB", (8, 8)).save(file, pnginfo=info)
    return file


PROMPTS = ["a (red:1.4) fox", "雪の狐 #1", "red " * 80 + "[cat|dog]"]


def test_each_line_is_drawn_as_it_would_be_alone():
    Path("list.txt").write_text("\n".join(PROMPTS))
    report = draw("--prompts", "list.txt", "--model", "fox", *QUICK, "--count", 2, "-o", "a.png")
    assert report["images"] == [f"a-{number}.png" for number in range(1, 7)]
    assert (report["count"], report["seed"]) == (6, 7)
    for line, prompt in enumerate(PROMPTS):
        draw(prompt, "--model", "fox", *QUICK[:-1], 8 + 2 * line, "-o", "alone.png")
        assert Path("alone.png").read_bytes() == Path(report["images"][2 * line + 1]).read_bytes()


@pytest.mark.parametrize(
    ("encoding", "line_end"),
    [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")],
)
def test_a_file_as_people_save_it(encoding, line_end):
    Path("list.txt").write_bytes(
        line_end.join(["a fox ", "", "\u3000", "猫 🐈", ""]).encode(encoding)
    )
    images = draw("--prompts", "list.txt", "--model", "fox", *QUICK)["images"]
    assert images == ["a-fox-7.png", "猫-8.png"]
    assert [text_of(image).split("\nSteps")[0] for image in images] == ["a fox", "猫 🐈"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (b"caf\xe9", "save the file as UTF-8"),
        (b"<lora:absent:1>", "absent"),
        (b"red " * 5000, "5000 tokens"),
        (b'--prompt "a cat" --steps 5', "holds options"),
    ],
    ids=["latin-1", "adapter", "long", "options"],
)
def test_a_bad_line_is_named_before_the_first_image(line, words):
    Path("list.txt").write_bytes(b"a fox\r\n\r\n" + line)
    assert_refused(
        run("--prompts", "list.txt", "--model", "fox", *QUICK), "list.txt, line 3", words
    )
    assert not list(Path().glob("*.png"))


def test_the_prompt_comes_from_one_place():
    assert run("--model", "fox").returncode == 2
    assert run("a fox", "--prompts", "list.txt").returncode == 2


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.webp"])
def test_our_image_is_repeated_byte_for_byte(name):
    options = ["--negative", "blur,\n[a:b:1]", "--sampler", "euler", "--schedule", "karras"]
    options += ["--cfg", 3.3, "--clip-skip", 2, "--emphasis", "no-norm", "--prediction", "v"]
    options += ["--hires", 1.5, "--hires-steps", 3, "--hires-strength", 0.6, "--size", "50x35"]
    draw("一只(猫:1.3) 🐈", "--model", "fox", "--steps", 2, *options, "-o", name)
    assert departures(draw("--from", name, "-o", "again-" + name)) == []
    assert Path(name).read_bytes() == Path("again-" + name).read_bytes()


@pytest.mark.parametrize(
    "prompts",
    [["a fox", "--negative", ""], [" a fox\nNegative prompt: no\nSteps: 9 "], ["Ã©"], [""]],
)
def test_any_prompts_come_back(folder_of, prompts):
    model = ["--model", folder_of(tiny(SDXL))]
    draw(*prompts, *model, *QUICK, "-o", "a.png")
    draw("--from", "a.png", *model, "-o", "b.png")
    assert Path("a.png").read_bytes() == Path("b.png").read_bytes()


def test_an_edit_is_repeated_once_its_pictures_are_given(folder_of):
    draw("a fox", "--model", "fox", *QUICK, "-o", "start.png")
    Image.linear_gradient("L").resize((32, 24)).save("mask.png")
    control = f"{folder_of(controlnet(tiny(SD1)))}:start.png:0.5"
    pictures = ["--image", "start.png", "--mask", "mask.png", "--canny", control]
    options = ["--strength", 0.6, "--mask-blur", 1.5, "--vae", "fox/vae"]
    draw("a cat", "--model", "fox", *QUICK, *pictures, *options, "-o", "a.png")

    named = "\n".join(departures(draw("--from", "a.png", "--dry-run")))
    assert all(option in named for option in ["--image", "--mask", "--control", "--vae"])
    assert departures(draw("--from", "a.png", *pictures, *options[-2:], "-o", "b.png")) == []
    assert Path("a.png").read_bytes() == Path("b.png").read_bytes()


def test_an_image_that_is_extended_with_its_own_settings_grows():
    draw("a fox", "--model", "fox", *QUICK, "-o", "a.png")
    for width in (40, 48):
        report = draw("--from", "a.png", "--image", "a.png", "--extend", "8,0,0,0", "-o", "a.png")
        assert (report["width"], report["height"]) == (width, 24)


def test_options_win():
    draw("a fox", "--model", "fox", *QUICK, "--cfg", 3, "-o", "a.png")
    assert departures(draw("a cat", "--from", "a.png", "--steps", 1, "-o", "b.png")) == []
    expected = text_of("a.png").replace("a fox", "a cat").replace("Steps: 2", "Steps: 1")
    assert text_of("b.png") == expected


def save_exif(comment, file, endian):
    exif = Image.Exif()
    exif.endian = endian
    exif[ExifTags.Base.Software] = "a tool"
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.UserComment] = comment
    Image.new("RGB", (8, 8)).save(file, exif=exif)
    return file


def save_after_pixels(kind, body):
    Image.new("RGB", (8, 8)).save("a.png")
    png = Path("a.png").read_bytes()
    chunk = kind + b"parameters\0" + body
    framed = (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4)
    Path("a.png").write_bytes(png[:-12] + framed + png[-12:])
    return "a.png"


WRITERS = {
    "iTXt": lambda: save_with(A1111),
    "zipped-iTXt": lambda: save_with(A1111, zip=True),
    "utf8-tEXt": lambda: save_after_pixels(b"tEXt", A1111.encode()),
    "zTXt": lambda: save_after_pixels(b"zTXt", b"\0" + zlib.compress(A1111.encode())),
    "crlf": lambda: save_with(A1111.replace("line\n", "line\r\n").replace("blur\n", "blur\r\n")),
    "old-sampler": lambda: save_with(A1111.replace(", Schedule type: Automatic", " Karras")),
    "jpeg": lambda: save_exif(b"UNICODE\0" + A1111.encode("utf-16-be"), "a.jpg", "<"),
    "jpeg-le": lambda: save_exif(b"UNICODE\0" + A1111.encode("utf-16-le"), "a.jpg", ">"),
    "webp": lambda: save_exif(b"UNICODE\0" + A1111.encode("utf-16-be"), "a.webp", ">"),
    "png-exif": lambda: save_exif(b"ASCII\0\0\0" + A1111.encode(), "a.png", "<"),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_a1111s_image(writer):
    report = draw("--from", WRITERS[writer](), "--precision", "f32", "-o", "b.png")
    expected = A1111.replace("Automatic", "Karras").replace("Model hash: 0123456789, ", "")
    assert text_of("b.png").startswith(expected.removesuffix("v1.10.1"))
    [notice] = departures(report)
    assert "another program" in notice


def test_what_cannot_be_repeated_is_named():
    more = 'ENSD: 31337, Hashes: {"a": "1", "b": "2"}, TI hashes: "bad: 0a, worse: 1b", '
    more += (
        "Hires upscale: 2, Hires upscaler: R-ESRGAN 4x+, Refiner: x [1f], Refiner switch at: 0.8"
    )
    text = A1111.replace("DPM++ 2M", "Restart").replace("RNG: CPU", more)
    noise, *named = departures(draw("--from", save_with(text), "--dry-run"))
    assert "RNG" in noise
    assert [notice.split('"')[1].split(":")[0] for notice in named] == [
        *["Sampler", "Schedule type", "ENSD", "TI hashes"],
        *["Hires upscaler", "Refiner", "Refiner switch at"],
    ]


@pytest.mark.parametrize(("upscaler", "strength"), [("Latent", 0.3), ("4x-UltraSharp", 0.7)])
def test_a_strength_that_suits_another_upscaler_is_left(upscaler, strength):
    hires = f"Denoising strength: 0.3, Hires upscale: 1.5, Hires upscaler: {upscaler}, RNG: CPU"
    report = draw("--from", save_with(A1111.replace("RNG: CPU", hires)), "-o", "b.png")
    assert f"Denoising strength: {strength}," in text_of("b.png")
    assert any("Denoising strength" in notice for notice in departures(report)) == (strength != 0.3)


@pytest.mark.parametrize("name", ["absent", "owner/model", "./fox"])
def test_a_stored_model_is_neither_fetched_nor_replaced_in_silence(name):
    image = save_with(A1111.replace("Model: fox", f"Model: {name}"))
    assert_refused(run("--from", image), name, "pass --model")
    assert f"Model: {name}" in departures(draw("--from", image, "--model", "fox", "--dry-run"))[-1]


def test_a_hub_model_is_used_if_all_of_it_is_in_the_cache():
    cache = Path("hub/models--owner--model")
    snapshot = shutil.copytree("fox", cache / "snapshots" / ("a" * 40))
    (cache / "refs").mkdir()
    (cache / "refs/main").write_text(snapshot.name)
    draw("a fox", "--model", "owner/model", *QUICK, "-o", "a.png")
    assert departures(draw("--from", "a.png", "--dry-run")) == []
    shutil.rmtree(snapshot / "unet")
    assert_refused(run("--from", "a.png"), "owner/model", "pass --model")


def test_an_adapter_is_repeated_reweighted_or_found_to_differ():
    unet = load_file("fox/unet/diffusion_pytorch_model.safetensors")
    width = len(unet["time_embedding.linear_2.weight"])

    def write_adapter(value):
        factors = {"lora_A": (1, width), "lora_B": (width, 1)}
        layer = "unet.time_embedding.linear_2"
        tensors = {f"{layer}.{k}.weight": np.full(s, value, "f4") for k, s in factors.items()}
        save_file(tensors, "ink.safetensors")

    write_adapter(0.2)
    draw("a fox", "--model", "fox", *QUICK, "--lora", "ink.safetensors:0.8", "-o", "a.png")
    for found_by in (["--lora-dir", "."], ["--lora", "ink.safetensors"]):
        assert departures(draw("--from", "a.png", *found_by, "-o", "b.png")) == []
        assert Path("a.png").read_bytes() == Path("b.png").read_bytes()
    draw("--from", "a.png", "--lora", "ink.safetensors:0.5", "-o", "b.png")
    assert text_of("b.png") == text_of("a.png").replace("ink:0.8", "ink:0.5")
    write_adapter(0.3)
    [notice] = departures(draw("--from", "a.png", "--lora-dir", ".", "--dry-run"))
    assert "Lora hashes" in notice


def test_a_single_file_is_known_by_its_hash():
    subprocess.run([PROGRAM, "convert", "fox", "wolf.safetensors"], check=True)
    digits = hashlib.sha256(Path("wolf.safetensors").read_bytes()).hexdigest()[:10]
    namesake = save_with(A1111.replace("fox", "wolf"))
    assert "Model hash" in departures(draw("--from", namesake, "--dry-run"))[-1]
    renamed = save_with(A1111.replace("0123456789", digits))
    assert len(departures(draw("--from", renamed, "--model", "wolf.safetensors", "--dry-run"))) == 1


def test_the_starter_is_found_by_name():
    draw("cactus", "--model", "starter", "--steps", 1, "-o", "a.png")
    images = read_images(["a.png", *draw("--from", "a.png")["images"]])
    np.testing.assert_array_equal(*images)


def test_files_that_cannot_be_repeated():
    Image.new("RGB", (8, 8)).save("bare.jpg")
    assert_refused(run("--from", "bare.jpg"), "bare.jpg stores no settings")
    Path("cut.png").write_bytes(Path(save_with(A1111)).read_bytes()[:100])
    assert_refused(run("--from", "cut.png"), "cut.png is cut short")
    assert_refused(run("--from", save_with("a" * 2**24, zip=True)), "longer than")
    assert_refused(
        run("--from", save_with(A1111.replace("Steps: 2", "Steps: 0"))), "a.png", "--steps"
    )
