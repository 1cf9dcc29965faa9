//! With the real Spack. These need the upstream checkouts; see `scripts/test`.

mod build_cache;
mod builtin;
mod concretizer;
mod copilot;
mod dependencies;
mod dependents;
mod dodges;
mod downloads;
mod drafts;
mod environments;
mod false_passes;
mod faults;
mod leaks;
mod matrix;
mod outdated;
mod phases;
mod proofs;
mod releases;
mod shell;
mod site;
mod sources;
mod text;
mod toolchains;
mod tred;
mod upstream_recipes;
mod usable;
