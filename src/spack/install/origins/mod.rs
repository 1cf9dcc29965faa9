//! Whether the sources of a build are the ones that its recipes mean.
//!
//! Spack finds a source by its checksum, in the cache and then on mirrors, and only then goes to
//! its URL. So a build shows neither that the URL is right, nor that the checksum is the version's.

mod history;
mod judge;
pub mod source;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use super::downloads;
use crate::diagnosis::{self, Diagnosis};
use crate::files::{self, At, Digest, Lock, LockMode, untrusted};
use crate::runner::broker::is_loopback;
use crate::runner::{End, Network};
use crate::spack::concretize::graph::{Graph, Node};
use crate::spack::scripts::{self, Scripts};
use crate::spack::toolchain::layout::SOURCE_CACHE;
use crate::spack::{Builder, DagHash, Error, Phase, Result, Role, WorkDir};
use crate::text;
use judge::{Evidence, Objection};
use source::{Sighting, Source, Trial};

/// The name of the job that tries URLs, and of its log.
const JOB: &str = "sources";

/// What `origins.py` lists: the sources of the root, of edited recipes and of twin versions.
#[derive(Default, Deserialize, JsonSchema)]
pub struct Origins {
    sources: Vec<Source>,
    mirrors: Vec<String>,
}

impl Origins {
    fn read(work: &WorkDir) -> Result<Self> {
        let phase = Phase::Concretize;
        let listed = scripts::report(&work.phase(phase.key()), "origins.json", phase)?;
        Ok(listed.unwrap_or_default())
    }
}

/// The archive or the commit of the root that was concretized in `work`, if its recipe pins one.
pub fn source_of_root(work: &WorkDir, root: &DagHash) -> Result<Option<Source>> {
    let is_it = |it: &Source| it.node == root.as_str() && it.release.is_some();
    Ok(Origins::read(work)?.sources.into_iter().find(is_it))
}

/// What `try_urls.py` is to do.
#[derive(Serialize, JsonSchema)]
pub struct Request<'a> {
    sources: Vec<SourceToTry<'a>>,
    /// The mirrors that may be asked.
    mirrors: &'a [String],
    /// Follow the links on a recipe's `list_url` too.
    may_search: bool,
}

#[derive(Serialize, JsonSchema)]
struct SourceToTry<'a> {
    node: &'a str,
    path: &'a str,
    url: &'a str,
    /// Those of its URLs that may be asked. With none, the archive is only read.
    urls: &'a [String],
    tag: Option<&'a str>,
    is_git: bool,
}

/// The warnings, or why the sources will not do.
pub type Finding = std::result::Result<Vec<String>, Box<Diagnosis>>;

/// The positions of the sources that need the job, each with the URLs to try.
type Wanted = Vec<(usize, Vec<String>)>;

/// The sources that a concretization listed, and what has been learnt of them since.
pub struct Examination<'a> {
    builder: &'a Builder,
    work: &'a WorkDir,
    scripts: Scripts,
    sources: Vec<Source>,
    /// The mirrors that may be asked.
    mirrors: Vec<String>,
}

impl<'a> Examination<'a> {
    /// Reads the sources that the concretization in `work` listed. A proof's build has no such
    /// list.
    pub fn of(builder: &'a Builder, work: &'a WorkDir, scripts: &Scripts) -> Result<Self> {
        let mut listed = Origins::read(work)?;
        (listed.mirrors).retain(|url| hindrance(builder, url, true).is_none());
        Ok(Self {
            builder,
            work,
            scripts: scripts.clone(),
            sources: listed.sources,
            mirrors: listed.mirrors,
        })
    }

    /// Judges the sources. A job runs only for a URL that is not on record, or an unread archive.
    pub async fn before_the_build(&mut self) -> Result<Finding> {
        if self.sources.is_empty() {
            return Ok(Ok(Vec::new()));
        }
        self.work.clear(JOB)?;
        let mut locks = Vec::new();
        if !self.wanted()?.is_empty() {
            // Whoever held the locks before may have tried the same URLs.
            locks = self.lock_sources().await?;
            self.try_out(self.wanted()?).await?;
        }
        let finding = self.judge();
        drop(locks);
        finding
    }

    /// Reads the archives that only the build could fetch. `None` if there are none.
    pub async fn after_the_build(&mut self) -> Result<Option<Finding>> {
        let dir = self.builder.layout.downloads.host_path();
        let has_come = |source: &Source| {
            let cached = Path::new(SOURCE_CACHE).join(&source.path);
            source.labels.is_none() && matches!(untrusted::resolve(&dir, cached), Ok(Some(_)))
        };
        let late = (0..).zip(&self.sources).filter(|(_, it)| has_come(it));
        let late: Vec<_> = late.map(|(at, _)| (at, Vec::new())).collect();
        if late.is_empty() {
            return Ok(None);
        }
        self.try_out(late).await?;
        self.judge().map(Some)
    }

    /// Notes that the root is built already, so that an archive of it that has gone will not come.
    pub fn do_without_archive(&mut self, root: &Node) {
        for source in &mut self.sources {
            source.is_built = source.node == root.hash.as_str();
        }
    }

    /// Notes which sources belong to recipes that are neither being verified nor edited.
    pub fn tell_apart(&mut self, graph: &Graph) {
        for source in &mut self.sources {
            let mut own = graph.installable().filter(|node| node.needs_source_build);
            source.is_foreign = own.all(|node| node.hash.as_str() != source.node);
        }
    }

    /// The cached archive of a node whose sources were listed, as the host names it.
    pub fn archive_of(builder: &Builder, work: &WorkDir, node: &Node) -> Result<Option<PathBuf>> {
        let is_it = |it: &Source| it.node == node.hash.as_str() && it.release.is_some();
        let Some(source) = Origins::read(work)?.sources.into_iter().find(is_it) else {
            return Ok(None);
        };
        let cached = Path::new(SOURCE_CACHE).join(source.path);
        let dir = builder.layout.downloads.host_path();
        Ok(untrusted::resolve(&dir, cached).ok().flatten())
    }

    fn wanted(&self) -> Result<Wanted> {
        let (builder, has_mirror) = (self.builder, !self.mirrors.is_empty());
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
    async fn lock_sources(&self) -> Result<Vec<Lock>> {
        let (builder, project, mut locks) =
            (self.builder, &self.builder.layout.project, Vec::new());
        let key = |it: &Source| Digest::of([&project.download_volume, &it.pin]);
        for key in self.sources.iter().map(key).collect::<BTreeSet<_>>() {
            let path = (project.cache).join(format!("records/sources/{}.lock", key.short()));
            locks.push(builder.lock(&path, LockMode::Exclusive, || ()).await?);
        }
        Ok(locks)
    }

    async fn try_out(&mut self, wanted: Wanted) -> Result<()> {
        if wanted.is_empty() {
            return Ok(());
        }
        let (builder, work) = (self.builder, self.work);
        let sources = wanted.iter().map(|(at, urls)| {
            let source = &self.sources[*at];
            tracing::debug!(%source, urls = urls.len(), "trying a source");
            SourceToTry {
                node: &source.node,
                path: &source.path,
                url: source.url(),
                urls,
                tag: source.tag(),
                is_git: source.is_git,
            }
        });
        let request = Request {
            sources: sources.collect(),
            mirrors: &self.mirrors,
            may_search: !files::offline(),
        };
        let mut job = builder.job(Role::Concretize, JOB, work)?;
        job.activity = "try the URLs".into();
        job.mounts.push(work.spec());
        let spec_file = builder.layout.seen(&work.spec()).display().to_string();
        let request = self.scripts.request("try_urls.json", &request)?;
        job.argv = (self.scripts).spack_python("try_urls.py", [spec_file, request]);
        let end = builder.run_once(&job).await?.end;

        let trials = scripts::report::<Vec<Trial>>(&work.phase(JOB), "trials.json", Phase::Build)?;
        let trials = match (end, trials) {
            (End::Exited(0), Some(trials)) if trials.len() == wanted.len() => trials,
            (End::Exited(status @ 129..), _) => {
                return Err(Error::Stopped(Phase::Build, status - 128));
            }
            _ => return Err(Error::unusable(&job.log)),
        };
        for ((at, _), mut trial) in wanted.into_iter().zip(trials) {
            let source = &mut self.sources[at];
            source.labels = trial.labels.take();
            source.trial.get_or_insert(trial);
        }
        Ok(())
    }

    fn judge(&self) -> Result<Finding> {
        let (builder, mut warnings) = (self.builder, Vec::new());
        let project = &builder.layout.project;
        let dir = builder.layout.downloads.host_path();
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
                Err(objection) => return Ok(Err(diagnosis(self.work, source, &objection)?)),
            }
            let now = source.sighting();
            // An absent archive has passed no test, and a stranger's word is no record.
            let is_sound = now.gave || source.labels.is_some();
            if is_sound && !earlier.contains(&now) && !project.is_pull_request {
                let record = serde_json::to_string(&now).at("write in", &dir)?;
                downloads::remember(&dir, &source.pin, record)?;
            }
        }
        Ok(Ok(warnings))
    }
}

fn sightings(builder: &Builder, source: &Source) -> Result<Vec<Sighting>> {
    let dir = builder.layout.downloads.host_path();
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
    let is_loopback = parsed.as_ref().is_some_and(is_loopback);
    if parsed.is_some_and(|url| url.scheme() == "file") {
        (!is_mirror).then_some("it is a local path")
    } else if builder.layout.project.network == Network::None {
        Some("there is no network")
    } else {
        (files::offline() && !is_loopback).then_some("SPACK_AGENT_OFFLINE is set")
    }
}

/// Diagnoses an objection. Its cause is added to the job's log, even if there was no job.
fn diagnosis(work: &WorkDir, source: &Source, objection: &Objection) -> Result<Box<Diagnosis>> {
    let log = work.log(JOB);
    let mut text = scripts::read(&work.logs(), &format!("{JOB}.log"))?;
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
