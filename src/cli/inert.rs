//! The last step before text is printed: neither a terminal nor a CI runner may obey any of it.

use std::fmt::Write;

use serde_json::Value;

use crate::text::plain;

/// The escape sequences that this program uses: reset, bold, dim, red, green, yellow and cyan.
const STYLES: [&str; 7] = ["[0m", "[1m", "[2m", "[31m", "[32m", "[33m", "[36m"];
const ESCAPE: char = '\x1b';

pub fn in_github_actions() -> bool {
    crate::files::switch("GITHUB_ACTIONS")
}

/// Removes control codes, apart from this program's styles if the stream `has_colours`.
pub fn text(text: &str, has_colours: bool) -> String {
    let text = if has_colours {
        with_own_styles(text)
    } else {
        plain(text)
    };
    if in_github_actions() {
        without_commands(&text)
    } else {
        text
    }
}

fn with_own_styles(text: &str) -> String {
    let (mut kept, mut done) = (String::new(), 0);
    for (start, _) in text.match_indices(ESCAPE) {
        if let Some(style) = STYLES.iter().find(|it| text[start + 1..].starts_with(*it)) {
            let _ = write!(kept, "{}{ESCAPE}{style}", plain(&text[done..start]));
            done = start + 1 + style.len();
        }
    }
    kept + &plain(&text[done..])
}

/// Breaks up workflow commands: `::` at the start of a line, however indented, and `##[` anywhere.
fn without_commands(text: &str) -> String {
    let disarm = |line: &str| {
        if line.trim_start().starts_with("::") {
            line.replacen("::", ": :", 1)
        } else {
            line.to_owned()
        }
    };
    let text: String = text.split_inclusive('\n').map(disarm).collect();
    text.replace("##[", "## [")
}

/// Prints JSON with escapes for all that could be obeyed. That occurs only in strings, so the
/// value stays the same.
pub fn json(document: &Value) -> String {
    let mut text = String::new();
    for character in format!("{document:#}\n")
        .replace("##[", r"##\u005b")
        .chars()
    {
        if character.is_control() && character != '\n' {
            let _ = write!(text, "\\u{:04x}", u32::from(character));
        } else {
            text.push(character);
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_programs_styles_reach_a_terminal() {
        let text = "\x1b[31ma\x1b[2J\x1b]0;title\x07\x1b[8m\rb\x1b\x1b[0m\n";
        assert_eq!(with_own_styles(text), "\x1b[31mab\x1b[0m\n");
    }

    #[test]
    fn no_line_is_a_workflow_command() {
        assert_eq!(
            without_commands("::error::a\n \t::stop-commands::b\nstd::c ##[error]"),
            ": :error::a\n \t: :stop-commands::b\nstd::c ## [error]"
        );
    }

    #[test]
    fn json_keeps_its_value() {
        let document = serde_json::json!(["##[error]\n::a \\##[ \u{9b}2J \x1b \x7f é"]);
        let text = json(&document);
        assert_eq!(serde_json::from_str::<Value>(&text).unwrap(), document);
        assert!(plain(&text) == text && !text.contains("##["), "{text}");
    }
}
