//! Starting the program, waiting for it, and asserting on how it ended.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

/// Only ends a test that hangs. It is long because a first test waits for the images.
const PATIENCE: Duration = Duration::from_mins(20);

pub struct Running {
    child: Child,
    stdout: File,
    stderr: File,
}

impl Running {
    pub fn start(mut command: Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile().unwrap());
        command.stdin(Stdio::null());
        command.stdout(stdout.try_clone().unwrap());
        command.stderr(stderr.try_clone().unwrap());
        Self {
            child: command.spawn().unwrap(),
            stdout,
            stderr,
        }
    }

    pub fn pid(&self) -> i32 {
        self.child.id().cast_signed()
    }

    /// Its standard output so far.
    pub fn printed(&self) -> String {
        read(&self.stdout)
    }

    pub fn has_said(&self, text: &str) -> bool {
        read(&self.stderr).contains(text)
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Sends SIGKILL, unless it has ended already.
    pub fn kill(mut self) -> Finished {
        self.child.kill().unwrap();
        self.finish()
    }

    /// Sends a signal, and waits for the end.
    pub fn stop(self, signal: Signal) -> Finished {
        kill(Pid::from_raw(self.pid()), signal).unwrap();
        self.finish()
    }

    pub fn finish(mut self) -> Finished {
        let mut status = None;
        wait_until("the end of spack-agent", || {
            status = self.child.try_wait().unwrap();
            status.is_some()
        });
        Finished {
            code: status.and_then(|status| status.code()),
            stdout: read(&self.stdout),
            stderr: read(&self.stderr),
        }
    }
}

/// Leaves the position alone, which the child shares.
fn read(file: &File) -> String {
    let mut bytes = vec![0; usize::try_from(file.metadata().unwrap().len()).unwrap()];
    file.read_exact_at(&mut bytes, 0).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub struct Finished {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    pub fn was_killed(&self) -> bool {
        self.code.is_none()
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}\n{}", self.stderr, self.stdout);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let is_said = self.stderr.contains(text) || self.stdout.contains(text);
        assert!(is_said, "no {text:?} in:\n{}\n{}", self.stderr, self.stdout);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("not JSON: {}", self.stdout))
    }

    /// Each attempt's outcome.
    #[track_caller]
    pub fn outcomes(self, expected: &[&str]) -> Self {
        let status = self.json();
        let attempts = status["attempts"].as_array().unwrap().iter();
        let outcomes: Vec<_> = attempts.map(|it| it["outcome"].as_str().unwrap()).collect();
        assert_eq!(outcomes, expected, "{}\n{}", self.stderr, self.stdout);
        self
    }

    /// The last attempt, with its first toolchain.
    #[track_caller]
    pub fn last(&self) -> Value {
        self.json()["attempts"].as_array().unwrap().last().unwrap()["toolchains"][0].clone()
    }

    #[track_caller]
    pub fn verified(self) -> Self {
        let this = self.exits(0);
        assert_eq!(this.json()["state"], "verified");
        this
    }

    /// The goal was not met, and this is how the last attempt failed.
    #[track_caller]
    pub fn fails(self, phase: &str, category: &str, cause: &str) -> Self {
        let this = self.exits(2);
        let last = this.last();
        let found = [&last["failed_stage"], &last["category"]];
        assert_eq!(found, [phase, category], "{}", this.stderr);
        assert!(last["cause"].as_str().unwrap().contains(cause), "{last}");
        this
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut has_happened: impl FnMut() -> bool) {
    let start = Instant::now();
    while !has_happened() {
        let waited = start.elapsed();
        assert!(waited < PATIENCE, "gave up waiting for {what}");
        // Most commands end at once, and some conditions cost a process to look at.
        let [shortest, longest] = [2, 50].map(Duration::from_millis);
        std::thread::sleep((waited / 10).clamp(shortest, longest));
    }
}

#[track_caller]
pub fn stdout_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}: {complaint}");
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
pub fn podman(args: &[&str]) -> String {
    // A listing fails if it meets another test's removal half-way.
    if matches!(args, ["ps" | "images", ..] | ["volume", "ls", ..]) {
        let mut tries = (0..5).map(|_| Command::new("podman").args(args).output().unwrap());
        if let Some(output) = tries.find(|it| it.status.success()) {
            return String::from_utf8(output.stdout).unwrap();
        }
    }
    stdout_of(Command::new("podman").args(args))
}

/// `podman run`, with what a restricted host needs.
#[track_caller]
pub fn podman_run(args: &[&str]) -> String {
    let runtime = which::which("runc").map_or(&[][..], |_| &["--runtime=runc"]);
    let limits = ["--ulimit=nofile=1024:1024", "--ulimit=nproc=4096:4096"];
    podman(
        &[
            runtime,
            &["run", "--rm", "--security-opt=label=disable"],
            &limits,
            args,
        ]
        .concat(),
    )
}
