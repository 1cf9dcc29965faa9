//! One release that a recipe lacks: where it really is, and its source beside the previous one's.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::listing::{Reach, Script, describe, loopback_hint};
use crate::files::{self, Digest, Versioned, tree, untrusted, written};
use crate::spack::install::fetch::shown;
use crate::spack::install::origins::source::{Answer, Kind};
use crate::spack::install::{downloads, release};
use crate::spack::recipe::request;
use crate::spack::recipe::{self, Recipe};
use crate::spack::spec::Version;
use crate::spack::{Builder, Error, Result, Spec, WorkDir, background};
use crate::text::{self, built_in};

const ACTIVITY: &str = "get the release";
const RECORD: &str = "obtained.json";
const OBTAIN: Script = Script {
    name: "obtain",
    report: "release.json",
};
/// How many of a project's other versions a hint names.
const NAMED: usize = 5;

static VERSION_IN_NAME: LazyLock<Regex> = LazyLock::new(|| {
    built_in(
        r"(?x)^(?:(?:.*?[-_])??v?([0-9]+(?:\.[0-9]+)+(?:-[0-9]+)*(?:\.?[a-z]{1,5}[0-9]*)??)
        | .*[^0-9][-_]v?([0-9]+[a-z]?))
        (?:[-.](?:orig|src|source))?
        (?:\.tar(?:\.\w+)?|\.t[gx]z|\.tbz2?|\.zip|(?:-[^-]+){3}\.whl)$",
    )
});

/// The release to get.
pub struct Wanted<'a> {
    pub package: &'a str,
    pub version: &'a str,
    /// The user's own copy of its archive, under any name.
    pub archive: Option<&'a Path>,
    /// Where the user says that its archive is, in place of where the recipe leads.
    pub url: Option<&'a str>,
    /// The URL and the sha256 of each patch to get as well, as far as it can be had.
    pub patches: &'a [(String, String)],
}

/// A release's source, ready to be read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Obtained {
    /// As the project spells it.
    pub version: String,
    pub origin: Origin,
    /// The unpacked archive, or the tag's tree.
    pub dir: PathBuf,
    /// The recipe's release that this one follows.
    pub previous: Option<String>,
    /// Its source, if the download volume, a mirror or the network had it.
    pub previous_dir: Option<PathBuf>,
    /// The patches that could be had, by their sha256.
    pub patches: BTreeMap<String, PathBuf>,
    /// A digest of what was wanted.
    request: Digest,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Origin {
    Archive {
        /// Where it is, as a recipe should say it. It differs from `expected_url` if it has moved.
        url: String,
        /// What Spack computes from the recipe as it is.
        expected_url: Option<String>,
        sha256: Digest,
        /// It came from the user, so `url` is only `expected_url`, and was not asked.
        is_local: bool,
        file_name: String,
        /// The directory that holds all its files.
        top_directory: Option<String>,
    },
    Tag {
        repository: String,
        tag: String,
        commit: String,
    },
}

impl Versioned for Obtained {
    const VERSION: u64 = 1;
    const IS_CACHE: bool = true;
}

impl Obtained {
    /// What [`obtain`] left in `work`.
    pub fn kept(work: &WorkDir) -> Option<Self> {
        let kept: Self = files::load(&work.phase(RECORD)).ok()??;
        kept.dir.is_dir().then_some(kept)
    }
}

#[derive(Serialize, JsonSchema)]
pub struct ReleaseRequest<'a> {
    package: &'a str,
    version: &'a str,
    previous: Option<&'a str>,
    url: Option<&'a str>,
    /// The archive is at hand, and need not be looked for.
    is_local: bool,
    patches: Vec<PatchToGet<'a>>,
    reach: Reach,
}

#[derive(Serialize, JsonSchema)]
struct PatchToGet<'a> {
    url: &'a str,
    sha256: &'a str,
}

#[derive(Deserialize, JsonSchema)]
pub struct FoundRelease {
    version: String,
    expected_url: Option<String>,
    /// The archive's, or with a `tag`, the repository's.
    url: Option<String>,
    tag: Option<String>,
    commit: Option<String>,
    /// The recipe has Spack unpack its sources.
    is_expanded: bool,
    is_yanked: bool,
    /// The versions that the project lists.
    others: Vec<String>,
    gap: Option<Answer>,
    /// Why the recipe cannot have this release.
    problem: Option<String>,
}

/// The version in an archive's name, such as Debian's `x_1.2.orig.tar.gz`, or a wheel's.
pub fn version_in_name(archive: &Path) -> Option<String> {
    let found = VERSION_IN_NAME.captures(archive.file_name()?.to_str()?)?;
    Some(found.get(1).or(found.get(2))?.as_str().to_owned())
}

/// Finds a release, keeps its archive in the download volume, and unpacks it and the previous one.
///
/// Call it before the recipe is edited. A second call with the same `work` runs no job.
pub async fn obtain(builder: &Builder, work: &WorkDir, wanted: &Wanted<'_>) -> Result<Obtained> {
    let mut parts = vec![wanted.package.to_owned(), wanted.version.to_owned()];
    parts.extend(wanted.url.map(str::to_owned));
    if let Some(file) = wanted.archive.map(Path::to_owned) {
        written::open(&file, u64::MAX)?;
        let digest = background(&builder.cancel, move || Digest::of_file(&file)).await?;
        parts.push(digest.to_string());
    }
    let request = Digest::of(parts);
    if let Some(kept) = Obtained::kept(work).filter(|it| it.request == request) {
        return Ok(kept);
    }
    files::remove(&work.phase(RECORD))?;
    let recipe = builder.layout.project.repository.recipe(wanted.package);
    let recipe = Recipe::parse(&recipe::text_of(&recipe).unwrap_or_default());
    let search = Search {
        builder,
        work,
        wanted,
        previous: recipe::update::previous(&recipe, wanted.version),
    };
    let activity = builder.progress.start(ACTIVITY);
    let obtained = Box::pin(search.run(request)).await;
    match obtained.as_ref().map(|it| &it.origin) {
        Ok(Origin::Archive { sha256, .. }) => activity.finish(true, format!("sha256 {sha256}")),
        Ok(Origin::Tag { tag, commit, .. }) => activity.finish(true, format!("{tag} is {commit}")),
        Err(_) => activity.finish(false, ""),
    }
    builder.remove_jobs(work).await?;
    let obtained = obtained?;
    files::save(&work.phase(RECORD), &obtained)?;
    Ok(obtained)
}

struct Search<'a> {
    builder: &'a Builder,
    work: &'a WorkDir,
    wanted: &'a Wanted<'a>,
    previous: Option<String>,
}

/// An archive that is on the host already, and its name.
type Local = (PathBuf, String);

impl Search<'_> {
    async fn run(&self, request: Digest) -> Result<Obtained> {
        let name = |file: &Path| file.file_name().unwrap_or_default().display().to_string();
        let mut local = self.wanted.archive.map(|it| (it.to_owned(), name(it)));
        let mut found = self.ask(local.is_some()).await?;
        if let Some(gap) = &found.gap {
            local = self.added(&found, gap).await?;
            if local.is_none() {
                return Err(self.lacking(&found, gap));
            }
            found = self.ask(true).await?;
        }
        let (origin, dir) = self.source(&found, local).await?;
        let mut patches = BTreeMap::new();
        for (number, (_, sha256)) in self.wanted.patches.iter().enumerate() {
            let file = self.left(&format!("patch-{number}"))?;
            patches.extend(file.map(|it| (sha256.clone(), it)));
        }
        let previous_dir = match self.left("previous")? {
            Some(file) if file.is_file() => {
                let work = self.work.within("previous");
                let unpacked = release::unpack(self.builder, &work, "previous", Some(file)).await?;
                unpacked.ok().map(|(_, dir)| dir)
            }
            tree => tree,
        };
        Ok(Obtained {
            version: found.version,
            origin,
            dir,
            previous: self.previous.clone(),
            previous_dir,
            patches,
            request,
        })
    }

    async fn ask(&self, is_local: bool) -> Result<FoundRelease> {
        let wanted = self.wanted;
        let patches = wanted.patches.iter();
        let request = ReleaseRequest {
            package: wanted.package,
            version: wanted.version,
            previous: self.previous.as_deref(),
            url: wanted.url,
            is_local,
            patches: (patches.map(|(url, sha256)| PatchToGet { url, sha256 })).collect(),
            reach: Reach::of(self.builder),
        };
        let found: FoundRelease = (OBTAIN.run(self.builder, self.work, ACTIVITY, &request)).await?;
        let is_same = Version::parse(&found.version) == Version::parse(wanted.version);
        match &found.problem {
            None if is_same => Ok(found),
            problem => Err(self.unfit(problem.as_deref().unwrap_or("it finds another version"))),
        }
    }

    /// A file or a tree that the job left.
    fn left(&self, name: &str) -> Result<Option<PathBuf>> {
        let path = untrusted::resolve(&self.work.phase(OBTAIN.name), name)?;
        Ok(path.filter(|it| it.is_file() || it.is_dir()))
    }

    async fn source(
        &self,
        found: &FoundRelease,
        local: Option<Local>,
    ) -> Result<(Origin, PathBuf)> {
        let (is_local, nothing) = (local.is_some(), || self.unfit("it gives no source"));
        let url = found.url.clone().ok_or_else(nothing)?;
        let (file, file_name) = if let Some(local) = local {
            local
        } else {
            let name = request::file_name(&url).to_owned();
            (self.left("new")?.ok_or_else(nothing)?, name)
        };
        if let (Some(tag), Some(commit)) = (&found.tag, &found.commit) {
            if commit.len() < 40 || hex::decode(commit).is_err() || *tag != shown(tag) {
                return Err(self.unfit("it gives no plain tag and commit"));
            }
            let origin = Origin::Tag {
                repository: url,
                tag: tag.clone(),
                commit: commit.clone(),
            };
            return Ok((origin, file));
        }
        let (builder, work) = (self.builder, self.work.within("new"));
        let dir = match release::unpack(builder, &work, "new", Some(file.clone())).await? {
            Ok((copy, dir)) => files::remove(&copy).map(|()| dir)?,
            // Such a recipe may install a single file.
            Err(_) if !found.is_expanded => {
                let dir = work.phase("file");
                files::fresh_dir(&dir)?;
                tree::copy_file(&file, &dir.join("source"))?;
                dir
            }
            Err(reason) => {
                let source = if is_local { file_name } else { url };
                return Err(Error::Unobtainable {
                    problem: shown(&format!("{source}: {reason}")),
                    hint: "download the release's source archive, and name it with --archive"
                        .into(),
                });
            }
        };
        let volume = &builder.layout.project.download_volume;
        let volume = builder.runner.volume(volume).await?;
        let origin = Origin::Archive {
            url,
            expected_url: found.expected_url.clone(),
            sha256: background(&builder.cancel, move || downloads::keep(&volume, &file)).await?,
            is_local,
            file_name,
            top_directory: release::top_directory(&work)?,
        };
        Ok((origin, dir))
    }

    /// The archive as `cache add` filed it, if its URL cannot be asked.
    async fn added(&self, found: &FoundRelease, gap: &Answer) -> Result<Option<Local>> {
        let spec = self.release().parse::<Spec>().ok();
        let url = self.wanted.url.or(found.expected_url.as_deref());
        let (Some(url), Some(spec), false) = (url, spec, is_final(gap)) else {
            return Ok(None);
        };
        let mut names = request::cached_names(url, &spec);
        // An index has had one spelling for a project's name since PEP 625.
        let own = request::file_name(url).rsplit_once(&format!("-{}", found.version));
        if let Some((project, rest)) = own.filter(|_| names.len() > 1) {
            let project = project.to_lowercase().replace(['-', '.'], "_");
            names.push(format!("{project}-{}{rest}", found.version));
        }
        let volume = &self.builder.layout.project.download_volume;
        let volume = self.builder.runner.volume(volume).await?;
        let find = move || {
            let filed = |name: String| Ok(downloads::named(&volume, &name)?.map(|it| (it, name)));
            let mut tries = names.into_iter().rev().map(filed);
            tries.find_map(files::Result::transpose).transpose()
        };
        background(&self.builder.cancel, find).await
    }

    fn release(&self) -> String {
        format!("{}@{}", self.wanted.package, self.wanted.version)
    }

    fn unfit(&self, problem: &str) -> Error {
        let release = self.release();
        Error::Unobtainable {
            problem: shown(&format!("the recipe cannot get {release}: {problem}")),
            hint: "check its `url`, `url_for_version` or `git`".into(),
        }
    }

    /// The error for a release that did not come: there is none, or it cannot be had for now.
    fn lacking(&self, found: &FoundRelease, gap: &Answer) -> Error {
        let (release, what) = (self.release(), describe(gap));
        if !is_final(gap) {
            let other = "or download its archive elsewhere, and name it with --archive";
            let remedy = loopback_hint(self.builder, gap);
            let remedy = remedy.unwrap_or("check the network, and try again later");
            return Error::Unobtainable {
                problem: shown(&format!("{release} cannot be had: {what}")),
                hint: format!("{remedy}; {other}"),
            };
        }
        let problem = if found.is_yanked {
            format!("{release} has been yanked from {}", gap.url)
        } else {
            format!("there is no release {release}: {what}")
        };
        let mut others: Vec<_> = found.others.iter().map(|it| text::clip(it, 40)).collect();
        others.sort_by_cached_key(|it| std::cmp::Reverse(Version::parse(it)));
        others.truncate(NAMED);
        let hint = if others.is_empty() {
            "check the version; if its archive has moved, name a copy with --archive".into()
        } else {
            format!("the newest that are listed are {}", others.join(", "))
        };
        Error::NoSuchRelease {
            problem: shown(&problem),
            hint: shown(&hint),
        }
    }
}

/// Whether the server has said that there is no such thing.
fn is_final(gap: &Answer) -> bool {
    matches!(gap.kind, Kind::Missing | Kind::Gave)
}
