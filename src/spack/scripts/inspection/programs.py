"""Starts the programs in a prefix's `bin` and `sbin`, and finds the interpreters of its scripts."""

from __future__ import annotations

import functools
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from contents import ELF, LIBRARY, Contents, first_bytes
from messages import Program, Start
from session import HERE, Ended, Session

# The next is tried only after a crash, since many a program crashes on arguments that it dislikes.
WAYS = [["--version"], ["--help"], [], ["1"] * 8]
# Seconds of CPU after which a program is taken to be at work. A script first loads its modules.
BUSY = {"binary": 0.5, "script": 15.0}
# A dependency is not what is being verified, so a few of its programs stand for all.
SAMPLE = 20

FATAL = (
    signal.SIGILL,
    signal.SIGTRAP,
    signal.SIGABRT,
    signal.SIGBUS,
    signal.SIGFPE,
    signal.SIGSEGV,
)
CANNOT_LOAD = re.compile(
    r"""^(\w+\.)*(ModuleNotFound|Import|Syntax|Indentation|Tab|Name|Attribute|PackageNotFound)Error:.*
    | ^(\w+\.)*DistributionNotFound:.*
    | ^Can't\ (locate|load)\ .*? (?=\ \(|$)
    | ^syntax\ error\ at\ .* | .*:\ [Ss]yntax\ error(:|\ near).*
    | .*:\ (error\ while\ loading\ shared\ libraries|symbol\ lookup\ error):.*
    | .*:\ version\ `.*'\ not\ found.*
    | .*cannot\ open\ shared\ object\ file.*
    | .*(compilation\ aborted|aborted\ due\ to\ compilation\ errors).*
    | .*is\ just\ a\ wrapper\ for.*
    | .*there\ is\ no\ package\ called.*""",
    re.M | re.X,
)
NOT_RUN = re.compile(r".*(not found|No such file|Permission denied|Exec format error).*")
# A script's complaint about a file of its own, as opposed to the machine's or the user's.
LACKS_FILE = re.compile(
    r"^(?=.*(No such file|can(no|')t open))(?!.*/(dev|proc|sys|etc|run|var|tmp)/).*[ '\"]/\w.*",
    re.M,
)
SOUGHT = re.compile(r"\nspack-agent: no input (.*)\n")
# A package often has one set-up script for each shell, of which a user needs one.
OTHER_SHELLS = (".csh", ".tcsh", ".fish", ".zsh", ".ksh")


def report(contents: Contents, session: Session) -> list[Program]:
    files = [file for file in contents.commands(session.environment["PATH"]) if is_program(file)]
    files = files if session.node["is_thorough"] else files[:SAMPLE]
    with ThreadPoolExecutor(session.node["jobs"]) as pool:
        return list(pool.map(lambda file: examine(file, contents.name(file), session), files))


def is_program(file: Path) -> bool:
    start = first_bytes(file, 20)
    if start.startswith(ELF):
        # Not an object file, a library, or a program for another machine.
        is_linked = start[16:17] in (b"\2", b"\3") and not LIBRARY.fullmatch(file.name)
        return is_linked and start[18:] == first_bytes(Path(sys.executable), 20)[18:]
    if not start and os.path.isfile(file):
        return os.access(file, os.X_OK) and not file.suffix and not file.name.startswith(".")
    has_twin = any(file.with_suffix(end).exists() for end in (".sh", ".bash", ""))
    if not start.startswith(b"#!") or (file.suffix in OTHER_SHELLS and has_twin):
        return False
    # One that has an extension may be there to be sourced or imported.
    return os.access(file, os.X_OK) or not file.suffix


def examine(file: Path, name: str, session: Session) -> Program:
    is_script = not first_bytes(file).startswith(ELF)
    found = Program(
        path=name,
        is_executable=os.access(file, os.X_OK),
        is_empty=not first_bytes(file),
        absent_interpreter=None,
        starts=[],
        missed_libraries=[],
    )
    if is_script and not found["is_empty"]:
        found["absent_interpreter"] = absent_interpreter(file, session.environment["PATH"])
    is_unfit = found["is_empty"] or not found["is_executable"] or found["absent_interpreter"]
    if is_unfit or not session.is_confined:
        return found

    busy = BUSY["script" if is_script else "binary"]
    for arguments in WAYS:
        variables = {"LD_PRELOAD": witness(session.scratch)} if found["starts"] else {}
        argv = [str(file), *arguments]
        ended = session.run(argv, busy, variables=variables, may_wait=not arguments)
        sought = SOUGHT.search(ended.output) if was_killed(ended) else None
        start = Start(
            arguments=arguments,
            crash=crash(ended, is_script),
            output=SOUGHT.sub("", ended.output).strip(),
            sought=sought[1] if sought else None,
        )
        found["starts"].append(start)
        if not start["crash"]:
            break
        print(f"$ {' '.join(argv)}\n{start['output']}\n[{start['crash']}]")
    if was_killed(ended):
        found["missed_libraries"] = missed_libraries([str(file), *WAYS[0]], busy, session)
    return found


def missed_libraries(argv: list[str], busy: float, session: Session) -> list[str]:
    """What a program asks the loader for in vain, as CUDA's runtime does for the driver."""
    log = Path(tempfile.mkdtemp(dir=session.scratch), "loader")
    session.run(argv, busy, variables={"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": str(log)})
    text = "".join(it.read_text(errors="replace") for it in log.parent.iterdir())
    loaded = re.findall(r"calling init: .*/(.+)", text)
    return sorted(set(re.findall(r"find library=(\S+)", text)).difference(loaded))


def absent_interpreter(script: Path, search: str) -> str | None:
    """What the first line names, if the kernel or `env` would not find it."""
    lines = first_bytes(script, 8192).decode(errors="replace").split("\n")
    # Spack moves a line that is too long for the kernel down by one.
    line = lines[1] if lines[0].endswith("/sbang") and len(lines) > 1 else lines[0]
    words = re.findall(r"[^ \t]+", line.partition("!")[2]) or ["/bin/sh"]
    if os.path.basename(words[0]) == "env" and os.path.exists(words[0]):
        words = [it for it in words[1:] if it[0] != "-" and "=" not in it] or words
        return None if shutil.which(words[0], path=search) else words[0]
    is_there = os.path.isabs(words[0]) and os.path.isfile(words[0])
    return None if is_there and os.access(words[0], os.X_OK) else words[0]


def was_killed(ended: Ended) -> bool:
    return ended.status is not None and ended.status - 128 in FATAL


def crash(ended: Ended, is_script: bool) -> str | None:
    """What ended a program, unless it chose to end or went on."""
    if not ended.status:
        return None
    if was_killed(ended):
        return signal.Signals(ended.status - 128).name
    patterns = [CANNOT_LOAD] + [NOT_RUN] * (ended.status in (126, 127)) + [LACKS_FILE] * is_script
    lines = (match[0].strip() for pattern in patterns for match in pattern.finditer(ended.output))
    return next(lines, None)


@functools.lru_cache(maxsize=None)
def witness(scratch: Path) -> str:
    """Compiles `witness.c`, which is only needed after a crash."""
    library = scratch / f"witness-{os.urandom(4).hex()}.so"
    subprocess.run(
        ["gcc", "-shared", "-fPIC", "-o", library, HERE / "witness.c", "-ldl"], check=True
    )
    return str(library)
