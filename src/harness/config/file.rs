//! Finds profiles, and reads a profile or a patch into settings that know their line.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::{Setting, VERSION};
use crate::files::written::forms::{self, Fault, Problem};
use crate::files::written::toml::{self, Document};
use crate::files::{self, At, paths, written};
use crate::harness::catalogue::{Catalogue, Table};
use crate::harness::{Error, Result};
use crate::text::suggest;

const LARGEST_FILE: u64 = 64 << 10;
const SHAPE: &str = "settings stand under a heading such as [plugins.budget]";

/// A profile or a patch as written, without its `version`. Each plugin reads its own table.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    plugins: BTreeMap<String, Table>,
}

/// Reads a file, else one of the user's profiles, else a shipped one.
pub fn profile(catalogue: &Catalogue, name: &str) -> Result<Vec<Setting>> {
    let is_toml = |path: &Path| path.extension().is_some_and(|it| it == "toml");
    if name.contains('/') || is_toml(Path::new(name)) {
        return read(catalogue, "profile", Path::new(name));
    }
    let entries = files::user_config("profiles")
        .into_iter()
        .flat_map(fs::read_dir)
        .flatten()
        .flatten();
    let mut own: Vec<_> = entries
        .map(|it| it.path())
        .filter(|it| is_toml(it))
        .collect();
    own.sort();
    if let Some(path) = own
        .iter()
        .find(|path| path.file_stem().is_some_and(|it| it == name))
    {
        return read(catalogue, "profile", path);
    }
    let Some(text) = catalogue.profiles.get(name) else {
        let own = own.iter().filter_map(|path| path.file_stem()?.to_str());
        let hint = suggest(name, catalogue.profiles.keys().copied().chain(own));
        return Err(Error::new(
            format!("there is no profile called {name}"),
            Some(hint),
        ));
    };
    parse(catalogue, &format!("profile {name}"), text, None)
}

pub fn read(catalogue: &Catalogue, kind: &str, path: &Path) -> Result<Vec<Setting>> {
    let text = written::unix(&written::read(path, LARGEST_FILE)?);
    let whole = std::path::absolute(path).at("find", path)?;
    let name = format!("{kind} {}", path.display());
    parse(catalogue, &name, &text, whole.parent())
}

fn parse(
    catalogue: &Catalogue,
    name: &str,
    text: &str,
    dir: Option<&Path>,
) -> Result<Vec<Setting>> {
    let origin = |at: Option<usize>| {
        let before = text.get(..at.unwrap_or(0)).unwrap_or_default();
        format!("{name}:{}", before.matches('\n').count() + 1)
    };
    let mistake = |at, reason: &str, hint: Option<&str>| {
        Error::new(format!("{}: {reason}", origin(at)), hint.map(Into::into))
    };
    let mut document = Document::parse(text).map_err(|error| {
        let at = error.span().map(|span| span.start);
        mistake(at, error.message(), Some(&toml::advice(text, &error)))
    })?;
    // Before the other keys, since a later version may have others.
    let (mut value, at) = (document.value.take(), document.name_at(&[], "version"));
    let version = value.as_object_mut().and_then(|it| it.remove("version"));
    match version.map(forms::read::<i64>) {
        None | Some(Ok(VERSION)) => {}
        Some(Ok(found)) if found > VERSION => {
            let reason = format!("its version is {found}, and this program reads {VERSION}");
            return Err(mistake(at, &reason, Some("upgrade spack-agent")));
        }
        _ => return Err(mistake(at, &format!("version must be {VERSION}"), None)),
    }
    let file: File = forms::read(value).map_err(|Fault { key, problem }| {
        let (at, reason) = if let Problem::UnknownKey(name, _) = &problem {
            (
                document.name_at(&key, name),
                format!("{name} is out of place"),
            )
        } else {
            let name = key.last().map_or("", String::as_str);
            (document.value_at(&key), format!("{name} {problem}"))
        };
        mistake(at, &reason, Some(SHAPE))
    })?;
    let mut settings = Vec::new();
    for (plugin, table) in file.plugins {
        let way = ["plugins".to_owned(), plugin.clone()];
        if catalogue.offers.iter().all(|offer| offer.name != plugin) {
            let at = document.name_at(&way[..1], &plugin);
            return Err(catalogue.no_plugin(&origin(at), &plugin));
        }
        for (key, value) in table {
            let (origin, value) = (
                origin(document.name_at(&way, &key)),
                resolved(&key, value, dir),
            );
            settings.push(Setting::new(&origin, &plugin, &key, value));
        }
    }
    Ok(settings)
}

/// The value, made absolute from the file's directory if its key is that of a path.
fn resolved(key: &str, value: Value, dir: Option<&Path>) -> Value {
    let is_path = matches!(key.rsplit('_').next(), Some("path" | "folder"));
    let text = value.as_str().filter(|it| is_path && !it.trim().is_empty());
    let Some((text, dir)) = text.zip(dir) else {
        return value;
    };
    let path = paths::expand_home(text).unwrap_or(text.into());
    dir.join(path).to_string_lossy().into()
}
