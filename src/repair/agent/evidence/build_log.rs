//! Finds the commands in a build's log: those that Spack ran, and the compiler's that failed.

use std::collections::{BTreeMap, VecDeque};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use crate::diagnosis::{Category, Diagnosis};
use crate::files::background::Cancellable;
use crate::text::{self, CUT, built_in};

/// The length above which a command loses its lists of paths, and then its middle.
const LONGEST_COMMAND: usize = 12 << 10;
/// How many bytes of the latest compiler commands are kept, as many may run at once.
const RECENT: usize = 16 << 20;
/// How many of Spack's commands are shown from the start, and from the end.
const FIRST_COMMANDS: usize = 6;
const LAST_COMMANDS: usize = 3;
/// How much must be left of a line that was cut, to tell it from the others.
const SHORTEST_CUT: usize = 40;
const MOST_TARGETS: usize = 64;
const CONFIGURE_PHASES: [&str; 5] = ["autoreconf", "bootstrap", "cmake", "configure", "meson"];

/// The lines that say where a build is. Spack's other timed messages begin with a capital.
static LANDMARK: LazyLock<Regex> = LazyLock::new(|| {
    built_in(
        r#"(?x-u)
        ^==>\ (?:\[[\d:.-]+\]\ )?(?<package>[\w.+-]+):\ Executing\ phase:\ '(?<phase>\w+)'
        | ^==>\ \[[\d:.-]+\]\ (?<command>['"./a-z])
        | ^g?make(?:\[\d+\])?:\ \*\*\*\ \[(?:[!-~]+:\d+:\ )?(?<made>[!-\\^-~]+)\]\ Error
        | ^\s*FAILED:\ (?:\[code=\d+\]\ )?(?<ninja>[!-~]+)
        | ^g?make(?:\[\d+\])?:\ Entering\ directory\ [`'](?<entered>[\ -~]+)'$
        | ^configure:\ error:\ in\ [`'](?<configuring>[\ -~]+)':$
        "#,
    )
});

static COMPILER: LazyLock<Regex> = LazyLock::new(|| {
    built_in(
        r#"(?x-u) (?:^|[\s/'"`]) (?:[\w.]+-)*
        (?: cc | CC | c\+\+ | gcc | g\+\+ | clang(?:\+\+)? | gfortran | f77 | f9[05] | fc | ftn | flang(?:-new)?
          | icx | icpx | ifx | icc | icpc | ifort | nvcc | nvc(?:\+\+)? | nvfortran | hipcc | mpi[\w+]+ | ld )
        (?:-[\d.]+)? ['"]? \s"#,
    )
});

/// What lengthens a command and seldom breaks it: search directories and objects.
static PATHS: LazyLock<Regex> = LazyLock::new(|| {
    built_in(r"(?:\s+(?:-[IL]\S+|-isystem\s*\S+|-Wl,-rpath[,=]\S+|[^\s-]\S*\.l?o\b)){8,}")
});

/// Whether a line runs a compiler or a linker.
pub fn is_compilation(line: &str) -> bool {
    let has_output = [" -c ", " -o ", "'-c'", "'-o'"];
    has_output.iter().any(|it| line.contains(it)) && COMPILER.is_match(line)
}

#[derive(Default)]
pub struct BuildLog {
    /// Spack's commands for the package, each after its phase.
    commands: Vec<String>,
    /// The phase that the cause lies in.
    phase: String,
    is_configures_error: bool,
    /// The command that failed, redacted, and whether more than its place says so.
    pub failed: Option<(String, bool)>,
    /// The directory that make had last entered.
    pub directory: Option<PathBuf>,
    /// The directory of the first `configure` that gave up, which may be a nested one.
    pub configuring: Option<PathBuf>,
    /// The lines that the diagnosis has cut, each with its whole, redacted.
    pub uncut: BTreeMap<String, String>,
}

impl BuildLog {
    /// `cause` is the number of the causal line, if that is in this log.
    pub fn read(log: impl Read, package: &str, diagnosis: &Diagnosis, cause: Option<u64>) -> Self {
        let quoted = (diagnosis.excerpt.lines()).map(|it| it.trim_start_matches(">>> "));
        // A line may have been cut more than once.
        let cuts =
            quoted.filter_map(|it| Some((it, (it.split_once(CUT)?.0, it.rsplit_once(CUT)?.1))));
        let mut cuts: Vec<_> = cuts.collect();
        cuts.retain(|(_, (head, tail))| head.len() + tail.len() >= SHORTEST_CUT);
        let (mut found, mut is_own) = (Self::default(), true);
        let (mut recent, mut size, mut targets) = (VecDeque::new(), 0, Vec::new());
        for_each_line(log, |number, line| {
            let is_before = cause.is_none_or(|cause| number <= cause);
            for (cut, (head, tail)) in &cuts {
                if line.len() > cut.len() && line.starts_with(head) && line.ends_with(tail) {
                    found.uncut.insert((*cut).to_owned(), text::redact(line));
                }
            }
            let is_near = line.trim_start().starts_with(['=', 'g', 'm', 'F', 'c']);
            let landmark = is_near.then(|| LANDMARK.captures(line)).flatten();
            let part = |name| landmark.as_ref()?.name(name);
            if let Some((name, phase)) = part("package").zip(part("phase")) {
                is_own = name.as_str() == package;
                if is_own && is_before {
                    found.phase = phase.as_str().into();
                }
            } else if let Some(start) = part("command").filter(|_| is_own) {
                found.note_command(&line[start.start()..]);
            } else if let Some(target) = part("made").or(part("ninja")) {
                // Make says so after the error, and Ninja before it.
                if is_before {
                    targets.clear();
                }
                if targets.len() < MOST_TARGETS && (!is_before || part("ninja").is_some()) {
                    targets.push(PathBuf::from(target.as_str()));
                }
            } else if let Some(dir) = part("entered").filter(|_| is_before) {
                found.directory = Some(dir.as_str().into());
            } else if let Some(dir) = part("configuring") {
                found.configuring.get_or_insert(dir.as_str().into());
            }
            if cause.is_some_and(|cause| number < cause) && is_compilation(line) {
                size += line.len();
                recent.push_back(line.to_owned());
                while size > RECENT {
                    size -= recent.pop_front().map_or(size, |it| it.len());
                }
            }
        });
        let failed = failed_among(&recent, &targets, diagnosis);
        found.failed = failed.map(|(line, is_sure)| (text::redact(line.trim()), is_sure));
        let marks = ["configure: ", "CMake Error"];
        found.is_configures_error = marks.iter().any(|it| diagnosis.cause.contains(it));
        found
    }

    fn note_command(&mut self, command: &str) {
        let command = format!("[{}] {}", self.phase, fit(&text::redact(command)));
        if self.commands.contains(&command) {
            return;
        }
        if self.commands.len() == FIRST_COMMANDS + LAST_COMMANDS {
            self.commands.remove(FIRST_COMMANDS);
        }
        self.commands.push(command);
    }

    pub fn commands(&self) -> String {
        self.commands.join("\n")
    }

    /// Whether this is one of the [`Self::commands`].
    pub fn has_run(&self, line: &str) -> bool {
        let line = format!("] {}", fit(line));
        self.commands.iter().any(|it| it.ends_with(&line))
    }

    pub fn failed_command(&self) -> String {
        match &self.failed {
            Some((line, true)) => fit(line),
            Some((line, false)) => {
                format!("# Only a guess: the last before the error.\n{}", fit(line))
            }
            None => String::new(),
        }
    }

    pub fn failed_to_configure(&self) -> bool {
        self.is_configures_error || CONFIGURE_PHASES.contains(&&*self.phase)
    }
}

/// Calls `visit` with each plain line and its number. Lines that a backslash continues are joined.
fn for_each_line(log: impl Read, mut visit: impl FnMut(u64, &str)) {
    let (mut number, mut begun) = (1, String::new());
    for block in text::blocks(Cancellable(log)).map_while(Result::ok) {
        let block = String::from_utf8_lossy(&block);
        for piece in block.split_inclusive('\n') {
            let plain = piece.contains('\x1b').then(|| text::plain(piece));
            let line = plain.as_deref().unwrap_or(piece).trim_end();
            match line.strip_suffix(" \\") {
                Some(start) if begun.len() < RECENT => begun.extend([start, " "]),
                _ if begun.is_empty() => visit(number, line),
                _ => visit(number, &(std::mem::take(&mut begun) + line.trim_start())),
            }
            number += u64::from(piece.ends_with('\n'));
        }
    }
}

/// The command that makes a failed target, or else that compiles the file which the cause names.
fn failed_among<'a>(
    recent: &'a VecDeque<String>,
    targets: &[PathBuf],
    diagnosis: &Diagnosis,
) -> Option<(&'a String, bool)> {
    let words =
        |line: &'a str| (line.split_whitespace()).map(|it| it.trim_matches(['\'', '"', '`']));
    let makes = |line: &'a str, target: &Path| {
        let mut pairs = words(line).zip(words(line).skip(1));
        pairs.any(|(flag, made)| {
            let made = Path::new(made.trim_start_matches("../"));
            flag == "-o" && (target.ends_with(made) || made.ends_with(target))
        })
    };
    let place = diagnosis.cause.split([':', '(']).next().map(Path::new);
    let file = place.filter(|it| it.extension().is_some());
    // A linker names the source of an object, whose compilation went well.
    let file = (file.and_then(Path::file_name)).filter(|_| diagnosis.category != Category::Link);
    let compiles =
        |line: &'a str| file.is_some() && words(line).any(|it| Path::new(it).file_name() == file);

    let latest = || recent.iter().rev();
    let making = (targets.iter()).filter_map(|target| latest().find(|it| makes(it, target)));
    let making: Vec<_> = making.collect();
    let sure = (making.iter().copied().find(|it| compiles(it)))
        .or_else(|| {
            latest()
                .find(|it| compiles(it))
                .filter(|_| making.is_empty())
        })
        .or(making.first().copied());
    let is_compilers = matches!(diagnosis.category, Category::Compile | Category::Link);
    let guess = recent.back().filter(|_| is_compilers);
    sure.map(|it| (it, true)).or(guess.map(|it| (it, false)))
}

/// A command with all of its flags. A very long one does without its runs of paths.
pub fn fit(command: &str) -> String {
    if command.len() <= LONGEST_COMMAND {
        return command.into();
    }
    let shorter = PATHS.replace_all(command, |run: &regex::Captures<'_>| {
        let words: Vec<_> = run[0].split_whitespace().collect();
        let (first, last) = (words[..2].join(" "), words[words.len() - 2..].join(" "));
        format!(" {first} [… {} more paths …] {last}", words.len() - 4)
    });
    text::cut_middle(&shorter, LONGEST_COMMAND)
}
