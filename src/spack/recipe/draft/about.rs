//! What a project says about itself, as text that is safe in a recipe.

use std::sync::LazyLock;

use regex::Regex;

use crate::spack::recipe::survey::{Tree, bare_words, depth};
use crate::text::built_in;

static MARKUP: LazyLock<Regex> =
    LazyLock::new(|| built_in(r"!\[[^\]]*\]|\]\([^)]*\)|\]\[[^\]]*\]|<[^>]*>|_+\b|[\[\]*`]"));

/// Text that is safe in a string or a docstring, cut at a word. Spack's audit refuses placeholders.
pub fn prose(text: &str, width: usize) -> String {
    let text = text.replace('\\', "").replace('"', "'");
    let is_fit = |word: &&str| {
        word.len() < 60
            && word.chars().all(|c| c.is_ascii_graphic())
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

/// The first sentence of the README that says what the project is.
pub fn description(tree: &Tree, name: &str) -> Option<String> {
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
