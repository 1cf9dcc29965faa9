//! The GitHub Copilot CLI: finding it, its command line, and its memory between turns.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::command::find_program;
use super::{Env, Error, HOME_IN_CONTAINER, Turn, Usage, set};
use crate::config::AgentSettings;
use crate::files::paths::resolve_or_keep;
use crate::files::{self, At, untrusted};
use crate::runner::broker::Broker;
use crate::runner::{Access, Backend, Job, Mount};

const PROGRAM_IN_IMAGE: &str = "/usr/local/bin/copilot";
const FLAGS: [&str; 7] = [
    "--output-format=json",
    "--no-ask-user",
    "--no-auto-update",
    "--no-custom-instructions",
    "--no-remote-export",
    "--disable-builtin-mcps",
    "--disable-client-telemetry",
];
/// The tools that Copilot gets: no sub-agents, and no skills that a repository could bring.
const TOOLS: &str = "bash,read_bash,stop_bash,view,create,edit,apply_patch,grep,rg,glob";
const HOST_VARIABLES: [&str; 2] = ["GH_HOST", "COPILOT_GH_HOST"];
/// The only part of Copilot's home that is kept: hooks left elsewhere in it would run next time.
const SESSIONS: &str = "session-state";
const HOME_ON_HOST: &str = "copilot-home";
const USAGE_FILE: &str = "copilot-usage.json";
const MAX_USAGE_FILE: u64 = 1 << 20;
/// The file with what had been spent when Copilot last started the conversation from nothing.
const UNCOUNTED: &str = "uncounted.json";

pub(super) struct Copilot {
    settings: AgentSettings,
    backend: Backend,
    /// The host's Copilot. Without one, the image's is used.
    program: Option<PathBuf>,
    /// Those of [`HOST_VARIABLES`] that are set.
    github_host: Vec<(String, String)>,
}

impl Copilot {
    pub fn find(settings: &AgentSettings, backend: Backend, variable: Env) -> Result<Self, Error> {
        let program = match variable("COPILOT_CLI_PATH") {
            Some(program) => Some(find_program(&program, variable).ok_or(Error::NotAProgram {
                setting: "COPILOT_CLI_PATH",
                program,
            })?),
            None if backend.uses_images() => None,
            None => Some(find_program("copilot", variable).ok_or(Error::MissingCopilot)?),
        };
        match &program {
            Some(path) if is_snap(path) => return Err(Error::Snap(path.clone())),
            Some(path) if backend.uses_images() && needs_node(path) => {
                return Err(Error::NeedsNode(path.clone()));
            }
            _ => {}
        }
        Ok(Self {
            settings: settings.clone(),
            backend,
            program,
            github_host: (HOST_VARIABLES.into_iter())
                .filter_map(|name| Some((name.into(), variable(name)?)))
                .collect(),
        })
    }

    pub fn prepare(&self, job: &mut Job, turn: &Turn<'_>, broker: &Broker) -> Result<(), Error> {
        job.argv = self.argv(job, turn);
        job.env.extend(self.github_host.clone());
        // The host backend would inherit it, and it runs a repository's hooks.
        set(job, "COPILOT_ALLOW_ALL", false);
        self.mount_home(job, turn)?;
        if let Some(program) = self.program.as_ref().filter(|_| self.backend.uses_images()) {
            let mount = Mount::path(resolve_or_keep(program), PROGRAM_IN_IMAGE, Access::ReadOnly);
            job.mounts.push(mount);
            // It unpacks itself there, and the image's cache is read-only and for another version.
            set(job, "COPILOT_PKG_CACHE_HOME", "/tmp/copilot");
        }
        if let Some((url, pass)) = broker.model() {
            let (chosen, server) = (self.settings.wire_api, self.settings.base_url.as_ref());
            let wire_api = server.map_or(chosen, |url| chosen.at(url)).name();
            set(job, "COPILOT_OFFLINE", true);
            set(job, "COPILOT_PROVIDER_BASE_URL", url);
            set(job, "COPILOT_PROVIDER_WIRE_API", wire_api);
            job.secrets.insert("COPILOT_PROVIDER_API_KEY".into(), pass);
        }
        Ok(())
    }

    fn argv(&self, job: &Job, turn: &Turn<'_>) -> Vec<String> {
        let settings = &self.settings;
        let program = match &self.program {
            Some(program) if !self.backend.uses_images() => program.display().to_string(),
            _ => PROGRAM_IN_IMAGE.into(),
        };
        let usage_file = turn.state.path_in(self.backend).join(USAGE_FILE);
        let online = settings.allow_all_urls || !settings.allow_hosts.is_empty();
        let web = if online { ",web_fetch" } else { "" };
        let mut argv = vec![
            program,
            format!("--session-id={}", turn.conversation),
            format!("--usage-output-file={}", usage_file.display()),
            format!("--available-tools={TOOLS}{web}"),
        ];
        argv.extend(FLAGS.map(String::from));
        argv.extend(settings.model.iter().map(|name| format!("--model={name}")));

        if settings.allow_tools.is_empty() {
            argv.push("--allow-all-tools".into());
        }
        let allowed = settings.allow_tools.iter().map(|rule| ("allow", rule));
        let denied = settings.deny_tools.iter().map(|rule| ("deny", rule));
        for (verb, rule) in allowed.chain(denied) {
            argv.push(format!("--{verb}-tool={}", working_rule(rule)));
        }

        // In a container, the mounts and the broker are the limits.
        let contained = self.backend.isolates();
        if contained || settings.allow_all_paths {
            argv.push("--allow-all-paths".into());
        } else {
            let mounts = job.mounts.iter().filter(|mount| !mount.source.is_cover());
            let dirs = mounts.map(Mount::host_path);
            let dirs = dirs.filter(|path| path.is_dir());
            argv.extend(dirs.map(|path| format!("--add-dir={}", path.display())));
        }
        if contained || settings.allow_all_urls {
            argv.push("--allow-all-urls".into());
        } else {
            let hosts = settings.allow_hosts.iter();
            argv.extend(hosts.map(|host| format!("--allow-url=https://{host}")));
        }
        argv
    }

    /// Gives Copilot an empty home, except for the conversations.
    fn mount_home(&self, job: &mut Job, turn: &Turn<'_>) -> Result<(), Error> {
        let sessions = turn.memory.join(SESSIONS);
        files::create_dir(&sessions)?;
        let events = Path::new(&turn.conversation.to_string()).join("events.jsonl");
        if !matches!(untrusted::open(&sessions, events), Ok(Some(_))) {
            files::save(&turn.memory.join(UNCOUNTED), turn.spent)?;
        }
        let home = if self.backend.isolates() {
            PathBuf::from(HOME_IN_CONTAINER)
        } else {
            let home = turn.private.join(HOME_ON_HOST);
            files::fresh_dir(&home)?;
            symlink(&sessions, home.join(SESSIONS)).at("link", &sessions)?;
            home
        };
        set(job, "COPILOT_HOME", home.display());
        let mount = Mount::path(sessions, home.join(SESSIONS), Access::ReadWrite);
        job.mounts.push(mount);
        Ok(())
    }

    pub fn clean_up(turn: &Turn<'_>) -> Result<(), Error> {
        Ok(files::remove(&turn.private.join(HOME_ON_HOST))?)
    }

    /// This turn's share of Copilot's running total. It is unknown if Copilot wrote none.
    pub fn usage(turn: &Turn<'_>) -> Usage {
        let state = turn.state.host_path();
        let file = untrusted::read(&state, USAGE_FILE, MAX_USAGE_FILE);
        let Some(total) = file.ok().flatten().and_then(|f| Usage::of_copilot(&f)) else {
            return Usage::default();
        };
        let uncounted = files::load(&turn.memory.join(UNCOUNTED)).ok().flatten();
        total.since(&turn.spent.since(&uncounted.unwrap_or_default()))
    }
}

/// Rewrites `shell(rm*)`, which Copilot accepts and matches nothing with, as `shell(rm:*)`.
fn working_rule(rule: &str) -> String {
    let stem = rule
        .strip_prefix("shell(")
        .and_then(|r| r.strip_suffix("*)"));
    match stem.map(|stem| stem.trim_end_matches([':', ' '])) {
        Some("") => "shell".into(),
        Some(stem) => format!("shell({stem}:*)"),
        None => rule.into(),
    }
}

/// Whether a program is a Snap, whose command is a link to the `snap` launcher.
fn is_snap(program: &Path) -> bool {
    let real = resolve_or_keep(program);
    real.ends_with("snap") || real.starts_with("/snap") || real.starts_with("/var/lib/snapd")
}

fn needs_node(program: &Path) -> bool {
    let mut start = Vec::new();
    let read = File::open(program).and_then(|file| file.take(128).read_to_end(&mut start));
    let start = String::from_utf8_lossy(&start);
    let first = start.lines().next().unwrap_or_default();
    read.is_ok() && first.starts_with("#!") && first.trim_end().ends_with("node")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcard_rules_take_the_form_that_copilot_matches() {
        for (written, working) in [
            ("shell(rm*)", "shell(rm:*)"),
            ("shell(git push *)", "shell(git push:*)"),
            ("shell(rm:*)", "shell(rm:*)"),
            ("shell(*)", "shell"),
            ("shell(git push)", "shell(git push)"),
            ("url(https://*)", "url(https://*)"),
        ] {
            assert_eq!(working_rule(written), working);
        }
    }
}
