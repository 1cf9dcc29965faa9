//! Whether the sources of a build are the ones that its recipes mean.
//!
//! Spack finds a source by its checksum, in the cache and then on mirrors, and only then goes to
//! its URL. So a build shows neither that the URL is right, nor that the checksum is this
//! version's.

mod history;
mod judge;
mod naming;
mod source;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};
use url::{Host, Url};

use super::downloads;
use crate::diagnosis::{self, Diagnosis};
use crate::files::{self, Digest, Lock, LockMode, untrusted};
use crate::runner::{Backend, End, Network};
use crate::spack::concretize::graph::Node;
use crate::spack::scripts::{self, Scripts};
use crate::spack::{Builder, Error, Phase, Result, Role, WorkDir};
use crate::text;
use judge::{Evidence, Objection};
use source::{Sighting, Source, Trial};

/// The name of the job that tries URLs, and of its log.
const JOB: &str = "sources";
const REPORT_LIMIT: u64 = 16 << 20;

/// What the concretization listed: the sources of the root, of edited recipes, and of versions with
/// a twin.
#[derive(Default, Deserialize)]
pub struct Origins {
    sources: Vec<Source>,
    mirrors: Vec<String>,
}

/// The warnings, or why the sources will not do.
pub type Finding = std::result::Result<Vec<String>, Box<Diagnosis>>;

/// Where the examination works.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub builder: &'a Builder,
    pub work: &'a WorkDir,
    pub scripts: &'a Scripts,
}

impl Origins {
    /// A build that follows no concretization, as a proof's does, has none.
    pub fn listed_in(work: &WorkDir) -> Result<Self> {
        let listed = scripts::report(
            &work.phase("solve"),
            "origins.json",
            Phase::Concretize,
            REPORT_LIMIT,
        )?;
        Ok(listed.unwrap_or_default())
    }

    /// Runs a job only for a URL that is not on record and may be tried, or an archive to be read.
    pub async fn examine(&mut self, place: Place<'_>) -> Result<Finding> {
        if self.sources.is_empty() {
            return Ok(Ok(Vec::new()));
        }
        place.work.clear(JOB)?;
        let builder = place.builder;
        let has_mirror = (self.mirrors.iter()).any(|url| hindrance(builder, url, true).is_none());
        let mut locks = Vec::new();
        let mut wanted = self.wanted(builder, has_mirror)?;
        if !wanted.is_empty() {
            // Whoever had the turn before may have tried the same URLs.
            locks = self.take_turn(builder).await?;
            wanted = self.wanted(builder, has_mirror)?;
        }
        self.try_out(place, wanted).await?;
        let finding = self.judge(place);
        drop(locks);
        finding
    }

    /// Reads the archives that only the build could fetch. `None` if there are none.
    pub async fn examine_late(&mut self, place: Place<'_>) -> Result<Option<Finding>> {
        let dir = place.builder.layout.downloads.path_in(Backend::Host);
        let has_come = |source: &Source| {
            let cached = Path::new(downloads::SOURCE_CACHE).join(&source.path);
            source.labels.is_none() && matches!(untrusted::resolve(&dir, cached), Ok(Some(_)))
        };
        let late = (0..).zip(&self.sources).filter(|(_, it)| has_come(it));
        let late: Vec<_> = late.map(|(at, _)| (at, Vec::new())).collect();
        if late.is_empty() {
            return Ok(None);
        }
        self.try_out(place, late).await?;
        self.judge(place).map(Some)
    }

    /// Judges a root that was built earlier, and whose archive has gone, by the other witnesses.
    pub fn do_without_archive(&mut self, root: &Node) {
        for source in self
            .sources
            .iter_mut()
            .filter(|it| it.node == root.hash.as_str())
        {
            source.is_built = true;
        }
    }

    /// The positions of the sources that need the job, each with the URLs to try.
    fn wanted(&self, builder: &Builder, has_mirror: bool) -> Result<Vec<(usize, Vec<String>)>> {
        let mut wanted = Vec::new();
        for (at, source) in self.sources.iter().enumerate() {
            let has_given = source.has_given(&sightings(builder, source)?);
            let has_twin = (source.release.iter()).any(|it| !it.twins.is_empty());
            let mut urls = source.urls.clone();
            urls.retain(|url| !has_given && why_untried(builder, source, url).is_none());
            if !urls.is_empty()
                || (source.labels.is_none() && has_mirror && (!has_given || has_twin))
            {
                wanted.push((at, urls));
            }
        }
        Ok(wanted)
    }

    /// Locks the sources in one order, so that verifications side by side download each once.
    async fn take_turn(&self, builder: &Builder) -> Result<Vec<Lock>> {
        let (project, mut locks) = (&builder.layout.project, Vec::new());
        let key = |it: &Source| Digest::of([&project.download_volume, &it.pin]);
        for key in self.sources.iter().map(key).collect::<BTreeSet<_>>() {
            let path = format!("records/sources/{}.lock", key.short());
            let path = project.cache.join(path);
            locks.push(loop {
                match Lock::try_take(&path, LockMode::Exclusive)? {
                    Some(lock) => break lock,
                    None => builder.pause().await?,
                }
            });
        }
        Ok(locks)
    }

    async fn try_out(&mut self, place: Place<'_>, wanted: Vec<(usize, Vec<String>)>) -> Result<()> {
        if wanted.is_empty() {
            return Ok(());
        }
        let Place {
            builder,
            work,
            scripts,
        } = place;
        let order = |(at, urls): &(usize, _)| {
            let source = &self.sources[*at];
            json!({
                "node": source.node, "path": source.path, "url": source.url(),
                "urls": urls, "tag": source.tag(), "is_git": source.is_git,
            })
        };
        let mirrors = self.mirrors.iter();
        let request = json!({
            "sources": wanted.iter().map(order).collect::<Value>(),
            "mirrors": mirrors.filter(|url| hindrance(builder, url, true).is_none()).collect::<Vec<_>>(),
            "may_search": !files::offline(),
        });
        let mut job = builder.job(Role::Concretize, JOB, work)?;
        job.activity = "try the URLs".into();
        job.mounts.push(work.spec());
        let spec_file = builder.layout.seen(&work.spec()).display().to_string();
        let request = scripts.request("try_urls.json", &request)?;
        job.argv = scripts.spack_python("try_urls.py", [spec_file, request]);
        let end = builder.run_once(&job).await?.end;

        let trials = scripts::report::<Vec<Trial>>(
            &work.phase(JOB),
            "trials.json",
            Phase::Build,
            REPORT_LIMIT,
        )?;
        let trials = match (end, trials) {
            (End::Exited(0), Some(trials)) if trials.len() == wanted.len() => trials,
            (End::Exited(status @ 129..), _) => {
                return Err(Error::Stopped(Phase::Build, status - 128));
            }
            _ => {
                let output = text::redact(&diagnosis::tail(&job.log, 2000)?);
                return Err(Error::Unusable { output });
            }
        };
        for ((at, _), mut trial) in wanted.into_iter().zip(trials) {
            let source = &mut self.sources[at];
            source.labels = trial.labels.take();
            source.trial.get_or_insert(trial);
        }
        Ok(())
    }

    fn judge(&self, place: Place<'_>) -> Result<Finding> {
        let (builder, mut warnings) = (place.builder, Vec::new());
        let project = &builder.layout.project;
        let dir = builder.layout.downloads.path_in(Backend::Host);
        for source in &self.sources {
            let earlier = sightings(builder, source)?;
            let evidence = Evidence {
                sightings: &earlier,
                added_as: &downloads::names_of(&dir, &source.pin)?,
                is_new: &|| history::is_new(project, source),
                is_upstreams: &|| history::is_upstreams(project, source),
            };
            let untried = why_untried(builder, source, source.url()).unwrap_or_default();
            match judge::judge(source, &evidence, untried) {
                Ok(warning) => warnings.extend(warning.map(|it| text::redact(&text::plain(&it)))),
                Err(objection) => return Ok(Err(diagnosis(place.work, source, &objection)?)),
            }
            let now = source.sighting();
            // An archive that is not here yet has passed no test, and a stranger's word is no
            // record.
            let is_sound = now.gave || source.labels.is_some();
            if is_sound && !earlier.contains(&now) && !project.is_pull_request {
                downloads::remember(&dir, &source.pin, json!(now).to_string())?;
            }
        }
        Ok(Ok(warnings))
    }
}

fn sightings(builder: &Builder, source: &Source) -> Result<Vec<Sighting>> {
    let dir = builder.layout.downloads.path_in(Backend::Host);
    let records = downloads::remembered(&dir, &source.pin)?.into_iter();
    let read = records.filter_map(|json| serde_json::from_slice::<Sighting>(&json).ok());
    Ok(read.filter(|it| it.package == source.package).collect())
}

fn why_untried(builder: &Builder, source: &Source, url: &str) -> Option<&'static str> {
    let manual = source.is_manual.then_some("it is a manual download");
    manual.or_else(|| hindrance(builder, url, false))
}

/// Why a job may not ask this URL. A mirror's directory is mounted, where a recipe's own path is
/// not.
fn hindrance(builder: &Builder, url: &str, is_mirror: bool) -> Option<&'static str> {
    let parsed = Url::parse(url).ok();
    let is_loopback = parsed.as_ref().is_some_and(|url| match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    });
    if parsed.is_some_and(|url| url.scheme() == "file") {
        (!is_mirror).then_some("it is a local path")
    } else if builder.layout.project.network == Network::None {
        Some("there is no network")
    } else {
        (files::offline() && !is_loopback).then_some("SPACK_AGENT_OFFLINE is set")
    }
}

/// Adds the cause to the job's log, which is begun here if there was no job.
fn diagnosis(work: &WorkDir, source: &Source, objection: &Objection) -> Result<Box<Diagnosis>> {
    let log = work.log(JOB);
    let mut text = untrusted::read(&work.logs(), format!("{JOB}.log"), REPORT_LIMIT)?;
    let line = format!("==> Error: {}\n", text::redact(&objection.cause));
    text.get_or_insert_default().extend(line.bytes());
    files::write(&log, text.unwrap_or_default())?;
    let mut found = diagnosis::diagnose(&[log])?;
    found.package = Some(text::plain(&source.package));
    Ok(Box::new(Diagnosis {
        hint: Some(text::plain(&objection.hint)),
        ..found.stated(objection.category, &objection.cause)
    }))
}
