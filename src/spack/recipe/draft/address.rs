//! The attributes that say where a project and its releases are, and the `version` directive.
//!
//! Spack's classes know the registries' hosts. Here a release is told by its metadata, by its
//! file's name, and by the form of its URL's path.

use std::sync::LazyLock;

use regex::Regex;
use url::Url;

use super::Subject;
use crate::runner::broker::is_loopback;
use crate::spack::recipe::layout::{attribute, bracketed, quoted};
use crate::spack::recipe::request;
use crate::spack::recipe::survey::{Survey, System, Tree, bare_words};
use crate::text::built_in;

/// The two forms of a path on Python's index. The first names the project.
static PYTHON_PATH: LazyLock<Regex> = LazyLock::new(|| {
    built_in(r"/packages/(?:source/./([\w.-]+)|[0-9a-f]{2}/[0-9a-f]{2}/[0-9a-f]{32,})/[^/]+$")
});
static BIOCONDUCTOR_PATH: LazyLock<Regex> =
    LazyLock::new(|| built_in(r"/(?:bioc|data/annotation|data/experiment|workflows)/src/contrib/"));
static REGISTRY_LINE: LazyLock<Regex> =
    LazyLock::new(|| built_in(r#"(?m)^    (pypi|cran) = (?:"[^"\n]*"|\(\n[^\n]*\n    \))\n"#));

/// A `pypi`, `cran` or `bioc` attribute.
struct Registry {
    key: &'static str,
    value: String,
    /// Whether the archive's URL shows that the registry has this release.
    is_certain: bool,
}

/// Whether a URL is of no use to others: a file, a loopback server, or a name that cannot exist.
fn is_private(url: &str) -> bool {
    Url::parse(url).is_ok_and(|it| {
        let is_made_up = it.domain().is_some_and(|it| it.ends_with(".invalid"));
        it.scheme() == "file" || is_loopback(&it) || is_made_up
    })
}

/// Whether `stem` is `NAME-VERSION`, however the name is punctuated.
fn is_stem(stem: &str, name: &str, version: &str) -> bool {
    let own = stem.strip_suffix(version);
    own.is_some_and(|it| it.ends_with('-') && bare_words(it) == bare_words(name))
}

fn pypi(tree: &Tree, url: Option<&str>, name: &str, version: &str) -> Option<Registry> {
    let on_index = url.and_then(|it| PYTHON_PATH.captures(it.split(['?', '#']).next()?));
    let file = match url {
        Some(url) => request::file_name(url).to_owned(),
        None if is_stem(tree.name(), name, version) => format!("{}.tar.gz", tree.name()),
        None => format!("{}-{version}.tar.gz", bare_words(name).replace(' ', "_")),
    };
    let stem = file.strip_suffix(request::ending(&file)?)?;
    let is_release = tree.has("PKG-INFO") && is_stem(stem, name, version);
    let is_private = url.is_none_or(is_private);
    let is_it = is_release && is_private || on_index.is_some() && stem.ends_with(version);
    let project = on_index.and_then(|it| it.get(1));
    is_it.then(|| Registry {
        key: "pypi",
        value: format!("{}/{file}", project.map_or(name, |it| it.as_str())),
        is_certain: !is_private,
    })
}

fn cran_or_bioc(survey: &Survey, url: Option<&str>, name: &str, version: &str) -> Option<Registry> {
    let repository = survey.registry.as_deref().map(str::to_lowercase);
    let registry = |key, is_certain| Registry {
        key,
        value: name.to_owned(),
        is_certain,
    };
    let is_marked = repository
        .as_ref()
        .is_some_and(|it| it.starts_with("bioconductor"));
    if is_marked || url.is_some_and(|it| BIOCONDUCTOR_PATH.is_match(it)) {
        return Some(registry("bioc", true));
    }
    let is_named =
        url.is_some_and(|it| request::file_name(it) == format!("{name}_{version}.tar.gz"));
    let is_laid_out = is_named && url.is_some_and(|it| it.contains("/src/contrib/"));
    let is_private = url.is_none_or(is_private);
    // CRAN writes its name into every release, and so do most other repositories.
    let is_it = match repository.as_deref() {
        Some("cran" | "rspm") => {
            is_laid_out || is_private && url.is_none_or(|it| request::ending(it) == Some(".tar.gz"))
        }
        Some(_) => false,
        None => is_laid_out || is_private && is_named,
    };
    is_it.then(|| registry("cran", !is_private && repository.is_some()))
}

fn registry(subject: &Subject, survey: &Survey, version: &str) -> Option<Registry> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let name = survey
        .name
        .as_deref()
        .filter(|it| it.chars().all(is_plain))?;
    let url = subject.archive.map(|(url, _)| url);
    match survey.system {
        // Spack would ask the registry for another version than the source's.
        _ if survey.version.as_deref().is_some_and(|it| it != version) => None,
        System::Python => pypi(subject.tree, url, name, version),
        System::R => cran_or_bioc(survey, url, name, version),
        _ => None,
    }
}

/// Whether a recipe can have this text as its homepage. Spack's audit refuses placeholders.
fn is_page(text: &str) -> bool {
    text.starts_with("http")
        && text.len() < 200
        && text
            .chars()
            .all(|c| c.is_ascii_graphic() && !"\"\\<>".contains(c))
        && !text.contains("example.com")
        && !text.contains("FIXME")
}

/// The paragraph of attributes, and the `version` directive.
pub fn paragraphs(
    subject: &Subject,
    survey: &Survey,
    version: &str,
    open: &mut Vec<String>,
) -> (String, String) {
    let registry = registry(subject, survey, version);
    let declared = survey.homepage.as_deref().filter(|it| is_page(it));
    let homepage = declared.or(subject.archive.and_then(|(url, _)| request::homepage(url)));
    // A registry's class gives the project's page there.
    if homepage.is_none() && registry.is_none() {
        open.push("the source names no homepage".into());
    }
    let mut lines = homepage.map_or(String::new(), |it| attribute("homepage", &quoted(it)));
    let mut has_url = false;
    if let Some(registry) = registry {
        let Registry { key, value, .. } = &registry;
        lines += &attribute(key, &quoted(value));
        // From `bioc`, Spack knows only a git repository.
        has_url = *key != "bioc";
        if !registry.is_certain {
            open.push(format!(
                "`{key}` takes the release to be published there; if it is not, give its `url`"
            ));
        }
    }
    let mut arguments = vec![quoted(version)];
    let Some((url, checksum)) = subject.archive else {
        open.push("there is no URL or checksum, so only a local source can be built".into());
        if !has_url {
            lines += "    # This is built from a local source tree. Spack still wants a URL.\n";
            // Spack must find a version in it, which a name such as `main` is not.
            let name = subject.spec.name();
            let url = format!("f\"file://{{os.getcwd()}}/{name}-0.tar.gz\"");
            lines += &attribute("url", &url);
        }
        lines += "    manual_download = True\n";
        return (lines, bracketed(4, "version(", &arguments));
    };
    arguments.push(format!("sha256=\"{checksum}\""));
    if !has_url {
        if request::is_pattern_for(url, version) {
            lines += &attribute("url", &quoted(url));
        } else {
            arguments.push(format!("url={}", quoted(url)));
        }
        if request::ending(url) == Some(".crate") {
            arguments.push("extension=\"tar.gz\"".into());
        }
        if url.starts_with("file:") {
            open.push(
                "the URL is a file on this machine; replace it before you share the recipe".into(),
            );
        }
    }
    (lines, bracketed(4, "version(", &arguments))
}

/// A draft with the URL that its archive came from in place of its `pypi` or `cran`, and which of
/// those it had. This is for a release that the registry turns out not to have.
pub fn without_registry(text: &str, url: &str) -> Option<(String, String)> {
    static CHECKSUM: LazyLock<Regex> = LazyLock::new(|| {
        built_in(r#"(?m)^    version\(\s*("[^"\n]*"),\s*(sha256="\w+"),?\s*\)\n"#)
    });
    let (line, version) = (REGISTRY_LINE.captures(text)?, CHECKSUM.captures(text)?);
    let text = if request::is_pattern_for(url, version[1].trim_matches('"')) {
        text.replacen(&line[0], &attribute("url", &quoted(url)), 1)
    } else {
        let own = format!("url={}", quoted(url));
        let arguments = [version[1].to_owned(), version[2].to_owned(), own];
        let text = text.replacen(&version[0], &bracketed(4, "version(", &arguments), 1);
        // The attribute may have been a paragraph of its own.
        let (before, after) = text.split_once(&line[0])?;
        let skip = usize::from(before.ends_with("\n\n") && after.starts_with('\n'));
        format!("{before}{}", &after[skip..])
    };
    Some((text, line[1].to_owned()))
}
