//! Holds the manual to the programs: its commands parse, and its links lead somewhere.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{fs, io};

use clap::Parser;
use regex::Regex;

const TOP: &str = env!("CARGO_MANIFEST_DIR");

/// The Markdown files in a directory of the checkout, with their text.
fn pages_in(dir: &str) -> Vec<(PathBuf, String)> {
    let entries = fs::read_dir(Path::new(TOP).join(dir)).unwrap();
    (entries.map(|entry| entry.unwrap().path()))
        .filter(|path| path.extension().is_some_and(|it| it == "md"))
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
        .collect()
}

fn pages() -> impl Iterator<Item = (PathBuf, String)> {
    ["", "docs"].into_iter().flat_map(pages_in)
}

/// What GitHub calls the headings of a page.
fn anchors(text: &str) -> Vec<String> {
    let headings = text.lines().filter(|line| line.starts_with('#'));
    let anchor = |heading: &str| {
        let mut words = heading.trim_start_matches(['#', ' ']).to_lowercase();
        words.retain(|it| it.is_alphanumeric() || " -_".contains(it));
        words.replace(' ', "-")
    };
    headings.map(anchor).collect()
}

#[test]
fn every_command_that_it_shows_is_accepted() {
    let shown = Regex::new(r"(?m)^(?:\$ )?((?:spack-agent|pkg-assistant) .*)").unwrap();
    let mut count = 0;
    for (page, text) in pages() {
        let blocks = text.split("```").skip(1).step_by(2);
        let scripts = blocks.filter(|it| it.starts_with("sh\n") || it.starts_with("console\n"));
        for command in scripts.flat_map(|script| shown.captures_iter(script)) {
            let mut words = shlex::split(&command[1]).unwrap();
            words.truncate(words.iter().take_while(|it| *it != ">").count());
            let error = match &*words[0] {
                "spack-agent" => super::Args::try_parse_from(&words).err(),
                _ => super::assistant::Args::try_parse_from(&words).err(),
            };
            // A directory that the reader would have is not here.
            let is_about_a_path =
                |it: &clap::Error| it.source().is_some_and(<dyn Error>::is::<io::Error>);
            let error = error
                .filter(|it| !is_about_a_path(it))
                .map(|it| it.to_string());
            assert_eq!(error, None, "{}: {}", page.display(), &command[1]);
            count += 1;
        }
    }
    assert!(count > 40, "only {count} commands were found");
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]+))?\)").unwrap();
    let mut broken = Vec::new();
    for (page, text) in pages() {
        for found in link.captures_iter(&text) {
            let target = match &found[1] {
                "" => page.clone(),
                relative => page.with_file_name(relative),
            };
            let has = |anchor: regex::Match| {
                anchors(&fs::read_to_string(&target).unwrap()).contains(&anchor.as_str().into())
            };
            if !target.exists() || !found.get(2).is_none_or(has) {
                broken.push(format!("{}: {}", page.display(), &found[0]));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn the_readme_lists_every_page() {
    let readme = fs::read_to_string(Path::new(TOP).join("README.md")).unwrap();
    let (_, table) = readme.split_once("## Manual").unwrap();
    for (page, _) in pages_in("docs") {
        let name = page.file_name().unwrap().display();
        assert!(table.contains(&format!("(docs/{name})")), "{name}");
    }
}
