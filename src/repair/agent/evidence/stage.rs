//! Quotes from a failed stage: the build's flags, and the files that the failure points to.

use std::fmt::Write;
use std::fs::File;
use std::io::Read;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use walkdir::WalkDir;

use super::build_log::fit;
use crate::diagnosis::{Category, Diagnosis};
use crate::files::{background, untrusted};
use crate::repair::agent::sight::Sight;
use crate::text::{self, built_in};

const SOURCE: &str = "spack-src";
const LARGEST_FILE: u64 = 4 << 20;
const LONGEST_LINE: usize = 400;
/// How many lines are shown before and after the one that an error names.
const CONTEXT: usize = 12;
const MOST_PLACES: usize = 6;
const MOST_SETTINGS: usize = 20;
const MOST_REJECTS: usize = 2;

/// The variables that decide how a file is compiled, as `spack-build-env.txt` sets them.
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    built_in(
        r"(?mx) ^( (?: SPACK_(?:CC|CXX|FC|TARGET_ARGS\w*|COMPILER_FLAGS_REPLACE)
            | (?:SPACK_(?:ALWAYS_)?)? (?:(?:C|CXX|CPP|F|FC|LD|RUST|GO)FLAGS|LDLIBS|LIBS)
            | PKG_CONFIG_PATH | PYTHONPATH | PERL5LIB | R_LIBS | LD_LIBRARY_PATH
            ) = (?:[^';]|'[^']) .* );\ export\ \w+$",
    )
});
/// A file and a line, as compilers, CMake, Meson and Python write them.
static PLACE: LazyLock<Regex> =
    LazyLock::new(|| built_in(r#"([\w./+-]+\.\w+|<string>)(?::|\(|", line )(\d+)"#));
/// The rule that make gave up on.
static RULE: LazyLock<Regex> = LazyLock::new(|| built_in(r"\*\*\* \[([\w./+-]+):(\d+): "));
/// A makefile's variable that a recipe might have to override.
static SETTING: LazyLock<Regex> =
    LazyLock::new(|| built_in(r"^\w*(?:CC|CXX|FC|FLAGS|LIBS?|PREFIX)\s*[:+?]?="));
static FLAG: LazyLock<Regex> =
    LazyLock::new(|| built_in(r#"(?:^|[\s'‘"`])(--?[A-Za-z][\w+-]{2,})"#));
/// The files in which a project writes its flags.
static BUILD_FILE: LazyLock<Regex> = LazyLock::new(|| {
    built_in(
        r"^(?i:GNU)?[Mm]ake|^configure|^CMakeLists|^meson\.|^setup\.|\.(?:cmake|mk|mak|m4|inc)$",
    )
});

pub struct Stage<'a> {
    pub dir: PathBuf,
    /// Its path in the logs.
    pub seen: PathBuf,
    pub local: Option<LocalSource>,
    pub sight: &'a Sight,
}

/// The user's own tree, if that was built in the place of `spack-src`. It has nothing of the build.
pub struct LocalSource {
    pub dir: PathBuf,
    /// Its path in the logs.
    pub seen: PathBuf,
    /// Its path for the agent, which is another if a copy was built.
    pub shown: PathBuf,
}

impl Stage<'_> {
    /// Opens a file that a log names, if it is the stage's own.
    pub fn open(&self, seen: &Path) -> Option<File> {
        self.open_below(&self.dir, seen.strip_prefix(&self.seen).ok()?)
    }

    /// [`Self::open`], or else a file of the local source.
    fn open_any(&self, seen: &Path) -> Option<File> {
        self.open(seen).or_else(|| self.open_local(seen))
    }

    fn open_local(&self, seen: &Path) -> Option<File> {
        let local = self.local.as_ref()?;
        let relative = seen.strip_prefix(&local.seen).ok()?;
        let file = self.open_below(&local.dir, relative)?;
        (!self.sight.is_covered(&local.shown, relative)).then_some(file)
    }

    fn open_below(&self, dir: &Path, relative: &Path) -> Option<File> {
        let is_hidden = |name: &std::ffi::OsStr| name.as_encoded_bytes().starts_with(b".");
        let file = untrusted::open(dir, relative).ok()??;
        let is_private = self.sight.is_private(&dir.join(relative));
        (!is_private && !relative.iter().any(is_hidden)).then_some(file)
    }

    /// The source on this machine, and its path in the logs.
    fn source(&self) -> (PathBuf, PathBuf) {
        match &self.local {
            Some(local) => (local.dir.clone(), local.seen.clone()),
            None => (self.dir.join(SOURCE), self.seen.join(SOURCE)),
        }
    }

    /// A file's text, redacted before anything is cut from it.
    fn text(&self, seen: &Path) -> Option<String> {
        let mut bytes = Vec::new();
        let mut file = self.open_any(seen)?.take(LARGEST_FILE);
        file.read_to_end(&mut bytes).ok()?;
        let text = text::plain(&String::from_utf8_lossy(&bytes));
        (!bytes.contains(&0)).then(|| text::redact_lines(&text))
    }

    pub fn environment(&self) -> String {
        let saved = self.text(&self.seen.join("spack-build-env.txt"));
        let saved = saved.unwrap_or_default();
        let settings: Vec<_> = VARIABLE
            .captures_iter(&saved)
            .map(|it| fit(&it[1]))
            .collect();
        settings.join("\n")
    }

    /// The rejected hunks of a patch, or else the line that failed and where its flag is written.
    ///
    /// `directory` is where make was at the time.
    pub fn pointed_to(&self, diagnosis: &Diagnosis, directory: Option<&Path>) -> String {
        if diagnosis.category == Category::Patch && self.local.is_none() {
            let rejects =
                self.files(|name| Path::new(name).extension().is_some_and(|it| it == "rej"));
            let whole = |(path, text): (PathBuf, _)| format!("{}:\n{text}", path.display());
            return rejects.take(MOST_REJECTS).map(whole).collect();
        }
        let parts = [
            self.around(diagnosis, directory),
            self.rule(diagnosis, directory),
            self.flag(&diagnosis.cause),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join("\n")
    }

    /// The lines around the first place that can be read: the cause's, or the nearest above it.
    fn around(&self, diagnosis: &Diagnosis, directory: Option<&Path>) -> Option<String> {
        let above = diagnosis.excerpt.split_once("\n>>> ").map_or("", |it| it.0);
        let lines = [&*diagnosis.cause].into_iter().chain(above.lines().rev());
        let (_, source) = self.source();
        // A build's directory is beside the source, so `../spack-src/a.c` leads there too.
        let beside = self.seen.join("spack-build");
        let starts: Vec<_> = directory.into_iter().chain([&*source, &*beside]).collect();
        let lines = lines.filter(|it| {
            !["warning", "Warning", "*** ["]
                .iter()
                .any(|word| it.contains(word))
        });
        lines
            .flat_map(|it| PLACE.captures_iter(it))
            .find_map(|place| {
                // Setuptools runs setup.py as a string.
                let name = place[1].replace("<string>", "setup.py");
                let mut paths = starts.iter().map(|it| normal(&it.join(&name)));
                let (text, path) = paths.find_map(|it| Some((self.text(&it)?, it)))?;
                Some(quote(&path, &text, place[2].parse().ok()?))
            })
    }

    /// The rule that failed and the variables of its makefile, unless a program has written that.
    fn rule(&self, diagnosis: &Diagnosis, directory: Option<&Path>) -> Option<String> {
        let (place, source) = (RULE.captures(&diagnosis.excerpt)?, self.source().1);
        let path = normal(&directory.unwrap_or(&source).join(&place[1]));
        let is_generated = self.open_any(&path.with_added_extension("in")).is_some();
        let text = self
            .text(&path)
            .filter(|_| path.starts_with(&source) && !is_generated)?;
        let marked: usize = place[2].parse().ok()?;
        let above = text.lines().zip(1..marked.saturating_sub(CONTEXT));
        let settings = above.filter(|(line, _)| SETTING.is_match(line));
        let mut quoted = quote(&path, &text, marked);
        for (line, number) in settings.take(MOST_SETTINGS) {
            let _ = writeln!(
                quoted,
                "and at line {number}: {}",
                text::truncate(line, LONGEST_LINE)
            );
        }
        Some(quoted)
    }

    /// The lines of the build files that have the flag which the cause objects to.
    fn flag(&self, cause: &str) -> Option<String> {
        let mut flags = FLAG.captures_iter(cause).filter_map(|it| it.get(1));
        let flag = flags.next()?.as_str();
        let places = self.files(|name| BUILD_FILE.is_match(name));
        let places = places.flat_map(|(path, text)| {
            let path = path.strip_prefix(self.source().1).unwrap_or(&path);
            let lines = text
                .lines()
                .zip(1..)
                .filter(|(line, _)| line.contains(flag));
            let place = |(line, number): (&str, u32)| {
                let line = text::cut_middle(line.trim(), 4 * LONGEST_LINE);
                format!("{}:{number}: {line}\n", path.display())
            };
            lines.take(MOST_PLACES).map(place).collect::<Vec<_>>()
        });
        let places: String = places.take(MOST_PLACES).collect();
        (!places.is_empty())
            .then(|| format!("Where the source's build files have {flag}:\n{places}"))
    }

    /// The path and the text of each file in the source whose name is wanted.
    fn files(&self, is_wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = (PathBuf, String)> {
        let (dir, source) = self.source();
        let walk = WalkDir::new(&dir).follow_root_links(false);
        let entries = walk.sort_by_file_name().into_iter().flatten();
        let entries = entries.take_while(|_| background::check().is_ok());
        let wanted = entries.filter(move |it| is_wanted(&it.file_name().to_string_lossy()));
        wanted.filter_map(move |entry| {
            let seen = source.join(entry.path().strip_prefix(&dir).ok()?);
            let text = self.text(&seen)?;
            Some((seen, text))
        })
    }
}

/// The lines of a file around the `marked` one, with their numbers.
fn quote(path: &Path, text: &str, marked: usize) -> String {
    let mut quoted = format!("{}:\n", path.display());
    for (line, number) in text.lines().zip(1_usize..) {
        if number.abs_diff(marked) <= CONTEXT {
            let mark = if number == marked { '>' } else { ' ' };
            let line = text::truncate(line, LONGEST_LINE);
            let _ = writeln!(quoted, "{mark}{number:5}| {line}");
        }
    }
    quoted
}

/// The path without its `..`, by its spelling alone.
fn normal(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(normal.pop()),
            other => normal.push(other),
        }
    }
    normal
}
