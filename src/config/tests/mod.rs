//! Loads real files from a small project on disk.

mod forms;
mod init;
mod mistakes;
pub mod properties;
mod recipes;

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::Duration;

use miette::Diagnostic;
use serde_json::json;
use tempfile::TempDir;

use super::*;
use crate::files;
use crate::files::samples::rows;
use crate::runner::Backend;

const BUILTIN: &str = "spack-packages/repos/spack_repo/builtin";
const MINIMAL: &str = r#"[workspace]
source_repository = "foo"
writable_repository = "spack-packages"
[goal]
spec = "py-foo@1"
"#;

struct Project {
    root: PathBuf,
    _dir: TempDir,
}

impl Project {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().canonicalize().unwrap().join("a, b: \"é\"");
        let project = Self { root, _dir: dir };
        project.write("foo/main.c", "");
        project.write("spack/bin/spack", "");
        fs::set_permissions(
            project.root.join("spack/bin/spack"),
            Permissions::from_mode(0o755),
        )
        .unwrap();
        project.repository(BUILTIN, "zlib");
        project
    }

    fn write(&self, path: &str, bytes: impl AsRef<[u8]>) {
        files::write(&self.root.join(path), bytes).unwrap();
    }

    fn repository(&self, root: &str, package: &str) {
        self.write(&format!("{root}/repo.yaml"), "repo:\n  api: v2.2\n");
        self.write(&format!("{root}/packages/{package}/package.py"), "");
    }

    fn file(&self) -> PathBuf {
        self.root.join("spack-agent.toml")
    }

    fn load(&self, bytes: impl AsRef<[u8]>) -> Result<Config, Error> {
        fs::write(self.file(), bytes).unwrap();
        Config::load(&self.file())
    }

    /// Loads the minimal file with lines such as `runner.cpus = 2` added or replaced.
    fn with(&self, lines: &str) -> Result<Config, Error> {
        let required = [
            ("workspace.source_repository", "foo"),
            ("workspace.writable_repository", "spack-packages"),
            ("goal.spec", "py-foo@1"),
        ];
        let rest = required
            .iter()
            .filter(|(key, _)| !lines.contains(key))
            .map(|(key, value)| format!("{key} = {value:?}"));
        self.load(format!("{lines}\n{}", rest.collect::<Vec<_>>().join("\n")))
    }

    /// An error and its hint, with the project's directory left out.
    fn shown<T: std::fmt::Debug>(&self, result: Result<T, Error>) -> String {
        let error = result.unwrap_err();
        let hint = error
            .help()
            .map(|hint| hint.to_string())
            .unwrap_or_default();
        format!("{error}\nhint: {hint}").replace(&format!("{}/", self.root.display()), "")
    }

    /// Sets the field that a row of `FIELDS` gives.
    fn apply(&self, result: &str, config: &mut serde_json::Value) {
        let root = json!(self.root).to_string();
        let (field, value) = result.split_once(' ').unwrap();
        let value = value.replace("\"ROOT", &root[..root.len() - 1]);
        *config.pointer_mut(field).unwrap() = value.parse().unwrap();
    }

    #[track_caller]
    fn refuses(&self, lines: &str, expected: &str) {
        let shown = self.shown(self.with(lines));
        assert!(shown.contains(expected), "{lines}\n{shown}");
    }

    /// Checks a table of `lines -> part of the error`.
    #[track_caller]
    fn refuses_each(&self, table: &str) {
        for (lines, expected) in rows(table) {
            self.refuses(&lines, expected);
        }
    }
}

#[test]
fn three_keys_are_enough() {
    let project = Project::new();
    let at = |path: &str| project.root.join(path);
    let dir = at(BUILTIN).join("packages/py_foo");
    let expected = json!({
        "file": at("spack-agent.toml"),
        "state_dir": at(".spack-agent"),
        "workspace": {
            "source": at("foo"), "packages": at("spack-packages"),
            "repository": {
                "root": at(BUILTIN), "namespace": "builtin", "api": "v2", "subdirectory": "packages"
            },
            "recipe": dir.join("package.py"), "host_spack": null
        },
        "goal": {
            "spec": "py-foo@1", "context": "", "url": null, "build_local_source": false,
            "expect_files": [], "expect_commands": [], "test": false
        },
        "agent": {
            "kind": "copilot", "model": null, "timeout_seconds": 900.0,
            "writable_folders": [dir], "allow_weakening": false, "allow_tools": [],
            "deny_tools": [], "allow_all_paths": false, "allow_all_urls": false, "base_url": null,
            "api_key_env": null, "allow_hosts": [], "command": [], "wire_api": "auto",
            "max_requests": 200, "profile": null
        },
        "runner": {
            "backend": "podman", "toolchains": ["gcc"], "heartbeat_seconds": 10.0,
            "max_iterations": 5, "solve_timeout_seconds": 900.0,
            "limits": {"cpus": null, "memory": null}, "network": "default",
            "gpus": "none",
            "download_volume": "spack-agent-downloads", "spack_ref": null, "spack_checkout": null,
            "packages_checkout": null, "spack_config": null, "base_image": null,
            "build_cache": null, "build_cache_key": null, "signing_key": null,
            "system_packages": [], "externals": [], "mounts": []
        }
    });
    assert_eq!(json!(project.load(MINIMAL).unwrap()), expected);
}

/// A line of the file, the field that it sets, and that field as JSON.
const FIELDS: &str = r#"
goal.context = " a\r\nb "                    -> /goal/context "a\nb"
goal.url = 'ftp://a.test/f.tgz'              -> /goal/url "ftp://a.test/f.tgz"
goal.build_local_source = true               -> /goal/build_local_source true
goal.expect_files = ['./bin//a']             -> /goal/expect_files ["bin/a"]
goal.expect_commands = ['a | b']             -> /goal/expect_commands ["a | b"]
goal.test = true                             -> /goal/test true
agent.kind = 'rules'                         -> /agent/kind "rules"
agent.profile = 'research'                   -> /agent/profile "research"
agent.model = 'm'                            -> /agent/model "m"
agent.agent_timeout_seconds = 3              -> /agent/timeout_seconds 3.0
agent.allow_weakening = true                 -> /agent/allow_weakening true
agent.allow_tools = ['write']                -> /agent/allow_tools ["write"]
agent.deny_tools = ['write']                 -> /agent/deny_tools ["write"]
agent.allow_all_paths = true                 -> /agent/allow_all_paths true
agent.allow_all_urls = true                  -> /agent/allow_all_urls true
agent.allow_hosts = ['*.A.test:81']          -> /agent/allow_hosts ["*.a.test:81"]
agent.wire_api = 'responses'                 -> /agent/wire_api "responses"
agent.max_requests = 7                       -> /agent/max_requests 7
runner.toolchain = ['clang', 'gcc']          -> /runner/toolchains ["clang", "gcc"]
runner.poll_seconds = 0.5                    -> /runner/heartbeat_seconds 0.5
runner.solve_timeout_seconds = 30            -> /runner/solve_timeout_seconds 30.0
runner.max_iterations = 1                    -> /runner/max_iterations 1
runner.cpus = 1.5                            -> /runner/limits/cpus 1.5
runner.memory = '1g'                         -> /runner/limits/memory 1073741824
runner.gpus = 'all'                          -> /runner/gpus "all"
runner.network = 'Lab-1'                     -> /runner/network "Lab-1"
runner.download_volume = 'v'                 -> /runner/download_volume "v"
runner.system_packages = 'bc, g++-12'        -> /runner/system_packages ["bc","g++-12"]
runner.externals = 'openmpi, OpenBLAS'       -> /runner/externals ["openblas","openmpi"]
runner.mounts = './foo/'                     -> /runner/mounts ["ROOT/foo"]
runner.base_image = 'a/b:1'                  -> /runner/base_image "a/b:1"
runner.spack_ref = 'v1.1.0'                  -> /runner/spack_ref "v1.1.0"
runner.spack_checkout = 'foo/../spack'       -> /runner/spack_checkout "ROOT/spack"
runner.packages_checkout = 'spack-packages/' -> /runner/packages_checkout "ROOT/spack-packages"
runner.spack_config = 'foo'                  -> /runner/spack_config "ROOT/foo"
"#;

#[test]
fn each_key_sets_its_own_field_and_no_other() {
    let project = Project::new();
    let baseline = json!(project.with("").unwrap());
    for (line, result) in rows(FIELDS) {
        let mut expected = baseline.clone();
        project.apply(result, &mut expected);
        assert_eq!(json!(project.with(&line).unwrap()), expected, "{line}");
    }
}

#[test]
fn a_host_spack_chooses_the_host_backend_unless_told_otherwise() {
    let project = Project::new();
    let line = "workspace.host_spack_executable = 'spack/bin/spack'";
    let config = project.with(line).unwrap();
    assert_eq!(config.runner.backend, Backend::Host);
    assert_eq!(
        config.workspace.host_spack,
        Some(project.root.join("spack/bin/spack"))
    );
    let config = project
        .with(&format!("{line}\nrunner.backend = 'podman'"))
        .unwrap();
    assert_eq!(
        (config.runner.backend, config.workspace.host_spack),
        (Backend::Podman, None)
    );
}

#[test]
fn a_command_beside_the_file_is_found_and_others_are_left_to_the_container() {
    let project = Project::new();
    project.write("my agent", "");
    let command = |list: &str| {
        let lines = format!("agent.kind = 'command'\nagent.command = {list}");
        project.with(&lines).unwrap().agent.command
    };
    let local = project.root.join("my agent");
    assert_eq!(
        command("['./my agent', '', ' -x']"),
        [local.to_str().unwrap(), "", " -x"]
    );
    assert_eq!(command("['my agent']"), ["my agent"]);
    assert_eq!(command("['/opt/in-image/agent']"), ["/opt/in-image/agent"]);
}

#[test]
fn the_state_directory_is_the_same_by_any_route_and_for_a_broken_file() {
    let project = Project::new();
    let expected = project.root.join(".spack-agent");
    assert_eq!(
        state_dir(&project.root.join("foo/../spack-agent.toml")),
        expected
    );
    project.load(MINIMAL).unwrap();
    let link = project.root.join("foo/link.toml");
    symlink(project.file(), &link).unwrap();
    assert_eq!(Config::load(&link).unwrap().state_dir, expected);
    project.load("[").unwrap_err();
    assert_eq!(state_dir(&link), expected);
}

#[test]
fn a_tilde_is_a_home_directory() {
    let home = std::env::home_dir().unwrap();
    assert_eq!(paths::expand_home("~//a"), Some(home.join("a")));
    assert_eq!(paths::expand_home("a/~"), Some("a/~".into()));
    assert_eq!(paths::expand_home("~no such user/a"), None);
}

#[test]
fn only_a_command_that_names_copilot_as_a_program_needs_its_image() {
    for (command, expected) in [
        (&["copilot", "--yes"][..], true),
        (&["env", "A=1", "/usr/local/bin/copilot"][..], true),
        (&["sh", "-c", "exec copilot --yes"][..], true),
        (&["/opt/wrapper", "copilot"][..], true),
        (&["/opt/my-agent", "--provider", "copilot"][..], false),
        (&["sh", "-c", "echo no copilot"][..], false),
    ] {
        let settings = AgentSettings {
            kind: AgentKind::Command,
            command: command.iter().copied().map(String::from).collect(),
            ..AgentSettings::rules()
        };
        assert_eq!(settings.runs_copilot(), expected, "{command:?}");
    }
}
