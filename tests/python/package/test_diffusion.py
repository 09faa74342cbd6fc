"""The pipeline and the fine-tuning give what the program gives."""

import numpy as np
import program
import pytest
import seeded
import training
from PIL import Image

import sfumato as sf

SETTINGS = {"steps": 2, "seed": 3, "cfg": 4.5, "sampler": "euler-a", "negative": "red"}


@pytest.fixture(scope="module")
def pipeline():
    return sf.diffusion.Pipeline("starter")


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return training.write_images(tmp_path_factory.mktemp("data") / "photos", [(64, 64)] * 2)


def test_images_and_their_settings_are_the_programs(pipeline, tmp_path):
    shares = []
    images = pipeline("a (cat:1.2)", size=(64, 48), count=2, on_progress=shares.append, **SETTINGS)
    options = {"size": "64x48", "count": 2, "output": tmp_path, **SETTINGS}
    files = program.report("starter", "a (cat:1.2)", **options)["images"]
    for image, file in zip(images, files, strict=True):
        image.save(tmp_path / "ours.png")
        ours, theirs = Image.open(tmp_path / "ours.png"), Image.open(file)
        assert np.array_equal(image, theirs)
        assert np.array_equal(ours, theirs)
        assert ours.text["parameters"] == theirs.text["parameters"]
    assert [image.seed for image in images] == [3, 4]
    assert shares == sorted(shares)
    assert shares[-1] > 0.5


def test_a_picture_is_the_same_as_a_file_an_array_or_pillows(pipeline, photos, tmp_path):
    mask = np.zeros((64, 64), bool)
    mask[:, :24] = True
    Image.fromarray(mask).save(tmp_path / "mask.png")
    files = {"image": photos / "0.png", "mask": tmp_path / "mask.png"}
    [expected] = program.generate("starter", "a cat", tmp_path / "out", **files, **SETTINGS)
    opened = {name: Image.open(file) for name, file in files.items()}
    for pictures in files, opened, {"image": np.asarray(opened["image"]), "mask": mask}:
        assert np.array_equal(
            pipeline("a cat", precision="f32", **pictures, **SETTINGS)[0], expected
        )


@pytest.mark.parametrize("feature", ["control", "refiner", "hires", "depth", "embedding"])
def test_each_way_to_steer_gives_the_programs_image(feature, folder_of, photos, tmp_path):
    bases = {"refiner": seeded.SDXL, "depth": seeded.SD2_DEPTH}
    recipe = seeded.tiny(bases.get(feature, seeded.SD1))
    picture, opening = photos / "0.png", {}
    if feature == "control":
        network = folder_of(seeded.controlnet(recipe))
        ours = {"control": sf.diffusion.Control(network, picture, 0.7)}
        theirs = {"control": f"{network}:{picture}:0.7"}
    elif feature == "refiner":
        opening = {"refiner": folder_of(seeded.tiny(seeded.SDXL_REFINER))}
        ours = theirs = {"refiner_start": 0.5}
    elif feature == "hires":
        ours = theirs = {"hires": 1.5, "hires_steps": 2, "hires_strength": 0.9}
    elif feature == "depth":
        ours = theirs = {"depth": picture}
    else:
        sf.save({"<toy>": sf.linspace(-1, 1, 32)}, tmp_path / "toy.safetensors")
        ours = theirs = {"embedding": tmp_path / "toy.safetensors"}
    model, settings = folder_of(recipe), SETTINGS | {"size": "32x32"}
    [file] = program.report(model, "a <toy>", output=tmp_path, **opening, **theirs, **settings)[
        "images"
    ]
    [image] = sf.diffusion.Pipeline(model, **opening)("a <toy>", **ours, **settings)
    assert np.array_equal(image, Image.open(file))


def test_training_gives_the_programs_adapter_which_the_pipeline_can_use(pipeline, photos, tmp_path):
    options = {"steps": 3, "lr": 0.01, "warmup": 2, "rank": 2, "size": 64, "instance_prompt": "art"}
    options |= {"sample_every": 0, "validate_every": 0}
    steps = []
    trained = sf.diffusion.train(
        photos, model="starter", output=tmp_path / "ours", on_step=steps.append, **options
    )
    theirs = training.report(photos, "starter", tmp_path / "theirs", **options)
    assert [each.lr for each in steps] == [0.005, 0.01, 0.01]
    assert trained.parameters == theirs["parameters"]
    ours, theirs = (
        sf.tree_map(sf.Tensor.tolist, sf.load(f)) for f in (trained.path, theirs["output"])
    )
    assert ours == theirs

    base, adapted, again = (
        pipeline("art", lora=lora, size=64, **SETTINGS)[0]
        for lora in (None, [(trained.path, 2)], None)
    )
    assert not np.array_equal(base, adapted)
    assert np.array_equal(base, again)


@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        ({"stesp": 2}, TypeError, "no option 'stesp'"),
        ({"steps": "2"}, TypeError, "steps cannot be '2'"),
        ({"sampler": "best"}, sf.Error, "euler"),
        ({"max_memory": "1M"}, sf.Error, "memory"),
        ({"image": np.zeros((8, 8, 3))}, TypeError, "must be uint8"),
        ({"image": "absent.png"}, sf.Error, r"absent\.png"),
        ({"on_progress": lambda share: 1 / 0}, ZeroDivisionError, "division"),
    ],
)
def test_mistakes_leave_the_pipeline_usable(pipeline, options, kind, words):
    with pytest.raises(kind, match=words):
        pipeline("a cat", **options)
    assert pipeline.peak_bytes("a cat") > 0
