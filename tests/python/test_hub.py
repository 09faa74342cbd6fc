"""Downloads, through the command line, from a mock hub."""

import io
import json
import os
import re
import signal
import subprocess
import time

import huggingface_hub
import pytest
from mock_hub import COMMIT, MockHub
from PIL import Image
from program import PROGRAM

DEFAULT = "stable-diffusion-v1-5/stable-diffusion-v1-5"
UNET = "unet/diffusion_pytorch_model.fp16.safetensors"
PICKLE = "unet/diffusion_pytorch_model.fp16.bin"
UNWANTED = [
    "README.md",
    "v1-5-pruned-emaonly.safetensors",
    "feature_extractor/preprocessor_config.json",
    "safety_checker/config.json",
    "safety_checker/model.fp16.safetensors",
    PICKLE,
    "unet/diffusion_pytorch_model.non_ema.safetensors",
]


@pytest.fixture(scope="module")
def plain(folder_of):
    """A small model's files, by path."""
    from seeded import SD1, tiny

    folder = folder_of(tiny(SD1))
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.fixture(scope="module")
def wanted(plain):
    """The same under the fp16 names. A changed last weight gives them checksums of their own."""
    return {
        path.replace(".safetensors", ".fp16.safetensors"): (
            content[:-4] + bytes(4) if path.endswith(".safetensors") else content
        )
        for path, content in plain.items()
    }


@pytest.fixture
def hub(plain, wanted):
    hub = MockHub(DEFAULT, plain | wanted | dict.fromkeys(UNWANTED, b"unwanted"))
    yield hub
    hub.close()


class User:
    """Someone with an empty home and a working folder, whose hub is the mock."""

    def __init__(self, root, hub):
        self.folder = root / "work"
        self.folder.mkdir()
        self.home = root / "home/.cache/huggingface"
        self.cache = self.home / "hub"
        self.model = self.cache / f"models--{DEFAULT.replace('/', '--')}"
        self.environment = {
            "HOME": str(root / "home"),
            "HF_ENDPOINT": hub.url,
            "OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", "1"),
        }

    def start(self, *options, quick=True, **environment):
        size = ["--steps", "2", "--size", "64x64"] if quick else []
        return subprocess.Popen(
            [PROGRAM, "generate", "elven forest", *size, *options],
            cwd=self.folder,
            env=self.environment | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def generate(self, *options, **environment):
        process = self.start(*options, **environment)
        output, errors = process.communicate(timeout=120)
        assert process.returncode == 0, errors
        return output

    def refusal(self, *options, **environment):
        process = self.start(*options, **environment)
        _, errors = process.communicate(timeout=120)
        assert process.returncode == 1, errors
        assert not list(self.folder.glob("*.png"))
        return errors

    def snapshot(self):
        folder = self.model / "snapshots" / COMMIT
        files = [path for path in folder.rglob("*") if path.is_file()]
        return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.fixture
def user(tmp_path, hub, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return User(tmp_path, hub)


def starts(hub, path=UNET):
    return [first for name, first in hub.downloads() if name == path]


def download_in_python(hub, user, **options):
    return huggingface_hub.snapshot_download(
        DEFAULT, cache_dir=user.cache, endpoint=hub.url, token=False, **options
    )


def test_the_readme_command_downloads_one_set_of_weights_once(hub, user, wanted):
    image = user.folder / user.generate(quick=False).strip()
    assert Image.open(image).info["parameters"].startswith("elven forest\n")
    assert sorted(path for path, _ in hub.downloads()) == sorted(wanted)
    assert user.snapshot() == wanted

    hub.requests.clear()
    user.generate()
    user.generate(HF_HUB_OFFLINE="1")
    assert hub.requests == []


def test_huggingface_hub_uses_our_download(hub, user, wanted):
    user.generate()
    hub.requests.clear()
    snapshot = str(user.model / "snapshots" / COMMIT)
    assert download_in_python(hub, user, local_files_only=True) == snapshot
    download_in_python(hub, user, allow_patterns=list(wanted))
    assert hub.downloads() == []
    assert not huggingface_hub.scan_cache_dir(user.cache).warnings


def test_we_use_huggingface_hubs_download(hub, user, plain):
    download_in_python(hub, user, allow_patterns=list(plain))
    hub.requests.clear()
    user.generate()
    assert hub.requests == []


def test_weights_that_are_cached_are_not_fetched_in_another_variant(hub, user):
    download_in_python(hub, user, allow_patterns=[UNET.replace(".fp16", "")])
    user.generate()
    assert starts(hub) == []


def test_a_new_commit_reuses_unchanged_files(hub, user):
    user.generate()
    (user.model / "snapshots" / COMMIT / "vae/config.json").unlink()
    hub.commit = "f" * 40
    hub.requests.clear()
    user.generate()
    assert hub.downloads() == []
    assert (user.model / "refs/main").read_text() == hub.commit


def test_a_renamed_model(hub, user, wanted):
    user.generate("--model", hub.old_name)
    blobs = user.cache / "models--former--name/blobs"
    assert {blob.name for blob in blobs.iterdir()} == set(map(hub.etag, wanted))


def test_sharded_weights(hub, user):
    from safetensors.numpy import load, save

    tensors = load(hub.files.pop(UNET))
    shards = [f"diffusion_pytorch_model.fp16-0000{i}-of-00002.safetensors" for i in (1, 2)]
    places = {name: shards[i % 2] for i, name in enumerate(tensors)}
    for shard in shards:
        hub.files[f"unet/{shard}"] = save({k: v for k, v in tensors.items() if places[k] == shard})
    index = "unet/diffusion_pytorch_model.safetensors.index.fp16.json"
    hub.files[index] = json.dumps({"weight_map": places}).encode()
    user.generate()
    unet = {path for path in user.snapshot() if path.startswith("unet/d")}
    assert unet == {index, *(f"unet/{shard}" for shard in shards)}


def test_a_pickle_is_fetched_where_there_is_nothing_else(hub, user):
    import torch
    from safetensors.torch import load

    del hub.files[UNET.replace(".fp16", "")]
    pickle = io.BytesIO()
    torch.save(load(hub.files.pop(UNET)), pickle)
    hub.files[PICKLE] = pickle.getvalue()
    user.generate()
    assert {path for path in user.snapshot() if path.startswith("unet/d")} == {PICKLE}


def test_a_vae_by_its_hub_id(hub, user, plain, folder_of):
    from seeded import SD1, tiny

    vae = {path.removeprefix("vae/"): plain[path] for path in plain if path.startswith("vae/")}
    hub.files.clear()
    hub.files.update(vae | {"diffusion_pytorch_model.bin": b"unwanted"})
    options = ["--model", folder_of(tiny(SD1)), "--vae", DEFAULT]
    user.generate(*options)
    assert user.snapshot() == vae
    hub.requests.clear()
    user.generate(*options)
    assert hub.requests == []


@pytest.mark.parametrize("ignores_range", [False, True])
def test_a_broken_transfer_goes_on(hub, user, wanted, ignores_range):
    hub.faults[UNET] = ["cut", 503]
    hub.ignores_range = ignores_range
    user.generate()
    half = len(wanted[UNET]) // 2
    assert starts(hub) == [0, half, half]
    assert user.snapshot() == wanted


def test_ctrl_c_stops_a_stalled_download_and_the_next_run_resumes(hub, user, wanted):
    hub.faults[UNET] = ["stall"]
    process = user.start()
    assert hub.stalled.wait(60)
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=10)
    assert process.returncode != 0
    assert UNET not in user.snapshot()
    user.generate()
    assert starts(hub)[1] > 0
    assert user.snapshot() == wanted


def test_a_second_process_waits_for_the_first(hub, user, wanted):
    hub.faults[UNET] = ["stall"]
    first = user.start()
    assert hub.stalled.wait(60)
    second = user.start()
    time.sleep(1)
    assert starts(hub) == [0]
    hub.released.set()
    for process in (first, second):
        _, errors = process.communicate(timeout=60)
        assert process.returncode == 0, errors
    assert starts(hub) == [0, len(wanted[UNET]) // 2]


def test_damaged_content_never_enters_the_cache(hub, user, wanted):
    hub.faults[UNET] = ["flip"] * 3
    assert "wrong SHA-256" in user.refusal()
    assert UNET not in user.snapshot()
    user.generate()
    assert user.snapshot() == wanted


def test_cached_files_that_were_cut_short_are_fetched_again(user, hub, wanted):
    user.generate()
    cut = {UNET: len(wanted[UNET]) - 1, "model_index.json": 20, "tokenizer/merges.txt": 0}
    for path, size in cut.items():
        os.truncate(user.model / "snapshots" / COMMIT / path, size)
        hub.requests.clear()
        user.generate()
        assert hub.downloads() == [(path, 0)]
    assert user.snapshot() == wanted


@pytest.mark.parametrize("stored", [False, True])
def test_the_token_opens_a_gate_and_stays_with_the_hub(hub, user, stored):
    hub.gate = "hf_example"
    assert re.search("is gated: accept its terms.*--model starter", user.refusal())
    assert "check that your token" in user.refusal(HF_TOKEN="hf_other")
    if stored:
        user.home.mkdir(parents=True, exist_ok=True)
        (user.home / "token").write_text("hf_example\n")
    user.generate(HF_TOKEN="" if stored else "hf_example")
    assert {request.authorization for request in hub.requests if request.server == "cdn"} == {None}


def test_a_token_cannot_add_headers(hub, user):
    assert "line break" in user.refusal(HF_TOKEN="hf_example\r\nX-Other: 1")
    assert hub.requests == []


@pytest.mark.parametrize("variable", ["HF_HOME", "HF_HUB_CACHE", "XDG_CACHE_HOME"])
def test_the_cache_can_be_moved(user, tmp_path, variable):
    below = {"HF_HOME": "hub", "HF_HUB_CACHE": "", "XDG_CACHE_HOME": "huggingface/hub"}[variable]
    user.generate(**{variable: str(tmp_path / "moved")})
    assert (tmp_path / "moved" / below / user.model.name / "refs/main").read_text() == COMMIT
    assert not user.home.exists()


def test_with_no_hub_the_ways_out_are_named(hub, user):
    offline = user.refusal(HF_HUB_OFFLINE="true")
    assert "HF_HUB_OFFLINE" in offline
    assert hub.requests == []
    hub.close()
    for message in (offline, user.refusal()):
        assert "--model starter" in message
        assert "--model FOLDER" in message


def test_an_unknown_model(user):
    assert "nobody/nothing is neither a folder nor" in user.refusal("--model", "nobody/nothing")


def test_a_dry_run_gives_the_size_and_downloads_nothing(hub, user, wanted):
    mebibytes = sum(map(len, wanted.values())) / 2**20
    assert f"not downloaded yet ({mebibytes:#.3g} MiB" in user.refusal("--dry-run")
    assert hub.downloads() == []
    assert not user.home.exists()


def test_what_cannot_be_run_is_refused_before_its_weights_are_fetched(hub, user):
    hub.files["model_index.json"] = b'{"_class_name": "FluxPipeline"}'
    assert "FluxPipeline, which Sfumato does not implement" in user.refusal()
    del hub.files[UNET], hub.files[UNET.replace(".fp16", "")], hub.files[PICKLE]
    assert "unet of stable-diffusion-v1-5/stable-diffusion-v1-5 has no weights" in user.refusal()
    assert hub.downloads() == [("model_index.json", 0)]


@pytest.mark.parametrize(
    ("path", "key", "value"),
    [
        ("vae/config.json", "_class_name", "AsymmetricAutoencoderKL"),
        ("unet/config.json", "class_embed_type", "timestep"),
        ("scheduler/scheduler_config.json", "_class_name", "EDMEulerScheduler"),
    ],
)
def test_configs_are_checked_before_the_weights_are_fetched(hub, user, path, key, value):
    hub.files[path] = json.dumps(json.loads(hub.files[path]) | {key: value}).encode()
    assert value in user.refusal()
    assert all(name.endswith(".json") for name, _ in hub.downloads())


def test_a_model_larger_than_the_disk(hub, user):
    class Huge(bytes):
        def __len__(self):
            return 2**44

    free = os.statvfs(user.folder)
    if free.f_bavail * free.f_frsize >= 2**44:
        pytest.skip("the disk has 16 TiB free")
    hub.files[UNET] = Huge()
    assert "needs 16.0 TiB of disk space" in user.refusal()
    assert all(name.endswith(".json") for name, _ in hub.downloads())


@pytest.mark.parametrize("part", ["commit", "etag"])
def test_names_from_the_server_cannot_leave_the_cache(hub, user, tmp_path, part):
    if part == "commit":
        hub.commit = "../../../escaped"
    else:
        hub.etags[UNET] = "../../../escaped"
    assert "not safe to use" in user.refusal()
    assert not list(tmp_path.rglob("escaped*"))
