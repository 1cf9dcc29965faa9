//! The jobs that ask recipes and their servers, and what `look_up.py` reports.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::files;
use crate::runner::{End, Network};
use crate::spack::install::origins::source::{Answer, Kind};
use crate::spack::toolchain::externals::Tools;
use crate::spack::toolchain::scopes;
use crate::spack::{Builder, Error, Phase, Result, Role, WorkDir, scripts};

/// The hosts that a job may ask.
#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Reach {
    None,
    Loopback,
    All,
}

impl Reach {
    pub fn of(builder: &Builder) -> Self {
        match builder.layout.project.network {
            Network::None => Self::None,
            _ if files::offline() => Self::Loopback,
            _ => Self::All,
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct ListingRequest<'a> {
    pub packages: &'a [String],
    pub reach: Reach,
    /// Ask again for the pages that are cached.
    pub refresh: bool,
}

/// What a recipe has, and what its project has published.
#[derive(Debug, Default, Deserialize, JsonSchema)]
pub struct Listing {
    /// Without the branches, and from the one that its maintainers take for the newest.
    pub declared: Vec<Declared>,
    pub scheme: Scheme,
    /// Whatever stood in the place of the version, in a file's or a tag's name.
    pub versions: Vec<String>,
    pub yanked: Vec<String>,
    /// The listing or the repository that was asked last.
    pub url: Option<String>,
    /// When its oldest page was seen, in seconds since 1970.
    pub time: i64,
    /// Why `versions` may not be all.
    pub gap: Option<Answer>,
    /// Why there is nothing to ask.
    pub skip: Option<String>,
    /// What is wrong with the recipe.
    pub problem: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct Declared {
    pub version: String,
    pub is_deprecated: bool,
    pub is_preferred: bool,
}

/// Whose customs a project's versions follow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Scheme {
    #[default]
    Plain,
    Python,
    R,
    Perl,
}

/// One of the scripts in `newer/`.
pub struct Script {
    pub name: &'static str,
    pub report: &'static str,
}

impl Script {
    pub async fn run<T: DeserializeOwned>(
        &self,
        builder: &Builder,
        work: &WorkDir,
        activity: &str,
        request: &(impl Serialize + JsonSchema),
    ) -> Result<T> {
        let scripts = scopes::write(&builder.layout, work, &Tools::default(), &[])?;
        work.clear(self.name)?;
        let mut job = builder.job(Role::Concretize, self.name, work)?;
        job.activity = activity.into();
        let request = scripts.request(&format!("{}.json", self.name), request)?;
        job.argv = scripts.spack_python(&format!("newer/{}.py", self.name), [request]);
        let outcome = builder.run_once(&job).await;
        builder.remove_jobs(work).await?;
        let end = outcome?.end;
        let report = scripts::report(&work.phase(self.name), self.report, Phase::Concretize);
        match (end, report) {
            (End::Exited(0), Ok(Some(report))) => Ok(report),
            (End::Exited(0), Err(error)) => Err(error),
            _ => Err(Error::unusable(&job.log)),
        }
    }
}

/// What a URL did in place of giving what was asked for.
pub fn describe(gap: &Answer) -> String {
    let (url, detail) = (&gap.url, &gap.detail);
    match gap.kind {
        Kind::Untried => format!("{url} was not asked, since {detail}"),
        _ => format!("{url}: {detail}"),
    }
}

/// What the user can do about a URL that jobs cannot reach, if it is the host's own.
pub fn loopback_hint(builder: &Builder, gap: &Answer) -> Option<&'static str> {
    out_of_reach(builder, &gap.url).filter(|_| gap.kind == Kind::Outage)
}

/// The same for any URL that has failed.
pub fn out_of_reach(builder: &Builder, url: &str) -> Option<&'static str> {
    let (layout, url) = (&builder.layout, url::Url::parse(url).ok()?);
    let is_apart = match layout.project.network {
        Network::None => layout.backend.isolates(),
        Network::Host => false,
        _ => layout.backend.has_networks(),
    };
    (is_apart && crate::runner::broker::is_loopback(&url))
        .then_some("jobs reach this host's loopback only with `--network host`")
}
