//! With the real Spack. These need the upstream checkouts; see `scripts/test`.

mod builtin;
mod copilot;
mod dodges;
mod drafts;
mod false_passes;
mod faults;
mod leaks;
mod matrix;
mod proofs;
mod shell;
mod sources;
mod stages;
mod text;
mod tred;
mod upstream_recipes;
mod usable;
