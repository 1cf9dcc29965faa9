//! What is known about Spack builds' logs, loaded from `patterns/`.

use std::sync::LazyLock;

use regex::{Regex, RegexSet};
use serde::Deserialize;

use super::lines::{self, CAUSE_WIDTH};
use super::scanner::{Hit, Matcher, Pattern, Scanner};
use super::{Category, Missing};
use crate::text::built_in;

/// The pattern files. Their order matters: the first pattern that matches a line explains it.
const FILES: [&str; 8] = [
    include_str!("patterns/landmarks.toml"),
    include_str!("patterns/host.toml"),
    include_str!("patterns/spack.toml"),
    include_str!("patterns/network.toml"),
    include_str!("patterns/cmake.toml"),
    include_str!("patterns/configure.toml"),
    include_str!("patterns/compilers.toml"),
    include_str!("patterns/tools.toml"),
];

/// How far `preceded_by` looks back, and a joined message reaches.
const NEARBY_LINES: usize = 40;
const NEARBY_BYTES: usize = 8 * 1024;

pub static TABLE: LazyLock<Table> = LazyLock::new(Table::load);

/// A kind of line that can be the cause of a failure.
#[derive(Deserialize)]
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
}

/// Which of the lines below belong to a message.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Join {
    Indented,
    Paragraph,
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
    /// This log is a record of probes, many of which are meant to fail.
    Probes,
    Verdict,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    noise: Vec<String>,
    routine: Vec<String>,
    cause: Vec<Cause>,
    landmark: Vec<Pattern<Landmark>>,
}

pub struct Table {
    /// Searches for the causes, followed by the landmarks.
    pub scanner: Scanner,
    causes: Vec<(Cause, Option<Regex>)>,
    landmarks: Vec<Landmark>,
    noise: RegexSet,
    routine: RegexSet,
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
}

impl Reading {
    /// Whether the pattern says more than that this is some error.
    pub fn is_known(&self) -> bool {
        self.cause.pattern.error_class != Category::Unknown
    }
}

impl Table {
    fn load() -> Self {
        let mut all = File::default();
        for text in FILES {
            let file: File = toml::from_str(text).expect("a built-in table is valid");
            all.noise.extend(file.noise);
            all.routine.extend(file.routine);
            all.cause.extend(file.cause);
            all.landmark.extend(file.landmark);
        }
        let scanner = (all.cause.iter().map(|cause| Matcher::new(&cause.pattern)))
            .chain(all.landmark.iter().map(Matcher::new))
            .collect::<Result<_, _>>()
            .and_then(Scanner::new);
        let with_condition = |cause: Cause| {
            let condition = cause.preceded_by.as_deref().map(built_in);
            (cause, condition)
        };
        Self {
            scanner: scanner.expect("the built-in patterns are valid"),
            causes: all.cause.into_iter().map(with_condition).collect(),
            landmarks: all.landmark.iter().map(|mark| mark.error_class).collect(),
            noise: RegexSet::new(all.noise).expect("the built-in patterns are valid"),
            routine: RegexSet::new(all.routine).expect("the built-in patterns are valid"),
        }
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

    pub fn read(&'static self, hit: &Hit) -> Option<Reading> {
        if self.is_noise(hit.text) || is_traceback_source(hit) {
            return None;
        }
        let reading = self.first_cause(hit.patterns, hit.text.trim(), &[], hit.before)?;
        let Some(extent) = reading.cause.joins else {
            return Some(reading);
        };
        let (message, breaks) = join(hit, extent);
        let patterns = self.scanner.matching(&message);
        let whole = self.first_cause(&patterns, &message, &breaks, hit.before);
        Some(Reading {
            joined: breaks.len(),
            ..whole.unwrap_or(Reading { message, ..reading })
        })
    }

    /// Whether this line is a warning or quoted source, whatever words it holds.
    pub fn is_noise(&self, line: &str) -> bool {
        self.noise.is_match(line.trim())
    }

    /// Whether this line only reports progress.
    pub fn is_routine(&self, line: &str) -> bool {
        self.routine.is_match(line.trim())
    }

    /// Reads `text`, which was joined from several lines at the offsets `breaks`.
    fn first_cause(
        &'static self,
        patterns: &[usize],
        text: &str,
        breaks: &[usize],
        before: &[u8],
    ) -> Option<Reading> {
        let above = LazyLock::new(|| {
            let above = lines::last(before, NEARBY_LINES, NEARBY_BYTES);
            above
                .iter()
                .map(|line| line.trim())
                .collect::<Vec<_>>()
                .join("\n")
        });
        patterns.iter().find_map(|&index| {
            let (cause, condition) = self.causes.get(index)?;
            let matcher = self.scanner.matcher(index);
            let mut captures = matcher.captures(text);
            if let Some(condition) = condition {
                let found = condition.captures(&above)?;
                let names = condition.capture_names().flatten();
                captures.extend(names.filter_map(|name| Some((name, found.name(name)?.as_str()))));
            }
            let last_part = captures.iter().rfind(|(name, _)| *name == "cause");
            let quote = last_part.and_then(|(_, part)| text.find(part)).unwrap_or(0);
            Some(Reading {
                cause,
                quoted: breaks.partition_point(|&at| at < quote),
                message: telling_part(text, matcher, &captures),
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
    let mut breaks = Vec::new();
    let below = lines::first(hit.after, NEARBY_BYTES).take(NEARBY_LINES);
    for (index, line) in below.enumerate() {
        let blank = line.trim().is_empty();
        match extent {
            Join::Indented if blank => continue,
            Join::Indented if lines::indentation(&line) <= depth => break,
            Join::Paragraph if blank => break,
            _ => {}
        }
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
