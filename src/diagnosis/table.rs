//! What is known about Spack builds' logs, loaded from `patterns/`.

use std::sync::LazyLock;

use serde::Deserialize;

use super::lines::{self, CAUSE_WIDTH};
use super::scanner::{Hit, Matcher, Pattern, Scanner, Severity};
use super::{Category, Missing};

/// The pattern files. Their order matters: the first pattern that matches a line explains it.
const FILES: [&str; 16] = [
    include_str!("patterns/landmarks.toml"),
    include_str!("patterns/host.toml"),
    include_str!("patterns/spack.toml"),
    include_str!("patterns/network.toml"),
    include_str!("patterns/cmake.toml"),
    include_str!("patterns/configure.toml"),
    include_str!("patterns/vendors.toml"),
    include_str!("patterns/linkers.toml"),
    include_str!("patterns/compilers.toml"),
    include_str!("patterns/rust.toml"),
    include_str!("patterns/go.toml"),
    include_str!("patterns/r.toml"),
    include_str!("patterns/perl.toml"),
    include_str!("patterns/python.toml"),
    include_str!("patterns/builders.toml"),
    include_str!("patterns/tools.toml"),
];

/// How far `preceded_by` looks back, and a joined message reaches.
const NEARBY_LINES: usize = 40;
const NEARBY_BYTES: usize = 8 * 1024;
/// How far `followed_by` looks ahead.
const FOLLOWING_LINES: usize = 12;
/// The most lines that a block adds to its heading.
const BLOCK_LINES: usize = 3;
/// How far NVIDIA's compilers indent the rest of a message.
const WRAPPED_DEPTH: usize = 10;

pub static TABLE: LazyLock<Table> = LazyLock::new(Table::load);

/// A kind of line that can be the cause of a failure.
#[derive(Deserialize)]
#[expect(
    clippy::struct_excessive_bools,
    reason = "they are the keys of a table"
)]
pub struct Cause {
    #[serde(flatten)]
    pub pattern: Pattern<Category>,
    pub hint: Option<String>,
    /// The message goes on below, and is matched again as a whole.
    joins: Option<Join>,
    /// The real reason is in a probe log, such as `config.log`.
    #[serde(default)]
    pub vague: bool,
    /// A pattern that the lines above must match. Its named groups are captures too.
    preceded_by: Option<String>,
    /// The same for the lines below.
    followed_by: Option<String>,
    /// It says that something failed, and any other line says better why.
    #[serde(default)]
    yields: bool,
    /// A program was not found, which may show only later.
    #[serde(default)]
    pub leads: bool,
    /// It is what comes of such a program.
    #[serde(default)]
    pub follows: bool,
    /// The message is in a project's own words, which may tell more than the pattern does.
    #[serde(default)]
    pub open: bool,
}

/// Which of the lines below belong to a message.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Join {
    Indented,
    Paragraph,
    /// The first lines of the next paragraph, which a banner puts between rules.
    Block,
    /// The indented lines, up to the source line that the message quotes.
    Wrapped,
}

/// A kind of line that tells how the build went on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Landmark {
    /// A new step began, so the one before it did not end the build.
    Step,
    /// A package was installed.
    Installed,
    /// A build tool gave up, as a consequence of something above.
    Stopped,
    /// The build is over, and it failed.
    Failed,
    /// As `Failed`, from the installer, which quotes only parts of the build's own log.
    Reported,
    /// The build tool went on despite the error above.
    Ignored,
    /// A job has failed, and its command and output follow.
    Announced,
    /// The output of the command that has just been said to fail follows.
    Quoted,
    /// A configure script gives its own reason, so its probes' errors are harmless.
    Concluded,
    /// This log is a record of probes, many of which are meant to fail.
    Probes,
    Verdict,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    noise: Vec<String>,
    routine: Vec<String>,
    progress: Vec<String>,
    complaint: Vec<String>,
    lack: Vec<String>,
    no_dependency: Vec<String>,
    cause: Vec<Cause>,
    landmark: Vec<Pattern<Landmark>>,
}

pub struct Table {
    /// Searches for the causes, followed by the landmarks.
    pub scanner: Scanner,
    /// Each with its conditions on the lines above and below.
    causes: Vec<(Cause, [Option<Matcher>; 2])>,
    landmarks: Vec<Landmark>,
    noise: Matcher,
    routine: Matcher,
    progress: Matcher,
    complaint: Matcher,
    lack: Matcher,
    no_dependency: Matcher,
}

/// A message, and what the table makes of it.
#[derive(Clone)]
pub struct Reading {
    pub cause: &'static Cause,
    pub message: String,
    /// How many further lines the message took up.
    pub joined: usize,
    /// How many lines down the sentence begins that `message` picks out of a longer one.
    pub quoted: usize,
    pub missing: Option<Missing>,
    pub package: Option<String>,
    /// It says that something failed, but not why.
    pub yields: bool,
}

impl Reading {
    /// Whether the pattern says more than that this is some error.
    pub fn is_known(&self) -> bool {
        self.category() != Category::Unknown
    }

    pub fn category(&self) -> Category {
        self.cause.pattern.error_class
    }
}

impl Table {
    fn load() -> Self {
        let mut all = File::default();
        for text in FILES {
            let file: File = toml::from_str(text).expect("a built-in table is valid");
            all.noise.extend(file.noise);
            all.routine.extend(file.routine);
            all.progress.extend(file.progress);
            all.complaint.extend(file.complaint);
            all.lack.extend(file.lack);
            all.no_dependency.extend(file.no_dependency);
            all.cause.extend(file.cause);
            all.landmark.extend(file.landmark);
        }
        let causes = all.cause.iter().map(|it| &it.pattern);
        let matchers = (causes.map(|it| Matcher::built_in(&it.regex, &it.captures)))
            .chain((all.landmark.iter()).map(|it| Matcher::built_in(&it.regex, &it.captures)));
        let scanner = Scanner::new(matchers.collect()).expect("the built-in patterns are valid");
        let with_conditions = |cause: Cause| {
            let conditions = [&cause.preceded_by, &cause.followed_by];
            let conditions = conditions.map(|it| Some(Matcher::built_in(it.as_ref()?, &[])));
            (cause, conditions)
        };
        let any = |list: &[String]| Matcher::built_in(&format!("(?:{})", list.join(")|(?:")), &[]);
        Self {
            scanner,
            causes: all.cause.into_iter().map(with_conditions).collect(),
            landmarks: all.landmark.iter().map(|mark| mark.error_class).collect(),
            noise: any(&all.noise),
            routine: any(&all.routine),
            progress: any(&all.progress),
            complaint: any(&all.complaint),
            lack: any(&all.lack),
            no_dependency: any(&all.no_dependency),
        }
    }

    /// Each cause with its conditions, for the test that compiles them all.
    #[cfg(test)]
    pub fn causes(&self) -> &[(Cause, [Option<Matcher>; 2])] {
        &self.causes
    }

    /// The landmark on this line, with its captures.
    pub fn landmark<'a>(&'a self, hit: &'a Hit) -> Option<(Landmark, Vec<(&'a str, &'a str)>)> {
        let &index = hit.patterns.iter().find(|&&at| at >= self.causes.len())?;
        let captures = self.scanner.matcher(index).captures(hit.text.trim());
        Some((self.landmarks[index - self.causes.len()], captures))
    }

    /// The first cause whose pattern matches this line, before any closer look.
    pub fn candidate(&self, hit: &Hit) -> Option<usize> {
        hit.patterns
            .first()
            .copied()
            .filter(|&at| at < self.causes.len())
    }

    /// Whether a closer look may show this line to be more than a warning.
    pub fn may_be_error(&self, hit: &Hit) -> bool {
        let mut causes = hit.patterns.iter().filter_map(|&at| self.causes.get(at));
        causes.any(|(it, _)| it.pattern.severity >= Severity::Error || it.joins.is_some())
    }

    pub fn read(&'static self, hit: &Hit) -> Option<Reading> {
        if self.is_noise(hit.text) || is_traceback_source(hit) {
            return None;
        }
        let reading = self.first_cause(hit.patterns, hit.text.trim(), &[], hit)?;
        let Some(extent) = reading.cause.joins else {
            return Some(reading);
        };
        let (message, breaks) = join(hit, extent);
        let patterns = self.scanner.matching(&message);
        let whole = self.first_cause(&patterns, &message, &breaks, hit);
        Some(Reading {
            joined: breaks.len(),
            ..whole.unwrap_or(Reading { message, ..reading })
        })
    }

    /// Whether this line is a warning or quoted source, whatever words it holds.
    fn is_noise(&self, line: &str) -> bool {
        self.noise.regex().is_match(line.trim())
    }

    /// Whether this line is neither noise, progress, a command, a rule nor a trailer.
    pub fn says_something(&self, line: &str) -> bool {
        line.contains(char::is_alphabetic)
            && !self.is_noise(line)
            && !self.is_progress(line)
            && !self.routine.regex().is_match(line.trim())
    }

    /// Whether a pattern knows this line for one that says only that something failed.
    pub fn sums_up(&self, line: &str) -> bool {
        let first = self.scanner.matching(line).into_iter().next();
        first.is_some_and(|at| self.causes.get(at).is_some_and(|it| it.0.yields))
    }

    /// Whether a build tool begins another job on this line.
    pub fn is_progress(&self, line: &str) -> bool {
        self.progress.regex().is_match(line.trim())
    }

    /// Whether this line has the words of one that says what is wrong.
    pub fn complains(&self, line: &str) -> bool {
        self.complaint.regex().is_match(line) || self.lack.regex().is_match(line)
    }

    /// Whether a project's own words say that it lacks other software.
    pub fn says_missing(&self, message: &str) -> bool {
        self.lack.regex().is_match(message) && !self.no_dependency.regex().is_match(message)
    }

    /// Reads `text`, which was joined from several lines at the offsets `breaks`.
    fn first_cause(
        &'static self,
        patterns: &[usize],
        text: &str,
        breaks: &[usize],
        hit: &Hit,
    ) -> Option<Reading> {
        let text_of = |lines: Vec<String>| {
            let lines: Vec<_> = lines.iter().map(|line| line.trim()).collect();
            lines.join("\n")
        };
        let above = LazyLock::new(|| text_of(lines::last(hit.before, NEARBY_LINES, NEARBY_BYTES)));
        let below = lines::first(hit.after, NEARBY_BYTES).take(FOLLOWING_LINES);
        let below = LazyLock::new(|| text_of(below.collect()));
        patterns.iter().find_map(|&index| {
            let (cause, [preceded_by, followed_by]) = self.causes.get(index)?;
            let matcher = self.scanner.matcher(index);
            let mut captures = matcher.captures(text);
            if let Some(condition) = preceded_by {
                captures.extend(condition.try_captures(&above)?);
            }
            if let Some(condition) = followed_by {
                captures.extend(condition.try_captures(&below)?);
            }
            if capture(&captures, "made").is_some_and(|file| !is_made(&file, &above)) {
                return None;
            }
            let last_part = captures.iter().rfind(|(name, _)| *name == "cause");
            let quote = last_part.and_then(|(_, part)| text.find(part)).unwrap_or(0);
            Some(Reading {
                cause,
                quoted: breaks.partition_point(|&at| at < quote),
                message: match capture(&captures, "also") {
                    Some(also) => format!(
                        "{} ({})",
                        telling_part(text, matcher, &captures),
                        also.trim().replace('\n', " ")
                    ),
                    None => telling_part(text, matcher, &captures),
                },
                yields: cause.yields || cause.open && !self.says_something(text),
                joined: 0,
                missing: captures
                    .iter()
                    .find_map(|(name, text)| Missing::captured(name, text)),
                package: capture(&captures, "package"),
            })
        })
    }
}

pub fn capture(captures: &[(&str, &str)], wanted: &str) -> Option<String> {
    let (_, text) = captures.iter().find(|(name, _)| *name == wanted)?;
    Some((*text).to_owned())
}

/// Whether one of these lines makes a file whose name has this stem.
fn is_made(stem: &str, lines: &str) -> bool {
    let words: Vec<_> = lines.split_whitespace().collect();
    let is_it = |path: &str| {
        let name = path.rsplit('/').next().unwrap_or(path);
        name.strip_prefix(stem)
            .is_some_and(|it| it.starts_with('.'))
    };
    // A compiler's option, and how CMake, Meson and Automake announce a link.
    let marks = ["-o", "library", "target", "CCLD", "CXXLD", "FCLD"];
    (words.windows(2)).any(|pair| marks.contains(&pair[0]) && is_it(pair[1]))
}

/// The captures named `cause` if there are any, or else as much of the text as is of use.
fn telling_part(text: &str, matcher: &Matcher, captures: &[(&str, &str)]) -> String {
    let parts = captures.iter().filter(|(name, _)| *name == "cause");
    let parts: Vec<&str> = parts.map(|(_, part)| *part).collect();
    if !parts.is_empty() {
        return parts.join(" ");
    }
    // Clipping keeps a line's start, which in a very long one need not be the message.
    let lead = &text[..matcher.start(text).unwrap_or(0)];
    match lead.rfind(' ') {
        Some(space) if space > CAUSE_WIDTH / 2 && text.len() > CAUSE_WIDTH => {
            format!("…{}", &text[space..])
        }
        _ => text.to_owned(),
    }
}

/// The line together with those that continue it, and the offset at which each of those begins.
fn join(hit: &Hit, extent: Join) -> (String, Vec<usize>) {
    let depth = lines::indentation(hit.text);
    let mut message = hit.text.trim().to_owned();
    let (mut breaks, mut taken) = (Vec::new(), 0);
    let below = lines::first(hit.after, NEARBY_BYTES).take(NEARBY_LINES);
    for (index, line) in below.enumerate() {
        let blank = line.trim().is_empty();
        match extent {
            Join::Indented if blank => continue,
            Join::Indented if lines::indentation(&line) <= depth => break,
            Join::Wrapped if lines::indentation(&line) < depth + WRAPPED_DEPTH => break,
            Join::Paragraph if blank => break,
            Join::Block if breaks.is_empty() && !line.contains(char::is_alphanumeric) => continue,
            Join::Block if taken == BLOCK_LINES || TABLE.is_progress(&line) => break,
            Join::Block if taken > 0 && !TABLE.says_something(&line) => break,
            _ => {}
        }
        taken += 1;
        breaks.resize(index + 1, message.len());
        message.extend(line.split_whitespace().flat_map(|word| [" ", word]));
    }
    (message, breaks)
}

/// Whether the line is source that a Python traceback quotes, which holds an error's words too.
fn is_traceback_source(hit: &Hit) -> bool {
    const LONGEST_STATEMENT: usize = 12;
    let mut depth = lines::indentation(hit.text);
    if depth < 4 {
        return false;
    }
    for line in lines::last(hit.before, LONGEST_STATEMENT, NEARBY_BYTES)
        .iter()
        .rev()
    {
        if line.trim_start().starts_with("File \"") {
            return lines::indentation(line) < depth;
        }
        depth = depth.min(lines::indentation(line));
    }
    false
}
