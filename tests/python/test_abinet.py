"""ABINet against PyTorch, ONNX Runtime and mindocr."""

import json

import numpy as np
import pytest
import torch
from mindocr_peer import run_mindocr
from mindspore_records import encode
from peak_memory import run_measured
from PIL import Image
from program import PROGRAM
from reference_abinet import Abinet
from safetensors.numpy import load_file
from test_onnx import run as run_onnx
from words import draw, probe, refusal, report, sfumato, write_folder

# Few classes, so that readings end at many places. No side of the U-Net halves evenly.
TINY = {
    "alphabet": "abé",
    "max_length": 5,
    "size": "44x12",
    "stem_width": 8,
    "stage_widths": [8, 12, 16],
    "stage_depths": [2, 1, 1],
    "stage_strides": [2, 1, 1],
    "key_width": 8,
    "num_attention_heads": 2,
    "intermediate_size": 24,
    "vision_layers": 2,
    "language_layers": 2,
    "rounds": 3,
    "dropout": 0,
}
PICTURES = torch.rand(8, 3, 3, 11, generator=torch.Generator().manual_seed(1))
PICTURES = torch.nn.functional.interpolate(PICTURES, scale_factor=4)


@pytest.fixture
def tiny(tmp_path):
    """The reference, and its checkpoint with the extras that one from training has."""
    reference = Abinet(TINY)
    with torch.no_grad():
        # Centred, the logits depend on the picture and the position more than on the class.
        for head, name in ((0, "backbone.vision.cls.bias"), (2, "head.alignment.cls.bias")):
            mean = reference(PICTURES)[head][0].mean((0, 1))
            reference.tensors[name] -= mean
    values = {name: tensor.detach().numpy() for name, tensor in reference.tensors.items()}
    values["moment1.head.language.proj.weight"] = values["head.language.proj.weight"]
    values["global_step"] = np.array([7], np.int32)
    (tmp_path / "tiny.ckpt").write_bytes(encode(values | {"abinet_config": json.dumps(TINY)}))
    return reference, tmp_path / "tiny.ckpt"


def test_logits_are_pytorchs_and_onnx_runtime_repeats_them(tiny, tmp_path):
    reference, file = tiny
    expected = reference(PICTURES)[2][-1].detach()
    assert {2, 3, 6} <= reference.lengths, "the masks must differ, and reach both bounds"
    ours = probe(file, tmp_path, pictures=PICTURES.numpy())["logits"]
    np.testing.assert_allclose(ours, expected, atol=1e-4, rtol=0)

    assert sfumato("convert", file, tmp_path / "tiny.onnx", "--batch", 8).returncode == 0
    exported = run_onnx(tmp_path / "tiny.onnx", pictures=PICTURES.numpy())["logits"]
    np.testing.assert_allclose(exported, ours, atol=1e-4, rtol=0)


def test_the_loss_gradients_and_running_statistics_are_pytorchs(tiny, tmp_path):
    reference, file = tiny
    targets = torch.full((8, 6), -100)
    for row in range(8):
        word = [1 + (row + i) % 3 for i in range(1 + row % 5)]
        targets[row, : len(word) + 1] = torch.tensor([*word, 0])
    reference.training = True
    loss = reference.loss(PICTURES, targets)
    loss.backward()

    ours = probe(file, tmp_path, pictures=PICTURES.numpy(), targets=targets.numpy())
    assert ours.pop("loss") == pytest.approx(loss.item(), abs=1e-5)
    assert len(ours) == len(reference.tensors)
    for name, tensor in reference.tensors.items():
        expected = tensor.grad if tensor.requires_grad else tensor
        if name.endswith((".projection.weight", ".mapping.weight")):
            expected = expected.T
        for theirs, own in [("gamma", "weight"), ("beta", "bias"), ("moving_", "running_")]:
            name = name.replace(theirs, own)
        actual = ours[name.replace("_variance", "_var")]
        np.testing.assert_allclose(actual, expected, atol=1e-4, rtol=1e-3, err_msg=name)


def test_read_stretches_linearly_and_stops_at_the_first_end(tiny, tmp_path):
    reference, file = tiny
    files, inputs = [], []
    for number, size in enumerate([(44, 12), (30, 20), (80, 7), (61, 23), (9, 9)]):
        noise = np.random.default_rng(number).integers(0, 256, (3, 8, 3), np.uint8)
        picture = Image.fromarray(noise).resize(size, Image.Resampling.NEAREST)
        picture.save(path := tmp_path / f"{number}.png")
        files.append(path)
        levels = torch.tensor(np.array(picture)).permute(2, 0, 1)[None].float()
        inputs.append(torch.nn.functional.interpolate(levels, (12, 44), mode="bilinear").round())
    chances, classes = reference(torch.cat(inputs) / 255)[2][-1].detach().softmax(-1).max(-1)
    texts = ["".join(".abé"[i] for i in row).partition(".")[0] for row in classes]
    confidences = [row[: len(text) + 1].prod() for row, text in zip(chances, texts, strict=True)]

    ours = report("ocr", "read", *files, "--model", file, "--batch", 2, "--precision", "f32")
    assert ours["texts"] == texts
    assert len(set(texts)) > 2
    np.testing.assert_allclose(ours["confidences"], confidences, rtol=0.02)


def test_converting_keeps_mindocrs_names_and_axes(tiny, tmp_path):
    reference, file = tiny
    sfumato("convert", file, tmp_path / "between.ckpt")
    sfumato("convert", tmp_path / "between.ckpt", tmp_path / "back.safetensors")
    stored = load_file(tmp_path / "back.safetensors")
    assert stored["backbone.vision.backbone.pos_encoder.pe"].shape == (6 * 22, 1, 16)
    assert {name for name in stored if not name.endswith(".pe")} == set(reference.tensors)
    for name, tensor in reference.tensors.items():
        np.testing.assert_array_equal(stored[name], tensor.detach())
    assert report("inspect", tmp_path / "back.safetensors")["config"] == TINY
    assert "exists already" in refusal("convert", file, tmp_path / "between.ckpt")
    assert "converts to a .safetensors" in refusal("convert", file, tmp_path / "folder")


def test_a_checkpoint_with_no_config_must_be_of_the_full_size(tiny, tmp_path):
    values = {name: tensor.detach().numpy() for name, tensor in tiny[0].tensors.items()}
    (tmp_path / "bare.ckpt").write_bytes(encode(values))
    draw("a").save(tmp_path / "a.png")
    message = refusal("ocr", "read", tmp_path / "a.png", "--model", tmp_path / "bare.ckpt")
    assert "but the model's config calls for [64, 512, 3, 3]" in message
    assert report("inspect", tmp_path / "bare.ckpt")["problem"] in message


def as_input(pictures):
    return np.stack(pictures).transpose(0, 3, 1, 2).astype(np.float32, order="C") / 255


def run_within_prediction(*arguments):
    output, peak = run_measured([str(word) for word in (PROGRAM, *arguments, "--json")])
    assert json.loads(output)["peak_bytes"] == pytest.approx(peak, rel=0.1)
    return json.loads(output)


@pytest.mark.slow
def test_mindocrs_checkpoint_gives_its_logits_to_within_fp16(tmp_path):
    pictures = as_input([draw(word, (128, 32)) for word in ("read", "like", "HUMANS", "2021")])
    checkpoint, theirs, _ = run_mindocr(tmp_path, pictures)
    largest, effect = np.abs(theirs).max(), np.abs(theirs[0] - theirs[1]).max()
    for precision in ("f32", "auto"):
        ours = probe(checkpoint, tmp_path, precision, pictures=pictures)["logits"]
        error = np.abs(ours - theirs).max()
        print(f"{precision}: error {error}, largest logit {largest}, a picture's effect {effect}")
        assert error < 4 * np.finfo(np.float16).eps * largest
        assert effect > 20 * error


@pytest.mark.slow
def test_the_full_size_overfits_a_batch_and_mindocr_reads_with_the_result(tmp_path):
    words = ["read", "like", "humans", "2021"]
    data = write_folder(tmp_path / "data", words, (128, 32))
    options = ["--steps", 120, "--batch", 4, "--augment", 0]
    trained = run_within_prediction("ocr", "train", data, "-o", tmp_path / "run", *options)
    assert trained["parameters"] == pytest.approx(36.7e6, rel=0.01)
    losses = [json.loads(line)["loss"] for line in (tmp_path / "run/log.jsonl").open()]
    print(f"the loss falls from {losses[0]} to {losses[-1]}")
    assert losses[-1] < losses[0] / 30
    assert run_within_prediction("ocr", "read", data, "--model", tmp_path / "run")["texts"] == words

    sfumato("convert", tmp_path / "run", tmp_path / "ours.ckpt")
    pictures = as_input([Image.open(data / f"{i}.png") for i in range(4)])
    _, logits, _ = run_mindocr(tmp_path, pictures, start=tmp_path / "ours.ckpt")
    alphabet = ".abcdefghijklmnopqrstuvwxyz1234567890"
    assert [
        "".join(alphabet[i] for i in row).partition(".")[0] for row in logits.argmax(-1)
    ] == words
