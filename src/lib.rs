//! Takes scientific software from source to built and verified.
//!
//! The programs are the interface. Each module below imports only those listed after it.

#![cfg_attr(fuzzing, no_main)]

pub mod cli;

mod web;

mod mcp;

mod tools;

mod commands;

mod campaign;

mod github;

mod repair;

mod config;

mod skill;

mod spack;

mod harness;

mod runner;

mod diagnosis;

mod hardware;

mod debug_log;

mod git;

mod text;

mod context;

mod files;

mod progress;

/// For a property test that tries the same cases in every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}

#[cfg(fuzzing)]
include!("../tests/fuzz/entry.rs");
