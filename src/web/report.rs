//! The dashboard as one file: the same page, with the API's answers inside it.

use std::io;

use serde_json::{Map, Value, json};

use super::assets::{self, POLICY, SCRIPT, STYLE};
use super::entry::Entry;
use super::{Result, Site};
use crate::diagnosis::{Page, Pages, Position};
use crate::files::At;

pub fn report(site: &Site) -> String {
    let (entries, mut answers) = (site.entries(), Map::new());
    let mut overview = site.overview(&entries);
    overview["written"] = json!(jiff::Timestamp::now());
    answers.insert("overview".into(), overview);
    let mut answer = |path: String, result: Result<Value>| {
        answers.insert(path, result.unwrap_or_else(|error| error.document()));
    };
    for (path, entry) in entries {
        if let Ok(entry) = &entry {
            for name in entry.logs() {
                answer(format!("{path}/logs/{name}"), excerpt(entry, name));
            }
            for name in entry.graphs() {
                answer(format!("{path}/graphs/{name}"), entry.graph(name));
            }
        }
        answer(path, entry.map(|entry| entry.document()));
    }

    // In JSON `<` occurs only in strings, where its escape cannot end the element.
    let answers = Value::from(answers).to_string().replace('<', r"\u003c");
    let nonce = uuid::Uuid::new_v4().simple();
    let policy = format!("{POLICY}; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'");
    let head = [
        format!(r#"<meta http-equiv="Content-Security-Policy" content="{policy}">"#),
        format!(r#"<style nonce="{nonce}">{STYLE}</style>"#),
        format!(r#"<script type="application/json" id="answers">{answers}</script>"#),
        format!(r#"<script type="module" nonce="{nonce}">{SCRIPT}</script>"#),
    ];
    assets::page(site.program(), &head.join("\n"))
}

fn excerpt(entry: &Entry, name: &str) -> Result<Value> {
    let pages = key_pages(&entry.log(name)?).at("read", name)?;
    Ok(json!({"pages": pages}))
}

/// The beginning, the cause's surroundings and the end, with no line twice.
fn key_pages(log: &Pages) -> io::Result<Vec<Page>> {
    let mut pages = Vec::new();
    let mut end = 0;
    let last = Position::Before(u64::MAX);
    for position in [Position::From(0), Position::Opening, last] {
        let wanted = log.page(position)?;
        if pages.is_empty() || wanted.start > end {
            end = wanted.end;
            pages.push(wanted);
            continue;
        }
        let lacks_rest = |pages: &[Page]| pages.iter().all(|page| page.rest.is_none());
        while lacks_rest(&pages) && (end < wanted.end || wanted.rest.is_some()) {
            let next = log.page(Position::From(end))?;
            if next.end <= end && next.rest.is_none() {
                break;
            }
            end = next.end;
            pages.push(next);
        }
    }
    Ok(pages)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnosis::Place;

    #[test]
    fn a_report_has_the_start_the_cause_and_the_end_of_a_log_once_each() {
        for (before, after) in [(0, 0), (9000, 9000), (90_000, 10), (90_000, 90_000)] {
            let [above, below] = [before, after].map(|count| "make\n".repeat(count));
            let log = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&log, format!("first\n{above}cause\n{below}last")).unwrap();
            let pages = key_pages(&Pages {
                cause: Place::of(log.path(), before as u64 + 2),
                file: log.into_file(),
                is_growing: false,
            });
            let pages = pages.unwrap();
            let lines = pages.iter().flat_map(|it| it.lines.iter().chain(&it.rest));
            let (filler, others): (Vec<_>, Vec<_>) = lines.partition(|line| *line == "make");
            assert_eq!(others, ["first", "cause", "last"]);
            assert!(filler.len() <= (before + after).min(30_000));
        }
    }
}
