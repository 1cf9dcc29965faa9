//! The sources that a graph needs, and whose fault it is when one cannot be had.
//!
//! `build.py` fetches them before it builds anything, and `fetch.py` does so on its own.

use std::fmt::{self, Write};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::origins::source::{Answer, Kind, Part};
use super::steps;
use crate::diagnosis::{self, Category, Diagnosis};
use crate::runner::{Backend, End, Network};
use crate::spack::toolchain::externals::Tools;
use crate::spack::toolchain::scopes;
use crate::spack::{Builder, DagHash, Error, Phase, Result, Role, WorkDir, scripts};
use crate::text;

/// The name of `fetch.py`'s job, and of its log.
pub const JOB: &str = "fetch";
pub(super) const REPORT: &str = "sources.json";
const LONGEST_TEXT: usize = 2000;

/// What `fetch.py` is to do.
#[derive(Serialize, JsonSchema)]
pub struct Request {
    purpose: Purpose,
    may_download: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Purpose {
    // Only look in the download volume and on the site's mirrors.
    List,
    Fetch,
    // Also fetch for the nodes that a binary cache has.
    Prove,
}

/// An archive, a resource, a URL patch or a repository, and what came of looking for it.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct Source {
    pub node: DagHash,
    pub package: String,
    pub version: String,
    pub kind: Part,
    pub url: String,
    /// `None` for a repository.
    pub checksum: Option<String>,
    /// Its path in the source cache.
    pub path: String,
    /// It has a checksum or a commit. Each build fetches any other anew.
    pub is_cachable: bool,
    /// Its recipe says that the user has to get it.
    is_manual: bool,
    /// It has just been fetched.
    pub is_new: bool,
    /// Why it cannot be had.
    pub gap: Option<Answer>,
}

impl Source {
    /// Why the download volume does not have it, if it does not.
    pub fn obstacle(&self) -> Option<String> {
        let obstacle = match &self.gap {
            None if self.is_cachable => return None,
            None => "it has no checksum and no commit, so it cannot be cached".into(),
            Some(_) if self.is_manual => "it is a manual download".into(),
            Some(gap) => match (&gap.kind, gap.fault(self.pin())) {
                (_, Some((_, fault))) => format!("it {fault}"),
                (Kind::Untried, _) => gap.detail.clone(),
                _ => format!("it cannot be reached ({})", gap.detail),
            },
        };
        Some(shown(&obstacle))
    }

    /// The failure of its recipe, if its URL gives other bytes, or leads nowhere although the
    /// recipe `is_own`: the one that is being verified or edited.
    pub fn failure(&self, is_own: bool) -> Option<(Category, String)> {
        let gap = self.gap.as_ref().filter(|_| !self.is_manual)?;
        let (category, fault) = gap.fault(self.pin())?;
        let cause = format!("the URL of {self} {fault}: {}", gap.url);
        (is_own || category == Category::Checksum).then_some((category, cause))
    }

    /// Its package, as `name@version`.
    pub fn release(&self) -> String {
        format!("{}@{}", self.package, self.version)
    }

    /// Its package, its URL and its obstacle.
    pub fn line(&self) -> String {
        let obstacle = self.obstacle().unwrap_or_default();
        format!(
            "{}, {}: {obstacle}",
            shown(&self.to_string()),
            shown(&self.url)
        )
    }

    /// Its checksum, if that is of the kind by which `cache add` files an archive.
    pub fn sha256(&self) -> Option<&str> {
        self.checksum.as_deref().filter(|it| it.len() == 64)
    }

    fn pin(&self) -> &str {
        self.checksum.as_deref().unwrap_or("another commit")
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.kind.of(), self.release())
    }
}

/// A script's text, fit to be shown and passed on.
pub fn shown(text: &str) -> String {
    text::one_line(text, LONGEST_TEXT)
}

/// The source that fails the verification, with the failure. `None` if the `gaps` are an error.
///
/// A dependency's wrong checksum waits for the other sources, since no planner could mend those.
pub fn blame(
    gaps: &[Source],
    is_own: impl Fn(&Source) -> bool,
) -> Option<(&Source, (Category, String))> {
    let failures = gaps
        .iter()
        .filter_map(|it| Some((it, it.failure(is_own(it))?)));
    let mut failures: Vec<_> = failures.collect();
    let own = failures.iter().position(|(it, _)| is_own(it));
    let first = (failures.len() == gaps.len() && !gaps.is_empty()).then_some(0);
    own.or(first).map(|at| failures.swap_remove(at))
}

/// The error that names all the `gaps` of a build.
pub(super) fn unobtainable(gaps: &[Source], backend: Backend) -> Error {
    let sources = text::count(gaps.len(), "source");
    let mut problem = format!("{sources} cannot be had, so nothing was built:");
    for gap in gaps {
        let _ = write!(problem, "\n  {}", gap.line());
    }
    let mut hint = format!(
        "{}; `spack-agent cache missing SPEC` lists the checksums",
        remedy(gaps)
    );
    if backend != Backend::default() {
        let _ = write!(
            hint,
            "; each backend has its own cache, so add `--backend {backend}`"
        );
    }
    Error::Unobtainable { problem, hint }
}

/// The error of a dependency whose source failed to come in the middle of the install.
pub(super) fn lost(found: &Diagnosis) -> Error {
    let package = found.package.as_deref().unwrap_or_default();
    Error::Unobtainable {
        problem: format!("a source of {package} cannot be had: {}", found.cause),
        hint: "check the network and the binary caches, or use `spack-agent cache add`".into(),
    }
}

/// What the user can do about these sources.
pub fn remedy<'a>(gaps: impl IntoIterator<Item = &'a Source>) -> String {
    let gaps: Vec<_> = gaps.into_iter().collect();
    let any = |kinds: &[Kind]| {
        let answers = gaps.iter().filter(|it| !it.is_manual);
        (answers.flat_map(|it| &it.gap)).any(|it| kinds.contains(&it.kind))
    };
    let remedies = [
        (
            any(&[Kind::Outage, Kind::NoHost]),
            "check the network, and try again later",
        ),
        (
            gaps.iter().any(|it| it.sha256().is_some()),
            "download the files elsewhere, and bring them with `spack-agent cache add FILE…`",
        ),
        (
            any(&[Kind::Untried]) && gaps.iter().any(|it| it.is_cachable),
            "run `cache fetch` where there is a network, then `cache export` and `cache import`",
        ),
        (true, "name a mirror that has them in runner.spack_config"),
    ];
    let fitting = remedies.into_iter().filter(|(fits, _)| *fits);
    let fitting: Vec<_> = fitting.map(|(_, remedy)| remedy).collect();
    fitting.join("; or ")
}

/// Lists or fetches the sources of the spec file in `work`, as part of `activity`. The inner error
/// is that of a recipe which cannot name its sources.
pub async fn run(
    builder: &Builder,
    work: &WorkDir,
    activity: &str,
    purpose: Purpose,
) -> Result<std::result::Result<Vec<Source>, Box<Diagnosis>>> {
    let scripts = scopes::write(&builder.layout, work, &Tools::default(), &[])?;
    work.clear(JOB)?;
    let mut job = builder.job(Role::Concretize, JOB, work)?;
    job.activity = activity.into();
    job.mounts.push(work.spec());
    let request = Request {
        purpose,
        may_download: job.network != Network::None,
    };
    let spec_file = builder.layout.seen(&work.spec()).display().to_string();
    let request = scripts.request("fetch.json", &request)?;
    job.argv = scripts.spack_python("fetch.py", [spec_file, request]);
    let running = async |builder: &Builder| builder.run_once(&job).await;
    let outcome = steps::during(builder, work.phase(JOB), activity, running).await?;
    let listed = scripts::report(&work.phase(JOB), REPORT, Phase::Build);
    match (outcome.end, listed) {
        (End::Exited(0), Ok(Some(sources))) => Ok(Ok(sources)),
        (End::Exited(status @ 129..), _) => Err(Error::Stopped(Phase::Build, status - 128)),
        _ => Ok(Err(diagnosis::diagnose(&[job.log])?.into())),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// A gap, written as its package and the kind of its answer.
    fn gap(text: &str) -> Source {
        let (package, kind) = text.split_once(':').unwrap();
        let url = format!("https://me:hunter2-secret@example.invalid/{package}.tgz");
        let source = json!({
            "node": "a".repeat(32), "package": package, "version": "1", "kind": "archive",
            "url": url, "checksum": "c".repeat(64), "path": "", "is_cachable": true,
            "is_manual": package == "manual", "is_new": false,
            "gap": {"kind": kind, "url": url, "detail": "why"},
        });
        serde_json::from_value(source).unwrap()
    }

    #[test]
    fn only_a_wrong_checksum_or_the_recipes_own_dead_url_is_a_failure() {
        for (gaps, expected) in [
            ("own:missing", Some("own fetch")),
            ("own:other", Some("own checksum")),
            ("dep:outage own:missing", Some("own fetch")),
            ("dep:other", Some("dep checksum")),
            ("dep:other own:outage", None),
            ("dep:missing", None),
            ("own:outage", None),
            ("own:no-host", None),
            ("own:untried", None),
            ("manual:other", None),
        ] {
            let sources: Vec<_> = gaps.split(' ').map(gap).collect();
            let found = blame(&sources, |it| it.package != "dep");
            let found = found.map(|(it, (category, _))| format!("{} {category}", it.package));
            assert_eq!(found.as_deref(), expected, "{gaps}");
        }
    }

    #[test]
    fn the_error_names_every_source_and_no_password() {
        let error =
            unobtainable(&["a:outage", "b:missing"].map(gap), Backend::default()).to_string();
        let lines: Vec<_> = error.lines().collect();
        assert_eq!(lines[0], "2 sources cannot be had, so nothing was built:");
        assert!(lines[1].ends_with("/a.tgz: it cannot be reached (why)"));
        assert!(lines[2].ends_with("/b.tgz: it leads nowhere (why)"));
        assert!(!error.contains("hunter2"), "{error}");
    }
}
