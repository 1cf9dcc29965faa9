//! Other Spacks than the tested commit. `scripts/bench releases` has every release.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::lab::{FIXTURES, Lab, SCRATCH, stdout_of, upstream};

/// Unpacks a commit of Spack, as a release's archive would be.
fn unpack(commit: &str, into: &Path) {
    fs::create_dir_all(into).unwrap();
    let script = r#"git -C "$0" archive "$1" bin etc lib share | tar --extract --directory "$2""#;
    let mut shell = Command::new("bash");
    shell.args(["-o", "pipefail", "-c", script]);
    stdout_of(shell.arg(upstream("spack")).arg(commit).arg(into));
}

#[test]
fn the_oldest_spack_diagnoses_a_failure_and_verifies_the_repair() {
    let table = fs::read_to_string(Path::new(FIXTURES).join("spack-releases.tsv")).unwrap();
    let (release, commit) = table.lines().nth(1).unwrap().split_once('\t').unwrap();
    // At a path that lasts, so that the next run finds its index.
    let spack = Path::new(SCRATCH).join(format!("spack-{commit}"));
    unpack(commit, &spack);
    let mut lab = Lab::cold();
    lab.set("runner.spack_checkout", spack.to_str().unwrap());

    lab.flags("-DBROKEN");
    lab.run().fails("build", "compile", "undeclared");
    let log = lab.read(".spack-agent/work/01/logs/hello-build.log");
    assert!(log.contains("undeclared"), "{log}");
    let shell = lab.exec(&["shell", "--", "sh", "-c", "make && ./hello"]);
    shell.exits(0).says("hello, world");

    lab.flags("");
    let report = lab.exec(&["verify", "hello", "--json"]).exits(0).json();
    let compiler = report["results"][0]["compilers"]["c"].as_str().unwrap();
    assert!(compiler.starts_with("gcc@"), "{compiler}");
    let version = report["spack_version"].as_str().unwrap();
    assert!(version.starts_with(&format!("{release}.")), "{version}");
}

#[test]
fn a_spack_that_lacks_what_a_script_calls_is_named_and_no_agent_is_asked() {
    let mut lab = Lab::cold();
    unpack("HEAD", &lab.path("spack"));
    lab.set("runner.spack_checkout", "spack");
    lab.edit(
        "spack/lib/spack/spack/audit.py",
        "def run_group(",
        "def run(",
    );
    lab.agent("exit 1");
    let ended = lab.exec(&["run"]).exits(1);
    (ended.says("does not work with Spack 1.3.0.dev0")).says("no attribute 'run_group' (check.py");
    assert_eq!(lab.status()["model_calls"], 0);
}
