//! One digested input or output of a proof, and how two lists of them differ.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::files::Digest;
use crate::files::archive::Difference;

/// in-toto's resource descriptor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resource {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uri: Option<String>,
    pub digest: BTreeMap<String, String>,
    pub annotations: Annotations,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Annotations {
    pub kind: Kind,
    /// Whose source it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub package: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    SpecFile,
    Recipe,
    Source,
    Checkout,
    Spack,
    Image,
    Commit,
    Log,
    File,
    Link,
}

impl Resource {
    pub fn new(kind: Kind, name: &str, digest: &impl ToString) -> Self {
        let algorithm = match kind {
            Kind::Checkout | Kind::Spack => "dirHash",
            Kind::Commit => "gitCommit",
            _ => "sha256",
        };
        Self {
            name: name.to_owned(),
            uri: None,
            digest: [(algorithm.to_owned(), digest.to_string())].into(),
            annotations: Annotations {
                kind,
                package: None,
            },
        }
    }

    pub fn sha256(&self) -> Option<Digest> {
        self.digest.get("sha256")?.clone().try_into().ok()
    }
}

/// Every way in which `found` is not what the proof has `listed`.
pub fn compare(listed: &[Resource], found: &[Resource]) -> Vec<Difference> {
    let mut unlisted: BTreeMap<_, _> = found.iter().map(|one| (&one.name, one)).collect();
    let mut differences = Vec::new();
    for one in listed {
        let reason = match unlisted.remove(&one.name) {
            None => "the proof lists it, and it is missing",
            Some(now) if now.digest != one.digest => "its digest is not the one in the proof",
            Some(now) if now.annotations.kind != one.annotations.kind => "it is of another kind",
            Some(_) => continue,
        };
        differences.push(Difference::new(&one.name, reason));
    }
    let unlisted = unlisted.into_keys();
    differences.extend(unlisted.map(|name| Difference::new(name, "the proof does not list it")));
    differences
}
