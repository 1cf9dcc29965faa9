//! `explain`, on logs as they arrive in bug reports.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use flate2::write::GzEncoder;
use nix::sys::signal::Signal;
use nix::sys::stat::Mode;
use serde_json::Value;

use crate::lab::{FIXTURES, Lab};

fn recorded(name: &str) -> String {
    format!("{FIXTURES}/failure-logs/{name}")
}

#[test]
fn the_package_that_failed_is_named_with_its_cause() {
    let lab = Lab::replayed("pass");
    let logs = ["install.log", "stage.log"].map(|log| recorded(&format!("in-dependency/{log}")));
    let explained = lab
        .exec(&["explain", "--json", &logs[0], &logs[1]])
        .exits(0)
        .json();
    assert_eq!(explained["category"], "compile");
    assert_eq!(explained["package"], "sl-compile-gcc");
    assert!(
        explained["cause"]
            .to_string()
            .contains("'count' undeclared")
    );
    assert!(explained["signature"].is_string() && explained["hint"].is_string());
    let shown = lab.exec(&["explain", "--excerpt", &logs[1]]).exits(0);
    shown
        .says("compile: hello.c:2:32")
        .says("stage.log:8")
        .says("make: ***");
}

#[test]
fn a_pasted_or_packed_log_has_the_same_diagnosis() {
    let lab = Lab::replayed("pass");
    let clean = recorded("link/install.log");
    let dress = |line| format!("2026-03-04T05:06:07.1234567Z \x1b[1;31m{line}\x1b[0m\r\n");
    let pasted: String = fs::read_to_string(&clean)
        .unwrap()
        .lines()
        .map(dress)
        .collect();
    let mut packed = GzEncoder::new(File::create(lab.path("log")).unwrap(), <_>::default());
    packed.write_all(pasted.as_bytes()).unwrap();
    packed.finish().unwrap();

    let gist = |input: &Path| {
        let mut command = lab.command(&["explain", "--json", "-"]);
        let output = command.stdin(File::open(input).unwrap()).output().unwrap();
        let all: Value = serde_json::from_slice(&output.stdout).unwrap();
        ["category", "cause", "package", "signature"].map(|key| all[key].clone())
    };
    assert_eq!(gist(Path::new(&clean))[0], "link");
    assert_eq!(gist(&lab.path("log")), gist(Path::new(&clean)));
}

#[test]
fn only_a_log_that_cannot_be_read_is_an_error() {
    let lab = Lab::replayed("pass");
    lab.write("empty.log", "");
    lab.exec(&["explain", "empty.log"]).exits(0).says("unknown");
    lab.exec(&["explain", "absent.log"])
        .exits(1)
        .says("cannot read absent.log");
    lab.exec(&["explain", "source"])
        .exits(1)
        .says("cannot read source");
}

#[test]
fn an_interrupt_ends_the_wait_for_a_log_that_never_ends() {
    let lab = Lab::replayed("pass");
    nix::unistd::mkfifo(&lab.path("pipe"), Mode::S_IRWXU).unwrap();
    let running = lab.start(&["explain", "pipe"]);
    // This returns once the program has opened the other end.
    let _writer = File::options().write(true).open(lab.path("pipe")).unwrap();
    running.stop(Signal::SIGINT).exits(130).says("interrupted");
}
