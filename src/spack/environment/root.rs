//! One root of an environment with one toolchain: the settings and the graph that it gets.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::files;
use crate::spack::scripts::Scripts;
use crate::text;

/// The most bytes of what Spack says about an environment that a result repeats.
const LONGEST: usize = 1500;

/// One of Spack's configuration scopes: its files' contents, by their top key.
pub type Scope = BTreeMap<String, Value>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Root {
    /// `None` if no repository has one.
    pub recipe: Option<PathBuf>,
    /// From the lowest priority to the highest. They lie between the site's and the forced one.
    pub(super) scopes: Vec<Scope>,
    pub aim: Aim,
    /// What of a lock is given up beforehand.
    pub notes: Vec<String>,
}

/// What the root's concretization is to give.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Aim {
    /// Whatever it gives, since the other roots have no say.
    Alone,
    /// Exactly the graph in this spec file, which it has together with the others.
    Shared(String),
    /// The graph in this spec file, as far as the toolchain and today's recipes allow.
    Locked(String),
    /// Nothing, for this reason, which is no fault.
    Skipped(String),
    /// Nothing that would do, for this reason.
    Impossible(String),
}

impl Root {
    /// Puts its settings where every `spack` of the verification finds them.
    pub fn configure(&self, scripts: &Scripts) -> files::Result<()> {
        write_scopes(&self.scopes, scripts)
    }
}

pub(super) fn write_scopes(scopes: &[Scope], scripts: &Scripts) -> files::Result<()> {
    for (number, scope) in scopes.iter().rev().enumerate() {
        for (key, value) in scope {
            // A job has named the section, so it must not lead out of the directory.
            let section: String = key.chars().filter(char::is_ascii_alphabetic).collect();
            let file = format!("environment/{number:04}/{section}.yaml");
            scripts.put(file, format!("{:#}\n", json!({key: value})).as_bytes())?;
        }
    }
    Ok(())
}

/// A job's text, fit for a result.
pub(super) fn shown(text: &str) -> String {
    text::truncate(&text::redact(&text::plain(text)), LONGEST)
}
