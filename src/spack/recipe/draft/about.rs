//! What a project says about itself, as text that is safe in a recipe.

use std::sync::LazyLock;

use regex::Regex;

use crate::spack::recipe::layout::LINE_LENGTH;
use crate::spack::recipe::survey::{Survey, Tree, bare_words, depth};
use crate::text::built_in;

/// The most of a long description that a docstring takes.
const MAX_DETAILS: usize = 450;

static MARKUP: LazyLock<Regex> =
    LazyLock::new(|| built_in(r"!\[[^\]]*\]|\]\([^)]*\)|\]\[[^\]]*\]|<[^>]*>|_+\b|[\[\]*`]"));

/// Text that is safe in a string or a docstring, cut at a word. Spack's audit refuses placeholders.
pub fn prose(text: &str, width: usize) -> String {
    let text = text.replace(['"', '‘', '’', '“', '”'], "'");
    let text = text.replace('\\', "").replace(['–', '—'], "-");
    let is_fit = |word: &&str| {
        word.len() < 60
            && word
                .chars()
                .all(|c| c.is_ascii_graphic() || c.is_alphanumeric())
            && !word.contains("FIXME")
            && !word.contains("example.com")
    };
    let mut kept = String::new();
    for word in text.split_whitespace().filter(is_fit) {
        if kept.len() + word.len() >= width {
            break;
        }
        kept = format!("{kept} {word}");
    }
    kept.trim().to_owned()
}

/// The docstring: a line that says what the project is, and for R the paragraph that follows it.
pub fn docstring(tree: &Tree, name: &str, survey: &Survey, open: &mut Vec<String>) -> String {
    let found = (survey.description.clone()).or_else(|| description(tree, name));
    let found = found.map(|it| prose(&it, 280)).filter(|it| !it.is_empty());
    let summary = found.unwrap_or_else(|| {
        open.push("the docstring is only the name: no sentence says what the project is".into());
        format!("The {name} package")
    });
    let details = survey
        .details
        .as_deref()
        .map(|it| prose(it, 4 * MAX_DETAILS));
    let details = details.as_deref().and_then(first_sentences);
    let ended = |text: &str| match text.trim_end_matches('.') {
        text if text.ends_with(['!', '?']) => text.to_owned(),
        text => format!("{text}."),
    };
    let paragraphs: Vec<_> = [summary.as_str()]
        .into_iter()
        .chain(details)
        .map(ended)
        .collect();
    let text = format!("\"\"\"{}\"\"\"", paragraphs.join("\n"));
    text.lines().map(wrapped).collect::<Vec<_>>().join("\n")
}

/// As many whole sentences as fit into a docstring.
fn first_sentences(text: &str) -> Option<&str> {
    let ends = text.match_indices(". ").map(|(at, _)| at);
    // An initial or an abbreviation such as "et al." ends no sentence.
    let ends = ends.filter(|at| {
        text[..*at]
            .rsplit([' ', '.'])
            .next()
            .is_some_and(|it| it.len() > 2)
    });
    let end = ends
        .chain([text.len()])
        .filter(|it| *it <= MAX_DETAILS)
        .last()?;
    Some(&text[..end]).filter(|it| !it.is_empty())
}

/// One paragraph of the class body, in lines that Ruff allows.
fn wrapped(paragraph: &str) -> String {
    let mut lines = vec![String::new()];
    for word in paragraph.split(' ') {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() + 4 < LINE_LENGTH => {
                *line = format!("{line} {word}");
            }
            _ => lines.push(format!(" {word}")),
        }
    }
    format!("   {}\n", lines.join("\n   "))
}

/// The first sentence of the README that says what the project is.
fn description(tree: &Tree, name: &str) -> Option<String> {
    let is_readme = |file: &&str| depth(file) == 0 && file.to_lowercase().starts_with("readme");
    let text = tree.text(
        tree.files()
            .filter(is_readme)
            .min_by_key(|file| file.len())?,
    );
    let name = bare_words(name.trim_start_matches("py-"));
    text.split("\n\n").take(12).find_map(|paragraph| {
        let is_text = |line: &&str| {
            !line
                .trim_start()
                .starts_with(['#', '=', '-', '|', '~', '.', ':'])
        };
        let lines: Vec<_> = paragraph.lines().filter(is_text).collect();
        let plain = prose(&MARKUP.replace_all(&lines.join(" "), ""), 1000);
        let sentence = plain.split(". ").next()?.trim_end_matches('.');
        let words = format!(" {} ", bare_words(sentence));
        let defines = [" is a ", " is an ", " is the ", " provides "]
            .iter()
            .any(|it| words.contains(it));
        let is_on_topic = words.contains(&name) || words.starts_with(" this ");
        (defines && is_on_topic && sentence.len() < 280).then(|| sentence.to_owned())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_keep_their_letters_and_lose_what_is_unsafe() {
        let text = "Solves Schrödinger’s “Kohn–Sham” a\u{202e}b form";
        assert_eq!(prose(text, 80), "Solves Schrödinger's 'Kohn-Sham' form");
    }
}
