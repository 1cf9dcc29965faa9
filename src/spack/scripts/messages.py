"""Every request that the controller gives a script, and every report that a script leaves.

Each type has a twin in Rust, where its fields are explained, and `spack/tests` holds the two to the
same keys and types. This module must load in Python 3.8, and without Spack.
"""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path
from typing import Any, Dict, List, Literal, TypedDict, Union

# detect.py


class DetectRequest(TypedDict):
    packages: list[str]
    commands: dict[str, str]


class External(TypedDict):
    spec: str
    prefix: str
    extra_attributes: dict[str, object]


Externals = Dict[str, List[External]]

# concretize.py


class Wrapper(TypedDict):
    version: str
    path: str
    may_download: bool


class ConcretizeRequest(TypedDict):
    spec: str
    name: str
    recipe: str
    dirs: list[str]
    checkout: str
    earlier: dict[str, str]
    local_source: str | None
    wrapper: Wrapper | None
    libraries: Externals
    narrow: bool
    test: bool
    name_conflicts: bool
    generic: bool
    heading: str


class FailedCheck(TypedDict):
    category: str
    cause: str


class Conflict(TypedDict):
    reason: str
    with_compiler: bool


class NodeReport(TypedDict):
    files: list[str]
    prefix: str | None
    unresolved_libraries: list[str]


class ConcretizeReport(TypedDict, total=False):
    checked: bool
    objection: FailedCheck | None
    conflict: Conflict | None
    nodes: dict[str, NodeReport]
    effects: list[Effects]


# declared_externals.py


class Lack(TypedDict):
    kind: Literal["path", "module"]
    name: str


class AbsentExternal(TypedDict):
    name: str
    version: str
    prefix: str | None
    is_compiler: bool
    lack: Lack | None
    compiler: str | None


AbsentExternals = List[AbsentExternal]

# effects.py

CallKind = Literal["run", "set", "edit", "match"]


class Call(TypedDict):
    kind: CallKind
    name: str
    words: list[str]
    may_fail: bool


class Rehearsal(TypedDict, total=False):
    calls: list[Call]
    failures: list[str]


VariantChange = TypedDict(
    "VariantChange", {"variant": str, "from": str, "is_on": "bool | None", "rehearsal": Rehearsal}
)


class Versions(TypedDict):
    preferred: str | None
    releases: list[str]


class Definition(TypedDict):
    default: object
    is_condition: bool


class Evaluation(TypedDict, total=False):
    failures: list[str]
    as_is: Rehearsal | None
    changes: list[VariantChange]
    lists: dict[str, list[str]]
    versions: Versions | None
    variants: dict[str, Definition]


class Effects(TypedDict):
    name: str
    is_root: bool
    asked: list[str]
    before: Evaluation | None
    unloadable: str | None
    newly_named: list[str]
    is_c_alone: bool
    now: Evaluation


# origins.py

Part = Literal["archive", "resource", "patch"]


class Twin(TypedDict):
    version: str
    address: str | None


class Release(TypedDict):
    tag: str | None
    versions: list[str]
    twins: list[Twin]
    has_own_patch: bool


class Source(TypedDict):
    node: str
    path: str
    package: str
    version: str
    kind: Part
    pin: str
    urls: list[str]
    is_git: bool
    is_manual: bool
    labels: list[str] | None
    release: Release | None


class Origins(TypedDict):
    sources: list[Source]
    mirrors: list[str]


# try_urls.py


class SourceToTry(TypedDict):
    node: str
    path: str
    url: str
    urls: list[str]
    tag: str | None
    is_git: bool


class TrialRequest(TypedDict):
    sources: list[SourceToTry]
    mirrors: list[str]
    may_search: bool


AnswerKind = Literal["gave", "other", "missing", "no-host", "outage", "untried"]


class Answer(TypedDict):
    kind: AnswerKind
    url: str
    detail: str


class Trial(TypedDict, total=False):
    answer: Answer | None
    mirror: str | None
    is_online: bool
    labels: list[str] | None


Trials = List[Trial]

# newer/

Reach = Literal["none", "loopback", "all"]
Scheme = Literal["plain", "python", "r", "perl"]


class ListingRequest(TypedDict):
    packages: list[str]
    reach: Reach
    refresh: bool


class Declared(TypedDict):
    version: str
    is_deprecated: bool
    is_preferred: bool


class Listing(TypedDict):
    declared: list[Declared]
    scheme: Scheme
    versions: list[str]
    yanked: list[str]
    url: str | None
    time: int
    gap: Answer | None
    skip: str | None
    problem: str | None


Listings = List[Listing]


class PatchToGet(TypedDict):
    url: str
    sha256: str


class ReleaseRequest(TypedDict):
    package: str
    version: str
    previous: str | None
    url: str | None
    is_local: bool
    patches: list[PatchToGet]
    reach: Reach


class FoundRelease(TypedDict):
    version: str
    expected_url: str | None
    url: str | None
    tag: str | None
    commit: str | None
    is_expanded: bool
    is_yanked: bool
    others: list[str]
    gap: Answer | None
    problem: str | None


class FindRequest(TypedDict):
    scheme: Scheme
    name: str
    near: str | None
    index: str | None
    reach: Reach


class Published(TypedDict):
    version: str
    url: str
    sha256: str | None


class Publications(TypedDict):
    files: list[Published]
    gap: Answer | None


# fetch.py, downloads.py and steps.py


class FetchRequest(TypedDict):
    purpose: Literal["list", "fetch", "prove"]
    may_download: bool


class NeededSource(TypedDict):
    node: str
    package: str
    version: str
    kind: Part
    url: str
    checksum: str | None
    path: str
    is_cachable: bool
    is_manual: bool
    is_new: bool
    gap: Answer | None


NeededSources = List[NeededSource]


class Step(TypedDict):
    place: int
    total: int
    package: str
    step: str | None


# build.py and own_tests.py


class BuildRequest(TypedDict):
    rebuild: list[str]
    taken: list[str]
    from_source: list[str]
    local_source: str | None
    jobs: int
    test: bool
    may_download: bool
    has_sources: bool


TestKind = Literal["build-time", "stand-alone"]


class TestReport(TypedDict):
    passed: list[TestKind]
    failure: str | None


# inspection/survey.py


class UsedExternal(TypedDict):
    hash: str
    prefix: str
    is_linked: bool


class NodeToSurvey(TypedDict):
    name: str
    hash: str
    prefix: str
    store: str
    externals: dict[str, UsedExternal]
    is_thorough: bool
    c_sources: bool
    jobs: int


class SurveyRequest(TypedDict):
    nodes: list[NodeToSurvey]
    spack: list[str]
    confine: str | None


class Link(TypedDict):
    path: str
    target: str


class Files(TypedDict):
    built_here: bool
    files: int
    files_with_content: int
    working_files: int
    notices: int
    headers: list[str]
    public_libraries: int
    damaged: list[str]
    dead_links: list[Link]


class Marks(TypedDict):
    producers: list[str]
    c_sources: list[str]
    system_gcc: str


class Library(TypedDict):
    name: str
    path: str | None
    needed_by: str
    by_command: bool
    by_public: bool
    is_supplied: bool
    external: str | None


class Start(TypedDict):
    arguments: list[str]
    crash: str | None
    output: str
    sought: str | None


class Program(TypedDict):
    path: str
    is_executable: bool
    is_empty: bool
    absent_interpreter: str | None
    starts: list[Start]
    missed_libraries: list[str]


Rank = Literal["main", "extension", "part"]


class Module(TypedDict):
    language: str
    name: str
    rank: Rank
    error: str | None
    missing: str | None
    is_facade: bool


class Language(TypedDict):
    language: str
    has_interpreter: bool


class Distribution(TypedDict):
    name: str
    version: str
    requires: list[str]
    has_files: bool
    requires_python: str | None
    optional_scripts: list[str]


class Python(TypedDict):
    markers: dict[str, str]
    own: list[Distribution]
    visible: list[Distribution]
    standard: list[str]


class Modules(TypedDict):
    modules: list[Module]
    out_of_reach: list[Language]
    python: Python | None


class Survey(Files, Marks, Modules):
    libraries: list[Library]
    silent_externals: list[str]
    load_error: str | None
    is_release: bool
    is_confined: bool
    programs: list[Program]


Surveys = Dict[str, Survey]

# A proof's isolation.py and satisfies.py


class Isolation(TypedDict):
    interfaces: list[str]
    routes: list[str]
    netAdmin: bool
    inStore: list[str]


Satisfies = bool

# misfit.py


class Misfit(TypedDict):
    version: str
    error: str
    is_certain: bool


# binary_caches.py


class Offers(TypedDict):
    accepted: list[str]
    refused: list[str]


# environment.py


class EnvironmentRequest(TypedDict):
    file: str
    is_for_lock: bool
    variables: dict[str, str]
    hostname: str


class EnvironmentReport(TypedDict):
    absent: list[str]
    variables: list[str]
    problem: str | None
    specs: list[object]
    definitions: list[object]
    scopes: list[dict[str, object]]
    repositories: list[str]
    mirrors: list[str]
    locks: list[str]
    unused: list[str]


# roots.py


class RootsRequest(TypedDict):
    specs: list[object]
    definitions: list[object]
    locks: list[str]
    tools: list[str]
    libraries: Externals
    narrow: bool
    test: bool
    may_concretize: bool


class RootReport(TypedDict):
    spec: str
    recipe: str | None
    scopes: list[dict[str, object]]
    graph: str | None
    is_locked: bool
    skip: str | None
    failure: str | None
    notes: list[str]


class RootsReport(TypedDict):
    problem: str | None
    roots: list[RootReport]


# pack.py


class PackRequest(TypedDict):
    nodes: list[str]


Withheld = List[str]

Report = Union[
    Offers, EnvironmentReport, RootsReport, Withheld,
    Externals, ConcretizeReport, Origins, Trials, TestReport,
    Surveys, NeededSources, Isolation, Satisfies, Misfit,
    AbsentExternals, Listings, FoundRelease, Publications,
]  # fmt: skip


def read_request() -> Any:
    """Reads the file that the script's last argument names."""
    return json.loads(Path(sys.argv[-1]).read_bytes())


def write_report(name: str, report: Report) -> None:
    """Leaves a report in the job's directory, where the controller looks for it."""
    Path(os.environ["SPACK_AGENT_STATE"], name).write_text(json.dumps(report), encoding="utf-8")
