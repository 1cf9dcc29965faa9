//! One archive, resource or patch, as `origins.py` and `try_urls.py` report it.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::diagnosis::Category;
use crate::text;

#[derive(Debug, Deserialize, JsonSchema)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub struct Source {
    /// The DAG hash, which with `path` and the first URL tells the scripts which one is meant.
    pub node: String,
    pub path: String,
    pub package: String,
    pub version: String,
    kind: Part,
    /// Its checksum or its commit.
    pub pin: String,
    /// In the order in which Spack tries them.
    pub urls: Vec<String>,
    pub is_git: bool,
    /// Its recipe says that the user has to get it.
    pub is_manual: bool,
    /// What it says of its own version. `None` while it is not in the cache.
    pub labels: Option<Vec<String>>,
    /// Set only for the source of a version that the recipe declares.
    pub release: Option<Release>,
    #[serde(skip)]
    pub trial: Option<Trial>,
    /// No build is going to fetch it, so its labels cannot be waited for.
    #[serde(skip)]
    pub is_built: bool,
    /// Nobody is verifying or editing its recipe, so a URL that has died is not their fault.
    #[serde(skip)]
    pub is_foreign: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    Archive,
    Resource,
    Patch,
}

impl Part {
    /// What stands before the package in a source's name.
    pub fn of(self) -> &'static str {
        match self {
            Self::Archive => "",
            Self::Resource => "a resource of ",
            Self::Patch => "a patch of ",
        }
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct Release {
    pub tag: Option<String>,
    /// All the versions that the recipe declares.
    pub versions: Vec<String>,
    /// The others with the same pin.
    pub twins: Vec<Twin>,
    /// A patch is for this version alone, and so may make it of another's archive.
    pub has_own_patch: bool,
}

/// Another version with the same checksum or commit.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct Twin {
    pub version: String,
    /// Its tag, or else its URL.
    pub address: Option<String>,
}

/// What came of trying a source.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Trial {
    /// `None` if only the mirrors were asked.
    pub answer: Option<Answer>,
    /// A mirror that has the file, where the URL did not give it.
    pub mirror: Option<String>,
    /// Spack's public mirror answered, so public names do resolve here.
    pub is_online: bool,
    pub labels: Option<Vec<String>>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct Answer {
    pub kind: Kind,
    pub url: String,
    pub detail: String,
}

#[derive(Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Gave,
    /// Other bytes, or another commit.
    Other,
    Missing,
    NoHost,
    Outage,
    Untried,
}

impl Answer {
    /// What is wrong with the URL itself, if it was to give `pin`.
    pub fn fault(&self, pin: &str) -> Option<(Category, String)> {
        let detail = &self.detail;
        match self.kind {
            Kind::Other => {
                let fault = format!("gives {detail}, and the recipe expects {pin}");
                Some((Category::Checksum, fault))
            }
            Kind::Missing => Some((Category::Fetch, format!("leads nowhere ({detail})"))),
            Kind::Gave | Kind::NoHost | Kind::Outage | Kind::Untried => None,
        }
    }
}

/// The record that a version's URL went with a checksum in a verification that had no objection.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sighting {
    pub package: String,
    pub version: String,
    /// Redacted. A tag follows its repository.
    pub url: String,
    /// The URL was tried, and gave the checksum.
    pub gave: bool,
}

impl Source {
    pub fn url(&self) -> &str {
        self.urls.first().map_or("", String::as_str)
    }

    pub fn tag(&self) -> Option<&str> {
        self.release
            .as_ref()?
            .tag
            .as_deref()
            .filter(|_| self.is_git)
    }

    pub fn sighting(&self) -> Sighting {
        let answer = self.trial.as_ref().and_then(|it| it.answer.as_ref());
        let tag = self.tag().map(|tag| format!("#{tag}")).unwrap_or_default();
        Sighting {
            package: self.package.clone(),
            version: self.version.clone(),
            url: text::redact(&format!("{}{tag}", self.urls.join(" "))),
            gave: answer.is_some_and(|it| it.kind == Kind::Gave),
        }
    }

    /// Whether its URLs have given its checksum, now or earlier.
    pub fn has_given(&self, earlier: &[Sighting]) -> bool {
        self.sighting().gave || earlier.iter().any(|it| it.gave && it.is_of(self))
    }

    /// Whether it had another URL when it was last known to be sound.
    pub fn has_moved(&self, earlier: &[Sighting]) -> bool {
        let (here, elsewhere): (Vec<_>, Vec<_>) = earlier.iter().partition(|it| it.is_of(self));
        elsewhere.iter().any(|it| it.gave || here.is_empty())
    }
}

impl Sighting {
    pub fn is_of(&self, source: &Source) -> bool {
        self.url == source.sighting().url
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}@{}", self.kind.of(), self.package, self.version)
    }
}
