# shellcheck shell=bash
# What the other scripts need on a fresh machine. Sourced, from the top of the checkout.

target=${CARGO_TARGET_DIR:-$PWD/target}
cache=${XDG_CACHE_HOME:-$HOME/.cache}/spack-agent
checkouts=$cache/upstream
export target checkouts

say() { printf '\n==> %s\n' "$*" >&2; }

fail() {
    printf 'error: %s\nhint: %s\n' "$1" "$2" >&2
    exit 1
}

has() { command -v "$1" >/dev/null; }

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Installs the packages of the commands that are missing. Each argument is COMMAND:DEBIAN:FEDORA,
# where a package is left empty if that system does without the command.
need() {
    local entry command debian fedora missing=() packages=()
    for entry; do
        IFS=: read -r command debian fedora <<<"$entry"
        has "$command" && continue
        if has apt-get; then
            [[ -z $debian ]] || read -ra packages <<<"${packages[*]-} $debian"
        elif [[ -n $fedora ]]; then
            missing+=("$command")
            packages+=("$fedora")
        fi
    done
    ((${#packages[@]})) || return 0
    say "installing ${packages[*]}"
    if has apt-get; then
        # One broken source of the site's is no reason to give up on Debian's.
        as_root apt-get update --quiet || true
        as_root env DEBIAN_FRONTEND=noninteractive apt-get install --yes --quiet "${packages[@]}"
    elif has dnf; then
        as_root dnf install --assumeyes "${packages[@]}"
    else
        fail "this system has neither apt nor dnf" "install ${missing[*]}, and run this again"
    fi
}

need_podman() {
    # runc works with every kind of cgroups, and mmdebstrap makes a base image with no registry.
    need podman:podman:podman runc:runc: slirp4netns:slirp4netns: newuidmap:uidmap: \
        catatonit:catatonit: "mmdebstrap:mmdebstrap debian-archive-keyring:" git:git:git
}

need_apptainer() {
    # Root's tests also run it as an ordinary user, to whom root's cache is closed.
    local cache=$cache
    ((EUID != 0)) || cache=/var/cache/spack-agent
    need_conda apptainer apptainer=1.4
}

need_slurm() {
    PATH=$PATH:/usr/sbin
    local daemon new=()
    for daemon in slurmctld slurmd munged; do
        has "$daemon" || new+=("${daemon/munged/munge}")
    done
    need slurmctld:slurmctld:slurm-slurmctld slurmd:slurmd:slurm-slurmd sbatch:slurm-client:slurm \
        munged:munge:munge
    # The tests start daemons of their own, so those that an installation has started are of no use.
    if ((${#new[@]})) && [[ -d /run/systemd/system ]]; then
        as_root systemctl disable --now "${new[@]}"
    fi
}

# Whether Cargo has at least this version.
has_cargo() {
    printf '%s\n' "$1" "$(cargo --version | cut -d' ' -f2)" | sort --version-sort --check=quiet
}

need_rust() {
    need cc:build-essential:gcc
    has cargo || PATH=$PATH:$HOME/.cargo/bin
    if ! has cargo; then
        need rustup:rustup:rustup
        if has rustup-init; then rustup-init -y --no-modify-path; else rustup default stable; fi
    fi
    local wanted
    wanted=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
    # A distribution's Cargo is often too old, and may hide rustup's.
    if ! has_cargo "$wanted" && [[ -x $HOME/.cargo/bin/cargo ]]; then
        PATH=$HOME/.cargo/bin:$PATH
    fi
    if ! has_cargo "$wanted" && has rustup; then
        say "installing Rust $wanted"
        rustup toolchain install "$wanted" --profile=minimal --component=clippy,rustfmt
        export RUSTUP_TOOLCHAIN=$wanted
    fi
    has_cargo "$wanted" || fail "this needs Rust $wanted or later, and has $(cargo --version)" \
        "install rustup in place of that Cargo, and run this again"
}

# Ruff and clingo for the host backend, and the type checker, in a virtual environment on PATH.
need_python_tools() {
    local venv=$target/venv wanted=scripts/requirements.txt
    need python3:python3:python3
    python3 -c 'import ensurepip' 2>/dev/null || need python3-venv:python3-venv:
    if ! cmp --silent "$wanted" "$venv/requirements.txt"; then
        say "installing the Python tools"
        python3 -m venv --clear "$venv"
        "$venv/bin/pip" install --quiet --requirement "$wanted"
        cp "$wanted" "$venv"
    fi
    PATH=$venv/bin:$PATH
}

# Puts a program of conda-forge on PATH, unless it is there. It is kept in the cache between runs.
# Usage: need_conda COMMAND SPEC...
need_conda() {
    local command=$1 prefix=$cache/conda/$1
    shift
    has "$command" && return
    if [[ $(cat "$prefix/specs.txt" 2>/dev/null) != "$*" ]]; then
        has micromamba || fail "$command is missing, and so is micromamba, which would install it" \
            "put $command on PATH, or install micromamba"
        say "installing $*"
        rm -rf "$prefix"
        micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@"
        echo "$*" >"$prefix/specs.txt"
    fi
    # Last, so that the libraries' own programs there do not hide the system's.
    PATH=$PATH:$prefix/bin
}

# llama.cpp's server, and a small model for it from Hugging Face. It needs need_python_tools.
need_llama() {
    local model=HuggingFaceTB/SmolLM2-135M-Instruct from=tests/it/llama dir=$cache/llama inputs
    need_conda llama-server 'llama.cpp=9222=cpu*'
    inputs=$(cat "$from/convert.py" "$from/requirements.txt" - <<<"$model" | sha256sum)
    [[ $(cat "$dir/inputs.txt" 2>/dev/null) != "$inputs" ]] || return 0
    say "converting $model"
    rm -rf "$dir"
    pip install --quiet --no-compile --target "$dir/python" --requirement "$from/requirements.txt"
    PYTHONPATH=$dir/python python3 "$from/convert.py" "$model" "$dir/model.gguf" ||
        fail "cannot get $model" "let this machine reach Hugging Face, or add --skip=llama::"
    rm -r "$dir/python"
    echo "$inputs" >"$dir/inputs.txt"
}
