//! The `[goal]` table.

use std::path::{Component, Path, PathBuf};

use url::Url;

use super::value::Value;
use super::{Checked, Document, Goal};

pub fn resolve(document: &Document) -> Checked<Goal> {
    let spec = document.require("goal.spec", "zlib-ng@2.2 +compat")?;
    let context = document.read("goal.context", Value::text)?;
    Ok(Goal {
        spec: spec.text()?.parse().map_err(|error| spec.because(&error))?,
        context: context.unwrap_or_default().trim().replace("\r\n", "\n"),
        review: None,
        url: document.read("goal.url", archive_url)?,
        build_local_source: document.flag("goal.build_local_source")?,
        expect_files: document.list("goal.expect_files", file_in_prefix)?,
        expect_commands: document.list("goal.expect_commands", command)?,
        test: document.flag("goal.test")?,
    })
}

fn archive_url(value: Value) -> Checked<String> {
    let text = value.line()?;
    let url = Url::parse(text)
        .ok()
        .filter(|url| !url.cannot_be_a_base() && !text.contains(char::is_whitespace))
        .ok_or_else(|| {
            value.mistake(
                "is not a URL",
                "write one such as https://example.org/foo-1.0.tar.gz",
            )
        })?;
    if !url.username().is_empty() || url.password().is_some() {
        let hint = "remove them; the URL is shown to the agent and written into the recipe";
        return Err(value.mistake("holds credentials", hint));
    }
    Ok(text.to_owned())
}

fn file_in_prefix(value: Value) -> Checked<String> {
    let hint = "give a path under the install prefix, such as bin/foo";
    let text = value.line()?;
    if text.starts_with(['~', '$']) {
        return Err(value.mistake("is not expanded by a shell", hint));
    }
    let mut path = PathBuf::new();
    for part in Path::new(text).components() {
        match part {
            Component::Normal(name) => path.push(name),
            Component::CurDir => {}
            _ => return Err(value.mistake("leaves the install prefix", hint)),
        }
    }
    if path.as_os_str().is_empty() {
        return Err(value.mistake("names the prefix itself, which proves nothing", hint));
    }
    Ok(path.to_string_lossy().into_owned())
}

fn command(value: Value) -> Checked<String> {
    match value.text()?.trim() {
        "" => Err(value.mistake("has a blank command, which could never fail", "remove it")),
        command => Ok(command.to_owned()),
    }
}
