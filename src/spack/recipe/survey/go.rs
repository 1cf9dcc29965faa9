//! Reads a Go module: the compiler that it asks for, its programs, and what cgo links them to.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::tree::{Tree, base_name, join, language_of};
use super::{Bounds, Gate, Need, Program, Survey, capture, native, pkg_config_needs};
use crate::diagnosis::Missing;
use crate::text::built_in;

const MAX_FILES: usize = 20_000;
/// The systems that a file's name or its constraint may keep it to.
const ELSEWHERE: &str = "windows darwin ios android freebsd netbsd openbsd dragonfly solaris \
    illumos aix plan9 js wasm wasip1 zos";
/// Directories whose programs are for the project's developers.
const PRIVATE: &str = "internal tool tools script scripts hack helpers misc build ci gen e2e";

static MODULE: LazyLock<Regex> = LazyLock::new(|| built_in(r#"(?m)^\s*module\s+"?([^\s"]+)"#));
static FLOOR: LazyLock<Regex> = LazyLock::new(|| built_in(r"(?m)^\s*go\s+(\d+(?:\.\d+)+)"));
static REQUIRED: LazyLock<Regex> =
    LazyLock::new(|| built_in(r"(?m)^\s*(?:require\s+)?(\S+\.\S+)\s+v\d\S*(.*)"));
static MAJOR: LazyLock<Regex> = LazyLock::new(|| built_in(r"[/.]v\d+$"));
static PACKAGE: LazyLock<Regex> = LazyLock::new(|| built_in(r"(?m)^package\s+(\w+)"));
static CONSTRAINT: LazyLock<Regex> =
    LazyLock::new(|| built_in(r"(?m)^//(?:go:build| ?\+build) +(.*)"));
static CGO: LazyLock<Regex> =
    LazyLock::new(|| built_in(r#"(?m)^\s*(?:import\s+)?"C"\s*(?://.*)?$"#));
static DIRECTIVE: LazyLock<Regex> =
    LazyLock::new(|| built_in(r"(?m)^[\s/]*#cgo\s+(?:(\S[^:\n]*?)\s+)?(pkg-config|LDFLAGS):(.*)"));

pub fn read(tree: &Tree, survey: &mut Survey) {
    let text = tree.text(&survey.file);
    let module = MAJOR.replace(capture(&MODULE, &text).unwrap_or_default(), "");
    let name = base_name(&module);
    survey.name = Some(name.to_owned()).filter(|it| !it.is_empty());
    // A module's path is an address, but only a forge's is sure to have a page.
    let forges = ["github.com/", "gitlab.com/", "codeberg.org/"];
    let is_on_a_forge = forges.iter().any(|it| module.starts_with(it));
    let project: Vec<_> = module.split('/').take(3).collect();
    survey.homepage = is_on_a_forge.then(|| format!("https://{}", project.join("/")));
    let floor = capture(&FLOOR, &text).unwrap_or_default();
    survey.tools.push(("go", Bounds::at_least(floor)));

    if REQUIRED.is_match(&text) && !tree.has(&survey.path("vendor/modules.txt")) {
        survey.downloads.push(Gate::Always);
    }
    for found in REQUIRED.captures_iter(&text) {
        if !found[2].contains("indirect") {
            native::add(survey, &MAJOR.replace(&found[1], ""), &[]);
        }
    }
    survey.credit(&survey.file.clone());

    // The project's own program counts, even if it has a name such as `demo` or `tool`.
    let (home, mut mains) = (format!("cmd/{name}"), BTreeSet::new());
    for (file, dir) in sources(tree, &survey.dir, &home) {
        let text = tree.text(file);
        let Some(package) = PACKAGE.captures(&text) else {
            continue;
        };
        let head = &text[..package.get(0).map_or(0, |it| it.start())];
        if !capture(&CONSTRAINT, head).is_none_or(holds) {
            continue;
        }
        if CGO.is_match(&text) {
            read_cgo(tree, survey, file, &text);
        }
        mains.extend((&package[1] == "main").then_some(dir));
    }
    mains.retain(|dir| *dir == home || !dir.split('/').any(|it| is_in(PRIVATE, it)));
    let is_usual = |dir: &String| dir.is_empty() || dir.split('/').next() == Some("cmd");
    if mains.iter().any(is_usual) {
        mains.retain(is_usual);
    }
    for dir in mains {
        let own = if dir.is_empty() {
            name
        } else {
            base_name(&dir)
        };
        survey.programs.push(Program::new(own, &survey.path(&dir)));
    }
}

fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|it| it == word)
}

/// The files that Go compiles on Linux, each with its directory in the module.
fn sources<'a>(tree: &'a Tree, top: &str, home: &str) -> Vec<(&'a str, String)> {
    let inner = tree.files().filter_map(|it| it.strip_suffix("go.mod"));
    let inner: Vec<_> =
        (inner.filter(|it| it.ends_with('/') && it.len() > top.len() + 1)).collect();
    let source = |file: &'a str| {
        let own = match top {
            "" => file,
            _ => file.strip_prefix(top)?.strip_prefix('/')?,
        };
        let stem = base_name(own).strip_suffix(".go")?;
        let (_, endings) = stem.split_once('_').unwrap_or_default();
        let is_hidden = |it: &str| it.starts_with(['_', '.']) || is_in("vendor testdata", it);
        let is_built = !own.split('/').any(is_hidden)
            && !own.ends_with("_test.go")
            && !endings.rsplit('_').take(2).any(|it| is_in(ELSEWHERE, it))
            && !inner.iter().any(|it| file.starts_with(it));
        is_built.then(|| (file, join(own, "..")))
    };
    let home = join(top, home);
    let is_home = |file: &str| file.rsplit_once('/').is_some_and(|it| it.0 == home);
    let others = tree.main_files().filter(|it| !is_home(it));
    let found = (tree.files().filter(|it| is_home(it)).chain(others)).filter_map(source);
    found.take(MAX_FILES).collect()
}

/// Whether a build constraint, in its old form or its new one, holds on Linux with no tag set.
/// Brackets are passed over, which is right for the usual `(a || b) && c`, as far as `a` goes.
fn holds(constraint: &str) -> bool {
    let is_met = |term: &str| {
        let tag = term.trim_start_matches('!');
        let is_set = is_in("linux unix cgo gc amd64 arm64", tag) || tag.starts_with("go1");
        is_set != term.starts_with('!')
    };
    let plain = constraint.replace("!(", "!").replace(['(', ')'], "");
    let plain = plain.replace(" && ", ",").replace("||", " ");
    plain.split_whitespace().any(|it| it.split(',').all(is_met))
}

fn read_cgo(tree: &Tree, survey: &mut Survey, file: &str, text: &str) {
    survey.add_language("c", &Gate::Always);
    let dir = join(file, "..");
    let beside = tree
        .files()
        .filter(|it| language_of(it).is_some() && join(it, "..") == dir);
    for language in beside.filter_map(language_of) {
        survey.add_language(language, &Gate::Always);
    }
    for found in DIRECTIVE.captures_iter(text) {
        if !found.get(1).is_none_or(|it| holds(it.as_str())) {
            continue;
        }
        for word in found[3].split_whitespace() {
            if &found[2] == "LDFLAGS" {
                let library = word
                    .strip_prefix("-l")
                    .map(|it| Missing::Library(it.into()));
                (survey.needs).extend(library.map(|it| Need::new(it, Gate::Always)));
            } else if !word.starts_with(['-', '*']) {
                survey.needs.extend(pkg_config_needs(word, &Gate::Always));
            }
        }
    }
    survey.credit(file);
}
