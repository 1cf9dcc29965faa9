"""Packs a Go project with its modules vendored from Debian's sources, so that it needs no proxy."""

from __future__ import annotations

import re
import subprocess
import tempfile
from pathlib import Path

from workshop import archive


def unpack(file: Path, directory: Path) -> None:
    directory.mkdir(parents=True)
    subprocess.run(["tar", "-xf", file, "-C", directory, "--strip-components=1"], check=True)


def stated(module: Path, key: str) -> str:
    found = re.search(rf"^{key} (\S+)", (module / "go.mod").read_text(), re.MULTILINE)
    return found[1] if found else ""


def manifest(project: Path) -> str:
    """vendor/modules.txt. Debian's release of a module stands for the one that is required."""
    lines = []
    for path, version in re.findall(r"(\S+\.\S+) (v\d\S*)", (project / "go.mod").read_text()):
        module = project / "vendor" / path
        language = stated(module, "go") if module.exists() else ""
        lines += [f"# {path} {version}", "## explicit" + (language and f"; go {language}")]
        packages = {it.parent.relative_to(project / "vendor") for it in module.rglob("*.go")}
        lines += sorted(map(str, packages))
    return "\n".join(lines) + "\n"


def vendored(row: dict[str, str]) -> Path:
    """The row's archive, under the same name, with the archives of its `modules` inside."""
    original = archive(row)
    packed = original.parent / "vendored" / original.name
    packed.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(scratch, row["spec"].replace("@", "-"))
        unpack(original, project)
        for file in row["modules"].split():
            source = f"{file.partition('_')[0]}/trixie"
            module = Path(scratch, file)
            unpack(archive({"debian_source": source, "file": file}), module)
            place = project / "vendor" / stated(module, "module")
            place.parent.mkdir(parents=True, exist_ok=True)
            module.rename(place)
        (project / "vendor/modules.txt").write_text(manifest(project))
        subprocess.run(["tar", "-caf", packed, "-C", scratch, project.name], check=True)
    return packed
