//! `spack-agent` with the replayed Spack in real containers.

use super::host::mask_diagnosis_of_the_machine;
use super::servers;
use super::transcript::Transcript;
use crate::lab::{Lab, copy};

/// A lab whose images exist, so that no recorded command builds one.
fn with_images(case: &str, toolchains: &[&str]) -> (Lab, Transcript) {
    let mut lab = Lab::replayed(case);
    let log = Transcript::of(&mut lab);
    lab.set("runner.toolchain", toolchains.to_vec());
    lab.exec(&["config", "--dag"]).exits(0);
    (lab, log)
}

#[test]
fn a_matrix_and_its_reports() {
    let (mut lab, mut log) = with_images("pass compile-gcc", &["gcc", "clang"]);
    mask_diagnosis_of_the_machine(&mut log);
    log.agent_both(&lab, &["config", "doctor"]);
    let verify = "verify hello --parallel=1";
    let reports = "--markdown=report.md --junit=junit.xml --logs=logs";
    log.agent(&lab, &format!("{verify} {reports}"));
    for report in ["report.md", "junit.xml", "logs/report.json"] {
        log.file(&lab, report);
    }
    servers::dashboard(&mut log, |args| lab.command(args));
    lab.env.insert("GITHUB_ACTIONS".into(), "true".into());
    log.agent(&lab, &format!("{verify} --toolchain=clang --json"));
    log.check("verify");
}

#[test]
fn a_proof_and_its_check() {
    let (lab, mut log) = with_images("pass", &["gcc"]);
    log.mask(r"[\d.]+ KiB", "[SIZE]");
    let check = "prove --check hello-gcc.proof.json";
    log.agent(&lab, "prove hello");
    log.file(&lab, "hello-gcc.proof.json");
    servers::dashboard(&mut log, |args| lab.command(args));
    log.agent(&lab, "prove hello --json --quiet");
    log.agent_both(&lab, &[check]);
    // A proof's Spack has nothing but its `bin`.
    copy(&lab.path("spack/failure-logs/link"), &lab.path("spack/bin"));
    lab.flags("/opt/spack/bin/link");
    log.agent_both(&lab, &[check, "prove hello --out=failed.json"]);
    log.check("prove");
}
