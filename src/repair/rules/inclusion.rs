//! Finds where a C file can take one more `#include`, and writes the `filter_file` that adds it.
//!
//! The header has to come after `config.h` and the file's feature macros, and under no condition
//! that the failing line is not under too.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::spack::recipe::layout::quoted;
use crate::text::built_in;

static COMMENT: LazyLock<Regex> = LazyLock::new(|| built_in(r"(?s)/\*.*?\*/|//[^\n]*"));
static DIRECTIVE: LazyLock<Regex> = LazyLock::new(|| built_in(r"^\s*#\s*(\w*)"));
static INCLUDE: LazyLock<Regex> =
    LazyLock::new(|| built_in(r#"^\s*#\s*include\s*[<"][\w./+-]+\.h[>"]"#));

/// C with blanks in place of its comments.
pub fn without_comments(text: &str) -> Cow<'_, str> {
    COMMENT.replace_all(text, |it: &Captures| it[0].replace(|c| c != '\n', " "))
}

/// The lines that the compiler is sure to have read when it reaches a given one.
pub struct Preamble<'a> {
    text: &'a str,
    /// Those lines, without their comments.
    lines: Vec<String>,
}

impl<'a> Preamble<'a> {
    /// The preamble of line `number`, counted from 1, and that line itself.
    pub fn of(text: &'a str, number: usize) -> Self {
        let code = without_comments(text);
        // The length of `lines` at each `#if` that is still open.
        let (mut lines, mut open, mut is_continued) = (Vec::new(), Vec::new(), false);
        for line in code.lines().take(number) {
            let directive = DIRECTIVE.captures(line);
            match directive.as_ref().map(|it| &it[1]) {
                _ if is_continued => {}
                Some("if" | "ifdef" | "ifndef") => open.push(lines.len()),
                Some("else" | "elif") => lines.truncate(*open.last().unwrap_or(&lines.len())),
                Some("endif") => {
                    let start = open.pop().unwrap_or(lines.len());
                    lines.truncate(start);
                }
                _ => lines.push(line.trim_end().to_owned()),
            }
            is_continued = line.ends_with('\\');
        }
        Self { text, lines }
    }

    fn includes(&self) -> impl Iterator<Item = &str> {
        let lines = self.lines.iter();
        lines.filter_map(|line| Some(INCLUDE.find(line)?.as_str()))
    }

    pub fn has(&self, header: &str) -> bool {
        self.includes()
            .any(|it| it.ends_with(&format!("<{header}>")))
    }

    /// The arguments of a `filter_file` that gives `file` this header.
    pub fn filter(&self, file: &str, header: &str) -> Option<Vec<String>> {
        // The system's first header has settled the feature macros.
        let is_systems = |it: &&str| it.ends_with('>') && !it.contains("config");
        let include = self.includes().find(is_systems);
        let include = include.or_else(|| self.includes().last());
        self.filter_at(include, file, &format!("#include <{header}>"))
    }

    /// The same for any line of C, which goes after all of the file's headers.
    pub fn filter_below(&self, file: &str, line: &str) -> Option<Vec<String>> {
        self.filter_at(self.includes().last(), file, line)
    }

    fn filter_at(&self, include: Option<&str>, file: &str, line: &str) -> Option<Vec<String>> {
        let quote = if line.contains('"') { '\'' } else { '"' };
        let (anchor, replacement) = match include {
            Some(include) => (include, format!(r"{quote}\\1\n{line}{quote}")),
            None => (self.first_code()?, format!(r"{quote}{line}\n\\1{quote}")),
        };
        let is_quotable = |text: &str| !text.contains(['\'', '\\']) && text.is_ascii();
        let is_usable = is_quotable(anchor) && quoted(file) == format!("\"{file}\"");
        if !is_usable || !self.text.lines().any(|line| line.starts_with(anchor)) {
            return None;
        }
        let pattern = regex::escape(anchor)
            .replace(r"\#", "#")
            .replace('\t', r"\t");
        let quote = if anchor.contains('"') { '\'' } else { '"' };
        Some(vec![
            format!("r{quote}^({pattern}){quote}"),
            replacement,
            quoted(file),
            // Another version may not have the file.
            "ignore_absent=True".into(),
        ])
    }

    /// The first line of code, unless another line starts like it.
    fn first_code(&self) -> Option<&str> {
        let mut lines = self.lines.iter().map(String::as_str);
        let first = lines.find(|line| !line.is_empty() && !DIRECTIVE.is_match(line))?;
        let alike = self.text.lines().filter(|line| line.starts_with(first));
        (alike.count() == 1).then_some(first)
    }
}
