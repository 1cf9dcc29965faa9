//! A project's licence, as an SPDX expression.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::tree::{Tree, language_of};
use super::{Survey, System, capture};
use crate::text::{built_in, rows};

const LICENCES: &str = include_str!("licences.tsv");
const NAMES: &str = include_str!("licence-names.tsv");
const SAMPLED_SOURCES: usize = 40;

static LICENCE_FILE: LazyLock<Regex> = LazyLock::new(|| {
    built_in(r"(?i)^[\w-]*(?:licen[cs]e|copying|copyright)[^/]*$|^licenses/[^/]+$")
});
static SPDX_TAG: LazyLock<Regex> =
    LazyLock::new(|| built_in(r"SPDX-License-Identifier: *\(?([\w.+-]+(?: (?:OR|AND) [\w.+-]+)*)"));

/// The words of a text in lower case, with one space between them.
pub fn bare_words(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric());
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    words.join(" ").to_lowercase()
}

/// Whether it is an SPDX expression that leaves nothing open, as a bare `GPL-2.0` does.
pub fn is_spdx(expression: &str) -> bool {
    let mut names = expression.split([' ', '(', ')']);
    let is_settled = |name: &str| name.ends_with("-only") || name.ends_with("-or-later");
    spdx::Expression::parse(expression).is_ok()
        && names.all(|name| !name.contains("GPL-") || is_settled(name))
        && !expression.contains(['+', '\n'])
}

/// The SPDX name for one of the names that R, Perl and people use.
fn translated(name: &str) -> Option<&str> {
    let name = name.split("+ file").next()?.trim();
    let key = |text: &str| {
        let words = bare_words(&text.replace(">=", " from ").replace('+', " plus "));
        let is_filler = |it: &&str| ["the", "license", "version", "0"].contains(it);
        let words: Vec<_> = words.split(' ').filter(|it| !is_filler(it)).collect();
        words.join(" ")
    };
    let row = rows(NAMES).find(|(_, names)| names.split('\t').any(|it| key(it) == key(name)));
    row.map(|it| it.0).or(Some(name).filter(|it| is_spdx(it)))
}

/// Whether a name means one SPDX expression. Only R and Perl define whether their plain name for a
/// GNU licence includes later versions.
pub fn is_clear(name: &str) -> bool {
    translated(name).is_some_and(|it| !it.ends_with("-only"))
}

impl Survey {
    /// The licence that the build files name, if that is clear, as an SPDX expression.
    pub fn declared_licence(&self) -> Option<String> {
        let declared = self.licence.as_deref()?.trim();
        if is_spdx(declared) {
            return Some(declared.to_owned());
        }
        let choices = declared.split(['|', '/']).map(str::trim);
        let choices = choices.filter(|it| !it.starts_with("file LICEN"));
        let is_defined = matches!(self.system, System::R | System::Perl);
        let choices = choices.map(|it| translated(it).filter(|_| is_defined || is_clear(it)));
        Some(choices.collect::<Option<Vec<_>>>()?.join(" OR ")).filter(|it| !it.is_empty())
    }
}

pub fn licence_files(tree: &Tree) -> impl Iterator<Item = &str> {
    tree.files().filter(|file| LICENCE_FILE.is_match(file))
}

/// The SPDX expression, from the build files or else from the texts, or why it is not clear.
pub fn licence(tree: &Tree, survey: &Survey) -> Result<String, String> {
    if let Some(declared) = survey.declared_licence() {
        return Ok(declared);
    }
    let files: Vec<_> = licence_files(tree).collect();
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
