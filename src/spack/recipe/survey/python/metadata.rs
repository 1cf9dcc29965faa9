//! Reads what a backend has generated: `PKG-INFO`, a wheel's `METADATA`, and `*.egg-info`.

use super::requirement::{Requirement, normalised};
use super::{Source, classified, homepage};
use crate::spack::recipe::survey::fields::Fields;
use crate::spack::recipe::survey::{Tree, base_name, depth, join};
use crate::spack::spec::is_in;

/// The metadata of a wheel that is unpacked in `dir`.
pub fn of_wheel<'a>(tree: &'a Tree, dir: &str) -> Option<&'a str> {
    let is_it = |file: &&str| file.ends_with(".dist-info/METADATA") && depth(file) == 1;
    tree.files().find(is_it).filter(|_| dir.is_empty())
}

/// Reads a `PKG-INFO` or a `METADATA`.
pub fn core(tree: &Tree, file: &str) -> Source {
    let fields = Fields::parse(&tree.text(file));
    let pages = fields
        .all("Project-URL")
        .filter_map(|it| it.split_once(','));
    let mut source = Source {
        name: fields.get("Name"),
        version: fields.get("Version"),
        description: fields.get("Summary"),
        homepage: fields.get("Home-page").or_else(|| homepage(pages)),
        classified: classified(fields.all("Classifier")),
        licence: (fields.get("License-Expression")).or_else(|| fields.get("License")),
        python: fields.get("Requires-Python"),
        ..Source::new(file)
    };
    // An older source archive may require what it does not list here.
    let is_modern = (fields.all("Metadata-Version")).any(|it| is_in(it, "2.2:"));
    let is_dynamic = (fields.all("Dynamic")).any(|it| it.eq_ignore_ascii_case("requires-dist"));
    let is_listed = fields.get("Requires-Dist").is_some();
    if is_listed || is_modern && !is_dynamic || file.ends_with("METADATA") {
        let is_optional = |it: &&str| it.split_once(';').is_some_and(|it| it.1.contains("extra"));
        let (optional, required): (Vec<_>, _) = fields.all("Requires-Dist").partition(is_optional);
        source.required = Some(Requirement::all(required).collect());
        source.optional = Some(Requirement::all(optional).collect());
    }
    source
}

/// Reads the `requires.txt` of the project with this name. setuptools writes none for no needs.
pub fn egg_info(tree: &Tree, dir: &str, name: Option<&str>) -> Option<Source> {
    let own = tree.files().find_map(|file| {
        let info = file.strip_suffix("/PKG-INFO")?;
        let project = base_name(info).strip_suffix(".egg-info")?;
        (info.starts_with(dir) && normalised(project) == normalised(name?)).then_some(info)
    })?;
    let file = join(own, "requires.txt");
    let mut source = Source {
        required: Some(Vec::new()),
        optional: Some(Vec::new()),
        ..Source::new(&file)
    };
    let (text, mut key) = (tree.text(&file), "");
    for line in text.lines().map(str::trim) {
        match line.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
            Some(section) => key = section,
            None => source.add(key, [line]),
        }
    }
    Some(source)
}
