//! Rewrites a recipe that has syntax errors into one that parses, keeping each line's number.
//!
//! After an unclosed bracket or quote a parser loses the rest of the file. Indentation still shows
//! where each statement ends, so each is tried alone, and only a broken one is replaced.

use std::sync::LazyLock;

use regex::Regex;

use super::{UNREADABLE, read, syntax};
use crate::text::built_in;

static HEADER: LazyLock<Regex> = LazyLock::new(|| {
    built_in(r"^(class|def|with|if|elif|else|for|while|try|except|finally)\b\s*(\w*)")
});
static DIRECTIVE: LazyLock<Regex> =
    LazyLock::new(|| built_in(r#"^(\w+)[("'\n]\s*["']?([^"',)\s\\]*)"#));
static WORD: LazyLock<Regex> = LazyLock::new(|| built_in(r"[A-Za-z_][\w.]*"));
/// What follows a docstring, and so shows where an unclosed one should have ended.
static AFTER_DOCSTRING: LazyLock<Regex> =
    LazyLock::new(|| built_in(r#"^\s+((homepage|url|git|pypi) = |version\("|def \w+\(self)"#));

/// The mended text, and the line on which the first broken statement starts.
pub fn mend(text: &str) -> (String, Option<usize>) {
    let lines: Vec<&str> = text.lines().collect();
    let (mut mended, mut first_broken) = (String::new(), None);
    let mut rest = lines.as_slice();
    while let Some(first) = rest.first() {
        let (own, later) = rest.split_at(statement_length(rest));
        let statement = own.join("\n");
        let (margin, code) = statement.split_at(indent(first));
        mended += margin;
        let stand_in = (!parses(code)).then(|| stand_in(code) + &"\n".repeat(own.len() - 1));
        if stand_in.is_some() {
            first_broken.get_or_insert(lines.len() - rest.len() + 1);
        }
        mended += stand_in.as_deref().unwrap_or(code);
        mended.push('\n');
        rest = later;
    }
    (mended, first_broken)
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// How many lines the first statement takes. Of a compound statement, only the header counts.
fn statement_length(lines: &[&str]) -> usize {
    let is_header = HEADER.is_match(lines[0].trim_start());
    let mut scanner = Scanner::default();
    for (count, pair) in (1..).zip(lines.windows(2)) {
        let ending = scanner.scan(pair[0]);
        let next = pair[1].trim_start();
        let continues = if scanner.long_string.is_some() {
            !AFTER_DOCSTRING.is_match(pair[1])
        } else if is_header && ending == Some(b':') {
            false
        } else {
            let is_inside = indent(pair[1]) > indent(lines[0])
                || next.is_empty()
                || next.starts_with([')', ']', '}', '#']);
            ending == Some(b'\\') || scanner.brackets > 0 && is_inside
        };
        if !continues {
            return count;
        }
    }
    lines.len()
}

#[derive(Default)]
struct Scanner {
    brackets: usize,
    /// The quote character of an open triple-quoted string.
    long_string: Option<u8>,
}

impl Scanner {
    /// Follows one line, and gives its last character outside strings and comments.
    fn scan(&mut self, line: &str) -> Option<u8> {
        let (mut rest, mut short_string, mut last) = (line.as_bytes(), None, None);
        while let Some(&byte) = rest.first() {
            let is_triple = rest.starts_with(&[byte; 3]);
            let mut length = 1;
            match (self.long_string.or(short_string), byte) {
                (Some(_), b'\\') => length = 2,
                (Some(_), _) if short_string == Some(byte) => short_string = None,
                (Some(quote), _) if quote == byte && is_triple => {
                    (self.long_string, length) = (None, 3);
                }
                (None, b'#') => break,
                (None, b'"' | b'\'') if is_triple => (self.long_string, length) = (Some(byte), 3),
                (None, b'"' | b'\'') => short_string = Some(byte),
                (None, b'(' | b'[' | b'{') => self.brackets += 1,
                (None, b')' | b']' | b'}') => self.brackets = self.brackets.saturating_sub(1),
                _ => {}
            }
            if !byte.is_ascii_whitespace() {
                last = Some(byte).filter(|_| self.long_string.or(short_string).is_none());
            }
            rest = rest.get(length..).unwrap_or_default();
        }
        last
    }
}

/// Tries a statement alone, with whatever must stand before and after it.
fn parses(code: &str) -> bool {
    let keyword = HEADER.captures(code).and_then(|found| found.get(1));
    let (before, after) = match keyword.map(|keyword| keyword.as_str()) {
        Some("elif" | "else") => ("if x: pass\n", "\n pass"),
        Some("except" | "finally") => ("try: pass\n", "\n pass"),
        Some("try") => ("", "\n pass\nfinally: pass"),
        Some(_) => ("", "\n pass"),
        None if code.starts_with('@') => ("", "\ndef f(): pass"),
        None => ("", ""),
    };
    let tree = syntax::parse(&format!("{before}{code}{after}\n"));
    !tree.root_node().has_error()
}

/// A valid line that keeps a broken statement's kind, name and checksums.
fn stand_in(code: &str) -> String {
    let digests: Vec<_> = read::digests_in(code).collect();
    if let Some(header) = HEADER.captures(code) {
        let name = Some(&header[2]).filter(|name| WORD.is_match(name));
        let name = name.unwrap_or(UNREADABLE);
        match &header[1] {
            "class" => {
                let bases = WORD.find_iter(code).skip(2).map(|word| word.as_str());
                format!("class {name}({}):", bases.collect::<Vec<_>>().join(", "))
            }
            "def" => format!("def {}(self):", name.trim_end_matches("self")),
            keyword @ ("else" | "try" | "except" | "finally") => format!("{keyword}:"),
            _ => format!("if {UNREADABLE}:"),
        }
    } else if let Some(call) = DIRECTIVE.captures(code) {
        format!("{}(\"{}\", {UNREADABLE}={digests:?})", &call[1], &call[2])
    } else if code.starts_with('@') {
        format!("@{UNREADABLE}")
    } else {
        format!("{UNREADABLE} = {digests:?}")
    }
}
