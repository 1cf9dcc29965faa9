//! A prefix of gigabytes holds up neither the other cells nor Ctrl+C.
//!
//! The prefix here has a sparse file of a terabyte, whose digest takes far longer than a test. So
//! what happens while that file is open has not waited for the digest.

use std::fs::{self, File};
use std::path::PathBuf;

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::lab::{Lab, Running, wait_until};

/// With a cache of its own, which then holds the stores, their records and the runs.
fn lab(cases: &str) -> Lab {
    let mut lab = Lab::replayed(cases);
    lab.on_host(&lab.path("spack/bin/spack"));
    let cache = lab.path("cache").display().to_string();
    lab.env.insert("XDG_CACHE_HOME".into(), cache);
    lab
}

/// Waits for a path in the cache that has each of `parts` in it.
fn find(lab: &Lab, parts: &[&str]) -> PathBuf {
    let mut found = None;
    wait_until(&parts.join(" "), || {
        let entries = WalkDir::new(lab.path("cache")).into_iter().flatten();
        let mut paths = entries.map(walkdir::DirEntry::into_path);
        found = paths.find(|path| parts.iter().all(|it| path.to_string_lossy().contains(it)));
        found.is_some()
    });
    found.unwrap()
}

fn is_digesting(running: &Running) -> bool {
    let open = fs::read_dir(format!("/proc/{}/fd", running.pid())).unwrap();
    let mut files = open.flatten().flat_map(|it| fs::read_link(it.path()));
    files.any(|file| file.ends_with("vast"))
}

/// Starts a verification, and returns once it is reading the vast file.
fn digesting(lab: &Lab, flags: &[&str]) -> Running {
    let mut running = lab.start(&[&["verify", "hello", "--json"], flags].concat());
    wait_until("the digest", || {
        assert!(!running.has_ended(), "{}", running.printed());
        is_digesting(&running)
    });
    running
}

/// The gcc store's record of a package.
fn record(lab: &Lab, package: &str) -> Value {
    let prefix = find(lab, &["store-gcc/", &format!("/{package}-")]);
    let (_, hash) = prefix.to_str().unwrap().rsplit_once('-').unwrap();
    let record = find(lab, &["/records/", "store-gcc", &format!("{hash}.json")]);
    lab.json(record.to_str().unwrap())
}

#[test]
fn another_cell_goes_on_during_a_digest_and_an_interrupt_ends_it() {
    let lab = lab("vast wait");
    let running = digesting(&lab, &["--toolchain=gcc,clang", "--parallel=2"]);

    // The clang cell's build waits for this, and has its inspection and its digests still to do.
    let log = find(&lab, &["-clang/logs/build.log"]);
    lab.write(log.parent().unwrap().with_file_name("build/go"), "");
    let cell = log.parent().unwrap().with_file_name("cell.json");
    wait_until("the other cell", || lab.read(&cell).contains("outcome"));
    assert!(is_digesting(&running));

    let report = running.stop(Signal::SIGINT).exits(130).json();
    assert_eq!(report["results"][0]["cause"], "interrupted");
    assert_eq!(report["results"][1]["outcome"], "passed");
    for package in ["gcc-runtime", "hello"] {
        assert_eq!(record(&lab, package)["state"], "claimed", "{package}");
    }
}

#[test]
fn an_interrupted_digest_costs_no_dependency_and_changes_no_record() {
    let lab = lab("vast");
    digesting(&lab, &[]).stop(Signal::SIGINT).exits(130);
    let vast = find(&lab, &["/gcc-runtime-", "/vast"]);
    fs::remove_file(&vast).unwrap();
    lab.flags("pass");
    let built = || {
        let mut report = lab.exec(&["verify", "hello", "--json"]).exits(0).json();
        report["results"][0]["built"].take()
    };
    assert_eq!(built(), json!(["hello@1.0"]));

    // Now it is the comparison of a prefix with its record that is cut short.
    let before = record(&lab, "gcc-runtime");
    File::create(&vast).unwrap().set_len(1 << 40).unwrap();
    digesting(&lab, &[]).stop(Signal::SIGINT).exits(130);
    assert_eq!(record(&lab, "gcc-runtime"), before);
    fs::remove_file(&vast).unwrap();
    assert_eq!(built(), json!([]));
}

#[test]
fn an_interrupt_still_records_a_small_dependency() {
    let lab = lab("stall");
    let running = lab.start(&["verify", "hello"]);
    find(&lab, &["/build/stalled"]);
    running.stop(Signal::SIGINT).exits(130);
    assert_eq!(record(&lab, "compiler-wrapper")["state"], "built");
}
