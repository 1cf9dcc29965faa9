//! The goal's release archive: found or downloaded, summed on the host, and unpacked by a job.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::downloads;
use crate::files::{self, At, Digest, Versioned, tree, untrusted};
use crate::runner::broker::is_loopback;
use crate::runner::{End, Network, Volume};
use crate::spack::recipe::request;
use crate::spack::recipe::survey::{System, Tree};
use crate::spack::{Builder, Result, Role, Spec, WorkDir, background};
use crate::{diagnosis, text};

const PHASE: &str = "archive";
const ACTIVITY: &str = "get the archive";
const RECORD: &str = "release.json";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Release {
    pub url: String,
    pub checksum: Digest,
    /// The unpacked source.
    #[serde(rename = "folder")]
    pub dir: PathBuf,
    /// The name that it had in the download volume, if it did not come from its URL.
    pub added_as: Option<String>,
}

impl Versioned for Release {
    const VERSION: u64 = 1;
    const IS_CACHE: bool = true;
}

impl Release {
    /// What [`Self::obtain`] left in `work` for this URL.
    pub fn kept(work: &WorkDir, url: &str) -> Option<Self> {
        let kept: Self = files::load(&work.phase(RECORD)).ok()??;
        (kept.url == url && kept.dir.is_dir()).then_some(kept)
    }

    /// Moves the unpacked source into `work`, where [`Self::kept`] finds it.
    pub fn move_to(&self, work: &WorkDir) -> Result<Self> {
        work.clear(PHASE)?;
        let moved = Self {
            dir: work.phase(PHASE).join("source"),
            ..self.clone()
        };
        fs::rename(&self.dir, &moved.dir).at("move", &self.dir)?;
        files::save(&work.phase(RECORD), &moved)?;
        Ok(moved)
    }

    /// Gets the archive, or takes the user's `copy` for it, and keeps it in the download volume.
    /// The inner error says why it cannot.
    pub async fn obtain(
        builder: &Builder,
        work: &WorkDir,
        url: &str,
        copy: Option<&Path>,
        spec: &Spec,
    ) -> Result<std::result::Result<Self, String>> {
        let activity = builder.progress.start(ACTIVITY);
        let release = Self::find(builder, work, url, copy, spec).await;
        match &release {
            Ok(Ok(release)) => activity.finish(true, format!("sha256 {}", release.checksum)),
            _ => activity.finish(false, ""),
        }
        release
    }

    async fn find(
        builder: &Builder,
        work: &WorkDir,
        url: &str,
        copy: Option<&Path>,
        spec: &Spec,
    ) -> Result<std::result::Result<Self, String>> {
        if request::ending(url).is_none() {
            return Ok(Err(format!(
                "{url} does not end as an archive does, such as in .tar.gz or .zip"
            )));
        }
        let volume = builder
            .runner
            .volume(&builder.layout.project.download_volume)
            .await?;
        let unpack = async |file| Self::unpack(builder, work, &volume, url, file).await;
        if let Some(copy) = copy {
            let added_as = Some(request::file_name(url).to_owned());
            let release = unpack(Some(copy.to_owned())).await?;
            return Ok(release.map(|it| Self { added_as, ..it }));
        }
        let (parsed, project) = (url::Url::parse(url).ok(), &builder.layout.project);
        if let Some(local) = parsed.as_ref().filter(|it| it.scheme() == "file") {
            return match local.to_file_path().ok().filter(|file| file.is_file()) {
                Some(file) => unpack(Some(file)).await,
                None => Ok(Err(format!("there is no file at {url}"))),
            };
        }
        let mut obstacle = "there is no network".to_owned();
        let is_near = project.network != Network::None && parsed.as_ref().is_some_and(is_loopback);
        if project.is_online() || is_near {
            match unpack(None).await? {
                Ok(release) => return Ok(Ok(release)),
                Err(reason) => obstacle = reason,
            }
        }
        let names = request::cached_names(url, spec);
        for name in &names {
            let (volume, wanted) = (volume.clone(), name.clone());
            let find = move || downloads::named(&volume, &wanted);
            if let Some(file) = background(&builder.cancel, find).await? {
                tracing::debug!(name, "taking the archive from the download volume");
                let added_as = Some(name.clone());
                return Ok(unpack(Some(file)).await?.map(|it| Self { added_as, ..it }));
            }
        }
        let name = names.last().map_or("", String::as_str);
        Ok(Err(format!(
            "{obstacle}, and no archive named {name} is cached; download {url} under that name, \
             and run `spack-agent cache add {}`",
            text::shell_path(name)
        )))
    }

    /// Unpacks `file`, or else what the URL gives, and keeps the archive.
    async fn unpack(
        builder: &Builder,
        work: &WorkDir,
        volume: &Volume,
        url: &str,
        file: Option<PathBuf>,
    ) -> Result<std::result::Result<Self, String>> {
        files::remove(&work.phase(RECORD))?;
        let (archive, dir) = match unpack(builder, work, url, file).await? {
            Ok(paths) => paths,
            Err(reason) => return Ok(Err(reason)),
        };
        let (volume, file) = (volume.clone(), archive.clone());
        let release = Self {
            url: url.to_owned(),
            checksum: background(&builder.cancel, move || downloads::keep(&volume, &file)).await?,
            added_as: None,
            dir,
        };
        files::remove(&archive)?;
        files::save(&work.phase(RECORD), &release)?;
        Ok(Ok(release))
    }

    /// What the user should know about a draft from this archive, given their own `source`.
    pub fn open_points(&self, source: Option<&Path>, system: System) -> Vec<String> {
        let (own, released) = (source.map(Tree::open), Tree::open(&self.dir));
        let differs = |file: &&&str| {
            own.as_ref()
                .is_some_and(|own| own.has(file) && own.text(file) != released.text(file))
        };
        let differing = system.files().iter().find(differs).map(|file| {
            format!("the draft follows the archive, whose {file} is not that of workspace.source_repository")
        });
        let unchecked = self.added_as.as_ref().map(|name| {
            format!(
                "the checksum is that of the cached {name}, which was not compared with the URL"
            )
        });
        unchecked.into_iter().chain(differing).collect()
    }
}

/// Unpacks `file` in a job, which downloads the URL if there is none. Gives the job's copy of the
/// archive and the source, or else why it cannot.
pub async fn unpack(
    builder: &Builder,
    work: &WorkDir,
    url: &str,
    file: Option<PathBuf>,
) -> Result<std::result::Result<(PathBuf, PathBuf), String>> {
    work.clear(PHASE)?;
    let (phase, name) = (work.phase(PHASE), format!("./{}", request::file_name(url)));
    let mut job = builder.job(Role::Concretize, PHASE, work)?;
    // It needs nothing of Spack's, and the archive is not yet known to be harmless.
    job.mounts = vec![work.state(PHASE)];
    job.workdir = builder.layout.seen(&job.mounts[0]);
    job.activity = ACTIVITY.into();
    let argv = ["bash", "-c", include_str!("unpack.sh"), "unpack", &name];
    job.argv = argv.map(str::to_owned).into();
    let copy = phase.join(&name);
    match file {
        Some(file) => {
            background(&builder.cancel, move || tree::copy_file(&file, &copy)).await?;
        }
        None => job.argv.push(url.to_owned()),
    }
    let outcome = builder.run_once(&job).await?;
    let archive = untrusted::resolve(&phase, request::file_name(url))?;
    let source = untrusted::resolve(&phase, "source")?;
    let (End::Exited(0), Some(archive), Some(dir)) = (outcome.end, archive, source) else {
        let said = diagnosis::tail(&job.log, 400)?;
        let said = said.lines().next().unwrap_or("the job failed");
        return Ok(Err(format!(
            "the archive cannot be fetched or unpacked ({said})"
        )));
    };
    Ok(Ok((archive, dir)))
}

/// The name of the only directory in the archive that [`unpack`] unpacked in `work`.
pub fn top_directory(work: &WorkDir) -> files::Result<Option<String>> {
    let name = untrusted::read(&work.phase(PHASE), "top-directory", 4096)?;
    Ok(name.map(|it| text::plain(&String::from_utf8_lossy(&it))))
}
