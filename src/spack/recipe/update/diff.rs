//! Reads a unified diff as GNU `patch` does, which skips any prose around the hunks.

use std::iter::Peekable;
use std::sync::LazyLock;

use regex::Regex;

use crate::text::built_in;

static RANGES: LazyLock<Regex> =
    LazyLock::new(|| built_in(r"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @"));

/// The lines of git's that change files in ways that no hunk shows.
const BEYOND_HUNKS: [&str; 3] = ["rename from ", "copy from ", "GIT binary patch"];

/// The most blank lines that `patch` assumes to have been cut from the end of a diff.
const MOST_LOST: usize = 3;

/// The hunks for one file.
#[derive(Clone, Debug)]
pub struct Section {
    /// What the header calls the file, before and after.
    names: Vec<String>,
    pub hunks: Vec<Hunk>,
}

#[derive(Clone, Debug)]
pub struct Hunk {
    /// Its first line before and after, counted from 1. 0 stands for a file that is not there.
    pub starts: [usize; 2],
    /// Each with its line break, unless it ends a file that has none.
    pub lines: Vec<(Sign, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sign {
    Kept,
    Removed,
    Added,
}

/// The sections of a diff, or else why it cannot be read, as a clause.
pub fn read(text: &str) -> Result<Vec<Section>, &'static str> {
    let (mut sections, mut names) = (Vec::new(), Vec::new());
    let mut lines = text.split_inclusive('\n').peekable();
    // `patch` takes a header that ends in CR for a diff that was mailed, and drops every CR.
    let mut drops_returns = false;
    while let Some(line) = lines.peek().copied() {
        if RANGES.is_match(line) {
            let mut hunks = Vec::new();
            while let Some(ranges) = lines.next_if(|it| RANGES.is_match(it)) {
                let hunk = Hunk::read(ranges, &mut lines, drops_returns);
                hunks.push(hunk.ok_or("one of its hunks is malformed")?);
            }
            let names = std::mem::take(&mut names);
            sections.push(Section { names, hunks });
            continue;
        }
        lines.next();
        if BEYOND_HUNKS.iter().any(|it| line.starts_with(it)) {
            return Err("it renames or copies a file, or changes a binary one");
        } else if let Some(name) = line.strip_prefix("--- ") {
            names = vec![file_name(name)];
        } else if let Some(name) = line.strip_prefix("+++ ") {
            names.push(file_name(name));
            drops_returns = line.ends_with("\r\n");
        }
    }
    if sections.is_empty() {
        return Err("it is not a unified diff");
    }
    Ok(sections)
}

/// The name in a header. It may hold spaces only if a tab ends it.
fn file_name(rest: &str) -> String {
    let name = match rest.split_once('\t') {
        Some((name, _)) => name.trim(),
        None => rest.split_whitespace().next().unwrap_or_default(),
    };
    name.trim_matches('"').to_owned()
}

impl Section {
    /// The paths that it may mean without their first `level` directories, the likeliest first.
    pub fn paths(&self, level: usize) -> Vec<String> {
        let stripped = |name: &String| {
            let mut path = Some(name.as_str()).filter(|it| *it != "/dev/null")?;
            for _ in 0..level {
                path = path.split_once('/')?.1.trim_start_matches('/');
            }
            (!path.starts_with('/') && path.split('/').all(|it| it != "..")).then(|| path.into())
        };
        let mut paths: Vec<String> = self.names.iter().filter_map(stripped).collect();
        paths.sort_by_key(|it| (it.matches('/').count(), it.len()));
        paths
    }

    #[must_use]
    pub fn reversed(&self) -> Self {
        Self {
            names: self.names.clone(),
            hunks: self.hunks.iter().map(Hunk::reversed).collect(),
        }
    }
}

impl Hunk {
    fn read<'a>(
        ranges: &str,
        text: &mut Peekable<impl Iterator<Item = &'a str>>,
        drops_returns: bool,
    ) -> Option<Self> {
        let found = RANGES.captures(ranges)?;
        let number = |at| found.get(at).map_or(Some(1), |it| it.as_str().parse().ok());
        let [mut before, mut after]: [usize; 2] = [number(2)?, number(4)?];
        let mut lines = Vec::new();
        while before + after > 0 {
            let line = text.next().filter(|it| it.ends_with('\n'));
            let line = line.or((before == after && before <= MOST_LOST).then_some("\n"))?;
            let line = match line.strip_suffix("\r\n") {
                Some(bare) if drops_returns => format!("{bare}\n"),
                _ => line.to_owned(),
            };
            let (sign, mut content) = match line.chars().next()? {
                '-' => (Sign::Removed, &line[1..]),
                '+' => (Sign::Added, &line[1..]),
                ' ' => (Sign::Kept, &line[1..]),
                // An editor has eaten the space.
                '\n' | '\t' => (Sign::Kept, &line[..]),
                _ => return None,
            };
            before = before.checked_sub(usize::from(sign != Sign::Added))?;
            after = after.checked_sub(usize::from(sign != Sign::Removed))?;
            if text.next_if(|it| it.starts_with('\\')).is_some() {
                content = content.trim_end_matches('\n');
            }
            lines.push((sign, content.to_owned()));
        }
        let starts = [number(1)?, number(3)?];
        Some(Self { starts, lines })
    }

    #[must_use]
    pub fn reversed(&self) -> Self {
        let turned = |(sign, line): &(Sign, String)| match sign {
            Sign::Kept => (Sign::Kept, line.clone()),
            Sign::Removed => (Sign::Added, line.clone()),
            Sign::Added => (Sign::Removed, line.clone()),
        };
        Self {
            starts: [self.starts[1], self.starts[0]],
            lines: self.lines.iter().map(turned).collect(),
        }
    }

    /// The lines that it expects to find.
    pub fn expected(&self) -> Vec<&str> {
        let old = self.lines.iter().filter(|it| it.0 != Sign::Added);
        old.map(|it| it.1.as_str()).collect()
    }

    /// Whether it makes a file where there was none.
    pub fn creates(&self) -> bool {
        self.starts[0] == 0 && self.expected().is_empty()
    }

    /// How many unchanged lines it has at its start, and at its end.
    pub fn context(&self) -> [usize; 2] {
        let is_kept = |it: &&(Sign, String)| it.0 == Sign::Kept;
        [
            self.lines.iter().take_while(is_kept).count(),
            self.lines.iter().rev().take_while(is_kept).count(),
        ]
    }

    /// Each run of consecutive lines with one sign.
    pub fn runs(&self, sign: Sign) -> impl Iterator<Item = Vec<&str>> {
        let runs = self.lines.chunk_by(|a, b| a.0 == b.0);
        let own = runs.filter(move |run| run[0].0 == sign);
        own.map(|run| run.iter().map(|it| it.1.as_str()).collect())
    }

    /// The hunk as a diff shows it.
    pub fn text(&self) -> String {
        let [old, new] = self.starts;
        let [before, after] = [self.expected().len(), self.reversed().expected().len()];
        let mut lines = vec![format!("@@ -{old},{before} +{new},{after} @@")];
        lines.extend(self.lines.iter().map(|(sign, line)| {
            let mark = match sign {
                Sign::Kept => ' ',
                Sign::Removed => '-',
                Sign::Added => '+',
            };
            format!("{mark}{}", line.trim_end_matches(['\r', '\n']))
        }));
        lines.join("\n")
    }
}
