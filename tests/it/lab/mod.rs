//! The one test context: a project, a recipe repository and a configuration, in a scratch
//! directory.

mod assistant;
mod odd;
mod process;
mod terminal;
mod volumes;
mod warm;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::Value;
use tempfile::TempDir;

pub use process::{Finished, Running, podman, podman_run, stdout_of, wait_until};
pub use terminal::Terminal;

pub const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");
pub const SCRATCH: &str = env!("CARGO_TARGET_TMPDIR");

/// A shell command that prints a passing verdict.
pub const GOOD_VERDICT: &str = r"printf '=== VERDICT ===\nexit_code=0\ngoal_met=yes\n'";

/// The developer's own accounts and preferences, and those of a CI service.
const NOT_INHERITED: [&str; 14] = [
    "CLICOLOR_FORCE",
    "COPILOT_CLI_PATH",
    "COPILOT_GITHUB_TOKEN",
    "GH_ENTERPRISE_TOKEN",
    "GH_TOKEN",
    "GITHUB_ACTIONS",
    "GITHUB_GRAPHQL_URL",
    "GITHUB_STEP_SUMMARY",
    "GITHUB_TOKEN",
    "OPENAI_API_KEY",
    "OPENAI_BASE_URL",
    "OPENAI_MODEL",
    "SPACK_AGENT_GITHUB_TOKEN",
    "SPACK_AGENT_LOG",
];

pub struct Lab {
    dir: TempDir,
    /// Dotted key → value.
    settings: BTreeMap<String, toml::Value>,
    pub env: BTreeMap<String, String>,
    /// Put in front of the program, such as `unshare --net`.
    pub launcher: Vec<String>,
    /// Whether the test has had a `spack-agent` in its own hands, which it may have killed.
    may_have_jobs: AtomicBool,
}

impl Lab {
    /// `hello`, in a repository of its own, with the real Spack. Its dependencies are installed.
    pub fn real() -> Self {
        let lab = Self::with_upstream();
        lab.warm_up();
        lab
    }

    /// As [`Lab::real`], but with no store yet.
    pub fn cold() -> Self {
        let lab = Self::with_upstream();
        let (archive, checksum) = lab.pack();
        lab.edit_recipe("CHECKSUM", &checksum);
        lab.add_to_cache(&archive);
        lab
    }

    fn with_upstream() -> Self {
        for name in ["spack", "spack-packages", "compiler-wrapper"] {
            upstream(name);
        }
        let mut lab = Self::new("lab");
        lab.set("goal.expect_commands", vec!["hello | grep 'hello, world'"]);
        lab
    }

    /// `hello`, with a stand-in for Spack that replays the case which [`Lab::flags`] names.
    pub fn replayed(case: &str) -> Self {
        let mut lab = Self::new("builtin");
        let stand_in = concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/tests/it/stand_in/replayed_spack.py"
        );
        lab.write_program("spack/bin/spack", &fs::read_to_string(stand_in).unwrap());
        // A proof takes Spack's `bin` along, and has no use for the failures.
        for (recordings, into) in [("failure-logs", "spack"), ("replay", "spack/bin")] {
            copy(&Path::new(FIXTURES).join(recordings), &lab.path(into));
        }
        lab.set("runner.spack_checkout", "spack");
        lab.edit_recipe("CHECKSUM", &"ab".repeat(32));
        lab.flags(case);
        lab
    }

    /// As [`Lab::replayed`], on the host backend, for a test whose point is not the container.
    pub fn replayed_on_host(case: &str) -> Self {
        let mut lab = Self::replayed(case);
        lab.on_host(&lab.path("spack/bin/spack"));
        lab
    }

    fn new(namespace: &str) -> Self {
        let dir = tempfile::Builder::new()
            .prefix("lab")
            .tempdir_in(SCRATCH)
            .unwrap();
        let name = dir.path().file_name().unwrap().to_string_lossy();
        let env = [
            ("SPACK_AGENT_OFFLINE", "1".to_owned()),
            ("SPACK_AGENT_VOLUME_PREFIX", format!("test-{name}-")),
            ("XDG_CACHE_HOME", shared_cache().display().to_string()),
        ];
        let mut lab = Self {
            env: env.map(|(name, value)| (name.to_owned(), value)).into(),
            settings: BTreeMap::new(),
            launcher: Vec::new(),
            may_have_jobs: AtomicBool::new(false),
            dir,
        };
        let repository = format!("spack_repo/{namespace}");
        lab.set("workspace.source_repository", "source");
        lab.set("workspace.writable_repository", "packages");
        lab.set("workspace.spack_repository", repository.as_str());
        lab.set("goal.spec", "hello@1.0");
        lab.set("agent.kind", "rules");
        lab.set("runner.network", "none");

        let hello = Path::new(FIXTURES).join("hello");
        copy(&hello.join("source"), lab.root());
        let description = format!("repo:\n  namespace: {namespace}\n  api: v2.0\n");
        lab.write(format!("packages/{repository}/repo.yaml"), &description);
        lab.write(
            lab.recipe(),
            &fs::read_to_string(hello.join("package.py.in")).unwrap(),
        );
        lab.flags("");
        lab
    }

    /// Makes a release archive of the source as it is now, and gives its checksum.
    pub fn pack(&self) -> (PathBuf, String) {
        let archive = self.path("hello-1.0.tar.gz");
        let mut tar = Command::new("tar");
        stdout_of(
            tar.arg("-czf")
                .arg(&archive)
                .arg("source")
                .current_dir(self.root()),
        );
        let checksum = stdout_of(Command::new("sha256sum").arg(&archive));
        (archive, checksum[..64].to_owned())
    }

    /// Has the replayed Spack answer for every package and version, and find their releases.
    pub fn replay_by_name(&self) {
        self.write("spack/by-name", "");
    }

    /// Packs the source with these further files as `NAME-VERSION.tar.gz`, and gives that name.
    pub fn release(&self, name: &str, version: &str, files: &[(&str, &str)]) -> String {
        let top = format!("{name}-{version}");
        for file in ["Makefile", "hello.c"] {
            self.write(
                format!("{top}/{file}"),
                &self.read(format!("source/{file}")),
            );
        }
        for (file, text) in files {
            self.write(format!("{top}/{file}"), text);
        }
        let (archive, mut tar) = (format!("{top}.tar.gz"), Command::new("tar"));
        stdout_of(tar.args(["-czf", &archive, &top]).current_dir(self.root()));
        fs::remove_dir_all(self.path(top)).unwrap();
        archive
    }

    /// The program, in the recipes' checkout, where there is no configuration file.
    pub fn unconfigured(&self, args: &[&str]) -> Running {
        let mut command = self.command(args);
        command.current_dir(self.path("packages"));
        Running::start(command)
    }

    pub fn root(&self) -> &Path {
        self.dir.path()
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.root().join(relative)
    }

    pub fn recipe(&self) -> PathBuf {
        let setting = |key: &str| self.settings[key].as_str().unwrap();
        let checkout = self.path(setting("workspace.writable_repository"));
        let repository = checkout.join(setting("workspace.spack_repository"));
        repository.join("packages/hello/package.py")
    }

    pub fn read(&self, relative: impl AsRef<Path>) -> String {
        let path = self.path(relative);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    pub fn json(&self, relative: &str) -> Value {
        serde_json::from_str(&self.read(relative)).unwrap()
    }

    pub fn write(&self, relative: impl AsRef<Path>, text: &str) {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    pub fn write_program(&self, relative: &str, text: &str) {
        self.write(relative, text);
        fs::set_permissions(self.path(relative), fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// Has the programs look in one of the lab's directories before the rest of `PATH`.
    pub fn put_first_on_path(&mut self, dir: impl AsRef<Path>) {
        let (dir, rest) = (self.path(dir), std::env::var("PATH").unwrap());
        let path = format!("{}:{rest}", dir.display());
        self.env.insert("PATH".into(), path);
    }

    pub fn edit(&self, file: impl AsRef<Path>, old: &str, new: &str) {
        let text = self.read(&file);
        assert!(text.contains(old), "no {old:?} in:\n{text}");
        self.write(file, &text.replacen(old, new, 1));
    }

    pub fn edit_recipe(&self, old: &str, new: &str) {
        self.edit(self.recipe(), old, new);
    }

    /// The recipe's `flags.txt`: compiler flags for the real Spack, or a case for the replayed one.
    pub fn flags(&self, flags: &str) {
        self.write(self.recipe().with_file_name("flags.txt"), flags);
    }

    pub fn set(&mut self, key: &str, value: impl Into<toml::Value>) {
        self.settings.insert(key.to_owned(), value.into());
    }

    pub fn unset(&mut self, key: &str) {
        self.settings.remove(key);
    }

    /// Makes a shell script the agent. It runs in the recipe's directory, with the number of the
    /// attempt in `$STEP`, and may call `script TEXT` to hand in a script.
    pub fn agent(&mut self, commands: &str) {
        let prelude = include_str!("../stand_in/agent.sh");
        self.write_program("agent", &format!("{prelude}\n{commands}\n"));
        self.set("agent.kind", "command");
        self.set("agent.command", vec!["./agent"]);
    }

    /// An agent that plans first, edits nothing, and hands in `script`.
    pub fn agent_with_script(&mut self, script: &str) {
        self.agent(&format!("script {}", shlex::try_quote(script).unwrap()));
        self.set("goal.context", "check that it works");
        self.set("runner.max_iterations", 1);
    }

    /// Moves the lab to the host backend, with `spack` as its Spack.
    pub fn on_host(&mut self, spack: &Path) {
        self.unset("runner.network");
        self.unset("runner.spack_checkout");
        self.set("workspace.host_spack_executable", spack.to_str().unwrap());
    }

    pub fn add_to_cache(&self, archive: &Path) {
        self.exec(&["cache", "add", archive.to_str().unwrap()])
            .exits(0);
    }

    /// The program, as a user in the lab's directory would call it.
    pub fn command(&self, args: &[&str]) -> Command {
        self.may_have_jobs.store(true, Ordering::Relaxed);
        self.configured(args)
    }

    fn configured(&self, args: &[&str]) -> Command {
        let line = |(key, value)| format!("{key} = {value}\n");
        self.write(
            "spack-agent.toml",
            &self.settings.iter().map(line).collect::<String>(),
        );
        self.launch(env!("CARGO_BIN_EXE_spack-agent"), args)
    }

    /// Any program, in the lab's directory and with the lab's environment.
    fn launch(&self, program: &str, args: &[&str]) -> Command {
        let mut words = self.launcher.iter().map(String::as_str).chain([program]);
        let mut command = Command::new(words.next().unwrap());
        command.args(words).args(args).current_dir(self.root());
        for variable in NOT_INHERITED {
            command.env_remove(variable);
        }
        command.envs(&self.env);
        command
    }

    pub fn exec(&self, args: &[&str]) -> Finished {
        Running::start(self.configured(args)).finish()
    }

    pub fn run(&self) -> Finished {
        self.exec(&["run", "--json"])
    }

    pub fn resume(&self) -> Finished {
        self.exec(&["run", "--resume", "--json"])
    }

    pub fn start(&self, args: &[&str]) -> Running {
        Running::start(self.command(args))
    }

    pub fn status(&self) -> Value {
        self.exec(&["status", "--json"]).exits(0).json()
    }

    /// What the agent was told for an attempt.
    pub fn prompt(&self, step: u32) -> String {
        self.read(format!(
            ".spack-agent/work/{step:02}/plan/agent-private/prompt.md"
        ))
    }

    /// Waits until a job of the running session has printed `text`.
    pub fn wait_for_log(&self, step: u32, text: &str) {
        let log = self.path(format!(".spack-agent/step_{step:02}.log"));
        wait_until(text, || {
            fs::read_to_string(&log).is_ok_and(|log| log.contains(text))
        });
    }

    /// The ids of this session's containers, running or not.
    pub fn containers(&self) -> Vec<String> {
        let owner = format!(
            "label=spack-agent.owner={}",
            self.path(".spack-agent").display()
        );
        let ids = podman(&["ps", "--all", "--quiet", "--filter", &owner]);
        ids.lines().map(str::to_owned).collect()
    }

    /// The one installed `hello`.
    pub fn prefix(&self) -> PathBuf {
        let entries = walkdir::WalkDir::new(self.store()).max_depth(2).into_iter();
        let mut found = entries.flatten().map(walkdir::DirEntry::into_path);
        let is_hello = |path: &PathBuf| path.to_string_lossy().contains("/hello-1.0-");
        found.find(is_hello).expect("hello is installed")
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        // Nothing here may panic, since a failed test is unwinding through it.
        let is_at_risk = *self.may_have_jobs.get_mut() || std::thread::panicking();
        if is_at_risk && self.path(".spack-agent/session.json").exists() {
            let _ = self.configured(&["reset"]).output();
        }
        self.remove_volumes();
    }
}

/// Every file below `dir`, with its bytes.
pub fn contents(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let entries = walkdir::WalkDir::new(dir).into_iter().map(Result::unwrap);
    let files = entries.filter(|entry| entry.file_type().is_file());
    files
        .map(|file| (file.path().to_owned(), fs::read(file.path()).unwrap()))
        .collect()
}

pub fn copy(from: &Path, into: &Path) {
    stdout_of(Command::new("cp").arg("-R").args([from, into]));
}

/// Whether this is the quick tier, which has no checkouts and fails at any call of Podman.
fn is_quick() -> bool {
    std::env::var_os("SPACK_AGENT_TEST_QUICK").is_some()
}

pub fn users_cache() -> PathBuf {
    let home = || std::env::home_dir().unwrap().join(".cache");
    let cache = std::env::var_os("XDG_CACHE_HOME").map_or_else(home, PathBuf::from);
    cache.join("spack-agent")
}

fn users_checkouts() -> PathBuf {
    users_cache().join("upstream")
}

pub fn upstream(name: &str) -> PathBuf {
    let path = users_checkouts().join(name);
    assert!(
        path.is_dir(),
        "{} is missing; `scripts/test --all` clones it",
        path.display()
    );
    path
}

/// The tests' own cache, which borrows nothing but the user's checkouts.
fn shared_cache() -> PathBuf {
    let cache = Path::new(SCRATCH).join(if is_quick() { "quick" } else { "cache" });
    let _ = fs::create_dir_all(cache.join("spack-agent"));
    let link = cache.join("spack-agent/upstream");
    if fs::read_link(&link).is_ok_and(|target| target != users_checkouts()) {
        let _ = fs::remove_file(&link);
    }
    // It exists unless this test is the first.
    let _ = symlink(users_checkouts(), link);
    cache
}
