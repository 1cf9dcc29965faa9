//! From the name that a build used to the name of a Spack package.

mod published;

use std::iter;

use super::repository::Repository;
use super::{Recipe, text_of};
use crate::diagnosis::Missing;
use crate::text::{entries, rows};

const PROVIDERS: &str = include_str!("providers.tsv");
const PERL_CORE: &str = include_str!("perl-core.txt");
const VIRTUALS: &str = include_str!("virtuals.tsv");

pub struct Dependency {
    pub name: String,
    /// The `type` argument of `depends_on`, with a space between several.
    pub kind: Option<&'static str>,
}

impl Dependency {
    pub fn tool(name: &str) -> Self {
        let (name, kind) = (name.to_owned(), Some("build"));
        Self { name, kind }
    }

    fn library(name: &str) -> Self {
        let name = name.to_owned();
        Self { name, kind: None }
    }
}

pub struct Catalog<'a>(pub &'a [Repository]);

impl Catalog<'_> {
    /// Whether `name` is a package here, or a virtual one that a package here provides.
    pub fn has(&self, name: &str) -> bool {
        let provides = |provider| self.recipe(provider).is_some_and(|it| it.provides(name));
        self.holder(name).is_some() || providers_of(name).any(provides)
    }

    fn holder(&self, name: &str) -> Option<&Repository> {
        self.0.iter().find(|repository| repository.contains(name))
    }

    pub fn text(&self, name: &str) -> Option<String> {
        text_of(&self.holder(name)?.recipe(name))
    }

    pub fn recipe(&self, name: &str) -> Option<Recipe> {
        self.text(name).map(|text| Recipe::parse(&text))
    }

    /// The names of the packages' directories, sorted.
    pub fn names(&self) -> Vec<String> {
        let mut names: Vec<_> = self.0.iter().flat_map(Repository::names).collect();
        names.sort();
        names.dedup();
        names
    }

    /// The package that has what a build asks for.
    pub fn provider(&self, wanted: &Missing) -> Option<Dependency> {
        let candidates = listed(wanted).unwrap_or_else(|| guesses(wanted));
        let found = candidates.into_iter().find(|it| self.has(&it.name));
        found.or_else(|| self.publisher(wanted).map(|name| Dependency::tool(&name)))
    }

    /// The real names that could be meant by one that no package has. One, if that is clear.
    pub fn respell(&self, wrong: &str) -> Vec<String> {
        let readings = [
            Missing::CmakePackage,
            Missing::PkgConfig,
            Missing::PythonModule,
        ];
        let bare = wrong.trim_end_matches("-devel").trim_end_matches("-dev");
        let by_custom = |reading: fn(String) -> Missing| self.provider(&reading(bare.into()));
        if let Some(found) = readings.into_iter().find_map(by_custom) {
            return vec![found.name];
        }
        let mut names = self.names();
        names.extend(rows(VIRTUALS).map(|(name, _)| name.to_owned()));
        let wrong = spelt(wrong);
        // Among thousands of names, a short one is two slips away from something.
        for slips in 1..=(wrong.len() / 4).min(2) {
            let is_near = |name: &&String| strsim::osa_distance(name, &wrong) == slips;
            let near = names.iter().filter(is_near).filter(|name| self.has(name));
            let near: Vec<_> = near.cloned().collect();
            if !near.is_empty() {
                return near;
            }
        }
        Vec::new()
    }
}

pub fn providers_of(name: &str) -> impl Iterator<Item = &'static str> {
    let row = rows(VIRTUALS).filter(move |(other, _)| *other == name);
    row.flat_map(|(_, providers)| providers.split(' '))
}

/// `name`, and the packages that make it needless: a virtual's providers, or a provider's virtual.
pub fn equivalents(name: &str) -> Vec<&str> {
    let mut names: Vec<_> = iter::once(name)
        .chain(providers_of(name).map(|p| -> &str { p }))
        .collect();
    for (other, providers) in rows(VIRTUALS) {
        if providers.split(' ').any(|provider| provider == name) {
            names.push(other);
        }
    }
    names
}

/// The packages that the table lists for a missing thing, the best first. Empty if the system has
/// it.
pub fn listed(missing: &Missing) -> Option<Vec<Dependency>> {
    let key = match missing {
        Missing::Header(name) => format!("<{name}>"),
        Missing::Library(name) => format!("-l{name}"),
        Missing::CmakePackage(name) => format!("cmake:{name}"),
        Missing::PkgConfig(name) => format!("{name}.pc"),
        Missing::Tool(name) => format!("bin/{name}"),
        Missing::PythonModule(name) => format!("py:{name}"),
        Missing::RPackage(name) => format!("r:{name}"),
        Missing::PerlModule(name) => format!("perl:{name}"),
        Missing::Language(_) => return None,
    };
    let key = key.to_lowercase();
    let matches = |pattern: &str| match pattern.split_once('*') {
        Some((start, end)) => key.starts_with(start) && key.ends_with(end),
        None => key == pattern,
    };
    let (packages, _) = rows(PROVIDERS).find(|(_, keys)| keys.split(' ').any(matches))?;
    let packages = packages.split(' ').filter(|package| *package != "-");
    let dependencies = packages.map(|package| match package.strip_suffix(":build") {
        Some(tool) => Dependency::tool(tool),
        None => Dependency::library(package),
    });
    Some(dependencies.collect())
}

/// The Python modules that the table lists for a package, such as `yaml` for `py-pyyaml`.
pub fn modules_of(package: &str) -> impl Iterator<Item = &str> {
    let own =
        rows(PROVIDERS).filter(move |(packages, _)| packages.split(':').next() == Some(package));
    (own.flat_map(|(_, keys)| keys.split(' '))).filter_map(|key| key.strip_prefix("py:"))
}

/// Whether the system, or the language itself, has what a build asks for.
pub fn is_built_in(missing: &Missing) -> bool {
    let mut core = entries(PERL_CORE).flat_map(|line| line.split(' '));
    matches!(missing, Missing::PerlModule(name) if core.any(|it| it == name))
        || listed(missing).is_some_and(|packages| packages.is_empty())
}

/// Names a missing thing, in words that can follow "the".
pub fn describe(missing: &Missing) -> String {
    match missing {
        Missing::Language(name) => match name.as_str() {
            "c" => "C compiler".into(),
            "cxx" => "C++ compiler".into(),
            _ => "Fortran compiler".into(),
        },
        Missing::Header(name) => format!("header {name}"),
        Missing::Library(name) => format!("library lib{name}"),
        Missing::CmakePackage(name) => format!("CMake package {name}"),
        Missing::PkgConfig(name) => format!("pkg-config module {name}"),
        Missing::Tool(name) => format!("program {name}"),
        Missing::PythonModule(name) => format!("Python module {name}"),
        Missing::RPackage(name) => format!("R package {name}"),
        Missing::PerlModule(name) => format!("Perl module {name}"),
    }
}

fn spelt(name: &str) -> String {
    name.to_lowercase().replace('_', "-")
}

/// The packages that a message about a thing's version may mean. What it takes for a library may be
/// of any kind.
pub fn namesakes(thing: &Missing) -> Vec<String> {
    let mut things = vec![thing.clone()];
    if let Missing::Library(name) = thing {
        let kinds = [Missing::CmakePackage, Missing::Tool, Missing::PythonModule];
        things.extend(kinds.map(|kind| kind(name.clone())));
    }
    let providers = |it: &Missing| listed(it).into_iter().flatten().chain(guesses(it));
    let providers = things.iter().flat_map(providers);
    providers.map(|it| it.name).collect()
}

/// The names that a package would have by custom, the likeliest first.
pub fn guesses(missing: &Missing) -> Vec<Dependency> {
    let (name, prefers_lib) = match missing {
        Missing::Tool(name) => return vec![Dependency::tool(&spelt(name))],
        // `gsl/gsl_math.h` belongs to gsl, and `zstd.h` to zstd.
        Missing::Header(path) => (spelt(path.split(['/', '.']).next().unwrap_or(path)), true),
        Missing::Library(name) => (spelt(name), true),
        Missing::CmakePackage(name) | Missing::PkgConfig(name) => (spelt(name), false),
        Missing::PythonModule(name) => {
            let name = spelt(name).replace('.', "-");
            let bare = name.strip_prefix("python-").or(name.strip_prefix("py-"));
            let names = iter::once(name.as_str()).chain(bare);
            return (names.map(|name| Dependency::tool(&format!("py-{name}")))).collect();
        }
        Missing::RPackage(name) => {
            return vec![Dependency::library(&format!(
                "r-{}",
                spelt(name).replace('.', "-")
            ))];
        }
        Missing::PerlModule(name) => {
            let name = spelt(name).replace("::", "-");
            return vec![Dependency::library(&format!("perl-{name}"))];
        }
        Missing::Language(_) => return Vec::new(),
    };
    let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || ".-".contains(c));
    let mut names = Vec::new();
    for stem in [name.as_str(), unversioned] {
        let other = stem
            .strip_prefix("lib")
            .map_or(format!("lib{stem}"), str::to_owned);
        let mut pair = [stem.to_owned(), other];
        // Where both exist, the one without `lib` tends to be a program.
        if prefers_lib && !stem.starts_with("lib") {
            pair.reverse();
        }
        names.extend(pair);
    }
    // A letter or two is the name of a language, as `r` and `go` are, far more often than not.
    names.retain(|name| name.len() > 2);
    names.iter().map(|name| Dependency::library(name)).collect()
}
