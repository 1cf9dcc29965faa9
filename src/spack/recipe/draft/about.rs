//! What a project says about itself: its licence, and a sentence on what it is.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::capture;
use super::tree::{Tree, depth, language_of};
use crate::text::{built_in, rows};

const LICENCES: &str = include_str!("licences.tsv");
const SAMPLED_SOURCES: usize = 40;

static LICENCE_FILE: LazyLock<Regex> = LazyLock::new(|| {
    built_in(r"(?i)^[\w-]*(?:licen[cs]e|copying|copyright)[^/]*$|^licenses/[^/]+$")
});
static SPDX_TAG: LazyLock<Regex> =
    LazyLock::new(|| built_in(r"SPDX-License-Identifier: *\(?([\w.+-]+(?: (?:OR|AND) [\w.+-]+)*)"));
static MARKUP: LazyLock<Regex> =
    LazyLock::new(|| built_in(r"!\[[^\]]*\]|\]\([^)]*\)|\]\[[^\]]*\]|<[^>]*>|_+\b|[\[\]*`]"));

fn bare_words(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric());
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    words.join(" ").to_lowercase()
}

/// Whether it is made of SPDX names that leave nothing open.
fn is_spdx(expression: &str) -> bool {
    let mut names = expression.split(" OR ").flat_map(|it| it.split(" AND "));
    names.all(|name| {
        let stem = name.trim_end_matches("-only").trim_end_matches("-or-later");
        rows(LICENCES).any(|(known, _)| known == stem) && name.contains("GPL") == (stem != name)
    })
}

/// The SPDX expression, or why it is not clear. `declared` is what the build file says.
pub fn licence(tree: &Tree, declared: Option<&str>) -> Result<String, String> {
    if let Some(declared) = declared.filter(|it| is_spdx(it)) {
        return Ok(declared.to_owned());
    }
    let files: Vec<_> = tree
        .files()
        .filter(|file| LICENCE_FILE.is_match(file))
        .collect();
    let mut found = BTreeSet::new();
    for text in files.iter().map(|file| bare_words(&tree.text(file))) {
        let holds = |phrase: &str| match phrase.strip_prefix('!') {
            Some(phrase) => !text.contains(phrase),
            None => text.contains(phrase),
        };
        let matching = rows(LICENCES).filter(|(_, phrases)| phrases.split('\t').all(holds));
        found.extend(matching.map(|(name, _)| name));
    }
    // This one is written as an addition to the other.
    if found.contains("LGPL-3.0") {
        found.remove("GPL-3.0");
    }
    let sources = tree.main_files().filter(|file| language_of(file).is_some());
    let sources: Vec<_> = sources
        .take(SAMPLED_SOURCES)
        .map(|file| tree.text(file))
        .collect();
    let tags: BTreeSet<_> = sources
        .iter()
        .filter_map(|it| capture(&SPDX_TAG, it))
        .collect();
    let tag = tags.first().filter(|tag| tags.len() == 1 && is_spdx(tag));
    let found: Vec<_> = found.into_iter().collect();
    match (&found[..], tag) {
        (_, Some(tag)) if found.iter().all(|name| tag.contains(name)) => Ok((*tag).to_owned()),
        ([gnu], _) if gnu.contains("GPL") => {
            let mut notices = sources.iter().map(|text| bare_words(text));
            let allows_later =
                notices.any(|text| text.contains("at your option any later version"));
            let open = format!("it is {gnu}, but no source file says whether later versions apply");
            allows_later.then(|| format!("{gnu}-or-later")).ok_or(open)
        }
        ([one], _) => Ok((*one).to_owned()),
        ([], _) if files.is_empty() => Err("the project has no licence file".into()),
        ([], _) => Err(format!("{} holds no well-known text", files.join(" and "))),
        (several, _) => Err(format!(
            "the project has the texts of {}",
            several.join(" and ")
        )),
    }
}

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
