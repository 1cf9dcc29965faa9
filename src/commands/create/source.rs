//! What a draft is made from: getting it, unpacking it, and reading what it is.

use std::fs;
use std::path::{Path, PathBuf};

use url::Url;

use super::Request;
use super::naming::Labels;
use crate::commands::selection::Setup;
use crate::commands::{Result, refusal};
use crate::files::{At, paths};
use crate::repair::update::Archives;
use crate::spack::install::release::{self, Release};
use crate::spack::recipe::catalog::Catalog;
use crate::spack::recipe::draft::{self, Lacking, Subject};
use crate::spack::recipe::request;
use crate::spack::recipe::survey::{Survey, Tree};
use crate::spack::{self, Builder, Spec, WorkDir};
use crate::text;

const WHAT_TO_GIVE: &str =
    "give the URL of a release's archive, such an archive, or a directory with the source";

/// What the user has named.
pub enum Origin {
    /// An archive, which may be a `file:` URL.
    Url(String),
    Directory(PathBuf),
}

impl Origin {
    pub fn of(given: &str) -> Result<Self> {
        let url = Url::parse(given).ok().filter(|_| given.contains("://"));
        let path = match &url {
            Some(url) if url.scheme() != "file" => return Self::remote(url, given),
            Some(url) => url.to_file_path().unwrap_or_default(),
            None => PathBuf::from(given),
        };
        if !path.exists() {
            let problem = format!("there is no file or directory {given:?}");
            return Err(refusal(problem, WHAT_TO_GIVE));
        }
        if path.is_dir() {
            return Ok(Self::Directory(fs::canonicalize(&path).at("open", &path)?));
        }
        // A link keeps its own name, which may be the one that has the version.
        let whole = std::path::absolute(&path).at("open", &path)?;
        let dir = paths::resolve_or_keep(whole.parent().unwrap_or(&whole));
        let url = file_url(&dir.join(whole.file_name().unwrap_or_default()));
        if request::ending(&url).is_none() || !path.is_file() {
            let problem = format!("{given} is not named as an archive is, such as .tar.gz or .zip");
            return Err(refusal(problem, WHAT_TO_GIVE));
        }
        Ok(Self::Url(url))
    }

    fn remote(url: &Url, given: &str) -> Result<Self> {
        if url.password().is_some() || !url.username().is_empty() {
            return Err(refusal(
                "the URL has a login in it, which would be written into the recipe",
                "download the archive, and give the URL without the login, and --archive FILE",
            ));
        }
        if text::redact(given) != given {
            return Err(refusal(
                "the URL has a token in it, which would be written into the recipe",
                "download the archive, and give the URL without the token, and --archive FILE",
            ));
        }
        if !["http", "https", "ftp"].contains(&url.scheme()) || request::ending(given).is_none() {
            return Err(refusal(
                format!("{given} is not the address of an archive, such as a .tar.gz or a .zip"),
                "give a release's archive; of a git repository, give a clone's directory",
            ));
        }
        Ok(Self::Url(given.to_owned()))
    }
}

pub fn file_url(file: &Path) -> String {
    Url::from_file_path(file).map_or_else(|()| file.display().to_string(), String::from)
}

/// A project's source, on this machine.
#[derive(Clone)]
pub struct Source {
    /// The package and the version that it is drafted as.
    pub spec: Spec,
    pub dir: PathBuf,
    /// `None` if the user named `dir`.
    pub release: Option<Release>,
}

impl Source {
    fn of(
        dir: PathBuf,
        release: Option<Release>,
        top: Option<&str>,
        asked: Option<&Spec>,
    ) -> Result<Self> {
        let labels = Labels {
            url: release.as_ref().map(|it| it.url.as_str()),
            directory: top,
        };
        let spec = labels.spec(survey(&dir, asked).as_ref(), asked)?;
        Ok(Self { spec, dir, release })
    }

    pub fn url(&self) -> Option<&str> {
        self.release.as_ref().map(|it| it.url.as_str())
    }

    pub fn survey(&self) -> Option<Survey> {
        survey(&self.dir, Some(&self.spec))
    }

    /// What its draft would need, and no repository has a recipe for.
    pub fn lacking(&self, setup: &Setup, distributions: &[(String, String)]) -> Vec<Lacking> {
        let draft = draft::draft(&Subject {
            spec: &self.spec,
            tree: &Tree::open(&self.dir),
            archive: self
                .release
                .as_ref()
                .map(|it| (it.url.as_str(), it.checksum)),
            repository: &setup.project.repository,
            catalog: &Catalog(&setup.project.repositories()),
            expected: &[],
            distributions,
        });
        // The session will say why there is no draft.
        let all = draft.into_iter().flat_map(|it| it.lacking);
        all.filter(|it| !it.has_recipe).collect()
    }
}

fn survey(dir: &Path, asked: Option<&Spec>) -> Option<Survey> {
    let (tree, nameless) = (Tree::open(dir), "new".parse().ok()?);
    let systems = request::systems_in(asked.unwrap_or(&nameless), &tree);
    Survey::of(&tree, &systems)
}

/// Gets archives, and unpacks each in a directory of its own.
pub struct Sources<'a> {
    pub setup: &'a Setup,
    pub builder: Builder,
    count: usize,
}

impl<'a> Sources<'a> {
    pub fn new(setup: &'a Setup, builder: Builder) -> Self {
        let count = 0;
        Self {
            setup,
            builder,
            count,
        }
    }

    pub fn next_work(&mut self) -> WorkDir {
        self.count += 1;
        WorkDir::new(self.setup.dir.path(), &format!("source-{}", self.count))
    }

    /// The source that the user has named.
    pub async fn root(
        &mut self,
        origin: Origin,
        request: &Request,
        archives: &Archives,
    ) -> Result<Source> {
        let asked = request.name.as_ref();
        let url = match origin {
            Origin::Url(url) => url,
            Origin::Directory(dir) => {
                let name = dir.file_name().map(|it| it.to_string_lossy().into_owned());
                return Source::of(dir, None, name.as_deref(), asked);
            }
        };
        let name = request::file_name(&url);
        let named = archives.files().find(|it| it.ends_with(name));
        let is_lone = !request.recursive && matches!(&request.archives[..], [it] if it.is_file());
        let copy = named.or(archives.files().next().filter(|_| is_lone));
        let is_local = url.starts_with("file:");
        if !request.archives.is_empty() && !request.recursive && (copy.is_none() || is_local) {
            return Err(refusal(
                format!(
                    "--archive stands in for a download, and none of its files does for {name}"
                ),
                "give the URL and --archive FILE, or add --recursive if they are dependencies",
            ));
        }
        self.get(&url, copy.filter(|_| !is_local), asked).await
    }

    /// The archive at `url`, for which the user may have brought a `copy`.
    pub async fn get(
        &mut self,
        url: &str,
        copy: Option<&Path>,
        asked: Option<&Spec>,
    ) -> Result<Source> {
        let work = self.next_work();
        // The download cache is searched under the package's name, as far as that is known yet.
        let labels = Labels {
            url: Some(url),
            directory: Some("source"),
        };
        let guessed = asked.cloned().or_else(|| labels.name(None)?.parse().ok());
        let guessed = guessed.ok_or_else(|| refusal(format!("{url} has no name"), WHAT_TO_GIVE))?;
        let found = Release::obtain(&self.builder, &work, url, copy, &guessed).await;
        self.builder.remove_jobs(&work).await?;
        let release = found?.map_err(|problem| spack::Error::Unobtainable {
            problem: spack::install::fetch::shown(&problem),
            hint: self.remedy(url, copy.is_some()).into(),
        })?;
        let top = release::top_directory(&work)?;
        Source::of(release.dir.clone(), Some(release), top.as_deref(), asked)
    }

    fn remedy(&self, url: &str, is_copy: bool) -> &'static str {
        if is_copy || url.starts_with("file:") {
            return "check that the file is a whole archive";
        }
        spack::newer::out_of_reach(&self.builder, url)
            .unwrap_or("check the URL and the network; --archive FILE stands in for the download")
    }
}
