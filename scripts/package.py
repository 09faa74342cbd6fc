#!/usr/bin/env python
"""Lays out what ./run has built so that it works anywhere. docs/install.md describes the results.

package.py install PREFIX             the program, the headers and the CMake package
package.py folder DEST [PROGRAM...]   the program, and others beside it
package.py archive | wheel            in dist/
"""

import base64
import csv
import hashlib
import os
import platform
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

from bundling import Bundle, output_of

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
DIST = ROOT / "dist"
MPI_MODULE = "sfumato-mpi.so"  # Its MPI is not taken along: it must be that of the launcher.


def environment() -> Path:
    return Path(os.environ["CMAKE_PREFIX_PATH"])


def install_component(name: str, prefix: Path) -> None:
    output_of("cmake", "--install", BUILD, "--component", name, "--prefix", prefix)


def lay_out(prefix: Path, *others: Path) -> Bundle:
    install_component("program", prefix)
    bundle = Bundle(environment(), prefix / "lib/sfumato")
    for program in others:
        shutil.copy(program, prefix / "bin")
    for program in [BUILD / "bin/sfumato", *others]:
        bundle.add_needs_of(program)
        bundle.serve(prefix / "bin" / program.name)
    bundle.serve(prefix / "bin" / MPI_MODULE)
    return bundle


def install(prefix: Path) -> Path:
    bundle = lay_out(prefix)
    install_component("development", prefix)
    for library in ("fmt", "nlohmann"):  # Our headers include theirs.
        headers = Path("include", library)
        shutil.copytree(environment() / headers, bundle.prefix / headers, dirs_exist_ok=True)
    return prefix / "bin/sfumato"


def folder(prefix: Path, *others: Path) -> Path:
    lay_out(prefix, *others).write_licences(prefix / "share/doc/sfumato/licences")
    return prefix


def publish(draft: Path) -> Path:
    """Drafts are made in dist/, so a file there under its real name is whole."""
    return draft.replace(DIST / draft.name)


def archive(scratch: Path) -> Path:
    def anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)

    version = output_of(BUILD / "bin/sfumato", "--version").split()[1]
    name = f"sfumato-{version}-linux-{platform.machine()}"
    draft = scratch / f"{name}.tar.gz"
    with tarfile.open(draft, "w:gz", compresslevel=6) as file:
        file.add(folder(scratch / name), name, filter=anonymous)
    return publish(draft)


def build_wheel(target: Path) -> Path:
    """With the options of ./run, and in a folder beside its own, ccache has the kernels."""
    with tempfile.TemporaryDirectory(prefix=".wheel-", dir=ROOT) as build:
        options = [
            f"-Cbuild-dir={build}",
            f"-Ccmake.define.CMAKE_CXX_COMPILER={environment() / 'bin/g++'}",
            "-Ccmake.define.CMAKE_CXX_COMPILER_LAUNCHER=ccache",
            "-Ccmake.define.CMAKE_COMPILE_WARNING_AS_ERROR=ON",
        ]
        pip = [sys.executable, "-m", "pip", "wheel", "--no-build-isolation", "--no-deps"]
        output_of(*pip, *options, "--wheel-dir", target, ROOT)
    return next(target.glob("*.whl"))


def pack_wheel(tree: Path, record: Path, target: Path) -> None:
    """RECORD lists every other file, with its hash."""
    files = sorted(file for file in tree.rglob("*") if file.is_file() and file != record)
    with record.open("w", newline="") as table:
        for file in files:
            digest = base64.urlsafe_b64encode(hashlib.sha256(file.read_bytes()).digest())
            row = file.relative_to(tree), f"sha256={digest.decode().rstrip('=')}"
            csv.writer(table).writerow([*row, file.stat().st_size])
        csv.writer(table).writerow([record.relative_to(tree), "", ""])
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as packed:
        for file in [*files, record]:
            packed.write(file, file.relative_to(tree))


def wheel(scratch: Path) -> Path:
    """auditwheel leaves the C++ runtime to the system, whose own is often older than ours."""
    plain = build_wheel(scratch)
    shutil.unpack_archive(plain, scratch / "tree", "zip")
    package = scratch / "tree/sfumato"
    [module] = package.glob("_core.*.so")
    [about] = package.parent.glob("*.dist-info")
    bundle = Bundle(environment(), package / "_runtime")
    bundle.add_needs_of(module)
    bundle.serve(module)
    bundle.serve(package / MPI_MODULE)
    bundle.isolate("sfumato")
    nanobind = list(Path(sys.prefix).glob("conda-meta/nanobind-[0-9]*.json"))
    bundle.write_licences(about / "licenses/bundled", nanobind)

    tag = "manylinux_{}_{}_".format(*bundle.oldest_glibc())
    (about / "WHEEL").write_text((about / "WHEEL").read_text().replace("-linux_", f"-{tag}"))
    draft = scratch / plain.name.replace("-linux_", f"-{tag}")
    pack_wheel(package.parent, about / "RECORD", draft)
    return publish(draft)


def main(arguments: list[str]) -> Path:
    match arguments:
        case ["install", prefix]:
            return install(Path(prefix).resolve())
        case ["folder", *paths] if paths:
            return folder(*(Path(path).resolve() for path in paths))
        case ["archive" | "wheel" as kind]:
            DIST.mkdir(exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".draft-", dir=DIST) as scratch:
                return (archive if kind == "archive" else wheel)(Path(scratch))
    raise SystemExit(__doc__)


if __name__ == "__main__":
    try:
        print(main(sys.argv[1:]))
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")
