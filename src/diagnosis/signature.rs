//! Names a failure so that it is recognised when it happens again.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::files::Digest;
use crate::text::{built_in, entries};

/// A digest that is equal for two runs of one failure, and different for two failures.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Signature(String);

impl Signature {
    /// Digests a package and its messages. Their order does not count, as parallel jobs vary it.
    pub(super) fn of<'a>(
        package: Option<&str>,
        messages: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let messages: BTreeSet<String> = messages.into_iter().map(essence).collect();
        let parts = messages.iter().map(String::as_str);
        Self(Digest::of([package.unwrap_or_default()].into_iter().chain(parts)).short())
    }

    /// Digests a `package`'s message without its name, so that others' are equal if they say the same.
    pub fn across_packages(package: &str, message: &str) -> Self {
        let project = package.split_once('-').map(|(_, rest)| rest);
        let names = [package].into_iter().chain(project);
        let names: Vec<_> = names
            .map(|it| regex::escape(it).replace(r"\-", "[-_]"))
            .collect();
        let own = format!(r"(?i-u)\b(?:{})\b(?:[-@]=?[0-9][\w.]*)?", names.join("|"));
        let own = Regex::new(&own).ok().filter(|_| !package.is_empty());
        let message = own.map_or(message.into(), |it| it.replace_all(message, "NAME"));
        Self::of(None, [&*message])
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

static INCIDENTAL: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let patterns = entries(include_str!("patterns/incidental.txt"));
    patterns.map(built_in).collect()
});

/// A message without the parts that change from run to run.
pub(super) fn essence(message: &str) -> String {
    let mut text = message.trim().replace(['‘', '’', '`'], "'");
    for pattern in INCIDENTAL.iter() {
        if pattern.is_match(&text) {
            text = pattern.replace_all(&text, "$1").into_owned();
        }
    }
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
