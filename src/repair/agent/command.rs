//! Any other agent CLI: the user's own command line, with the prompt on standard input.

use std::path::{Path, PathBuf};

use super::{Env, Error, set};
use crate::config::AgentSettings;
use crate::files::paths::resolve_or_keep;
use crate::runner::broker::Broker;
use crate::runner::{Access, Backend, Job, Mount};

const PROGRAMS_IN_CONTAINER: &str = "/agent/bin";
/// Runs the image's own program of that path if it has one, since a host's `/bin/sh` or
/// `/usr/bin/python3` would not work with the image's libraries.
const PREFER_THE_IMAGE: &str = include_str!("prefer_image.sh");

pub(super) struct Command {
    argv: Vec<String>,
    model: Option<String>,
    /// Brings the host's program into a container.
    mount: Option<Mount>,
}

impl Command {
    pub fn find(settings: &AgentSettings, backend: Backend, variable: Env) -> Result<Self, Error> {
        let mut argv = settings.command.clone();
        let first = argv.first().cloned().unwrap_or_default();
        let named = Path::new(&first);
        let on_host = || {
            find_program(&first, variable).ok_or_else(|| Error::NotAProgram {
                setting: "agent.command",
                program: first.clone(),
            })
        };
        let mut mount = None;
        if !backend.isolates() {
            argv.splice(..argv.len().min(1), [on_host()?.display().to_string()]);
        } else if named.is_absolute() && named.exists() {
            let name = named.file_name().unwrap_or_default();
            let target = Path::new(PROGRAMS_IN_CONTAINER).join(name);
            let mounted = target.display().to_string();
            argv.splice(
                ..0,
                ["sh".into(), "-c".into(), PREFER_THE_IMAGE.into(), mounted],
            );
            mount = Some(Mount::path(
                resolve_or_keep(&on_host()?),
                target,
                Access::ReadOnly,
            ));
        }
        Ok(Self {
            argv,
            model: settings.model.clone(),
            mount,
        })
    }

    pub fn prepare(&self, job: &mut Job, broker: &Broker) {
        job.argv.clone_from(&self.argv);
        job.mounts.extend(self.mount.clone());
        if let Some(model) = &self.model {
            set(job, "OPENAI_MODEL", model);
        }
        if let Some((url, pass)) = broker.model() {
            // Some CLIs take an endpoint only as an argument, and no shell expands these.
            for argument in &mut job.argv {
                *argument = argument.replace("{base_url}", &url);
            }
            set(job, "OPENAI_BASE_URL", url);
            job.secrets.insert("OPENAI_API_KEY".into(), pass);
        }
    }
}

/// An executable file, given by its path or found on `PATH`.
pub(super) fn find_program(name: &str, variable: Env) -> Option<PathBuf> {
    let here = std::env::current_dir().unwrap_or_default();
    let found = which::which_in(name, variable("PATH"), here).ok()?;
    std::path::absolute(found).ok()
}
