//! Decides whether a source is what its recipe takes it for.

use super::source::{Answer, Kind, Release, Sighting, Source, Trial, Twin};
use crate::diagnosis::Category;
use crate::spack::spec::naming::{self, Named};

/// What is known of a source, beyond what its recipe says.
pub struct Evidence<'a> {
    /// Earlier verifications of this package that met the same checksum.
    pub sightings: &'a [Sighting],
    /// The file names that `cache add` was given it under.
    pub added_as: &'a [String],
    /// Whether the change that is being verified declares it. These two ask git.
    pub is_new: &'a dyn Fn() -> bool,
    /// Whether its recipe is upstream's, byte for byte.
    pub is_upstreams: &'a dyn Fn() -> bool,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Objection {
    pub category: Category,
    pub cause: String,
    pub hint: String,
}

/// Objects to a source, or passes it, perhaps with a warning. `untried` says why no URL was asked.
pub fn judge(
    source: &Source,
    evidence: &Evidence<'_>,
    untried: &str,
) -> Result<Option<String>, Objection> {
    let has_given = source.has_given(evidence.sightings);
    let mut doubt = None;
    if let Some(release) = &source.release {
        let case = Case::new(source, release, evidence);
        if !case.is_second_name()? && (!has_given || case.shares_its_address()) {
            doubt = case.judge_content()?;
        }
    }
    if has_given {
        return Ok(None);
    }
    Ok(judge_url(source, evidence, untried)?.or(doubt))
}

fn judge_url(
    source: &Source,
    evidence: &Evidence<'_>,
    untried: &str,
) -> Result<Option<String>, Objection> {
    let Some(Trial {
        answer: Some(answer),
        mirror,
        is_online,
        ..
    }) = &source.trial
    else {
        let url = source.url();
        let warning = format!("the URL of {source} was not tried, since {untried}: {url}");
        return Ok(Some(warning));
    };
    let Answer { kind, url, detail } = answer;
    let is_new = || source.has_moved(evidence.sightings) || (evidence.is_new)();
    let (category, fault) = match (kind, answer.fault(&source.pin)) {
        (Kind::Gave, _) => return Ok(None),
        (_, Some(fault)) => fault,
        (Kind::NoHost, _) if *is_online => (Category::Fetch, "names an unknown host".into()),
        _ => {
            return Ok(Some(format!(
                "the URL of {source} was not tried, since it cannot be reached ({detail}): {url}"
            )));
        }
    };
    let cause = format!("the URL of {source} {fault}: {url}");
    match mirror {
        Some(mirror) if !is_new() => Ok(Some(format!(
            "{cause}; only the mirror {mirror} has the file"
        ))),
        None if source.is_foreign && category == Category::Fetch => Ok(Some(cause)),
        // Spack fetches the commit, whatever has since become of its tag.
        None if source.is_git && (evidence.is_upstreams)() => Ok(Some(cause)),
        _ => Err(Objection {
            category,
            cause,
            hint: "correct the URL or the checksum; a cache or a mirror finds a file by its \
                   checksum alone, so a build would not show this"
                .into(),
        }),
    }
}

/// The archive or the commit of one version, among the others of its package.
struct Case<'a> {
    source: &'a Source,
    release: &'a Release,
    evidence: &'a Evidence<'a>,
    /// The other versions: those in the recipe, and those that the checksum was seen with.
    others: Vec<&'a str>,
}

impl<'a> Case<'a> {
    fn new(source: &'a Source, release: &'a Release, evidence: &'a Evidence<'a>) -> Self {
        let seen = evidence.sightings.iter().map(|it| &it.version);
        let all = release.versions.iter().chain(seen).map(String::as_str);
        Self {
            others: all.filter(|it| *it != source.version).collect(),
            source,
            release,
            evidence,
        }
    }

    /// The tag, or the URL without its scheme.
    fn address(&self) -> Option<&str> {
        if self.source.is_git {
            self.release.tag.as_deref()
        } else {
            Some(without_scheme(self.source.url()))
        }
    }

    /// Whether the recipe deliberately gives another version's release this name too.
    /// An address that is another version's is a mistake otherwise, whatever it gives.
    fn is_second_name(&self) -> Result<bool, Objection> {
        let (this, Some(address)) = (&self.source.version, self.address()) else {
            return Ok(false);
        };
        let is_meant = |other| self.release.has_own_patch || naming::are_synonyms(this, other);
        let file = address.rsplit('/').next().unwrap_or(address);
        match naming::named(file, this, &self.others) {
            Named::Other(other) if is_meant(other) => Ok(true),
            Named::Other(other)
                if naming::ends_in(file, other) && !naming::mentions(address, this) =>
            {
                let what = if self.source.is_git { "tag" } else { "URL" };
                Err(Objection {
                    category: Category::Checksum,
                    cause: format!(
                        "{} has the {what} of version {other}: {address}",
                        self.source
                    ),
                    hint: format!("give {this} its own {what}, and the checksum that goes with it"),
                })
            }
            _ => Ok((self.release.twins.iter()).any(|twin| {
                twin.address.as_deref().map(without_scheme) == Some(address)
                    && is_meant(&twin.version)
            })),
        }
    }

    /// Whether its URL is another version's too, and so cannot tell whose archive it gives.
    fn shares_its_address(&self) -> bool {
        let is_same = |twin: &Twin| twin.address.as_deref().map(without_scheme) == self.address();
        let is_others = |it: &Sighting| it.version != self.source.version && it.is_of(self.source);
        self.release.twins.iter().any(is_same) || self.evidence.sightings.iter().any(is_others)
    }

    /// Judges whose archive it is, by the best evidence: its labels, its names, the records.
    fn judge_content(&self) -> Result<Option<String>, Objection> {
        let (source, this) = (self.source, self.source.version.as_str());
        let twin = self.release.twins.first().map(|it| it.version.as_str());
        if source.is_git {
            let is_slip = |twin: &&str| {
                self.release.tag.is_none()
                    && !self.release.has_own_patch
                    && !naming::are_synonyms(this, twin)
                    && !(self.evidence.is_upstreams)()
            };
            if let Some(twin) = twin.filter(is_slip) {
                return Err(Objection {
                    category: Category::Checksum,
                    cause: format!("{source} has the commit of version {twin}"),
                    hint: "give it its own commit, or the `tag` that shows this one to be right"
                        .into(),
                });
            }
            // Projects do tag one commit as two releases.
            return Ok(twin.map(|twin| {
                format!("{source} has the commit of version {twin}, and no tag has confirmed it")
            }));
        }
        if source.labels.is_none() && !source.is_built {
            return Ok(None);
        }
        let labels = source.labels.as_deref().unwrap_or_default();
        let added_as = self.evidence.added_as;
        let is_this = |name: &String| naming::named(name, this, &self.others) == Named::This;
        let is_vouched_for = added_as.iter().any(is_this);
        if labels.iter().any(is_this) {
            return Ok(None);
        }
        for label in labels {
            match self.other_in(label) {
                Some(other) if self.is_twin(other) => {
                    return Err(self.carries(other, &format!("its archive says {label}")));
                }
                // Projects forget to rename the directory, or name it for a whole series.
                Some(other)
                    if !is_vouched_for
                        && (self.others.contains(&other)
                            || !naming::is_same_series(this, other)) =>
                {
                    return self.suspect(other, &format!("its archive says {label}"));
                }
                _ => {}
            }
        }
        let sightings = self.evidence.sightings;
        if is_vouched_for || (twin.is_some() && sightings.iter().any(|it| it.version == this)) {
            return Ok(None);
        }
        for name in added_as {
            if let Some(other) = self.other_in(name) {
                return self.suspect(other, &format!("its archive was added as {name}"));
            }
        }
        let is_others = |it: &&Sighting| {
            it.version != this && !it.is_of(source) && !naming::are_synonyms(this, &it.version)
        };
        if let Some(Sighting { version, url, .. }) = sightings.iter().find(is_others) {
            return self.suspect(version, &format!("its archive is on record as {url}"));
        }
        match twin {
            Some(twin) => Err(self.carries(twin, "nothing shows that the archive is its own")),
            None => Ok(None),
        }
    }

    /// The version that a name stands for, unless that may be this one.
    fn other_in<'b>(&'b self, name: &'b str) -> Option<&'b str> {
        let this = &self.source.version;
        // A project whose URLs have other numbers than its versions has such directories too.
        let is_in_url = naming::mentions(self.address().unwrap_or_default(), this);
        let other = match naming::named(name, this, &self.others) {
            // Such as `2.0.dev3`, which is `2.0.0-dev3` in its URL and in its directory.
            Named::Other(other) if !is_in_url && this.contains(char::is_alphabetic) => {
                Some(other).filter(|other| self.is_twin(other))
            }
            Named::Other(other) => Some(other),
            Named::Nothing if is_in_url => naming::unknown_version(name, this),
            Named::Nothing | Named::This => None,
        };
        other.filter(|other| self.is_twin(other) || !naming::are_synonyms(this, other))
    }

    fn is_twin(&self, version: &str) -> bool {
        self.release.twins.iter().any(|it| it.version == version)
    }

    /// Objects that the archive is `other`'s, unless the recipe is upstream's and that is no twin.
    fn suspect(&self, other: &str, witness: &str) -> Result<Option<String>, Objection> {
        if self.is_twin(other) || !(self.evidence.is_upstreams)() {
            return Err(self.carries(other, witness));
        }
        Ok(None)
    }

    fn carries(&self, other: &str, witness: &str) -> Objection {
        let Source {
            package, version, ..
        } = self.source;
        Objection {
            category: Category::Checksum,
            cause: format!("{package}@{version} has the checksum of version {other}: {witness}"),
            hint: format!(
                "`spack checksum {package} {version}` gives its own; if the archive is the right \
                 one, verify once with a network, or `cache add` it under a name with {version}"
            ),
        }
    }
}

fn without_scheme(url: &str) -> &str {
    url.split_once("://").map_or(url, |(_, rest)| rest)
}
