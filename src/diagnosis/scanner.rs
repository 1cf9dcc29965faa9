//! Finds the lines of a log that match a table of patterns, in one pass.
//!
//! Whole buffers are searched for the fixed words that each pattern needs. Only a line that holds
//! such a word is decoded, and then only that word's patterns are tried.

use std::path::Path;
use std::sync::OnceLock;

use memchr::{memchr2, memrchr2};
use regex::Regex;
use serde::Deserialize;

use super::lines;
use super::stream::{MARGIN, Stream};
use super::words::Words;
use super::wrapping::Mends;
use crate::files::{self, At};
use crate::text::built_in;

/// How far a line is followed on either side of the word that was found in it.
const REACH: usize = 4 * 1024;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    #[default]
    Info,
    Warning,
    Error,
    Fatal,
}

/// One entry of a pattern file. `Class` is the file's own vocabulary.
#[derive(Clone, Debug, Deserialize)]
pub struct Pattern<Class> {
    pub name: String,
    #[serde(rename = "pattern")]
    pub regex: String,
    pub error_class: Class,
    #[serde(default)]
    pub severity: Severity,
    /// Names for the groups, in order. Alternatives may repeat a name.
    #[serde(default)]
    pub captures: Vec<String>,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error("the log pattern `{name}` is not valid")]
    #[diagnostic(help("use the syntax of Rust's regex crate, which has no look-around"))]
    Invalid {
        name: String,
        #[source]
        source: regex::Error,
    },
    #[error("the log patterns are too large to search together")]
    TooLarge(#[from] aho_corasick::BuildError),
}

/// A pattern that is ready to be matched against one line.
pub struct Matcher {
    source: String,
    regex: OnceLock<Regex>,
    captures: Vec<String>,
}

impl Matcher {
    pub fn new<Class>(pattern: &Pattern<Class>) -> Result<Self, Error> {
        let regex = Regex::new(&pattern.regex).map_err(|source| Error::Invalid {
            name: pattern.name.clone(),
            source,
        })?;
        Ok(Self {
            regex: regex.into(),
            ..Self::built_in(&pattern.regex, &pattern.captures)
        })
    }

    /// A pattern of the program's own. It is compiled when a line first needs it, as most never are.
    pub fn built_in(source: &str, captures: &[String]) -> Self {
        Self {
            source: source.to_owned(),
            regex: OnceLock::new(),
            captures: captures.to_vec(),
        }
    }

    pub fn regex(&self) -> &Regex {
        self.regex.get_or_init(|| built_in(&self.source))
    }

    /// Where in the text the match begins.
    pub fn start(&self, text: &str) -> Option<usize> {
        self.regex().find(text).map(|found| found.start())
    }

    /// The name and text of each group that took part.
    pub fn captures<'a>(&'a self, text: &'a str) -> Vec<(&'a str, &'a str)> {
        // Finding where a match lies costs more than finding that there is one.
        let has_groups = self.regex().captures_len() > 1;
        let found = has_groups.then(|| self.try_captures(text));
        found.flatten().unwrap_or_default()
    }

    /// The same, or `None` if the text does not match.
    pub fn try_captures<'a>(&'a self, text: &'a str) -> Option<Vec<(&'a str, &'a str)>> {
        let found = self.regex().captures(text)?;
        let groups = self.regex().capture_names().zip(found.iter()).skip(1);
        let named = groups.enumerate().filter_map(|(index, (own_name, group))| {
            let listed = self.captures.get(index).map(String::as_str);
            Some((own_name.or(listed)?, group?.as_str()))
        });
        Some(named.collect())
    }
}

/// A line that at least one pattern matches.
pub struct Hit<'a> {
    /// Positions in the table, in order.
    pub patterns: &'a [usize],
    pub number: u64,
    /// The line without a CI timestamp or Spack's quoting, but with its indentation.
    pub text: &'a str,
    pub as_printed: &'a str,
    /// The log up to the line, and after it, as far as it is in view.
    pub before: &'a [u8],
    pub after: &'a [u8],
}

/// How a log ends.
pub struct End {
    pub lines: u64,
    pub bytes: Vec<u8>,
    pub mends: Mends,
}

pub struct Scanner {
    matchers: Vec<Matcher>,
    words: Words,
}

impl Scanner {
    pub fn new(matchers: Vec<Matcher>) -> Result<Self, Error> {
        let words = Words::of(matchers.iter().map(|it| it.source.as_str()))?;
        Ok(Self { matchers, words })
    }

    #[cfg(test)]
    pub fn matchers(&self) -> &[Matcher] {
        &self.matchers
    }

    pub fn matcher(&self, pattern: usize) -> &Matcher {
        &self.matchers[pattern]
    }

    /// The patterns that match this text, in the table's order. Indentation is not part of it.
    pub fn matching(&self, text: &str) -> Vec<usize> {
        let text = text.trim();
        let mut patterns = self.words.candidates(text);
        patterns.retain(|&index| self.matchers[index].regex().is_match(text));
        patterns
    }

    pub fn scan(&self, path: &Path, visit: impl FnMut(&Hit)) -> files::Result<End> {
        self.read(path, None, visit)
    }

    /// As [`scan`](Self::scan), where a line that Spack has wrapped is mended, and counts as one.
    pub fn scan_mended(&self, path: &Path, visit: impl FnMut(&Hit)) -> files::Result<End> {
        self.read(path, Some(Mends::default()), visit)
    }

    fn read(
        &self,
        path: &Path,
        mends: Option<Mends>,
        mut visit: impl FnMut(&Hit),
    ) -> files::Result<End> {
        let mut stream = Stream::open(path).at("read", path)?;
        stream.mends = mends;
        let mut from = 0;
        while let Some(fresh) = stream.advance(from).at("read", path)? {
            from = fresh.start;
            for at in self.words.ends(&stream.window()[..fresh.end], from) {
                if at >= from {
                    let number = stream.line_at(at);
                    from = self.try_line(stream.window(), at, number, &mut visit);
                }
            }
        }
        let length = stream.window().len();
        Ok(End {
            lines: stream.line_at(length) - 1,
            bytes: stream.window()[length.saturating_sub(2 * MARGIN)..].to_vec(),
            mends: stream.mends.unwrap_or_default(),
        })
    }

    /// Matches the line around `at`, and gives the offset at which to go on.
    fn try_line(
        &self,
        window: &[u8],
        at: usize,
        number: u64,
        visit: &mut impl FnMut(&Hit),
    ) -> usize {
        let (floor, ceiling) = (at.saturating_sub(REACH), window.len().min(at + REACH));
        // A lone carriage return starts a line, as it does on a terminal.
        let at = at - usize::from(window[..=at].ends_with(b"\r\n"));
        let start = memrchr2(b'\n', b'\r', &window[floor..at]).map(|found| floor + found + 1);
        let end = memchr2(b'\n', b'\r', &window[at..ceiling]).map(|found| at + found);
        let cuts = (start.is_none() && floor > 0, end.is_none());
        let (start, end) = (start.unwrap_or(floor), end.unwrap_or(ceiling));
        let next = match window[end..] {
            [b'\r', b'\n', ..] => end + 2,
            [b'\r' | b'\n', ..] => end + 1,
            _ => end,
        };
        let as_printed = lines::decode(&window[start..end], cuts);
        let text = lines::unquoted(&as_printed);
        let patterns = self.matching(&text);
        if !patterns.is_empty() {
            visit(&Hit {
                patterns: &patterns,
                number,
                text: &text,
                as_printed: &as_printed,
                before: &window[..start],
                after: &window[next..],
            });
        }
        // A message may straddle the cut, so the pieces of a long line overlap.
        if cuts.1 { at + REACH / 2 } else { next }
    }
}
