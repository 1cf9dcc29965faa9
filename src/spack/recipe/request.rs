//! What the goal's spec and URL ask of a new recipe or version.

use std::sync::LazyLock;

use regex::Regex;

use crate::spack::recipe::survey::{System, Tree, capture};
use crate::spack::spec::Spec;
use crate::spack::spec::naming::letters;
use crate::text::built_in;

/// The endings that Spack unpacks.
const ARCHIVE: &str = r"\.(?:tar\.(?:gz|bz2|xz|Z)|tar|tgz|tbz2|tbz|txz|zip)";

static SPEC_VERSION: LazyLock<Regex> = LazyLock::new(|| built_in(r"^@ *=?([A-Za-z0-9][\w.-]*)$"));
static SYSTEM: LazyLock<Regex> = LazyLock::new(|| built_in(r#"^build_system=+["']?(\w+)"#));
static FILE_VERSION: LazyLock<Regex> =
    LazyLock::new(|| built_in(r"(?:^|[-_])v?(\d+(?:\.\d+)+[a-z]?\d*|\d+\.(?:tar|tgz|zip))"));
static PLAIN_FILE: LazyLock<Regex> = LazyLock::new(|| {
    built_in(&format!(
        r"^(?:(?:[A-Za-z][A-Za-z0-9]*[-_])+|v)?(\d+(?:\.\d+)+){ARCHIVE}$"
    ))
});
/// Spack unpacks a crate too, if it is told that it is a `.tar.gz`.
static ENDING: LazyLock<Regex> = LazyLock::new(|| built_in(&format!(r"({ARCHIVE}|\.crate)$")));
static FORGE: LazyLock<Regex> = LazyLock::new(|| {
    built_in(
        r"^(https://(?:github\.com|gitlab\.[^/]+|codeberg\.org)/.+?)/(?:-/|archive/|releases/)",
    )
});

/// What `regex` captures in the first part of the spec's root that it matches.
fn of_root<'a>(regex: &Regex, spec: &'a Spec) -> Option<&'a str> {
    let mut parts = spec.root_parts().into_iter();
    parts.find_map(|part| capture(regex, part))
}

/// The one version that the spec names, as opposed to a range.
pub fn version(spec: &Spec) -> Option<&str> {
    of_root(&SPEC_VERSION, spec)
}

/// Whether the version is written `@=1.2`.
pub fn is_exact(spec: &Spec) -> bool {
    spec.root_parts().iter().any(|part| part.starts_with("@="))
}

/// The build systems that the spec allows, the best first.
pub fn systems(spec: &Spec) -> Vec<System> {
    let mut systems = System::DRAFTED.to_vec();
    if let Some(wanted) = of_root(&SYSTEM, spec) {
        systems.retain(|system| system.variant() == wanted);
    } else {
        systems.sort_by_key(|system| !is_named_for(spec, *system));
    }
    systems
}

fn is_named_for(spec: &Spec, system: System) -> bool {
    (system.prefix()).is_some_and(|it| spec.name().starts_with(it))
}

/// The same for one source. A release of a Python, R or Perl package is that, whatever `configure`
/// script or Makefile it has too.
pub fn systems_in(spec: &Spec, tree: &Tree) -> Vec<System> {
    let is_r = tree
        .text("DESCRIPTION")
        .lines()
        .any(|it| it.starts_with("Package:"));
    let is_perl = tree.has("Makefile.PL") || tree.has("Build.PL");
    let is_released = |system: &System| match system {
        System::Python => tree.has("PKG-INFO"),
        System::R => true,
        System::Perl => {
            let is_configured = tree.text("Makefile").contains("MakeMaker");
            tree.has("META.json") || tree.has("META.yml") || is_configured
        }
        _ => false,
    };
    let mut systems = systems(spec);
    let lacks = |it: &System| *it == System::R && !is_r || *it == System::Perl && !is_perl;
    if !systems.iter().all(lacks) {
        systems.retain(|it| !lacks(it));
    }
    systems.sort_by_key(|it| (!is_named_for(spec, *it), !is_released(it)));
    systems
}

pub fn file_name(url: &str) -> &str {
    let path = url.split(['?', '#']).next().unwrap_or(url);
    path.trim_end_matches("/download")
        .rsplit('/')
        .next()
        .unwrap_or(path)
}

pub fn ending(url: &str) -> Option<&str> {
    capture(&ENDING, file_name(url))
}

/// The names that the archive may have in the download volume. Every project shares that volume, so
/// a name such as a forge's `v1.0.tar.gz`, which could be another's, is left out.
pub fn cached_names(url: &str, spec: &Spec) -> Vec<String> {
    let (package, own) = (spec.name(), file_name(url));
    let version = version_in(url).or(version(spec));
    let stem = version.map_or(package.into(), |version| format!("{package}-{version}"));
    let mut names = vec![stem + ending(url).unwrap_or_default()];
    let mut prefixes = System::ALL.iter().filter_map(|it| it.prefix());
    let bare = prefixes.find_map(|it| package.strip_prefix(it));
    if letters(own).contains(&letters(bare.unwrap_or(package))) {
        names.push(own.into());
    }
    names
}

pub fn version_in(url: &str) -> Option<&str> {
    let found = capture(&FILE_VERSION, file_name(url))?;
    let endings = [".tar", ".tgz", ".zip"].into_iter();
    Some(endings.fold(found, |version, ending| version.trim_end_matches(ending)))
}

/// Whether Spack is sure to find `version` in the URL, and so can derive other versions' URLs.
pub fn is_pattern_for(url: &str, version: &str) -> bool {
    capture(&PLAIN_FILE, file_name(url)) == Some(version) && !url.contains('?')
}

/// The project's page, if the URL is on a forge.
pub fn homepage(url: &str) -> Option<&str> {
    capture(&FORGE, url)
}
