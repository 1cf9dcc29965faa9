//! Whether a source is the version of the package that it is taken for.

use super::{Pin, Refusal, Subject};
use crate::spack::recipe::request;
use crate::spack::recipe::survey::{Identity, base_name, identities};
use crate::spack::recipe::{Recipe, Value};
use crate::spack::spec::naming::{self, Named};
use crate::text;

/// The files from which a registry takes a release's name and version. A build file's are often
/// out of date.
const METADATA: [&str; 7] = [
    "PKG-INFO",
    "METADATA",
    "DESCRIPTION",
    "META.json",
    "META.yml",
    "Cargo.toml",
    "pyproject.toml",
];
/// What Spack puts before the name of a language's package.
const PREFIXES: [&str; 6] = ["py-", "r-", "perl-", "ruby-", "lua-", "octave-"];

/// Refuses the wrong source. Otherwise gives the doubts that are left.
pub fn check(recipe: &Recipe, subject: &Subject) -> Result<Vec<String>, Refusal> {
    let case = Case::new(recipe, subject);
    let objection = case.twin().or_else(|| case.other_project());
    let doubts = objection.map_or_else(|| case.other_version(), Err);
    doubts.map_err(|why| {
        let (package, version) = (subject.package, subject.release.version);
        let source = match &subject.release.pin {
            Pin::Archive(archive) => archive.file_name,
            Pin::Commit { tag, commit } => tag.unwrap_or(commit),
        };
        let sentence = format!("{source} is not {package}@{version}: {why}");
        Refusal::WrongArchive(text::one_line(&sentence, 400))
    })
}

struct Case<'a> {
    recipe: &'a Recipe,
    subject: &'a Subject<'a>,
    /// What the registry's files say, and what the build files say.
    metadata: Vec<Identity>,
    build_files: Vec<Identity>,
    top_directory: Option<&'a str>,
    /// The name of a file that the user gave. What the recipe's own address gave needs less proof.
    given_as: Option<&'a str>,
    derived_url: &'a str,
}

impl<'a> Case<'a> {
    fn new(recipe: &'a Recipe, subject: &'a Subject<'a>) -> Self {
        let archive = match &subject.release.pin {
            Pin::Archive(archive) => Some(archive),
            Pin::Commit { .. } => None,
        };
        let all = identities(subject.release.tree).into_iter();
        // `0.0.0` is what a build replaces with the real version.
        let all = all.filter(|it| it.version.contains(|c: char| ('1'..='9').contains(&c)));
        let (metadata, build_files) = all.partition(|it| METADATA.contains(&base_name(&it.file)));
        Self {
            recipe,
            subject,
            metadata,
            build_files,
            top_directory: archive.and_then(|it| it.top_directory),
            given_as: archive.filter(|it| it.url.is_none()).map(|it| it.file_name),
            derived_url: archive.and_then(|it| it.derived_url).unwrap_or_default(),
        }
    }

    /// Says which version has this checksum or commit already.
    fn twin(&self) -> Option<String> {
        let (noun, pin) = match &self.subject.release.pin {
            Pin::Archive(archive) => ("checksum", archive.checksum.to_string()),
            Pin::Commit { commit, .. } => ("commit", (*commit).to_owned()),
        };
        let is_it = |value: &Value| value.text().is_some_and(|it| it.eq_ignore_ascii_case(&pin));
        let twin = self.recipe.named("version").find(|it| {
            let mut arguments = it.call.keywords.values().chain(&it.call.positional);
            arguments.any(is_it)
        })?;
        let version = twin.version()?;
        Some(format!("it has the {noun} of version {version}"))
    }

    /// Says whose source it is, if it is plainly another project's.
    fn other_project(&self) -> Option<String> {
        self.given_as?;
        let earlier = self.subject.previous_tree.map(identities);
        let earlier = earlier.into_iter().flatten().filter_map(|it| it.name);
        let attribute = |name: &str| {
            let mut attributes = self.recipe.attributes.iter();
            attributes.find(|it| it.name == name)?.value.text()
        };
        let registered = (["pypi", "cran", "bioc"].into_iter().find_map(attribute))
            .and_then(|it| it.split('/').next());
        let package = self.subject.package;
        let bare = PREFIXES.iter().find_map(|it| package.strip_prefix(it));
        let own = [registered, bare, Some(package)].into_iter().flatten();
        let mut own: Vec<_> = own.map(str::to_owned).chain(earlier).collect();

        let says = |it: &Identity| Some((it.name.clone()?, format!("its {}", it.file)));
        let mut claims: Vec<_> = self.metadata.iter().filter_map(says).collect();
        // A registry knows a project by exactly one name, of which another may be a part.
        let is_exact = registered.is_some() && !claims.is_empty();
        if !is_exact {
            claims.extend(self.build_files.iter().filter_map(says));
            let top = self.top_directory.and_then(naming::project_in);
            claims.extend(top.map(|it| (it.to_owned(), "its directory".into())));
            let urls = ["url", "git", "homepage"].into_iter().filter_map(attribute);
            for url in urls.chain([self.derived_url]) {
                let page = request::homepage(url).unwrap_or(url).trim_end_matches('/');
                let last = [url, page].map(request::file_name);
                let names = [naming::project_in(last[0]), last[1].split('.').next()];
                own.extend(
                    names
                        .into_iter()
                        .flatten()
                        .filter(|it| it.len() > 2)
                        .map(str::to_owned),
                );
            }
        }
        let is_own = |(name, _): &(String, String)| {
            let name = naming::letters(name);
            let is_related = |it: &str| !is_exact && (it.contains(&name) || name.contains(it));
            let mut own = own.iter().map(|it| naming::letters(it));
            own.any(|it| !it.is_empty() && (it == name || is_related(&it)))
        };
        let (name, witness) = claims.first().filter(|_| !claims.iter().any(is_own))?;
        Some(format!("{witness} calls it {name}"))
    }

    /// Says which version it is, if it is plainly another. Otherwise gives the doubts.
    fn other_version(&self) -> Result<Vec<String>, String> {
        let this = self.subject.release.version;
        let declared = self.recipe.declared("version");
        let others: Vec<_> = declared.iter().map(String::as_str).collect();
        let says = |it: &Identity| format!("its {} says {}", it.file, it.version);
        let is_this = |it: &Identity| naming::is_spelling_of(&it.version, this);
        if self.metadata.iter().any(is_this) {
            return Ok(Vec::new());
        }
        let in_name = |name: &'a str| match naming::claimed(name, this, &others) {
            // Some projects number their archives otherwise than Spack does their versions.
            Named::Other(other) if self.derived_url.contains(other) && !others.contains(&other) => {
                None
            }
            Named::Other(_) => Some(false),
            Named::This => Some(true),
            Named::Nothing => None,
        };
        let by_directory = self.top_directory.and_then(in_name);
        // A crate or a Python binding inside a larger project has a version of its own.
        let is_registered = ["pypi", "cran"].iter().any(|it| self.recipe.defines(it));
        let is_binding = |it: &&Identity| {
            !is_registered && matches!(base_name(&it.file), "Cargo.toml" | "pyproject.toml")
        };
        let (bindings, decisive): (Vec<_>, Vec<_>) = self.metadata.iter().partition(is_binding);
        if let Some(other) = decisive.first() {
            return Err(says(other));
        }
        if self.build_files.iter().any(is_this) {
            return Ok(Vec::new());
        }
        if let (Some(false), Some(top)) = (by_directory, self.top_directory) {
            return Err(format!("it unpacks to {top}"));
        }
        let is_declared =
            |it: &Identity| (others.iter()).any(|other| naming::is_spelling_of(&it.version, other));
        let mut weaker = bindings.into_iter().chain(&self.build_files);
        let is_series = |it: &Identity| naming::is_series_of(&it.version, this) && !is_declared(it);
        if let Some(other) = weaker.find(|it| !is_series(it)) {
            if self.given_as.is_some() && (is_declared(other) || by_directory.is_none()) {
                return Err(says(other));
            }
            return Ok(vec![format!(
                "the source is taken for {this}, but {}",
                says(other)
            )]);
        }
        match (self.given_as.filter(|_| by_directory.is_none())).map(in_name) {
            Some(Some(false)) => Err("its name has another version".into()),
            Some(_) => Ok(vec![format!(
                "nothing in the archive says that it is {this}"
            )]),
            None => Ok(Vec::new()),
        }
    }
}
