//! The `[agent]` table. No message here repeats a value that could be a key.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use url::{Host, Url};

use super::value::{
    Checked, Text, argument, count, each, existing, line, optional, refuse, seconds,
};
use super::{AgentKind, AgentSettings, Source, WireApi, Workspace, workspace};
use crate::files::paths;
use crate::files::written::forms::{Fault, Keyed};
use crate::runner::{Image, Toolchain};
use crate::text;

const TIMEOUT: Duration = Duration::from_mins(15);
const MAX_REQUESTS: u32 = 200;

/// The table as written.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Table {
    kind: Option<Keyed<AgentKind>>,
    model: Option<Text>,
    agent_timeout_seconds: Option<Keyed<f64>>,
    writable_packages: Vec<Text>,
    allow_weakening: Option<bool>,
    allow_tools: Vec<Text>,
    deny_tools: Vec<Text>,
    allow_all_paths: Option<bool>,
    allow_all_urls: Option<bool>,
    base_url: Option<Text>,
    api_key_env: Option<Text>,
    wire_api: Option<WireApi>,
    max_requests: Option<Keyed<i64>>,
    allow_hosts: Vec<Text>,
    command: Vec<Text>,
    profile: Option<Text>,
}

impl AgentSettings {
    /// The image that its program runs in, if it has one. Only the Copilot CLI needs more than a
    /// builder has.
    pub fn image(&self, toolchain: Toolchain) -> Option<Image> {
        if self.runs_copilot() {
            return Some(Image::Agent(toolchain));
        }
        self.kind.is_cli().then_some(Image::Builder(toolchain))
    }

    /// Whether it is the Copilot CLI, or a `command` that names that CLI as a program: its own, or
    /// one for `env`, `sh -c` or a wrapper to run. The value of a long option is no program.
    pub fn runs_copilot(&self) -> bool {
        let is_copilot = |argument: &str| {
            let program = argument.split_whitespace().find(|it| *it != "exec");
            matches!(program, Some("copilot" | "/usr/local/bin/copilot"))
        };
        let is_option = |it: &str| it.starts_with("--") && it != "--" && !it.contains('=');
        let arguments = self.command.iter().map(String::as_str);
        let mut pairs = std::iter::once("").chain(arguments.clone()).zip(arguments);
        match self.kind {
            AgentKind::Copilot => true,
            AgentKind::Command => pairs.any(|(before, it)| is_copilot(it) && !is_option(before)),
            AgentKind::Builtin | AgentKind::Rules => false,
        }
    }

    /// The rules alone, with nothing to write to yet.
    pub fn rules() -> Self {
        Self {
            kind: AgentKind::Rules,
            allowance: None,
            model: None,
            timeout: TIMEOUT,
            writable_dirs: Vec::new(),
            allow_weakening: false,
            allow_tools: Vec::new(),
            deny_tools: Vec::new(),
            allow_all_paths: false,
            allow_all_urls: false,
            base_url: None,
            api_key_env: None,
            allow_hosts: Vec::new(),
            command: Vec::new(),
            wire_api: WireApi::Auto,
            max_requests: MAX_REQUESTS,
            profile: None,
        }
    }
}

impl Table {
    pub fn resolve(&self, workspace: &Workspace, source: &Source) -> Checked<AgentSettings> {
        let settings = AgentSettings {
            kind: self.kind.as_ref().map_or(AgentKind::Copilot, |kind| kind.1),
            model: optional(&self.model, argument)?,
            timeout: optional(&self.agent_timeout_seconds, seconds)?.unwrap_or(TIMEOUT),
            writable_dirs: writable_dirs(&self.writable_packages, workspace)?,
            allow_weakening: self.allow_weakening.unwrap_or(false),
            allow_tools: each(&self.allow_tools, argument)?,
            deny_tools: each(&self.deny_tools, argument)?,
            allow_all_paths: self.allow_all_paths.unwrap_or(false),
            allow_all_urls: self.allow_all_urls.unwrap_or(false),
            base_url: optional(&self.base_url, base_url)?,
            api_key_env: optional(&self.api_key_env, variable_name)?,
            allow_hosts: each(&self.allow_hosts, host)?,
            command: command(&self.command, source.dir())?,
            wire_api: self.wire_api.unwrap_or_default(),
            max_requests: optional(&self.max_requests, count)?.unwrap_or(MAX_REQUESTS),
            profile: optional(&self.profile, |value| profile(value, source.dir()))?,
            allowance: None,
        };
        check_out_of_reach(&settings, workspace, &source.file)?;
        self.check_together(settings.kind)?;
        Ok(settings)
    }

    /// Refuses keys that contradict one another. Those of another kind of agent may stay, so that
    /// changing `kind` is a one-line edit.
    fn check_together(&self, kind: AgentKind) -> Checked<()> {
        if kind == AgentKind::Command && self.command.is_empty() {
            let fault = "is \"command\", but there is no agent.command";
            let hint = "add a line such as command = [\"my-agent\", \"--non-interactive\"]";
            refuse(self.kind.as_ref(), fault, hint)?;
        }
        if self.kind.is_none() {
            let fault = "would not be run, since the agent is Copilot by default";
            refuse(self.command.first(), fault, "add kind = \"command\"")?;
        }
        if kind == AgentKind::Copilot && self.model.is_none() {
            let fault = "needs a model, since an endpoint has no default";
            let hint = "set agent.model to the name that the endpoint knows";
            refuse(self.base_url.as_ref(), fault, hint)?;
        }
        if kind == AgentKind::Copilot && self.base_url.is_none() {
            let fault = "is set, but there is no endpoint to send the key to";
            let hint =
                "set agent.base_url; a Copilot subscription reads COPILOT_GITHUB_TOKEN instead";
            refuse(self.api_key_env.as_ref(), fault, hint)?;
        }
        Ok(())
    }
}

fn profile(value: &Text, dir: &Path) -> Checked<String> {
    let name = line(value)?;
    if name.contains('/') || Path::new(name).extension().is_some() {
        return Ok(existing(value, dir)?.to_string_lossy().into_owned());
    }
    Ok(name.to_owned())
}

/// The directories of the goal's recipe and of the other `packages`, each once.
fn writable_dirs(packages: &[Text], workspace: &Workspace) -> Checked<Vec<PathBuf>> {
    let others = each(packages, |value| {
        workspace::named_recipe(value, line(value)?, &workspace.repository)
    })?;
    let mut seen = HashSet::new();
    let recipes = std::iter::once(&workspace.recipe).chain(&others);
    let dirs = recipes.filter_map(|recipe| recipe.parent());
    Ok(dirs
        .filter(|dir| seen.insert(*dir))
        .map(Path::to_owned)
        .collect())
}

/// Refuses to let the agent write to what it is judged by, or to what confines it.
fn check_out_of_reach(settings: &AgentSettings, workspace: &Workspace, file: &Path) -> Checked<()> {
    let profile = Path::new(settings.profile.as_deref().unwrap_or_default());
    for (what, path) in [
        ("workspace.source_repository", &*workspace.source),
        ("the configuration file", file),
        ("agent.profile", profile),
    ] {
        if let Some(dir) = settings
            .writable_dirs
            .iter()
            .find(|dir| path.starts_with(dir))
        {
            let dir = dir.display();
            let fault = format!("{what} lies in {dir}, which the agent may write to");
            return Err(Fault::new(fault, "move it out of that directory"));
        }
    }
    Ok(())
}

fn base_url(value: &Text) -> Checked<Url> {
    let url = Url::parse(line(value)?)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or_else(|| {
            value.fault(
                "is not an HTTP or HTTPS URL",
                "write one such as http://localhost:8000/v1",
            )
        })?;
    let hint = "remove that part; put a key in an environment variable, and name it in api_key_env";
    if !url.username().is_empty() || url.password().is_some() {
        return Err(value.fault("holds credentials", hint));
    }
    if url.query().is_some() || url.fragment().is_some() {
        return Err(value.fault("cannot have a `?` or `#` part", hint));
    }
    let path = url.path().trim_end_matches('/');
    match ["/chat/completions", "/responses"]
        .iter()
        .find(|end| path.ends_with(*end))
    {
        Some(end) => Err(value.fault("names one operation, not the API", format!("remove {end}"))),
        None => Ok(url),
    }
}

fn variable_name(value: &Text) -> Checked<String> {
    let name = line(value)?;
    let is_name = !name.starts_with(|c: char| c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    // Many keys are valid names too. What gives them away is a long run that is no word.
    let is_random = |run: &str| {
        let is_word = run.bytes().all(|b| b.is_ascii_uppercase())
            || run.bytes().all(|b| b.is_ascii_lowercase());
        run.len() >= 20 && !is_word
    };
    if is_name && !name.split('_').any(is_random) && text::redact(name) == name {
        return Ok(name.to_owned());
    }
    Err(value.fault(
        "must be the name of an environment variable, not the key itself",
        "export the key as OPENAI_API_KEY, say, and write api_key_env = \"OPENAI_API_KEY\"",
    ))
}

fn host(value: &Text) -> Checked<String> {
    let text = line(value)?.to_ascii_lowercase();
    let name = match text.rsplit_once(':') {
        Some((name, port)) if port.parse::<u16>().is_ok_and(|port| port > 0) => name,
        _ => &text,
    };
    let name = name.strip_prefix("*.").unwrap_or(name);
    let is_plain = name
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_.[]:".contains(c));
    if is_plain && !name.starts_with('.') && Host::parse(name).is_ok() {
        return Ok(text);
    }
    Err(value.fault(
        "has an item that is not a host",
        "write example.org, *.example.org or example.org:8443, with no scheme and no path",
    ))
}

/// The program and its arguments. A program beside the file becomes an absolute path.
fn command(items: &[Text], dir: &Path) -> Checked<Vec<String>> {
    let Some((first, arguments)) = items.split_first() else {
        return Ok(Vec::new());
    };
    let program = line(first)?;
    let path = paths::expand_home(program).filter(|_| program.contains('/'));
    let is_in_list = first.0.last().is_some_and(|step| step == "0");
    let program = if path.is_some_and(|path| dir.join(path).is_file()) {
        existing(first, dir)?.to_string_lossy().into_owned()
    } else if !is_in_list && program.contains(' ') {
        let hint = "write each argument as its own item: [\"my-agent\", \"--non-interactive\"]";
        return Err(first.fault("is not split by a shell", hint));
    } else {
        argument(first)?
    };
    let arguments = arguments.iter().map(|item| item.1.clone());
    Ok(std::iter::once(program).chain(arguments).collect())
}
