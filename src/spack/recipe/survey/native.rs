//! What crates and Go modules need of the system. Their build fetches all else by itself.

use super::{Gate, Need, Survey};
use crate::diagnosis::Missing;
use crate::text::rows;

const NATIVE: &str = include_str!("native.tsv");

/// Adds what a crate or a module needs. `uses` are the crates that it depends on in turn.
pub fn add(survey: &mut Survey, name: &str, uses: &[&str]) {
    let Some((_, words)) = rows(NATIVE).find(|(own, _)| *own == name) else {
        return;
    };
    let mut copies = words.split(' ').filter_map(|it| it.strip_prefix('!'));
    if copies.any(|it| uses.contains(&it)) {
        return;
    }
    for word in words.split(' ') {
        let thing = if let Some(module) = word.strip_suffix(".pc") {
            Missing::PkgConfig(module.into())
        } else if let Some(library) = word.strip_prefix("-l") {
            Missing::Library(library.into())
        } else if let Some(program) = word.strip_prefix("bin/") {
            Missing::Tool(program.into())
        } else {
            if !word.starts_with('!') {
                survey.add_language(word, &Gate::Always);
            }
            continue;
        };
        survey.needs.push(Need::new(thing, Gate::Always));
    }
}
