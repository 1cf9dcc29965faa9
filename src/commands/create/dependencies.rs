//! The Python, R and Perl packages that a draft needs and Spack lacks, and where they come from.
//!
//! All are found and read before any is drafted, so one that cannot be had costs no build.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use url::Url;

use super::source::{Source, Sources, file_url};
use crate::commands::{Error, ErrorReport, refusal};
use crate::diagnosis::Missing;
use crate::repair::release::Archive;
use crate::repair::update::Archives;
use crate::spack::install::downloads;
use crate::spack::recipe::catalog::{self, Catalog};
use crate::spack::recipe::draft::Lacking;
use crate::spack::recipe::request;
use crate::spack::recipe::survey::{Bounds, Tree};
use crate::spack::spec::Version;
use crate::spack::spec::naming::letters;
use crate::spack::{self, newer};

/// Why the dependencies cannot all be had.
pub enum Obstacle {
    /// Another try would find the same.
    Final(Error),
    Fault(Error),
}

impl From<spack::Error> for Obstacle {
    fn from(error: spack::Error) -> Self {
        match error {
            spack::Error::NoSuchRelease { .. } => Self::Final(error.into()),
            _ => Self::Fault(error.into()),
        }
    }
}

impl Obstacle {
    /// The same, with the packages that lead to it in front.
    fn behind(self, chain: &[String], package: &str) -> Self {
        let told = |error: Error| {
            let ErrorReport { message, hint } = ErrorReport::of(&*error);
            let problem = format!("{} → {package}: {message}", chain.join(" → "));
            refusal(problem, hint.unwrap_or("try again".into()))
        };
        match self {
            Self::Final(error) => Self::Final(told(error)),
            Self::Fault(error) => Self::Fault(told(error)),
        }
    }
}

type Result<T> = std::result::Result<T, Obstacle>;

pub struct Search<'a> {
    sources: Sources<'a>,
    archives: &'a Archives,
    most: usize,
    /// The URL of the package that the user named.
    near: Option<String>,
    /// By the name that custom gives it: each source so far, and the versions that suit all who ask.
    found: BTreeMap<String, (Source, Bounds)>,
    /// What to draft, each after all that it needs.
    pub order: Vec<Source>,
    /// The Perl modules that are not named after their distribution, each with that.
    pub distributions: Vec<(String, String)>,
    /// The packages that need one which waits for them, each with the circle.
    pub circles: Vec<(String, String)>,
}

impl<'a> Search<'a> {
    pub fn new(sources: Sources<'a>, archives: &'a Archives, most: usize) -> Self {
        Self {
            sources,
            archives,
            most,
            near: None,
            found: BTreeMap::new(),
            order: Vec::new(),
            distributions: Vec::new(),
            circles: Vec::new(),
        }
    }

    /// Gets all that `root` lacks.
    pub async fn run(&mut self, root: &Source) -> Result<()> {
        self.near = root.url().map(str::to_owned);
        // Another version of a package has other needs. Bounds only narrow, so this ends.
        while !self.walk(root, &[]).await? {
            self.order.clear();
            self.circles.clear();
        }
        Ok(())
    }

    /// Orders what `source` lacks. False if a package had to be exchanged for another version.
    async fn walk(&mut self, source: &Source, waiting: &[String]) -> Result<bool> {
        let (setup, own) = (self.sources.setup, source.spec.name());
        let chain = [waiting, &[own.to_owned()]].concat();
        for lacking in source.lacking(setup, &self.distributions) {
            let behind = |obstacle: Obstacle| obstacle.behind(&chain, &lacking.package);
            let mut name = lacking.package.clone();
            if !chain.contains(&name) {
                if !self.settle(&lacking).await.map_err(behind)? {
                    return Ok(false);
                }
                self.found[&lacking.package]
                    .0
                    .spec
                    .name()
                    .clone_into(&mut name);
            }
            if let Some(start) = chain.iter().position(|it| *it == name) {
                let circle = format!("{} → {name}", chain[start..].join(" → "));
                (self.circles).extend((name != own).then(|| (own.to_owned(), circle)));
                continue;
            }
            let is_known = Catalog(&setup.project.repositories()).has(&name);
            if is_known || self.order.iter().any(|it| it.spec.name() == name) {
                continue;
            }
            if self.order.len() + waiting.len() >= self.most {
                return Err(behind(Obstacle::Final(refusal(
                    format!(
                        "more than {} have no recipe",
                        crate::text::count(self.most, "package")
                    ),
                    "raise --max-recipes, or create some of the dependencies first",
                ))));
            }
            let needed = self.found[&lacking.package].0.clone();
            if !Box::pin(self.walk(&needed, &chain)).await? {
                return Ok(false);
            }
            self.order.push(needed);
        }
        Ok(true)
    }

    /// Has a source at hand that suits all who have asked for it. False if that is not the one
    /// which an earlier package was given.
    async fn settle(&mut self, lacking: &Lacking) -> Result<bool> {
        // A module's version need not be its distribution's, and CPAN's index has only the newest.
        let is_perl = matches!(lacking.thing, Missing::PerlModule(_));
        let mut versions = if is_perl {
            Bounds::default()
        } else {
            lacking.versions.clone()
        };
        let mut is_first = true;
        if let Some((source, earlier)) = self.found.get_mut(&lacking.package) {
            let Some(both) = earlier.and(&versions) else {
                return Err(Obstacle::Final(refusal(
                    format!("it is needed at {versions}, and by another package at {earlier}"),
                    "create it first, at a version that the packages can be made to accept",
                )));
            };
            if both == *earlier || source.spec.versions().is_some_and(|it| both.allows(it)) {
                *earlier = both;
                return Ok(true);
            }
            (versions, is_first) = (both, false);
        }
        let source = Box::pin(self.obtain(lacking, &versions)).await?;
        let name = source.spec.name();
        if let (Missing::PerlModule(module), Some(own)) =
            (&lacking.thing, name.strip_prefix("perl-"))
        {
            let differs = name != lacking.package;
            (self.distributions).extend(differs.then(|| (module.clone(), own.to_owned())));
        } else if letters(name) != letters(&lacking.package) {
            return Err(Obstacle::Final(refusal(
                format!("{} holds {name}", source.url().unwrap_or_default()),
                "name the right archive with --archive",
            )));
        }
        self.found
            .insert(lacking.package.clone(), (source, versions));
        Ok(is_first)
    }

    /// From the user's archives; else from an index; else, if that cannot be asked, from the
    /// download cache or from beside the archive that the user named.
    async fn obtain(&mut self, lacking: &Lacking, versions: &Bounds) -> Result<Source> {
        if let Some(file) = best(self.archives, &lacking.package, versions) {
            let source = self.get(&file_url(&file), None).await?;
            if has_module(&source, lacking) {
                return Ok(source);
            }
        }
        let (work, near) = (self.sources.next_work(), self.near.as_deref());
        let found = newer::find(&self.sources.builder, &work, &lacking.thing, versions, near);
        let error = match Box::pin(found).await {
            Ok(published) => {
                let source = self.get(&published.url, None).await?;
                let own = source.release.as_ref().map(|it| it.checksum.to_string());
                if published
                    .sha256
                    .is_some_and(|it| Some(it.to_lowercase()) != own)
                {
                    return Err(Obstacle::Fault(refusal(
                        format!(
                            "{} does not have the checksum that its index states",
                            published.url
                        ),
                        "try again later, or name its archive with --archive",
                    )));
                }
                return Ok(source);
            }
            Err(
                error @ (spack::Error::Unobtainable { .. } | spack::Error::NoSuchRelease { .. }),
            ) => error,
            Err(error) => return Err(error.into()),
        };
        let Some((url, copy)) = self.at_hand(lacking, versions).await? else {
            return Err(error.into());
        };
        let source = self.get(&url, copy.as_deref()).await?;
        if !has_module(&source, lacking) {
            return Err(error.into());
        }
        let (what, name) = (catalog::describe(&lacking.thing), request::file_name(&url));
        let note = format!("taking the {what} from {name}, which is on this machine");
        self.sources.builder.progress.note(note);
        Ok(source)
    }

    /// A URL for an archive that is on this machine, and its file if the URL does not lead there.
    async fn at_hand(
        &self,
        lacking: &Lacking,
        versions: &Bounds,
    ) -> spack::Result<Option<(String, Option<PathBuf>)>> {
        let builder = &self.sources.builder;
        let volume = builder
            .runner
            .volume(&builder.layout.project.download_volume)
            .await?;
        let cached = downloads::names(&volume)?
            .into_iter()
            .map(PathBuf::from)
            .collect();
        if let Some(name) = best(&cached, &lacking.package, versions) {
            let url = file_url(&Path::new("/").join(&name));
            let find = move || downloads::named(&volume, &name.to_string_lossy());
            if let Some(file) = spack::background(&builder.cancel, find).await? {
                return Ok(Some((url, Some(file))));
            }
        }
        let root = self.near.as_deref().and_then(|it| Url::parse(it).ok());
        let root = root
            .filter(|it| it.scheme() == "file")
            .and_then(|it| it.to_file_path().ok());
        let beside = Archives::list(&Vec::from_iter(
            root.and_then(|it| Some(it.parent()?.to_owned())),
        ))?;
        Ok(best(&beside, &lacking.package, versions).map(|it| (file_url(&it), None)))
    }

    async fn get(&mut self, url: &str, copy: Option<&Path>) -> Result<Source> {
        (Box::pin(self.sources.get(url, copy, None)).await).map_err(Obstacle::Fault)
    }
}

/// False for a Perl distribution that is only named after a module's parent, and does not have it.
fn has_module(source: &Source, lacking: &Lacking) -> bool {
    let Missing::PerlModule(module) = &lacking.thing else {
        return true;
    };
    let tree = Tree::open(&source.dir);
    let declares = |file: &str| {
        let text = tree.text(file).replace([';', '{'], " ");
        let words: Vec<_> = text.split_whitespace().collect();
        (words.windows(2)).any(|it| it[0] == "package" && it[1] == module.as_str())
    };
    source.spec.name() == lacking.package
        || tree.files().filter(|it| it.contains(".pm")).any(declares)
}

/// The newest source archive within `versions` that is named after a package, by its project or by
/// Debian. A Perl module may also be in the distribution that is named after its parent.
fn best(archives: &Archives, package: &str, versions: &Bounds) -> Option<PathBuf> {
    let (language, project) = package.split_once('-')?;
    let names = match language {
        "py" => vec![project.to_owned(), format!("python-{project}")],
        "r" => ["", "r-cran-", "r-bioc-"]
            .map(|it| format!("{it}{project}"))
            .into(),
        _ => {
            let parents = project.rmatch_indices('-').map(|(at, _)| &project[..at]);
            let all = [project].into_iter().chain(parents);
            all.flat_map(|it| [it.to_owned(), format!("lib{it}-perl")])
                .collect()
        }
    };
    let fits = |it: &&Archive| {
        versions.allows(&it.version) && request::ending(&it.file.to_string_lossy()).is_some()
    };
    names.iter().find_map(|name| {
        let own = archives.named_after(name, "").filter(fits);
        Some(
            own.max_by_key(|it| Version::parse(&it.version))?
                .file
                .clone(),
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dependency_gets_the_newest_fitting_archive_that_is_named_after_it() {
        let names = "a_b-1.9.tar.gz a_b-1.10.tar.gz a_b-2.0-py3-none-any.whl a_b_c-3.0.tar.gz \
                     r-cran-data.x_1.0-2.orig.tar.gz Text-Soft-0.4.tar.gz libio-x-perl_1.2.orig.tar.gz";
        let archives: Archives = names.split_whitespace().map(PathBuf::from).collect();
        for (package, bounds, expected) in [
            ("py-a-b", "", Some("a_b-1.10.tar.gz")),
            ("py-a-b", "<1.10", Some("a_b-1.9.tar.gz")),
            ("py-a-b", ">=2", None),
            ("py-a", "", None),
            ("r-data-x", "", Some("r-cran-data.x_1.0-2.orig.tar.gz")),
            ("perl-text-soft-inner", "", Some("Text-Soft-0.4.tar.gz")),
            ("perl-io-x", "", Some("libio-x-perl_1.2.orig.tar.gz")),
        ] {
            let found = best(&archives, package, &Bounds::parse(bounds));
            assert_eq!(found, expected.map(PathBuf::from), "{package}");
        }
    }
}
