//! The dashboard as one file: the same page, with the API's answers inside it.

use std::io;

use serde_json::{Map, Value, json};

use super::assets::{self, POLICY, SCRIPT, STYLE};
use super::entry::Entry;
use super::reader::{self, Reader};
use super::{Error, Result, Site};
use crate::diagnosis::{Page, Pages, Position};
use crate::files::At;

/// About how many bytes of logs and graphs a report holds, so that a browser still opens it.
const ROOM: usize = 48 << 20;

/// Reads a log's excerpt or a graph.
type Read<'a> = Box<dyn Fn() -> Result<Value> + 'a>;

pub fn report(site: &Site) -> String {
    let answers = answers(site, ROOM);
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

/// What the API would answer, by path. Logs and graphs get `room` bytes, those with a cause first.
fn answers(site: &Site, mut room: usize) -> Map<String, Value> {
    let (reader, mut answers) = (Reader::new(), Map::new());
    let mut readings = reader.all(site);
    let mut overview = reader::overview(site, &readings);
    overview["written"] = json!(jiff::Timestamp::now());
    answers.insert("overview".into(), overview);

    let items = readings
        .iter()
        .flat_map(|(_, it)| it)
        .flat_map(|it| it.entry.items());
    let further = items.filter_map(|item| item.path());
    let further: Vec<_> = further
        .map(|it| (it.to_owned(), reader.one(site, it)))
        .collect();
    readings.extend(further);

    let mut files: Vec<(bool, String, Read)> = Vec::new();
    for (path, reading) in &readings {
        let entry = reading.as_ref().map(|it| &it.entry);
        answers.insert(
            path.clone(),
            entry.map_or_else(Error::document, Entry::document),
        );
        let Ok(entry) = entry else { continue };
        for (name, log) in entry.logs() {
            let read = Box::new(move || excerpt(entry, name));
            files.push((log.cause.is_none(), format!("{path}/logs/{name}"), read));
        }
        for name in entry.graphs() {
            let read = Box::new(move || entry.graph(name));
            files.push((true, format!("{path}/graphs/{name}"), read));
        }
    }
    files.sort_by_key(|(can_wait, ..)| *can_wait);
    for (_, path, read) in files {
        if room == 0 {
            break;
        }
        let answer = read().unwrap_or_else(|error| error.document());
        room = room.saturating_sub(answer.to_string().len());
        answers.insert(path, answer);
    }
    answers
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
    use crate::files;

    #[test]
    fn a_full_report_keeps_every_cell_and_the_log_of_a_cause() {
        let root = tempfile::tempdir().unwrap();
        let dir = root.path().join("20260101-000000000-verify-0000");
        let mut report = files::samples::stored(&files::samples::path(1, "report.json"));
        for cell in &mut report["results"].as_array_mut().unwrap()[..2] {
            let work = dir.join(cell["outcome"].as_str().unwrap());
            files::write(&work.join("logs/all.log"), "line\n").unwrap();
            (cell["work"], cell["log"]) = (json!(work), json!(work.join("logs/all.log")));
        }
        files::write(&dir.join("report.json"), report.to_string()).unwrap();
        let cache = files::Cache::at(root.path().to_owned());
        let site = Site::Verification { dir, cache };

        let entry = "verifications/20260101-000000000-verify-0000";
        let logs = ["failed", "passed"].map(|it| format!("{entry}/logs/{it}/logs/all.log"));
        for (room, held) in [(1, [true, false]), (ROOM, [true, true])] {
            let answers = answers(&site, room);
            assert_eq!(answers[entry]["results"].as_array().unwrap().len(), 4);
            assert_eq!(logs.each_ref().map(|it| answers.contains_key(it)), held);
        }
    }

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
