//! Reads `setup.cfg`.

use std::collections::BTreeMap;

use super::requirement::Requirement;
use super::{Source, classified, homepage, listed_in};
use crate::spack::recipe::survey::{Tree, join};

/// Each section's name and key, and the value's lines.
fn settings(text: &str) -> BTreeMap<(&str, String), String> {
    let mut settings = BTreeMap::new();
    let (mut section, mut key) = ("", String::new());
    let is_setting = |it: &&str| !it.trim().is_empty() && !it.trim().starts_with(['#', ';']);
    for line in text.lines().filter(is_setting) {
        let value = if line.starts_with([' ', '\t']) {
            line
        } else if let Some(name) = line.trim_end().strip_prefix('[') {
            section = name.split(']').next().unwrap_or(name);
            continue;
        } else {
            let (name, value) = line.split_once(['=', ':']).unwrap_or((line, ""));
            key = name.trim().replace('-', "_");
            // Only there does setuptools overlook the case.
            if section == "metadata" {
                key.make_ascii_lowercase();
            }
            value
        };
        let lines: &mut String = settings.entry((section, key.clone())).or_default();
        lines.extend([value.trim(), "\n"]);
    }
    settings
}

pub fn read(tree: &Tree, dir: &str) -> Source {
    let file = join(dir, "setup.cfg");
    let text = tree.text(&file);
    let settings = settings(&text);
    let get = |section, key: &str| Some(settings.get(&(section, key.to_owned()))?.trim());
    let literal = |section, key| {
        let is_literal = |it: &&str| !it.starts_with("attr:") && !it.starts_with("file:");
        get(section, key).filter(is_literal).map(str::to_owned)
    };
    let lines = |key| get("metadata", key).into_iter().flat_map(str::lines);
    let pages = lines("project_urls").filter_map(|it| it.split_once('='));
    let mut source = Source {
        name: literal("metadata", "name"),
        version: literal("metadata", "version"),
        description: literal("metadata", "description").or_else(|| literal("metadata", "summary")),
        homepage: literal("metadata", "url")
            .or_else(|| literal("metadata", "home_page"))
            .or_else(|| homepage(pages)),
        classified: classified(lines("classifiers").chain(lines("classifier"))),
        licence: literal("metadata", "license"),
        python: literal("options", "python_requires"),
        build: Requirement::all(get("options", "setup_requires")).collect(),
        ..Source::new(&file)
    };
    let extras = (settings.iter()).filter(|(at, _)| at.0 == "options.extras_require");
    let extras = extras.map(|(at, value)| (at.1.as_str(), value.trim()));
    let required = get("options", "install_requires").map(|value| ("", value));
    for (key, value) in required.into_iter().chain(extras) {
        let lines = match value.strip_prefix("file:") {
            Some(files) => listed_in(tree, dir, files.split(',')),
            None => Some(value.to_owned()),
        };
        source.is_partial |= lines.is_none() && key.is_empty();
        source.add(key, lines.as_deref());
    }
    source
}
