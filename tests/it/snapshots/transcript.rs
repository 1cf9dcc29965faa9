//! A record of commands and their output, with what differs between runs or machines masked.

use std::fmt::Write;
use std::process::Command;

use crate::lab::{Finished, Lab, Running};

/// Each pattern with its replacement, in the order in which they apply.
const MASKS: &[(&str, &str)] = &[
    // Lines that a slow machine prints and a fast one does not.
    (r"(?m)^  .* \.\.\. \d+(\.\d)? (s|min \d+ s)\n", ""),
    (r"(?m)^  \w+: [1-9]\d* of \d+, about .* left\n", ""),
    // Times.
    (r"\b(\d+ min \d+|\d+\.\d) s\b", "[DURATION]"),
    (r#" time="[\d.]+""#, r#" time="[DURATION]""#),
    (r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z", "[TIME]"),
    // Identifiers.
    (r"\d{8}-\d{9}-(verify|prove)-[0-9a-f]{4}", "[RUN]-$1"),
    (r"\d{8}-\d{6}-[0-9a-f]{6}", "[SESSION]"),
    (r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "[UUID]"),
    (r"rule_[0-9a-f]{32}", "[CALL]"),
    (r"\b[0-9a-f]{64}\b", "[DIGEST]"),
    (r"\b[0-9a-f]{40}\b", "[COMMIT]"),
    (r"seal [0-9a-f]{12}( for [0-9a-f]{12})?", "seal [SEAL]"),
    (r"(metadata|index)/[0-9a-f]{12}", "$1/[KEY]"),
    (r"127\.0\.0\.1:\d+", "127.0.0.1:[PORT]"),
    // The machine.
    (
        r#"("(seconds|cpus|free_disk|free_memory|memory|size|bytes|end)\\?": ?)[\d.e-]+"#,
        "$1[NUMBER]",
    ),
    (r"[\d.]+ [KMGT]iB of [\d.]+ [KMGT]iB free", "[MEMORY] free"),
    (r"[\d.]+ [KMGT]iB free", "[DISK] free"),
    (r"\b\d+ CPUs?,", "[CPUS],"),
    (r"(?m)^CPUs +\d+", "CPUs    [NUMBER]"),
];

pub struct Transcript {
    text: String,
    root: String,
    settings: insta::Settings,
}

impl Transcript {
    /// Also gives the lab a cache and settings of its own, and the same screen everywhere.
    pub fn of(lab: &mut Lab) -> Self {
        lab.point("XDG_CACHE_HOME", "cache");
        lab.point("XDG_CONFIG_HOME", "settings");
        for (name, value) in [("COLUMNS", "100"), ("CUDA_VISIBLE_DEVICES", "")] {
            lab.env.insert(name.into(), value.into());
        }
        let mut settings = insta::Settings::new();
        settings.set_snapshot_path("expected");
        settings.set_prepend_module_to_snapshot(false);
        settings.set_omit_expression(true);
        let mut this = Self {
            text: String::new(),
            root: lab.root().display().to_string(),
            settings,
        };
        let version = regex::escape(env!("CARGO_PKG_VERSION"));
        this.mask(&format!(r"\b{version}\b"), "[VERSION]");
        let prefix = &lab.env["SPACK_AGENT_VOLUME_PREFIX"];
        this.mask(&regex::escape(prefix), "[PREFIX]");
        for (pattern, replacement) in MASKS {
            this.mask(pattern, replacement);
        }
        this
    }

    pub fn mask(&mut self, pattern: &str, replacement: &str) {
        self.settings.add_filter(pattern, replacement);
    }

    /// Runs `spack-agent` with `line`, which is split as a shell would split it.
    pub fn agent(&mut self, lab: &Lab, line: &str) -> Finished {
        self.record("spack-agent", line, |args| lab.command(args))
    }

    /// Runs `pkg-assistant` likewise.
    pub fn assistant(&mut self, lab: &Lab, line: &str) -> Finished {
        self.record("pkg-assistant", line, |args| lab.assistant_command(args))
    }

    /// Runs each line with `spack-agent`, first for text and then for JSON.
    pub fn agent_both(&mut self, lab: &Lab, lines: &[&str]) {
        for line in lines {
            self.agent(lab, line);
            self.agent(lab, &format!("--json --quiet {line}"));
        }
    }

    /// Runs each line with `pkg-assistant` likewise.
    pub fn assistant_both(&mut self, lab: &Lab, lines: &[&str]) {
        for line in lines {
            self.assistant(lab, line);
            self.assistant(lab, &format!("--json --quiet {line}"));
        }
    }

    fn record(&mut self, name: &str, line: &str, command: impl Fn(&[&str]) -> Command) -> Finished {
        let words = shlex::split(line).unwrap();
        let args: Vec<_> = words.iter().map(String::as_str).collect();
        let finished = Running::start(command(&args)).finish();
        let mut body = format!("exit code: {}\n", finished.code.unwrap());
        for (stream, text) in [("stderr", &finished.stderr), ("stdout", &finished.stdout)] {
            if !text.is_empty() {
                write!(body, "----- {stream}\n{text}").unwrap();
            }
        }
        self.add(&format!("{name} {line}"), &body);
        finished
    }

    pub fn file(&mut self, lab: &Lab, path: &str) {
        self.add(&format!("the file {path}"), &lab.read(path));
    }

    pub fn add(&mut self, heading: &str, body: &str) {
        let entry = format!("===== {heading}\n{body}\n");
        self.text += &entry.replace(&self.root, "[LAB]");
    }

    /// Compares it with `expected/NAME.snap`.
    pub fn check(self, name: &str) {
        self.settings
            .bind(|| insta::assert_snapshot!(name, self.text));
    }
}
