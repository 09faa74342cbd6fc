"""What ./run packages and installs works where the checkout and the environments are not."""

import json
import os
import re
import shutil
import ssl
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
import ranks
from PIL import Image
from program import ROOT

pytestmark = pytest.mark.slow

TOOLCHAIN = Path(os.environ["CMAKE_PREFIX_PATH"])
EVERYTHING = (ROOT, TOOLCHAIN.parent)

USE_THE_PACKAGE = """
import sfumato as sf
sf.diffusion.train("photos", model="starter", output="run", instance_prompt="sks", steps=2)
pipeline = sf.diffusion.Pipeline("starter")
pipeline("a fox", steps=4, lora=[("run/run.safetensors", 1)])[0].save("fox.png")
"""

CONVOLVE = """
x, filters = {0}.ones(1, 8, 9, 9, 9), {0}.ones(8, 8, 3, 3, 3)
print({0}.nn.functional.conv3d(x, filters).mean().item())
"""


def run(*command, **options):
    return subprocess.check_output([str(word) for word in command], text=True, **options).strip()


def without(hidden, folder, *command, prepare="true", **variables):
    """Runs in a mount namespace in which the `hidden` folders are empty."""
    script = 'while [ "$1" != -- ]; do mount -t tmpfs none "$1"; shift; done; shift'
    shell = ["sh", "-ec", f'{script}; {prepare}; exec "$@"', "sh", *hidden, "--"]
    environment = {"PATH": os.defpath, "HOME": folder} | variables
    return run(
        "unshare", "--map-root-user", "--mount", *shell, *command, cwd=folder, env=environment
    )


@pytest.fixture
def home(tmp_path):
    """With pictures that need libvips' plug-ins."""
    (tmp_path / "photos").mkdir()
    for suffix in ("png", "bmp", "avif"):
        Image.radial_gradient("L").convert("RGB").save(tmp_path / f"photos/{suffix}.{suffix}")
    return tmp_path


def assert_drew_a_fox(home):
    assert np.asarray(Image.open(home / "fox.png")).std() > 10


def assert_the_program_works(program, home):
    train = ["train", "photos", "-o", "run", "--instance-prompt", "sks", "--steps", "2"]
    adapter = without(EVERYTHING, home, program, *train, "--model", "starter")
    generate = ["generate", "a fox", "--steps", "4", "--lora", adapter, "-o", "fox.png"]
    without(EVERYTHING, home, program, *generate, "--model", "starter")
    assert_drew_a_fox(home)
    found = json.loads(without(EVERYTHING, home, program, "doctor", "--json"))
    assert found["parts"]["image_formats"] and found["parts"]["vocabularies"]


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive") / "我的 programs"
    shutil.unpack_archive(run(ROOT / "run", "package", "archive"), folder, filter="data")
    return next(folder.iterdir())


def test_the_archive_generates_and_trains_through_a_link(unpacked, home):
    (home / "sfumato").symlink_to(unpacked / "bin/sfumato")
    assert_the_program_works(home / "sfumato", home)


def test_the_archive_has_licences_and_no_path_of_its_builder(unpacked):
    licences = unpacked / "share/doc/sfumato/licences"
    assert "LESSER GENERAL PUBLIC" in (licences / "libvips/LICENSE").read_text()
    assert "cli11" in (licences / "README").read_text()
    for file in filter(Path.is_file, unpacked.rglob("*")):
        assert bytes(TOOLCHAIN) not in file.read_bytes(), file


def test_the_archive_trains_under_the_launchers_mpi(unpacked, home):
    command = [unpacked / "bin/sfumato", "train", home / "photos", "--model", "starter"]
    command += ["-o", home / "run", "--instance-prompt", "sks", "--steps", "2"]
    ranks.succeed(command, command, LD_LIBRARY_PATH=str(TOOLCHAIN / "lib"))
    assert (home / "run/run.safetensors").is_file()


def test_the_archive_trusts_the_systems_certificates_alone(unpacked, home):
    asked = []

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

        do_HEAD = do_GET

    subject = ["-subj", "/CN=hub", "-addext", "subjectAltName=IP:127.0.0.1"]
    run("openssl", "req", "-x509", "-noenc", *subject, "-keyout", "key", "-out", "ca", cwd=home)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(home / "ca", home / "key")
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()

        def fetch(prepare):
            command = ["sh", "-c", '"$0" generate a --model a/b 2>&1 || true']
            command.append(unpacked / "bin/sfumato")
            hub = f"https://127.0.0.1:{server.server_port}"
            return without([*EVERYTHING, "/etc"], home, *command, prepare=prepare, HF_ENDPOINT=hub)

        assert "install ca-certificates" in fetch("true")
        assert not asked
        fetch("mkdir -p /etc/pki/tls/certs; cp ca /etc/pki/tls/certs/ca-bundle.crt")
        assert asked
        server.shutdown()


@pytest.mark.parametrize("compiler", ["the project's", "the system's"])
def test_the_manuals_program_builds_against_a_moved_installation(compiler, home):
    is_ours = compiler == "the project's"
    path = f"{TOOLCHAIN}/bin:{os.defpath}" if is_ours else os.defpath
    if not all(shutil.which(tool, path=path) for tool in ("cmake", "make", "c++")):
        pytest.skip("the system has no compiler")
    run(ROOT / "run", "install", home / "first")
    prefix = (home / "first").rename(home / "my prefix")
    assert_the_program_works(prefix / "bin/sfumato", home)
    (home / "fox.png").unlink()

    page = (ROOT / "docs/install.md").read_text()
    for language, name in [("cmake", "CMakeLists.txt"), ("cpp", "draw.cpp")]:
        (home / name).write_text(re.search(f"```{language}\n(.*?)```", page, re.DOTALL)[1])
    hidden = [ROOT] if is_ours else EVERYTHING
    without(hidden, home, "cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", PATH=path)
    without(hidden, home, "cmake", "--build", "build", PATH=path)
    without(EVERYTHING, home, "build/draw")
    assert_drew_a_fox(home)


def test_installing_twice_and_uninstalling_leave_other_files_alone(tmp_path):
    theirs = tmp_path / "lib/libz.so.1"
    theirs.parent.mkdir()
    theirs.write_text("theirs")
    for _ in range(2):
        program = run(ROOT / "run", "install", tmp_path)
    assert run(program, "--version").startswith("sfumato")
    page = (ROOT / "docs/install.md").read_text()
    run("bash", "-c", re.search(r"^rm -r .*?(?=```)", page, re.DOTALL | re.M)[0], cwd=tmp_path)
    assert [file for file in tmp_path.rglob("*") if file.is_file()] == [theirs]
    assert theirs.read_text() == "theirs"


@pytest.fixture(scope="module")
def wheel():
    return Path(run(ROOT / "run", "package", "wheel"))


def plain_pythons():
    """Those of 3.12 and later that the system, pyenv or uv has installed."""
    folders = [Path("/usr/bin"), *Path.home().glob(".pyenv/versions/*/bin")]
    folders += Path.home().glob(".local/share/uv/python/*/bin")
    return sorted(python for folder in folders for python in folder.glob("python3.1[2-9]"))


@pytest.mark.parametrize("python", plain_pythons(), ids=lambda python: python.name)
def test_the_wheel_generates_and_trains_in_a_plain_python(python, wheel, home):
    assert "-cp312-abi3-manylinux_" in wheel.name
    run(python, "-m", "venv", "--without-pip", home / "venv")
    python = home / "venv/bin/python"
    pip = [sys.executable, "-m", "pip", "--python", python]
    run(*pip, "install", "--no-compile", wheel, env=os.environ | {"PYTHONPATH": ""})
    # The worst of neighbours: an older C++ runtime whose symbols everything sees.
    neighbour = "import ctypes, numpy; ctypes.CDLL('libstdc++.so.6', ctypes.RTLD_GLOBAL)"
    without(EVERYTHING, home, python, "-c", neighbour + USE_THE_PACKAGE)
    assert_drew_a_fox(home)


@pytest.mark.parametrize("order", [("sfumato", "torch"), ("torch", "sfumato")])
def test_the_wheel_shares_a_process_with_torch(order, wheel, home):
    shutil.unpack_archive(wheel, home, "zip")
    source = "\n".join([f"import {', '.join(order)}", *map(CONVOLVE.format, order)])
    assert without([ROOT, TOOLCHAIN], home, sys.executable, "-c", source).split() == ["216.0"] * 2


def test_pip_installs_from_a_git_url(home):
    """Of the last commit. With the options and relative paths of ./run, ccache has the kernels."""
    (home / "clones").mkdir()
    like_run = {
        "TMPDIR": str(home / "clones"),
        "CCACHE_BASEDIR": str(home / "clones"),
        "CXX": str(TOOLCHAIN / "bin/g++"),
        "CMAKE_CXX_COMPILER_LAUNCHER": "ccache",
        "CMAKE_ARGS": "-DCMAKE_COMPILE_WARNING_AS_ERROR=ON",
    }
    options = ["--no-build-isolation", "--no-deps", "-Cbuild-dir=build", "--target", home / "site"]
    pip = [sys.executable, "-m", "pip", "install"]
    run(*pip, *options, f"git+{ROOT.as_uri()}", env=os.environ | like_run)
    without([ROOT], home, sys.executable, "-c", USE_THE_PACKAGE, PYTHONPATH=home / "site")
    assert_drew_a_fox(home)
    assert {"_core.pyi", "py.typed"} <= {file.name for file in (home / "site/sfumato").iterdir()}
