//! Drives the real `spack-agent`, on real Podman.
//!
//! The tests under `real` also need the upstream checkouts. The others replay Spack.

// A failed set-up should stop a test as loudly as a failed assertion.
#![allow(clippy::unwrap_used)]

mod apptainer;
mod build_caches;
mod campaigns;
mod commands;
mod creation;
mod dashboard;
mod debug_log;
mod downloads;
mod drafts;
mod explain;
mod faults;
mod formats;
mod gpus;
mod guard;
mod images;
mod lab;
mod large_prefix;
mod leaks;
mod llama;
mod mcp;
mod model_servers;
mod mounts;
mod pull_requests;
mod real;
mod releases;
mod repair_loop;
mod scripts;
mod sessions;
mod signals;
mod skills;
mod slurm;
mod snapshots;
mod stand_in;
mod structure;
mod text;
mod toolchains;
mod update_patches;
mod updates;
mod verify;
mod workers;
