"""ResNet, MobileNetV2 and BERT beside transformers, and the examples that use them."""

import copy
import json
import re
import runpy
import shutil
import subprocess
import sys

import numpy as np
import pictures
import pytest
import ranks
import torch
import training
import transformers as hf
from mock_hub import MockHub
from PIL import Image
from program import BINARIES, ROOT
from safetensors.torch import load_file, save_file

import sfumato as sf

WORDS = ["good", "fine", "bad", "awful", "the", "film", "was", "very", ",", "##s"]
VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]

RESNET = {"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [2, 1], "num_labels": 7}
MOBILENET = {"depth_multiplier": 0.35, "classifier_dropout_prob": 0, "num_labels": 7}
BERT = {
    "vocab_size": len(VOCABULARY),
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 12,
    "initializer_range": 0.2,
    "hidden_dropout_prob": 0,
    "attention_probs_dropout_prob": 0,
    "num_labels": 3,
}
ResNet, MobileNet = hf.ResNetForImageClassification, hf.MobileNetV2ForImageClassification
MODELS = {
    "resnet": (ResNet, RESNET),
    "resnet-basic": (ResNet, RESNET | {"layer_type": "basic", "downsample_in_first_stage": True}),
    "resnet-v1": (ResNet, RESNET | {"downsample_in_bottleneck": True}),
    "mobilenet": (MobileNet, MOBILENET | {"expand_ratio": 2.5}),
    "mobilenet-torch": (
        MobileNet,
        MOBILENET
        | {"tf_padding": False, "first_layer_is_expansion": False, "finegrained_output": False},
    ),
    "bert": (hf.BertForSequenceClassification, BERT),
    "bert-masked": (hf.BertForMaskedLM, BERT),
}


def inputs_for(model, size=(70, 81)):
    """The pictures' sides are even and odd by turns as they are halved."""
    random = torch.Generator().manual_seed(1)
    if model.main_input_name == "pixel_values":
        return {"pixel_values": torch.randn(4, 3, *size, generator=random)}
    mask = (torch.arange(9) < torch.tensor([[9], [4], [7], [2]])).long()
    return {
        "input_ids": torch.randint(1, len(VOCABULARY), (4, 9), generator=random) * mask,
        "attention_mask": mask,
        "token_type_ids": torch.randint(2, (4, 9), generator=random),
    }


def seeded(kind, settings, size=(70, 81)):
    """No bias is zero and no scale is one, and the running statistics suit the weights."""
    torch.manual_seed(0)
    model = kind(kind.config_class(**settings))
    norms = [module for module in model.modules() if isinstance(module, torch.nn.BatchNorm2d)]
    with torch.no_grad():
        for weight in model.parameters():
            if weight.ndim == 1:
                weight += 0.2 * torch.randn_like(weight)
        for norm in norms:
            norm.momentum = 1
        model.train()(**inputs_for(model, size))
    for norm in norms:
        norm.momentum = 0.1
        norm.running_var *= 1.2
    return model.eval()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """By name, a model and its folder."""
    result = {}
    for name, (kind, settings) in MODELS.items():
        folder = tmp_path_factory.mktemp(name)
        result[name] = seeded(kind, settings), folder
        result[name][0].save_pretrained(folder)
        if kind is ResNet:
            hf.ConvNextImageProcessor(size={"shortest_edge": 42}).save_pretrained(folder)
        elif kind is MobileNet:
            sizes = {"size": {"shortest_edge": 48}, "crop_size": {"height": 40, "width": 36}}
            hf.MobileNetV2ImageProcessor(**sizes).save_pretrained(folder)
        else:
            (folder / "vocab.txt").write_text("\n".join(VOCABULARY))
            hf.BertTokenizerFast(folder / "vocab.txt").save_pretrained(folder)
    return result


def run(program, *arguments):
    command = [BINARIES / program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def output_of(program, *arguments):
    result = run(program, *arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def refusal_of(program, *arguments):
    result = run(program, *arguments)
    assert (result.returncode, result.stdout) == (1, "")
    return result.stderr


def probe(model, inputs, scratch):
    """It also fails if a plan falls back to a reference kernel."""
    save_file({name: tensor.contiguous() for name, tensor in inputs.items()}, scratch / "in")
    output_of("classifier_probe", model, scratch / "in", scratch / "out")
    return {name: tensor.clone() for name, tensor in load_file(scratch / "out").items()}


def assert_same_logits(model, folder, inputs, scratch):
    with torch.no_grad():
        expected = model(**inputs).logits
    assert expected.std(0).max() > 0.01, "the logits should depend on the input"
    actual = probe(folder, inputs, scratch)["logits"]
    print(f"largest difference: {(actual - expected).abs().max():.2g}")
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)


def edited(folder, scratch, **settings):
    copied = shutil.copytree(folder, scratch / "edited")
    config = json.loads((copied / "config.json").read_text())
    (copied / "config.json").write_text(json.dumps(config | settings))
    return copied


def rankings(output):
    """For each subject, the probabilities that an example prints, by label."""
    blocks = re.findall(r"(?:^  .*\n)+", output, re.MULTILINE)
    rows = (re.findall(r"([\d.]+)%  (.*)", block) for block in blocks)
    return [{label: float(percent) / 100 for percent, label in row} for row in rows]


def assert_ranks_alike(ranking, model, inputs, tolerance):
    with torch.no_grad():
        expected = model(**inputs).logits.softmax(1)[0]
    by_label = {label: expected[i].item() for i, label in model.config.id2label.items()}
    assert next(iter(ranking)) == max(by_label, key=by_label.get)
    assert ranking == pytest.approx({label: by_label[label] for label in ranking}, abs=tolerance)


def opened_by_transformers(kind, folder):
    model, report = kind.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values()), report
    return model


@pytest.mark.parametrize("name", MODELS)
def test_logits_are_those_of_transformers(saved, name, tmp_path):
    model, folder = saved[name]
    assert_same_logits(model, folder, inputs_for(model), tmp_path)


@pytest.mark.parametrize("name", ["resnet", "resnet-basic", "mobilenet", "bert", "bert-masked"])
def test_a_training_step_is_that_of_transformers(saved, name, tmp_path):
    model, folder = saved[name]
    inputs = inputs_for(model)
    labels = torch.tensor([2, 0, 1, 2])
    if name == "bert-masked":
        labels = inputs["input_ids"].masked_fill(inputs["attention_mask"] == 0, -100)
    actual = probe(folder, inputs | {"labels": labels}, tmp_path)

    model = copy.deepcopy(model).double().train()
    wide = {key: x.double() if x.is_floating_point() else x for key, x in inputs.items()}
    loss = model(**wide, labels=labels).loss
    loss.backward()
    assert actual.pop("loss").item() == pytest.approx(loss.item(), abs=1e-4)
    expected = {key: weight.grad for key, weight in model.named_parameters()}
    # Some gradients are zero but for rounding, such as that of a bias before a batch norm.
    floor = 1e-5 * max(gradient.norm() for gradient in expected.values())
    expected |= {key: value for key, value in model.named_buffers() if "running" in key}
    assert actual.keys() == expected.keys()
    # Among MobileNet's 35 layers of rectifiers, rounding may tip a few to their other side.
    tolerance = 2e-2 if name == "mobilenet" else 1e-3
    for key, value in expected.items():
        assert (actual[key] - value).norm() <= tolerance * value.norm() + floor, key


@pytest.mark.parametrize(
    ("name", "rate"),
    [
        ("bert", "hidden_dropout_prob"),
        ("bert", "attention_probs_dropout_prob"),
        ("bert", "classifier_dropout"),
        ("mobilenet", "classifier_dropout_prob"),
    ],
)
def test_dropout_acts_only_in_training(saved, name, rate, tmp_path):
    model, folder = saved[name]
    dropping = edited(folder, tmp_path, **{rate: 0.5})
    assert_same_logits(model, dropping, inputs_for(model), tmp_path)
    batch = inputs_for(model) | {"labels": torch.tensor([2, 0, 1, 2])}
    plain, dropped = (probe(each, batch, tmp_path)["loss"] for each in (folder, dropping))
    assert abs(plain - dropped) > 1e-3


def test_early_names_of_a_norms_weights_open(saved, tmp_path):
    model, folder = saved["bert"]
    early = edited(folder, tmp_path)
    tensors = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): tensor
        for name, tensor in load_file(folder / "model.safetensors").items()
    }
    save_file(tensors, early / "model.safetensors")
    assert_same_logits(model, early, inputs_for(model), tmp_path)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("resnet", {"depths": [1, 1]}, "has no place for"),
        ("resnet", {"depths": [2]}, "1 depths for 2 hidden_sizes"),
        ("resnet", {"model_type": "vit"}, "resnet or mobilenet_v2"),
        ("resnet", {"problem_type": "regression"}, "problem_type"),
        ("mobilenet", {"output_stride": 8}, "output_stride to 8"),
        ("bert", {"num_hidden_layers": 1}, "has no place for"),
        ("bert", {"position_embedding_type": "relative_key"}, "does not implement"),
        ("bert-masked", {}, "train it with finetune_texts"),
    ],
)
def test_a_model_that_would_give_wrong_results_is_refused(saved, name, settings, message, tmp_path):
    program = "classify_texts" if "bert" in name else "classify_pictures"
    assert message in refusal_of(program, edited(saved[name][1], tmp_path, **settings), "x")


@pytest.mark.parametrize("name", ["resnet", "mobilenet"])
def test_pictures_are_cropped_and_normalised_as_in_transformers(saved, name, tmp_path):
    """Its shorter side needs no scaling, where the filters differ."""
    model, folder = saved[name]
    picture = pictures.photo(64, 48)
    output = output_of("classify_pictures", folder, pictures.save(picture, tmp_path / "a.png"))
    inputs = hf.AutoImageProcessor.from_pretrained(folder)(picture, return_tensors="pt")
    assert_ranks_alike(rankings(output)[0], model, inputs, 1e-3)


def test_texts_are_tokenised_and_cut_as_in_transformers(saved):
    model, folder = saved["bert"]
    texts = ["The films, GOOD?", "", "very " * 9 + "bad fine fine"]
    tokenizer = hf.AutoTokenizer.from_pretrained(folder)
    output = output_of("classify_texts", folder, *texts)
    for text, ranking in zip(texts, rankings(output), strict=True):
        inputs = tokenizer(text, truncation=True, max_length=12, return_tensors="pt")
        assert_ranks_alike(ranking, model, inputs, 1e-3)


def test_a_hub_model_is_fetched_once_with_only_what_it_needs(saved, tmp_path, monkeypatch):
    folder = saved["resnet"][1]
    files = {file.name: file.read_bytes() for file in folder.iterdir()}
    hub = MockHub("owner/resnet", files | {"pytorch_model.bin": b"no", "README.md": b"no"})
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for variable in ("HF_HUB_OFFLINE", "HF_TOKEN"):
        monkeypatch.delenv(variable, raising=False)
    picture = pictures.save(pictures.photo(64, 48), tmp_path / "a.png")
    expected = output_of("classify_pictures", folder, picture)
    try:
        assert output_of("classify_pictures", hub.name, picture) == expected
        assert sorted(name for name, _ in hub.downloads()) == sorted(files)
        hub.requests.clear()
        assert output_of("classify_pictures", hub.name, picture) == expected
        assert hub.requests == []
    finally:
        hub.close()


def write_stripes(folder, count, seed):
    """Noisy pictures of stripes that lie one way or the other."""
    random = np.random.default_rng(seed)
    for label in ("across", "upright"):
        (folder / label).mkdir(parents=True)
        (folder / label / ".DS_Store").write_text("not a picture")
        for number in range(count):
            wave = np.sin(np.arange(48) * random.uniform(0.5, 0.9) + random.uniform(0, 6))
            plane = wave[:, None, None] if label == "across" else wave[None, :, None]
            pixels = 128 + 80 * plane + random.uniform(-30, 30, (48, 48, 3))
            Image.fromarray(pixels.astype(np.uint8)).save(folder / label / f"{number}.png")
    return folder


@pytest.mark.parametrize("name", ["resnet", "mobilenet"])
def test_fine_tuning_learns_new_classes_of_pictures(saved, name, tmp_path):
    data, output = write_stripes(tmp_path / "data", 200, seed=0), tmp_path / "tuned"
    output_of("finetune_pictures", saved[name][1], data, output, 150, 5e-4)
    unseen = sorted(write_stripes(tmp_path / "unseen", 3, seed=1).glob("*/*.png"))
    ranked = rankings(output_of("classify_pictures", output, *unseen))
    assert [next(iter(ranking)) for ranking in ranked] == [file.parent.name for file in unseen]

    model = opened_by_transformers(hf.AutoModelForImageClassification, output)
    prepare = hf.AutoImageProcessor.from_pretrained(output)
    assert_ranks_alike(ranked[0], model, prepare(Image.open(unseen[0]), return_tensors="pt"), 1e-3)


@pytest.fixture
def reviews(tmp_path):
    """As a spreadsheet saves them."""
    labels = {"good": "liked", "fine": "liked", "bad": "déçu", "awful": "déçu"}
    forms = ["{}", "the film was {}", "very, very {}", "{} films"]
    rows = [f'"{form.format(word)}",{labels[word]}' for word in labels for form in forms]
    (tmp_path / "reviews.csv").write_text("\r\n".join(["text,label", *rows]), "utf-8-sig")
    return tmp_path / "reviews.csv"


def test_fine_tuning_learns_to_classify_texts_and_resumes(saved, reviews, tmp_path):
    """From a model with no head, whose names have no prefix."""
    start = edited(saved["bert"][1], tmp_path)
    seeded(hf.BertModel, BERT | {"hidden_dropout_prob": 0.1}).save_pretrained(start)
    whole, resumed = tmp_path / "whole", tmp_path / "resumed"
    for output, steps in [(whole, 80), (resumed, 30), (resumed, 80)]:
        output_of("finetune_texts", start, reviews, output, steps, 3e-3)
    weights = "model.safetensors"
    assert (whole / weights).read_bytes() == (resumed / weights).read_bytes()

    unseen = ["the film was very good", "very awful films"]
    ranked = rankings(output_of("classify_texts", whole, *unseen))
    assert [next(iter(ranking)) for ranking in ranked] == ["liked", "déçu"]
    model = opened_by_transformers(hf.AutoModelForSequenceClassification, whole)
    inputs = hf.AutoTokenizer.from_pretrained(whole)(unseen[0], return_tensors="pt")
    assert_ranks_alike(ranked[0], model, inputs, 1e-3)


def test_fine_tuning_refuses_bad_data_and_overwrites_no_model(saved, reviews, tmp_path):
    bert, resnet, output = saved["bert"][1], saved["resnet"][1], tmp_path / "tuned"
    assert "holds another model" in refusal_of("finetune_texts", bert, reviews, bert)
    reviews.write_text("text,label\ngood,liked\nvery, very bad,disliked\n")
    assert "line 3" in refusal_of("finetune_texts", bert, reviews, output)
    data = write_stripes(tmp_path / "data", 1, seed=0)
    (data / "upright/broken.png").write_bytes(b"broken")
    assert "broken.png" in refusal_of("finetune_pictures", resnet, data, output)
    shutil.rmtree(data / "upright")
    assert "two classes" in refusal_of("finetune_pictures", resnet, data, output)
    assert not output.exists()


def run_script(name, *arguments, monkeypatch):
    monkeypatch.setattr("sys.argv", [name, *map(str, arguments)])
    runpy.run_path(ROOT / "examples/classifiers" / name)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("resnet", "ImageClassifier"),
        ("mobilenet", "ImageClassifier"),
        ("bert", "TextClassifier"),
        ("bert-masked", "MaskedLanguageModel"),
    ],
)
def test_pythons_modules_are_those_of_transformers(saved, name, kind, tmp_path):
    reference, folder = saved[name]
    model = getattr(sf.models, kind)(folder)
    assert dict(model.named_parameters()).keys() == dict(reference.named_parameters()).keys()
    inputs = inputs_for(reference)
    ours = {key: sf.tensor(x) for key, x in inputs.items()}
    expected = reference(**inputs).logits.detach()
    model.save(tmp_path)
    for forward in model, sf.compile(getattr(sf.models, kind)(tmp_path).freeze()):
        torch.testing.assert_close(torch.from_dlpack(forward(**ours)), expected, atol=1e-4, rtol=0)


def test_pythons_modules_train_as_transformers_do(saved):
    reference, folder = saved["resnet"]
    reference, model = copy.deepcopy(reference).train(), sf.models.ImageClassifier(folder).train()
    x = inputs_for(reference)["pixel_values"]
    reference(x).logits.square().mean().backward()
    model.resnet.embedder.requires_grad_(False)
    gradients = sf.grad(lambda model: model(sf.tensor(x)).square().mean())(model)
    actual = {name: gradients[p] for name, p in model.named_parameters() if p in gradients}
    expected = {name: p.grad for name, p in reference.named_parameters() if "embedder" not in name}
    expected |= {name: value for name, value in reference.named_buffers() if "running" in name}
    actual = sf.tree_map(torch.from_dlpack, actual | dict(model.named_buffers()))
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-3)


def test_pythons_modules_drop_afresh_and_only_in_training(saved, tmp_path):
    model = sf.models.TextClassifier(edited(saved["bert"][1], tmp_path, hidden_dropout_prob=0.5))
    inputs = model.prepare(["good films", "bad"])
    forward = sf.compile(model)
    assert forward(*inputs).tolist() == forward(*inputs).tolist()
    model.train()
    assert forward(*inputs).tolist() != forward(*inputs).tolist()
    with pytest.raises(sf.Error, match="pass labels"):
        sf.models.TextClassifier(saved["bert-masked"][1])


def test_pythons_modules_drop_the_same_in_one_process_and_in_two(saved, reviews, tmp_path):
    rates = {"hidden_dropout_prob": 0.3, "attention_probs_dropout_prob": 0.3}
    start = edited(saved["bert"][1], tmp_path, **rates)
    script = [sys.executable, ROOT / "examples/classifiers/finetune.py", start, reviews]
    for count in 1, 2:
        ranks.succeed(*count * [[*script, tmp_path / str(count), "--steps=2"]])
    one, two = ([line["loss"] for line in training.log(tmp_path / name)] for name in "12")
    assert two == pytest.approx(one, rel=1e-5)


def test_the_python_example_takes_only_classes_and_tries_their_pictures(
    saved, tmp_path, monkeypatch
):
    data = write_stripes(tmp_path / "data", 1, seed=0)
    shutil.copytree(data / "across", data / ".ipynb_checkpoints")
    Image.open(data / "across/0.png").save(data / "across/1.bmp")
    (data / "across/0.png").unlink()
    arguments = ["finetune.py", saved["resnet"][1], data]
    for steps in 1, 2:
        run_script(*arguments, data / "tuned", f"--steps={steps}", monkeypatch=monkeypatch)
    assert sf.models.ImageClassifier(data / "tuned").labels == ["across", "upright"]
    (data / "upright/cut.png").write_bytes((data / "upright/0.png").read_bytes()[:99])
    with pytest.raises(sf.Error, match=r"cut\.png"):
        run_script(*arguments, tmp_path / "refused", monkeypatch=monkeypatch)
    assert not (tmp_path / "refused").exists()


@pytest.mark.parametrize("kind", ["pictures", "texts"])
def test_the_python_examples_learn(saved, reviews, kind, tmp_path, monkeypatch, capsys):
    if kind == "pictures":
        start, data = saved["resnet"][1], write_stripes(tmp_path / "data", 12, seed=0)
        subjects = sorted(write_stripes(tmp_path / "unseen", 1, seed=1).glob("*/*.png"))
        expected, reader = ["across", "upright"], hf.AutoModelForImageClassification
    else:
        start, data, subjects = saved["bert"][1], reviews, ["the film was good", "awful films"]
        expected, reader = ["liked", "déçu"], hf.AutoModelForSequenceClassification
    tuned = tmp_path / "tuned"
    run_script(
        "finetune.py", start, data, tuned, "--steps=80", "--lr=5e-3", monkeypatch=monkeypatch
    )
    run_script("classify.py", kind, tuned, *subjects, monkeypatch=monkeypatch)
    assert [next(iter(ranking)) for ranking in rankings(capsys.readouterr().out)] == expected
    opened_by_transformers(reader, tuned)


@pytest.mark.slow
def test_pretrained_resnet_50_gives_the_logits_of_transformers(tmp_path):
    name = "microsoft/resnet-50"
    photos = [pictures.photo(400, 300), pictures.photo(256, 500).rotate(90)]
    output = output_of("classify_pictures", name, pictures.save(photos[0], tmp_path / "a.png"))
    model, prepare = ResNet.from_pretrained(name), hf.AutoImageProcessor.from_pretrained(name)
    assert_same_logits(model, name, prepare(photos, return_tensors="pt"), tmp_path)
    assert_ranks_alike(rankings(output)[0], model, prepare(photos[0], return_tensors="pt"), 0.05)


@pytest.mark.slow
def test_pretrained_bert_gives_the_logits_of_transformers(tmp_path):
    name = "google-bert/bert-base-uncased"
    inputs = hf.AutoTokenizer.from_pretrained(name)(
        ["Paris is the [MASK] of France.", "The painter softened every edge."],
        ["It lies on the Seine, and has many museums.", "Nobody [MASK] why."],
        padding=True,
        return_tensors="pt",
    )
    assert_same_logits(hf.BertForMaskedLM.from_pretrained(name), name, inputs, tmp_path)


@pytest.mark.slow
def test_full_size_mobilenet_gives_the_logits_of_transformers(tmp_path):
    model = seeded(MobileNet, {"num_labels": 1001}, (224, 224))
    model.save_pretrained(tmp_path / "model")
    assert_same_logits(model, tmp_path / "model", inputs_for(model, (224, 224)), tmp_path)
