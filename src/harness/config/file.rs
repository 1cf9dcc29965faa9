//! Finds profiles, and reads a profile or a patch into settings that know their line.

use std::path::Path;
use std::{env, fs};

use serde::Deserialize;
use serde_json::{Value, json};
use toml::Spanned;
use toml::de::{DeTable, DeValue, ValueDeserializer};

use super::{Setting, VERSION, readings};
use crate::files::{self, At, written};
use crate::harness::{Catalogue, Error, Result};
use crate::text::suggest;

const LARGEST_FILE: u64 = 64 << 10;
const SHAPE: &str = "settings stand under a heading such as [plugins.budget]";

/// A file, else one of the user's profiles, else a shipped one.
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
    let origin = |offset: usize| {
        let line = text
            .bytes()
            .take(offset)
            .filter(|byte| *byte == b'\n')
            .count()
            + 1;
        format!("{name}:{line}")
    };
    let mistake = |offset, reason: &str, hint: Option<&str>| {
        Error::new(
            format!("{}: {reason}", origin(offset)),
            hint.map(str::to_owned),
        )
    };
    let syntax = |error: toml::de::Error| {
        mistake(
            error.span().unwrap_or_default().start,
            error.message(),
            Some(&written::toml::advice(text, &error)),
        )
    };
    let plain = |value: &Spanned<DeValue>| {
        toml::Value::deserialize(ValueDeserializer::from(value.clone())).map_err(syntax)
    };
    let document = DeTable::parse(text).map_err(syntax)?.into_inner();
    if let Some(version) = document.get("version") {
        let offset = version.span().start;
        match readings("version", &json!(plain(version)?)).find_map(|it| it.as_i64()) {
            Some(VERSION) => {}
            Some(found) if found > VERSION => {
                let reason = format!("its version is {found}, and this program reads {VERSION}");
                return Err(mistake(offset, &reason, Some("upgrade spack-agent")));
            }
            _ => return Err(mistake(offset, &format!("version must be {VERSION}"), None)),
        }
    }
    let mut settings = Vec::new();
    for (key, value) in document
        .iter()
        .filter(|(key, _)| key.get_ref() != "version")
    {
        let Some(plugins) = value
            .get_ref()
            .as_table()
            .filter(|_| key.get_ref() == "plugins")
        else {
            return Err(mistake(
                key.span().start,
                &format!("{key} is out of place"),
                Some(SHAPE),
            ));
        };
        for (plugin, table) in plugins {
            let (offset, plugin): (_, &str) = (plugin.span().start, plugin.get_ref());
            if catalogue.offers.iter().all(|offer| offer.name != plugin) {
                return Err(catalogue.no_plugin(&origin(offset), plugin));
            }
            let not_a_table = || mistake(offset, &format!("{plugin} must be a table"), Some(SHAPE));
            for (key, value) in table.get_ref().as_table().ok_or_else(not_a_table)? {
                let value = resolved(key.get_ref(), json!(plain(value)?), dir);
                settings.push(Setting::new(
                    &origin(key.span().start),
                    plugin,
                    key.get_ref(),
                    value,
                ));
            }
        }
    }
    Ok(settings)
}

fn resolved(key: &str, value: Value, dir: Option<&Path>) -> Value {
    let is_path = matches!(key.rsplit('_').next(), Some("path" | "folder"));
    let text = value.as_str().filter(|text| !text.is_empty());
    let (Some(path), Some(dir), true) = (text, dir, is_path) else {
        return value;
    };
    let home = path.strip_prefix("~/").zip(env::home_dir());
    let path = home.map_or_else(|| dir.join(path), |(rest, home)| home.join(rest));
    path.to_string_lossy().into()
}
