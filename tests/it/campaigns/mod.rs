//! Campaigns, on the host backend, with a stand-in for Spack that has many packages.

use std::fmt::Write;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use crate::lab::{Finished, Lab, stdout_of};

mod limits;
mod pull_requests;
mod rounds;

const RECIPES: &str = "packages/spack_repo/builtin/packages";

/// A lab whose recipes are a git clone. Each has version 1.0, and the maintainer `me`.
pub struct Maintainer {
    pub lab: Lab,
}

impl Maintainer {
    /// Each package comes with more lines for its class.
    pub fn of(packages: &[(&str, &str)]) -> Self {
        let mut lab = Lab::replayed_on_host("pass");
        lab.point("XDG_CACHE_HOME", "cache");
        lab.write_program("spack/bin/spack", include_str!("../stand_in/toy_spack.py"));
        lab.env
            .insert("GIT_CONFIG_GLOBAL".into(), "/dev/null".into());
        for (name, lines) in packages {
            let class: String = name
                .split('-')
                .map(|it| it[..1].to_uppercase() + &it[1..])
                .collect();
            let base = if name.starts_with("py-") {
                "PythonPackage"
            } else {
                "Package"
            };
            let mut text = format!(
                "from spack.package import *\n\n\nclass {class}({base}):\n    \"\"\"A toy.\"\"\"\n\n    \
                 url = \"https://example.invalid/{name}-1.0.tar.gz\"\n\n    maintainers(\"me\")\n\n    \
                 version(\"1.0\", sha256=\"{}\")\n\n",
                "ab".repeat(32)
            );
            for line in lines.lines() {
                writeln!(text, "    {line}").unwrap();
            }
            let file = format!("{RECIPES}/{}/package.py", name.replace('-', "_"));
            lab.write(file, &format!("{}\n", text.trim_end()));
        }
        let this = Self { lab };
        for line in [
            "init --initial-branch=develop",
            "add .",
            "commit --message=first",
        ] {
            this.git(line);
        }
        this
    }

    /// Puts a release on the package's server. It is a Python project if it `needs` anything.
    pub fn publish(&self, name: &str, version: &str, needs: &[&str]) {
        let (dir, top) = (
            format!("spack/releases/{name}"),
            format!("{name}-{version}"),
        );
        self.lab.write(format!("{dir}/{top}/README"), &top);
        if !needs.is_empty() {
            let project = name.trim_start_matches("py-");
            let text = format!(
                "[project]\nname = \"{project}\"\nversion = \"{version}\"\ndependencies = {needs:?}\n"
            );
            self.lab.write(format!("{dir}/{top}/pyproject.toml"), &text);
        }
        let mut tar = Command::new("tar");
        tar.args(["-czf", &format!("{top}.tar.gz"), "--remove-files", &top]);
        stdout_of(tar.current_dir(self.lab.path(dir)));
    }

    #[track_caller]
    pub fn git(&self, line: &str) -> String {
        let mut git = Command::new("git");
        git.current_dir(self.lab.path("packages"))
            .env("GIT_CONFIG_GLOBAL", "/dev/null");
        git.args(["-c", "user.name=me", "-c", "user.email=me@example.invalid"]);
        stdout_of(git.args(line.split(' '))).trim().to_owned()
    }

    pub fn exec(&self, line: &str) -> Finished {
        self.lab.exec(&line.split(' ').collect::<Vec<_>>())
    }

    /// The campaigns' branches, without their common start.
    pub fn branches(&self) -> String {
        let names = self.git("for-each-ref --format=%(refname:lstrip=3) refs/heads/spack-agent");
        names.replace('\n', " ")
    }

    fn in_store(&self, name: &str) -> PathBuf {
        let volumes = format!(
            "cache/spack-agent/{}volumes",
            self.lab.env["SPACK_AGENT_VOLUME_PREFIX"]
        );
        let volumes = self.lab.path(volumes);
        volumes.join(self.lab.volume("store-gcc")).join(name)
    }

    /// Every build that has begun, sorted.
    pub fn builds(&self) -> String {
        let text = fs::read_to_string(self.in_store("builds")).unwrap_or_default();
        let mut lines: Vec<_> = text.lines().collect();
        lines.sort_unstable();
        lines.join(" ")
    }

    fn let_the_builds_go(&self) {
        fs::write(self.in_store("go"), "").unwrap();
    }
}

/// `a verified, b failed`.
pub fn states(summary: &Value) -> String {
    let word = |it: &Value, key: &str| it[key].as_str().unwrap().to_owned();
    let results = summary["results"].as_array().unwrap().iter();
    let states = results.map(|it| format!("{} {}", word(it, "package"), word(it, "state")));
    states.collect::<Vec<_>>().join(", ")
}
