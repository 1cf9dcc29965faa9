//! The `[goal]` table.

use std::path::{Component, Path, PathBuf};

use serde::Deserialize;
use url::Url;

use super::Goal;
use super::value::{Checked, Text, because, each, line, optional, required};

/// The table as written.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Table {
    pub spec: Text,
    context: String,
    url: Option<Text>,
    build_local_source: Option<bool>,
    expect_files: Vec<Text>,
    expect_commands: Vec<Text>,
    test: Option<bool>,
}

impl Table {
    pub fn resolve(&self) -> Checked<Goal> {
        let spec = required(&self.spec, ["goal", "spec"], "zlib-ng@2.2 +compat")?;
        Ok(Goal {
            spec: spec.1.parse().map_err(|error| because(spec, &error))?,
            context: self.context.trim().replace("\r\n", "\n"),
            review: None,
            url: optional(&self.url, archive_url)?,
            build_local_source: self.build_local_source.unwrap_or(false),
            expect_files: each(&self.expect_files, file_in_prefix)?,
            expect_commands: each(&self.expect_commands, command)?,
            test: self.test.unwrap_or(false),
        })
    }
}

fn archive_url(value: &Text) -> Checked<String> {
    let text = line(value)?;
    let url = Url::parse(text)
        .ok()
        .filter(|url| !url.cannot_be_a_base() && !text.contains(char::is_whitespace))
        .ok_or_else(|| {
            value.fault(
                "is not a URL",
                "write one such as https://example.org/foo-1.0.tar.gz",
            )
        })?;
    if !url.username().is_empty() || url.password().is_some() {
        let hint = "remove them; the URL is shown to the agent and written into the recipe";
        return Err(value.fault("holds credentials", hint));
    }
    Ok(text.to_owned())
}

fn file_in_prefix(value: &Text) -> Checked<String> {
    let hint = "give a path under the install prefix, such as bin/foo";
    let text = line(value)?;
    if text.starts_with(['~', '$']) {
        return Err(value.fault("is not expanded by a shell", hint));
    }
    let mut path = PathBuf::new();
    for part in Path::new(text).components() {
        match part {
            Component::Normal(name) => path.push(name),
            Component::CurDir => {}
            _ => return Err(value.fault("leaves the install prefix", hint)),
        }
    }
    if path.as_os_str().is_empty() {
        return Err(value.fault("names the prefix itself, which proves nothing", hint));
    }
    Ok(path.to_string_lossy().into_owned())
}

fn command(value: &Text) -> Checked<String> {
    match value.1.trim() {
        "" => Err(value.fault("has a blank command, which could never fail", "remove it")),
        command => Ok(command.to_owned()),
    }
}
