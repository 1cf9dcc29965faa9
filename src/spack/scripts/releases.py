"""All that differs between the releases of Spack: 1.0, 1.1, 1.2 and develop.

Other scripts use only what every release has, and ask here for the rest. A form that works
everywhere is better than a branch, and a branch asks what Spack has, not what its number is:
develop keeps one number for half a year.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
from pathlib import Path
from types import ModuleType
from typing import Any, Iterator

import spack.caches
import spack.config
import spack.directives_meta
import spack.install_test
import spack.mirrors.mirror
import spack.package
import spack.package_base
import spack.patch
import spack.repo
import spack.spec
import spack.spec_parser
import spack.store
import spack.util.path
import spack.util.url

# Where a failed build leaves its output, as what follows its stage's path: beside the stage since
# 1.2, and inside it with the older installer.
BUILD_LOGS = ["*.log", "/spack-build-out.txt"]
# From this many changed recipes on, an index is worth a process of its own.
MANY_RECIPES = 100


def first_module(*names: str) -> ModuleType | None:
    """The first of these modules that this Spack has."""
    for name in names:
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):
                raise
    return None


# Develop has no `get`, `set` and `override` in `spack.config` itself.


def setting(path: str, default: Any = None) -> Any:
    """A section of Spack's configuration, or a value in it, such as `config:source_cache`."""
    value = spack.config.CONFIG.get(path)
    return default if value is None else value


def set_setting(path: str, value: Any) -> None:
    """Changes a value above every scope, until this process ends or runs a Spack command."""
    config, keys = spack.config.CONFIG, path.rstrip(":").split(":")
    # Before 1.2, Spack does not create the tables on the way to it.
    for table in (":".join(keys[:depth]) for depth in range(2, len(keys))):
        if not config.get(table, scope="command_line"):
            config.set(table, {}, scope="command_line")
    config.set(path, value, scope="command_line")


@contextlib.contextmanager
def settings_overridden(name: str, sections: dict[str, Any]) -> Iterator[None]:
    """Puts a scope on top for a while. A key that ends in a colon replaces the lower scopes'."""
    spack.config.CONFIG.push_scope(spack.config.InternalConfigScope(name, sections))
    try:
        yield
    finally:
        spack.config.CONFIG.remove_scope(name)


def mirrors(**kind: bool) -> list[Any]:
    """The configured mirrors, or those with `source=True` or `binary=True`."""
    return list(spack.mirrors.mirror.MirrorCollection(setting("mirrors"), **kind).values())


def list_urls(url: str) -> set[str]:
    """The pages on which Spack looks for an archive's other versions."""
    module: Any = spack.util.url
    if not hasattr(module, "find_list_urls"):
        module = first_module("spack.llnl.url", "llnl.url")
    return set(module.find_list_urls(url))


def source_cache() -> Path:
    return Path(spack.caches.fetch_cache_location())


def misc_cache() -> Path:
    return Path(spack.caches.misc_cache_location())


def hash_again(root: Any, edited: list[Any]) -> None:
    """Gives a concrete graph the hashes that it has with today's recipes of the `edited` nodes."""
    nodes = list(root.traverse())
    # Spack hashes a recipe just before it marks the graph concrete.
    for node in nodes:
        node._concrete = False
        node.clear_caches(ignore=("_package_hash",))
    for node in edited:
        node._package_hash = spack.repo.PATH.get_pkg_class(node.fullname)(node).content_hash()
    for node in nodes:
        node._concrete = True


def is_installed(node: Any) -> bool:
    """Whether Spack's database lists a node as installed. Develop has no `Spec.installed`."""
    _, record = spack.store.STORE.db.query_by_spec_hash(node.dag_hash())
    return bool(record and record.installed)


def install_sbang() -> None:
    """Gives the store the program that starts scripts with a long first line. Up to 1.1, Spack does
    so only after it has installed a node."""
    store = spack.store.STORE
    owner: Any = store if hasattr(store, "install_sbang") else first_module("spack.hooks.sbang")
    owner.install_sbang()


def new_installer() -> Any:
    """The class of the installer that builds several nodes at once, or None in 1.0.

    It is the default since 1.2, and `config:installer` chooses.
    """
    module = first_module("spack.installer.core", "spack.new_installer")
    return module and module.PackageInstaller


def spares_build_tools() -> bool:
    """Whether the installer leaves out what only a build needs of a node from a binary cache."""
    return bool(setting("config:installer") == "new" and spack.spack_version_info >= (1, 2))


def layouts_for(cache: Any, node: Any) -> list[int]:
    """The layouts in which Spack looks for a node in a binary cache. From 1.2, a cache may exclude
    a node, and have fewer layouts."""
    if hasattr(cache, "matches_binary") and not cache.matches_binary(node, direction="fetch"):
        return []
    return list(getattr(cache, "supported_layout_versions", [3, 2]))


def version_order(package: Any, version: Any) -> Any:
    """A key by which the version that Spack prefers of a recipe's is the greatest."""
    declared = package.versions[version]
    rank = spack.package_base.concretization_version_order((version, declared))
    return not declared.get("deprecated"), rank


def keep_the_whole_test_log() -> None:
    """Has a build's tests share one log. In 1.0, those of the install replace the earlier ones."""
    stock = getattr(spack.install_test.PackageTest, "test_logger", None)
    if stock is None:
        return

    @contextlib.contextmanager
    def appending(tester: Any, *args: Any, **options: Any) -> Iterator[Any]:
        log = Path(tester.test_log_file)
        earlier = log.read_bytes() if log.is_file() else b""
        with stock(tester, *args, **options) as logger:
            yield logger
        if earlier and not log.read_bytes().startswith(earlier):
            log.write_bytes(earlier + log.read_bytes())

    spack.install_test.PackageTest.test_logger = appending


def use_no_stale_concretizations() -> None:
    """Switches off the concretizer's cache before 1.2, where its graphs keep the hashes that the
    recipes had before an edit to a method."""
    if not hasattr(importlib.import_module("spack.solver.asp"), "post_process_fresh_solve"):
        # 1.0 has it in the first section, and 1.1 in the second.
        for section in ("config", "concretizer"):
            if setting(f"{section}:concretization_cache:enable"):
                set_setting(f"{section}:concretization_cache:enable", False)


def index_quickly() -> None:
    """Has a Spack before 1.2 index a repository in seconds, and not in minutes and gigabytes."""
    if not hasattr(spack.patch.PatchCache, "update_package"):
        return
    stock = spack.repo.RepoIndex._build_all_indexes

    def build(indexes: Any) -> None:
        name = f"{indexes.namespace}-specfile_v{spack.spec.SPECFILE_FORMAT_VERSION}-index.json"
        changed = indexes.checker.modified_since(indexes.cache.mtime(f"patches/{name}"))
        if len(changed) >= MANY_RECIPES:
            # The recipes that it loads are incomplete, so they must go with it.
            child = os.fork()
            if child == 0:
                try:
                    gc.disable()
                    spack.repo.RepoIndex._build_all_indexes = stock
                    seek_no_old_entries()
                    run_only_indexed_directives()
                    stock(indexes)
                finally:
                    os._exit(0)
            os.waitpid(child, 0)
        # It finds the indexes up to date, or meets the child's error and reports that.
        stock(indexes)

    spack.repo.RepoIndex._build_all_indexes = build


def run_only_indexed_directives() -> None:
    """Has recipes pass over what no index holds. Before 1.2, every directive runs at once."""
    depends_on = spack.package.depends_on

    def if_it_patches(*args: Any, **options: Any) -> Any:
        given = [options, *spack.directives_meta.DirectiveMeta._default_args]
        has_patches = len(args) > 3 or any("patches" in it for it in given)
        return depends_on(*args, **options) if has_patches else None

    spack.package.depends_on = if_it_patches
    for directive in ("conflicts", "requires", "resource", "variant"):
        setattr(spack.package, directive, lambda *_, **__: None)


def seek_no_old_entries() -> None:
    """Spares a new index the search of all its entries that Spack makes for each recipe."""
    providers, patches = spack.repo.ProviderIndexer, spack.repo.PatchIndexer
    begin_providers, begin_patches = providers._create, patches._create

    def without_old_providers(indexer: Any) -> Any:
        index = begin_providers(indexer)
        index.remove_provider = lambda _: None
        return index

    def without_old_patches(indexer: Any) -> Any:
        index = begin_patches(indexer)

        def add(name: str) -> None:
            own = begin_patches(indexer)
            own.update_package(name)
            index.update(own)

        index.update_package = add
        return index

    providers._create, patches._create = without_old_providers, without_old_patches


def canonical_path(written: str) -> str:
    """A path or URL from a settings file, with its variables replaced. Develop has moved this."""
    module = spack.config if hasattr(spack.config, "canonicalize_path") else spack.util.path
    return str(module.canonicalize_path(written))


def spec_with_toolchains(text: str) -> Any:
    """Parses a spec that may name a configured toolchain. Before 1.2, the parser expands those."""
    spec = spack.spec.Spec(text)
    if hasattr(spack.spec_parser, "expand_toolchains"):
        spack.spec_parser.expand_toolchains(spec, setting("toolchains", {}))
    return spec


def is_preference(edge: Any) -> bool:
    """Whether an edge was written `%%`, which 1.0 does not have."""
    return hasattr(edge, "propagation") and edge.propagation.name == "PREFERENCE"
