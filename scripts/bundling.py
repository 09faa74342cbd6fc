"""Copies the libraries that binaries need out of a conda environment, to travel with them."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

# The plug-ins that read HEIC, AVIF and BMP. formats/libvips.cpp says how they are found.
VIPS_PLUGINS = ("heif", "magick")

# Three whose code is compiled into ours, and the one that has the licence of libfreetype6.
ALSO_CREDITED = ("cli11", "cpp-httplib", "nlohmann_json", "freetype")

# glibc unwinds through the library of this name, and one process cannot have two unwinders.
UNWINDER = "libgcc_s.so.1"


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def binutil(name: str, *arguments: str | Path) -> str:
    return output_of(output_of("g++", f"-print-prog-name={name}").strip(), *arguments)


class Bundle:
    """A private prefix, with the libraries in its lib/."""

    def __init__(self, environment: Path, prefix: Path) -> None:
        self.environment = environment.resolve()
        self._prefix_in_files = os.fsencode(environment)
        self.prefix = prefix
        self.folder = prefix / "lib"
        self.origins: dict[Path, Path] = {}  # Of each copy.
        self.users: list[Path] = []
        shutil.rmtree(self.folder, ignore_errors=True)  # Those of an earlier installation.
        for name in VIPS_PLUGINS:
            [plugin] = self.environment.glob(f"lib/vips-modules-*/vips-{name}.so")
            self._copy(plugin, self.folder / plugin.parent.name / plugin.name)
            self.add_needs_of(plugin)

    def add_needs_of(self, binary: Path) -> None:
        """Takes all that the loader finds for `binary` in the environment, which lacks glibc."""
        for name, found in re.findall(r"(\S+) => (/.*) \(0x", output_of("ldd", binary)):
            origin = Path(found).resolve()
            if origin.is_relative_to(self.environment) and self.folder / name not in self.origins:
                self._copy(origin, self.folder / name)

    def serve(self, binary: Path) -> None:
        """Makes `binary` load its libraries from here, whatever LD_LIBRARY_PATH says."""
        path = os.path.relpath(self.folder, binary.parent)
        output_of("patchelf", "--force-rpath", "--set-rpath", f"$ORIGIN/{path}", binary)
        binary.write_bytes(self._without_environment(binary.read_bytes()))
        self.users.append(binary)

    def isolate(self, tag: str) -> None:
        """Lets the libraries share a process with other builds of themselves, as in Python.

        The loader knows a library by its name. It also merges the "unique" symbols of C++ across
        all libraries, which crashes the second of two C++ runtimes. So both get `tag`.
        """
        files = [*self.origins, *self.users]
        names = {
            file.name: file.name.replace(".so", f"-{tag}.so", 1)
            for file in self.origins
            if file.parent == self.folder and file.name != UNWINDER
        }
        with tempfile.NamedTemporaryFile("w") as table:
            table.writelines(f"{name} {tag}_{name}\n" for name in sorted(self._clashing_symbols()))
            table.flush()
            for file in files:
                output_of("patchelf", "--rename-dynamic-symbols", table.name, file)
        replacements = [word for pair in names.items() for word in ("--replace-needed", *pair)]
        for file in files:
            output_of("patchelf", *replacements, file)
        for old, new in names.items():
            output_of("patchelf", "--set-soname", new, self.folder / old)
            self.origins[(self.folder / old).rename(self.folder / new)] = self.origins.pop(
                self.folder / old
            )

    def oldest_glibc(self) -> tuple[int, int]:
        headers = binutil("objdump", "--private-headers", *self.origins, *self.users)
        return max((int(a), int(b)) for a, b in re.findall(r"\bGLIBC_(\d+)\.(\d+)", headers))

    def write_licences(self, folder: Path, more_records: Iterable[Path] = ()) -> None:
        """A folder of texts for each package, and an index. A record is a file of conda-meta/."""
        taken = {str(file.relative_to(self.environment)) for file in self.origins.values()}
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        index = ["These packages of conda-forge are included. Their recipes name their sources.\n"]
        for record in [*sorted(self.environment.glob("conda-meta/*.json")), *more_records]:
            package = json.loads(record.read_text())
            name = package["name"]
            if record in more_records or name in ALSO_CREDITED or taken & set(package["files"]):
                index.append(
                    f"{name} {package['version']} {package['build']}: {package['license']}"
                )
                about = Path(package["extracted_package_dir"], "info")
                if not about.is_dir():
                    raise SystemExit(
                        f"error: the licence of {name} went with conda's cache of packages: "
                        f"delete {self.environment}, and run this again"
                    )
                if (about / "licenses").is_dir():
                    shutil.copytree(about / "licenses", folder / name)
        # GCC's libraries come with their exception alone. The GPL's text is in libheif's folder.
        shutil.copytree(self.environment / "share/licenses/gcc", folder / "gcc")
        (folder / "README").write_text("\n".join(index) + "\n")

    def _copy(self, origin: Path, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(self._without_environment(origin.read_bytes()))
        target.chmod(0o755)
        self.origins[target] = origin

    def _without_environment(self, content: bytes) -> bytes:
        """Libraries look for plug-ins, settings and certificates where they were installed.

        On another machine that path may be anyone's, so it gives way to one that cannot exist.
        """
        nowhere = b"/dev/null/".ljust(len(self._prefix_in_files), b"_")
        return content.replace(self._prefix_in_files, nowhere)

    def _clashing_symbols(self) -> set[str]:
        def defined(files: Sequence[Path], kinds: str) -> list[str]:
            table = binutil("nm", "--dynamic", "--defined-only", *files)
            return re.findall(rf"^\w+ {kinds} ([^@\s]+)", table, re.MULTILINE)

        runtime = defined([self.folder / "libstdc++.so.6"], "[^A]")  # "A" marks a version's name.
        return {*runtime, *defined([*self.origins, *self.users], "u")}
