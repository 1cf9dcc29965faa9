//! Stand-ins for what a large verification and a large campaign store, too large to run in a test.

use std::fs::{self, File};

use serde_json::{Value, json};

use super::MARKUP;
use crate::lab::{FIXTURES, Lab};

pub const TOOLCHAINS: [&str; 2] = ["gcc", "clang"];
pub const ROWS: usize = 1000;

/// Replaces a file in one step, as the programs do.
fn store(lab: &Lab, path: &str, mut value: Value) {
    value["schema_version"] = json!(1);
    lab.write(format!("{path}.new"), &value.to_string());
    fs::rename(lab.path(format!("{path}.new")), lab.path(path)).unwrap();
}

/// Takes a command's lock, so that it counts as running.
fn hold(lab: &Lab, path: &str) -> File {
    lab.write(path, "");
    let file = File::open(lab.path(path)).unwrap();
    file.lock().unwrap();
    file
}

/// A cell as a released program stored it: one that passed, or one that failed with `cause`.
fn cell(spec: &str, toolchain: &str, cause: Option<&str>) -> Value {
    let report = fs::read(format!("{FIXTURES}/formats/v1/report.json")).unwrap();
    let mut report: Value = serde_json::from_slice(&report).unwrap();
    let mut cell = report["results"][usize::from(cause.is_some())].take();
    (cell["spec"], cell["toolchain"]) = (json!(spec), json!(toolchain));
    (cell["cause"], cell["place"]) = (json!(cause), Value::Null);
    cell
}

/// A running verification of 2,000 cells, with long specs.
pub struct Verification<'a> {
    lab: &'a Lab,
    _lock: File,
}

impl<'a> Verification<'a> {
    pub const PATH: &'static str = "verifications/20260101-000000000-verify-0000";
    const DIR: &'static str = "cache/spack-agent/runs/20260101-000000000-verify-0000";

    pub fn spec(row: usize) -> String {
        format!("lib{row}@1.2.3 +shared+static+fortran+mpi~debug build_type=RelWithDebInfo")
    }

    pub fn start(lab: &'a Lab) -> Self {
        let lock = hold(lab, &format!("{}/run.lock", Self::DIR));
        let row = |row| TOOLCHAINS.map(|it| json!({"spec": Self::spec(row), "toolchain": it}));
        let cells: Vec<_> = (0..ROWS).flat_map(row).collect();
        let dependents = json!({Self::spec(1): "lib0"});
        let plan = json!({"toolchains": TOOLCHAINS, "cells": cells, "dependents": dependents});
        store(lab, &format!("{}/plan.json", Self::DIR), plan);
        Self { lab, _lock: lock }
    }

    /// Ends a row's cell with gcc. With a `cause` it has regressed.
    pub fn end(&self, row: usize, cause: Option<&str>) {
        let dir = format!("{}/{:02}-lib{row}-gcc", Self::DIR, 2 * row + 1);
        let (spec, log) = (Self::spec(row), format!("{dir}/logs/build.log"));
        let mut cell = cell(&spec, "gcc", cause);
        cell["log"] = json!(self.lab.path(&log));
        cell["change"] = json!(cause.map_or("same", |_| "regressed"));
        cell["base"] = json!({"spec": spec, "toolchain": "gcc", "outcome": "passed"});
        self.lab.write(log, &format!("the log of row {row}\n"));
        let graph = self.lab.read(format!("{FIXTURES}/replay/spec.json"));
        self.lab.write(format!("{dir}/spec.json"), &graph);
        store(self.lab, &format!("{dir}/cell.json"), json!({"cell": cell}));
    }
}

/// A running campaign of 1,000 packages, of which the first have ended in every way.
pub struct Campaign<'a> {
    lab: &'a Lab,
    _lock: File,
}

impl<'a> Campaign<'a> {
    pub const PATH: &'static str = "campaigns/update-0000";
    const DIR: &'static str = "cache/spack-agent/campaigns/update-0000";

    pub fn start(lab: &'a Lab) -> Self {
        let lock = hold(lab, &format!("{}/campaign.lock", Self::DIR));
        let campaign = Self { lab, _lock: lock };
        lab.write(format!("{}/tokens/lib0", Self::DIR), "500\n");
        let cause = |text| json!({"text": text, "signature": "0123", "category": "compile"});
        campaign.verify(0);
        for (number, failing) in [(1, "gcc"), (2, "clang")] {
            let cell = |it| cell("lib", it, (it == failing).then_some(MARKUP));
            let failed = json!({"cause": cause(MARKUP), "cells": TOOLCHAINS.map(cell)});
            campaign.end(number, "failed", &failed);
        }
        let blocked = json!({"cause": cause("needs lib1"), "blocked_by": ["lib1"]});
        campaign.end(900, "blocked", &blocked);
        campaign.end(3, "running", &json!({}));
        let head = json!({
            "kind": "update", "title": "update --maintainer me", "repository": "/recipes",
            "base": "0123abcd", "toolchains": TOOLCHAINS, "passed_over": 0,
            "started": "2026-01-01T00:00:00Z", "began": "2026-01-01T00:00:00Z",
            "counted_since": "2026-01-01T00:00:00Z",
            "packages": (0..ROWS).map(|it| format!("lib{it}")).collect::<Vec<_>>(),
            "budgets": {"tokens": 9000, "disk": 1 << 30},
        });
        store(lab, &format!("{}/campaign.json", Self::DIR), head);
        campaign
    }

    pub fn file(number: usize, name: &str) -> String {
        format!("{}/packages/lib{number}/{name}", Self::DIR)
    }

    pub fn verify(&self, number: usize) {
        let change =
            json!({"kind": "new-dependency", "written": "depends_on(\"zlib\")", "why": MARKUP});
        let verified = json!({
            "branch": {"name": format!("update/lib{number}"), "commit": "4567cdef"},
            "pull_request": {"url": "javascript:alert(1)"},
            "revision": {"package": "lib", "version": "2.0", "previous": "1.0", "changes": [change],
                         "patches": [], "open_points": [], "prerequisites": []},
        });
        let diff = format!("--- a/package.py\n+++ b/package.py\n@@ -1 +1,2 @@\n+{MARKUP}\n");
        self.lab.write(Self::file(number, "change.diff"), &diff);
        self.end(number, "verified", &verified);
    }

    fn end(&self, number: usize, state: &str, more: &Value) {
        let mut member = json!({
            "package": format!("lib{number}"), "spec": format!("lib{number}@2.0"), "state": state,
            "version": "2.0", "previous": "1.0", "seconds": 1.0, "blocked_by": [],
            "prerequisites": [], "stacked_on": [], "cells": [], "to_review": [],
            "usage": {"requests": 1, "input_tokens": 90, "output_tokens": 10},
        });
        for (key, value) in more.as_object().unwrap() {
            member[key] = value.clone();
        }
        store(self.lab, &Self::file(number, "package.json"), member);
    }
}
