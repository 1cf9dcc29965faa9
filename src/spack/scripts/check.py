"""The check phase: syntax, Ruff and Spack's audit. Each check prints what it objects to."""

from __future__ import annotations

import ast
import subprocess
from pathlib import Path

import spack.audit
import spack.repo

# Ruff's default rules, less those that every recipe breaks by its star import and its directives.
OWN_REPOSITORY_RULES = ["--isolated", "--ignore", "F403,F405,F811,E731"]
NO_BUILD_SYSTEM = "Package {} does not define a build system"


class Objection(Exception):
    """A check failed. The category is one of the controller's."""

    def __init__(self, category: str, cause: str) -> None:
        super().__init__(cause)
        self.category = category
        self.cause = cause


def check(name: str, recipe: Path, directories: list[Path], checkout: Path) -> None:
    if not recipe.is_file():
        raise Objection("recipe-syntax", f"there is no recipe at {recipe}")
    files = [file for directory in directories for file in sorted(directory.glob("*.py"))]
    check_syntax(files)
    loaded = Path(spack.repo.PATH.filename_for_package_name(name))
    if loaded.resolve() != recipe.resolve():
        raise Objection("recipe-syntax", f"Spack takes {name} from {loaded}, not from {recipe}")
    # Given no file, Ruff and the audit would go through the whole repository.
    if files:
        run_ruff(files, recipe, checkout)
        audit(package_names(files))


def check_syntax(files: list[Path]) -> None:
    for file in files:
        try:
            ast.parse(file.read_bytes(), str(file))
        except SyntaxError as error:
            print(f"{file}:{error.lineno}: {(error.text or '').rstrip()}")
            raise Objection("recipe-syntax", f"{error.msg} ({file}, line {error.lineno})") from None
        except ValueError as error:
            raise Objection("recipe-syntax", f"{error} ({file})") from None
    print("syntax: ok")


def run_ruff(files: list[Path], recipe: Path, checkout: Path) -> None:
    """Holds a recipe to its repository's own style, and imposes none where there is none."""
    lint = ["check", "--no-fix", "--output-format", "concise"]
    if configures_ruff(recipe, checkout):
        commands = [lint, ["format", "--diff"]]
    else:
        commands = [lint + OWN_REPOSITORY_RULES]
    for command in commands:
        result = subprocess.run(
            ["ruff", *command, "--no-cache", "--quiet", *map(str, files)],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
        if result.returncode != 0:
            print(result.stdout)
            raise Objection("lint", f"ruff {command[0]}: {first_complaint(result.stdout)}")
        print(f"ruff {command[0]}: ok")


def first_complaint(output: str) -> str:
    lines = output.splitlines() or ["failed"]
    if not lines[0].startswith("--- "):
        return lines[0]
    changed = next((line for line in lines[2:] if line[:1] in "+-" and line[1:].strip()), None)
    where = f"at `{changed[1:].strip()}`" if changed else "in its blank lines"
    return f"{lines[0][4:]} would be reformatted {where}"


def configures_ruff(recipe: Path, checkout: Path) -> bool:
    for directory in recipe.parents:
        project = directory / "pyproject.toml"
        if (directory / "ruff.toml").is_file() or (directory / ".ruff.toml").is_file():
            return True
        if project.is_file() and b"[tool.ruff" in project.read_bytes():
            return True
        if directory == checkout:
            break
    return False


def package_names(files: list[Path]) -> list[str]:
    recipes = {str(file) for file in files}
    directories = {file.parent.name.strip("_").replace("_", "-") for file in files}
    return [
        name
        for name in spack.repo.PATH.all_package_names()
        if name.replace("_", "-") in directories
        and spack.repo.PATH.filename_for_package_name(name) in recipes
    ]


def audit(names: list[str]) -> None:
    for name in names:
        # The audit would bury the reason why a recipe does not load.
        spack.repo.PATH.get_pkg_class(name)
    errors = [
        str(error) for _, found in spack.audit.run_group("packages", pkgs=names) for error in found
    ]
    # The audit says so of a recipe whose base class names no default, as CargoPackage.
    classes = map(spack.repo.PATH.get_pkg_class, names)
    mistaken = [NO_BUILD_SYSTEM.format(it.name) for it in classes if it.has_variant("build_system")]
    errors = [error for error in errors if not any(text in error for text in mistaken)]
    if errors:
        print("\n".join(errors))
        raise Objection("lint", "spack audit: " + " ".join(errors[0].split()))
    print("spack audit packages: ok")
