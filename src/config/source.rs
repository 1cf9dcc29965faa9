//! The text of a configuration file, and errors that point into it.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::Error;
use crate::files::{self, At, paths, written};
use crate::text;

pub const MAX_BYTES: usize = 1 << 20;
const MAX_SHOWN_CHARS: usize = 160;

/// What comes before a value that may be a secret, whether or not the line is valid TOML.
static BEFORE_SECRET: LazyLock<Regex> = LazyLock::new(|| {
    let name = r"(?:key|token|secret|passw|auth)[\w-]*|url";
    crate::text::built_in(&format!(
        r#"(?i)(?:{name})["']?\s*[=:]\s*|api.?key\S*\s+(?:[=:]\s*)?"#
    ))
});

/// An error in a configuration, with the line that it is on.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("{message}{place}")]
pub struct Mistake {
    message: String,
    /// The file and its line, on lines of their own.
    place: String,
    #[help]
    hint: String,
}

impl Mistake {
    /// A mistake that is in no file.
    pub fn new(message: impl AsRef<str>, hint: impl AsRef<str>) -> Self {
        Self {
            message: printable(message.as_ref()),
            place: String::new(),
            hint: printable(hint.as_ref()),
        }
    }

    pub fn without_place(self) -> Self {
        Self::new(self.message, self.hint)
    }
}

pub struct Source {
    /// Canonical.
    pub file: PathBuf,
    /// The path as the user gave it.
    name: String,
    /// With Unix line endings and no byte-order mark.
    pub text: String,
}

impl Source {
    pub fn new(path: &Path, text: &str) -> Self {
        let name = path.strip_prefix(".").unwrap_or(path).to_string_lossy();
        Self {
            file: paths::resolve_or_keep(path),
            name: printable(&name),
            text: written::unix(text),
        }
    }

    pub fn read(path: &Path) -> Result<Self, Error> {
        let metadata = files::if_exists(fs::metadata(path))
            .at("read", path)?
            .ok_or_else(|| Error::NotFound(path.to_owned()))?;
        let refuse =
            |reason: &str, hint| Mistake::new(format!("{} {reason}", path.display()), hint);
        if !metadata.is_file() {
            return Err(
                refuse("is not a file", "give --config the spack-agent.toml itself").into(),
            );
        }
        if metadata.len() > MAX_BYTES as u64 {
            let hint = "check that it is the right file, and shorten goal.context";
            return Err(refuse("is larger than 1 MiB", hint).into());
        }
        let bytes = written::bytes(path, MAX_BYTES as u64)?;
        let text = written::decode(&bytes).map_err(|error| {
            let start = Self::new(path, &error.before);
            let at = Some(start.text.len());
            start.mistake(at, "the file is not UTF-8 text", "save it as UTF-8")
        })?;
        Ok(Self::new(path, &text))
    }

    /// The directory that relative paths start from.
    pub fn dir(&self) -> &Path {
        self.file.parent().unwrap_or(&self.file)
    }

    /// A mistake at a byte offset, or in the file as a whole.
    pub fn mistake(
        &self,
        at: Option<usize>,
        message: impl AsRef<str>,
        hint: impl AsRef<str>,
    ) -> Mistake {
        let place = match at.and_then(|at| self.text.split_at_checked(at)) {
            Some((before, after)) => self.snippet(before, after),
            None => format!("\n  ┌─ {}", self.name),
        };
        Mistake {
            place,
            ..Mistake::new(message, hint)
        }
    }

    fn snippet(&self, before: &str, after: &str) -> String {
        let start = before.rsplit('\n').next().unwrap_or_default();
        let end = after.split('\n').next().unwrap_or_default();
        let number = (before.matches('\n').count() + 1).to_string();
        let column = start.chars().count() + 1;
        let line = format!("{start}{end}");
        let safe = BEFORE_SECRET
            .find(&line)
            .map_or(line.len(), |found| found.end());
        let redacted = text::redact(&line[..safe]);
        let mut shown: String = redacted.chars().take(MAX_SHOWN_CHARS).collect();
        if safe < line.len() || shown.len() < redacted.len() {
            shown.push('…');
        }
        let margin = " ".repeat(number.len());
        format!(
            "\n{margin} ┌─ {}:{number}:{column}\n{number} │ {}",
            self.name,
            printable(&shown)
        )
    }
}

fn printable(text: &str) -> String {
    text.replace(['\t', '\n'], " ")
        .replace(char::is_control, "\u{fffd}")
}
