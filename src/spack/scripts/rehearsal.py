"""Runs a recipe's phases without their effects, and notes what they would hand to the build.

It replaces parts of Spack and of Python for good, so it belongs in a process that is thrown away.
"""

from __future__ import annotations

import contextlib
import functools
import io
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any, Callable, Iterator

import misfit
import spack.build_environment
import spack.builder
import spack.multimethod
import spack.package
import spack.repo
import spack.spec
import spack.store
from messages import Call, CallKind, Rehearsal

# Functions that change files, by the module that a recipe takes them from.
EDITORS = {
    spack.package: "change_sed_delimiter copy copy_tree filter_file fix_darwin_install_name "
    "force_remove force_symlink install install_tree mkdirp remove_directory_contents "
    "remove_linked_tree rename set_executable set_install_permissions symlink touch",
    os: "chdir chmod link makedirs mkdir remove removedirs rename replace rmdir symlink unlink",
    shutil: "copy copy2 copyfile copytree move rmtree",
}
# The audit events of whatever else would outlast the process.
FORBIDDEN = (
    *("os.chmod", "os.chown", "os.exec", "os.kill", "os.link", "os.mkdir", "os.posix_spawn"),
    *("os.remove", "os.rename", "os.rmdir", "os.symlink", "os.system", "os.truncate", "os.utime"),
    *("socket.", "subprocess."),
)
# What a phase would have called, had it not stopped before.
ARGUMENT_METHODS = ("cmake_args", "configure_args", "meson_args", "qmake_args")


class Absent(str):
    """Stands in for a dependency that the spec would have with another value of a variant."""

    def __getattr__(self, name: str) -> Absent:
        if name.startswith("__"):
            raise AttributeError(name)
        return Absent(f"{self}/{name}")

    def __call__(self, *args: Any, **options: Any) -> Absent:
        return self

    def __getitem__(self, key: Any) -> Absent:
        return self

    def __iter__(self) -> Iterator[Absent]:
        return iter([self])


class Draft(io.StringIO):
    """A file that a recipe writes. Each line is noted as a word."""

    def __init__(self, words: list[str]) -> None:
        super().__init__()
        self.words = words

    def close(self) -> None:
        self.words.extend(self.getvalue().splitlines())
        super().close()


class Recorder:
    """Goes through a package's phases, and notes each call in place of making it."""

    def __init__(self, package: Any) -> None:
        self.package = package
        self.calls: list[Call] = []
        self.failures: list[str] = []
        self.variables = dict(os.environ)

    def note(self, kind: CallKind, name: str, words: Any = ()) -> list[str]:
        noted = [str(word) for word in words]
        self.calls.append(Call(kind=kind, name=name, words=noted, may_fail=False))
        return noted

    def step(self, name: str, function: Callable[..., Any], *args: Any) -> None:
        try:
            function(*args)
        except spack.multimethod.NoSuchMethodError:
            # Its `@when` is for other specs.
            pass
        except (Exception, SystemExit) as error:
            if function == self.run and misfit.found_in(error):
                raise
            self.failures.append(f"{name}: {type(error).__name__}: {str(error)[:200]}")

    def run(self) -> None:
        package, spec = self.package, self.package.spec
        builder = spack.builder.create(package)
        self.disarm(builder)
        self.calls.clear()
        self.variables = dict(os.environ)
        self.step("flag_handler", self.flags)
        self.step("build environment", self.environment, builder.setup_build_environment)
        self.step("run environment", self.environment, package.setup_run_environment)
        if callable(getattr(package, "patch", None)):
            self.step("patch", package.patch)
        for phase in builder:
            self.hooks(phase.run_before, builder)
            known = len(self.failures)
            self.step(phase.name, phase.phase_fn, package, spec, package.prefix)
            method = f"{phase.name}_args"
            if len(self.failures) > known and method in ARGUMENT_METHODS:
                self.step(method, lambda it: self.note("set", it, getattr(builder, it)()), method)
            self.hooks(phase.run_after, builder)

    def hooks(self, hooks: list[Any], builder: Any) -> None:
        """Runs the recipe's own hooks. Those of a build system only look at the source."""
        for hook in hooks:
            if spack.repo.is_package_module(hook.__module__):
                self.step(hook.__name__, hook, builder)

    def flags(self) -> None:
        handler = getattr(self.package.flag_handler, "__func__", self.package.flag_handler)
        for_build_system = {}
        for kind, given in self.package.spec.compiler_flags.items():
            injected, exported, passed = handler(self.package, kind, given[:])
            flags = [*(injected or []), *(exported or []), *(passed or [])]
            self.note("set", "flag_handler", [f"{kind.upper()}={' '.join(flags)}"] if flags else [])
            for_build_system[kind] = passed or []
        self.package.flags_to_build_system_args(for_build_system)

    def environment(self, set_up: Callable[[Any], None]) -> None:
        changes = spack.package.EnvironmentModifications()
        variables: dict[str, str] = {}
        try:
            set_up(changes)
        finally:
            for change in changes:
                change.execute(variables)
            self.note("set", "environment", map("=".join, variables.items()))

    def disarm(self, builder: Any) -> None:
        """Turns programs and file operations into notes, and gives the recipe its usual globals."""
        stand_ins: dict[str, Any] = {
            "working_dir": lambda directory, **_: contextlib.nullcontext(directory),
            "keep_modification_time": lambda *_: contextlib.nullcontext(),
            "which": lambda name, *_, **__: spack.package.Executable(str(name)),
            "cd": functools.partial(self.edit, "cd"),
            "open": self.open,
            # Autotools asks for these where there is no `configure`, as there is no source here.
            "ensure_build_dependencies_or_raise": lambda **_: None,
            "autoreconf": spack.package.Executable("autoreconf"),
        }
        for owner, names in EDITORS.items():
            for name in names.split():
                stand_in = functools.partial(self.edit, name)
                setattr(owner, name, stand_in)
                if hasattr(spack.package, name):
                    stand_ins[name] = stand_in
        for cls in (*type(self.package).__mro__, *type(builder).__mro__):
            if cls.__module__.startswith(("spack_repo.", "spack.pkg.")):
                own = vars(sys.modules[cls.__module__])
                for name in (stand_ins.keys() & own.keys()) | {"open", "autoreconf"}:
                    # A recipe may have imported the module `copy`.
                    if callable(own.get(name, open)):
                        own[name] = stand_ins[name]
        spack.package.FileFilter.filter = lambda _, *args, **__: self.edit("filter_file", *args)
        spack.package.Executable.__call__ = lambda *args, **how: self.execute(*args, **how)
        setattr(tempfile, "mkdtemp", lambda *_, **__: "/nonexistent")  # noqa: B010
        sys.addaudithook(refuse_effects)

        spack.build_environment.set_package_py_globals(self.package)
        module = spack.build_environment.ModuleChangePropagator(self.package)
        for dependency in self.package.spec.traverse(root=False, order="post"):
            with contextlib.suppress(Exception):
                dependency.package.setup_dependent_package(module, self.package.spec)
        module.propagate_changes_to_mro()

    def edit(self, name: str, *args: Any, **_: Any) -> None:
        if name == "filter_file" and len(args) > 1 and isinstance(args[1], str):
            # The new text may set something, and the pattern tells one replacement from another.
            self.note("edit", name, [args[1]])
            self.note("match", name, [f"/{args[0]}/"])
        else:
            self.note("edit", name, [it for it in args if isinstance(it, (str, Path))])

    def open(self, file: Any, mode: str = "r", *args: Any, **options: Any) -> Any:
        if set(mode) & set("wax+"):
            return Draft(self.note("edit", "open"))
        if os.path.exists(file):
            return open(file, mode, *args, **options)  # noqa: SIM115
        return io.BytesIO() if "b" in mode else io.StringIO()

    def execute(self, program: Any, *args: Any, **how: Any) -> str:
        for exported in (dict(os.environ), how.get("env"), how.get("extra_env")):
            if isinstance(exported, dict):
                new = [
                    (name, it) for name, it in exported.items() if self.variables.get(name) != it
                ]
                if new:
                    self.note("set", "environment", [f"{name}={it}" for name, it in new])
        self.variables = dict(os.environ)
        self.note("run", Path(program.exe[0]).name, [*program.exe[1:], *args])
        if how.get("ignore_errors") or not how.get("fail_on_error", True):
            self.calls[-1]["may_fail"] = True
        program.returncode = 0
        return ""


def refuse_effects(event: str, args: tuple[Any, ...]) -> None:
    writes = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR | os.O_CREAT)
    if writes or event.startswith(FORBIDDEN):
        raise PermissionError(f"{event} is not rehearsed")


def pretend_installed(spec: Any) -> None:
    """Answers what a recipe asks of its dependencies, none of which is installed yet."""
    sys.dont_write_bytecode = True
    for node in spec.traverse():
        # Also an external's, which some releases would look up in the database.
        node.set_prefix(spack.store.STORE.layout.path_for_spec(node))
    # Asking for a stage's path makes the directory that holds the stages.
    spec.package.stage.path  # noqa: B018

    queried = spack.spec.SpecBuildInterface
    queried.libs = property(lambda it: spack.package.LibraryList(f"{it.prefix}/lib{it.name}.so"))
    queried.headers = property(lambda it: spack.package.HeaderList(f"{it.prefix}/include/any.h"))
    queried.command = property(lambda it: spack.package.Executable(f"{it.prefix}/bin/{it.name}"))
    look_up = spack.spec.Spec.__getitem__

    def dependency(dependent: Any, name: str) -> Any:
        try:
            return look_up(dependent, name)
        except KeyError:
            return Absent(f"/absent/{name}")

    spack.spec.Spec.__getitem__ = dependency


def rehearse(package: Any) -> Rehearsal:
    """What the package's recipe would run, set and edit, and the steps that raised an error."""
    recorder = Recorder(package)
    recorder.step("setup", recorder.run)
    return Rehearsal(calls=recorder.calls, failures=recorder.failures)
