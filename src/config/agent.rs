//! The `[agent]` table. No message here repeats a value that could be a key.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use url::{Host, Url};

use super::value::Value;
use super::{AgentKind, AgentSettings, Checked, Document, WireApi, Workspace, paths, workspace};
use crate::text;

const TIMEOUT: Duration = Duration::from_mins(15);
const MAX_REQUESTS: u32 = 200;
const WIRE_APIS: [(&str, WireApi); 2] = [
    ("completions", WireApi::Completions),
    ("responses", WireApi::Responses),
];

pub fn resolve(document: &Document, workspace: &Workspace) -> Checked<AgentSettings> {
    let dir = document.source.dir();
    let settings = AgentSettings {
        kind: document
            .read("agent.kind", kind)?
            .unwrap_or(AgentKind::Copilot),
        model: document.read("agent.model", Value::argument)?,
        timeout: document
            .read("agent.agent_timeout_seconds", Value::seconds)?
            .unwrap_or(TIMEOUT),
        writable_dirs: writable_dirs(document, workspace)?,
        allow_weakening: document.flag("agent.allow_weakening")?,
        allow_tools: document.list("agent.allow_tools", Value::argument)?,
        deny_tools: document.list("agent.deny_tools", Value::argument)?,
        allow_all_paths: document.flag("agent.allow_all_paths")?,
        allow_all_urls: document.flag("agent.allow_all_urls")?,
        base_url: document.read("agent.base_url", base_url)?,
        api_key_env: document.read("agent.api_key_env", variable_name)?,
        allow_hosts: document.list("agent.allow_hosts", host)?,
        command: document
            .read("agent.command", |value| command(value, dir))?
            .unwrap_or_default(),
        wire_api: document
            .read("agent.wire_api", |value| value.choice(&WIRE_APIS))?
            .unwrap_or(WireApi::Completions),
        max_requests: document
            .read("agent.max_requests", Value::count)?
            .unwrap_or(MAX_REQUESTS),
        profile: document.read("agent.profile", |value| profile(value, dir))?,
    };
    check_together(document, &settings)?;
    Ok(settings)
}

/// Keys of another kind may stay in the file, so that changing `kind` is a one-line edit.
fn check_together(document: &Document, settings: &AgentSettings) -> Checked<()> {
    let refuse = |key, fault, hint| {
        document
            .get(key)
            .map_or(Ok(()), |it| Err(it.mistake(fault, hint)))
    };
    if settings.kind == AgentKind::Command && settings.command.is_empty() {
        let hint = "add a line such as command = [\"my-agent\", \"--non-interactive\"]";
        refuse(
            "agent.kind",
            "is \"command\", but there is no agent.command",
            hint,
        )?;
    }
    if document.get("agent.kind").is_none() && !settings.command.is_empty() {
        let hint = "add kind = \"command\"";
        refuse(
            "agent.command",
            "would not be run, since the agent is Copilot by default",
            hint,
        )?;
    }
    if settings.kind == AgentKind::Copilot && settings.model.is_none() {
        let hint = "set agent.model to the name that the endpoint knows";
        refuse(
            "agent.base_url",
            "needs a model, since an endpoint has no default",
            hint,
        )?;
    }
    if settings.kind == AgentKind::Copilot && settings.base_url.is_none() {
        let hint = "set agent.base_url; a Copilot subscription reads COPILOT_GITHUB_TOKEN instead";
        refuse(
            "agent.api_key_env",
            "is set, but there is no endpoint to send the key to",
            hint,
        )?;
    }
    Ok(())
}

fn kind(value: Value) -> Checked<AgentKind> {
    value.choice(&AgentKind::ALL.map(|kind| (kind.name(), kind)))
}

fn profile(value: Value, dir: &Path) -> Checked<String> {
    let name = value.line()?;
    if name.contains('/') || Path::new(name).extension().is_some() {
        return Ok(value.existing(dir)?.to_string_lossy().into_owned());
    }
    Ok(name.to_owned())
}

fn writable_dirs(document: &Document, workspace: &Workspace) -> Checked<Vec<PathBuf>> {
    let others = document.list("agent.writable_packages", |value| {
        workspace::named_recipe(value, value.line()?, &workspace.repository)
    })?;
    let profile = document.read("agent.profile", |it| profile(it, document.source.dir()))?;
    let mut seen = HashSet::new();
    let dirs: Vec<PathBuf> = std::iter::once(&workspace.recipe)
        .chain(&others)
        .filter_map(|recipe| recipe.parent())
        .filter(|dir| seen.insert(*dir))
        .map(Path::to_owned)
        .collect();
    for (what, path) in [
        ("workspace.source_repository", &workspace.source),
        ("the configuration file", &document.source.file),
        ("agent.profile", &profile.unwrap_or_default().into()),
    ] {
        if let Some(dir) = dirs.iter().find(|dir| path.starts_with(dir)) {
            let message = format!(
                "{what} lies in {}, which the agent may write to",
                dir.display()
            );
            return Err(document
                .source
                .mistake(None, message, "move it out of that directory"));
        }
    }
    Ok(dirs)
}

fn base_url(value: Value) -> Checked<Url> {
    let url = Url::parse(value.line()?)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or_else(|| {
            value.mistake(
                "is not an HTTP or HTTPS URL",
                "write one such as http://localhost:8000/v1",
            )
        })?;
    let hint = "remove that part; put a key in an environment variable, and name it in api_key_env";
    if !url.username().is_empty() || url.password().is_some() {
        return Err(value.mistake("holds credentials", hint));
    }
    if url.query().is_some() || url.fragment().is_some() {
        return Err(value.mistake("cannot have a `?` or `#` part", hint));
    }
    let path = url.path().trim_end_matches('/');
    match ["/chat/completions", "/responses"]
        .iter()
        .find(|end| path.ends_with(*end))
    {
        Some(end) => {
            Err(value.mistake("names one operation, not the API", format!("remove {end}")))
        }
        None => Ok(url),
    }
}

fn variable_name(value: Value) -> Checked<String> {
    let name = value.line()?;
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
    Err(value.mistake(
        "must be the name of an environment variable, not the key itself",
        "export the key as OPENAI_API_KEY, say, and write api_key_env = \"OPENAI_API_KEY\"",
    ))
}

fn host(value: Value) -> Checked<String> {
    let text = value.line()?.to_ascii_lowercase();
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
    Err(value.mistake(
        "has an item that is not a host",
        "write example.org, *.example.org or example.org:8443, with no scheme and no path",
    ))
}

fn command(value: Value, dir: &Path) -> Checked<Vec<String>> {
    let items = value.items();
    let Some(first) = items.first() else {
        return Ok(Vec::new());
    };
    let program = first.line()?;
    let local = (program
        .contains('/')
        .then(|| paths::expand_home(program))
        .flatten())
    .map(|path| dir.join(path))
    .filter(|path| path.is_file());
    if local.is_none() && !value.is_list() && program.contains(' ') {
        let hint = "write each argument as its own item: [\"my-agent\", \"--non-interactive\"]";
        return Err(value.mistake("is not split by a shell", hint));
    }
    let program = match local {
        Some(_) => first.existing(dir)?.to_string_lossy().into_owned(),
        None => first.argument()?,
    };
    let arguments = items[1..].iter().map(|item| item.text().map(str::to_owned));
    std::iter::once(Ok(program)).chain(arguments).collect()
}
