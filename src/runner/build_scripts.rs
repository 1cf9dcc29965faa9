//! The directories of `containers/`, whose scripts a Containerfile finds in `/run/site/`.
//!
//! They are mounted for the build only, and Podman's cache does not look into a mount. Each is
//! therefore mounted under a name that holds its digest, and that name goes into the instructions.

use std::path::Path;

use include_dir::{Dir, include_dir};

use crate::files::{self, Digest};

pub(super) static CONTAINERS: Dir<'_> = include_dir!("$OUT_DIR/containers");

/// Text without its comments, since a new image id means rebuilding everything in a store.
pub(super) fn without_comments(text: &str) -> String {
    let lines = text.lines().map(str::trim);
    let kept = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
    kept.collect::<Vec<_>>().join("\n")
}

/// A Containerfile that names the directories as they are mounted.
pub(super) fn pin(containerfile: &str) -> String {
    let mut text = containerfile.to_owned();
    for dir in CONTAINERS.dirs() {
        let plain = format!("/run/site/{}/", dir.path().display());
        if text.contains(&plain) {
            text = text.replace(&plain, &format!("/run/site/{}/", mounted_name(dir)));
        }
    }
    text
}

/// Writes them all into the directory that becomes `/run/site`.
pub(super) fn write(site: &Path) -> files::Result<()> {
    for dir in CONTAINERS.dirs() {
        let to = site.join(mounted_name(dir));
        for file in dir.files() {
            let name = file.path().file_name().unwrap_or_default();
            files::write(&to.join(name), file.contents())?;
        }
    }
    Ok(())
}

fn mounted_name(dir: &Dir) -> String {
    let texts = dir.files().filter_map(|file| file.contents_utf8());
    let digest = Digest::of(texts.map(without_comments));
    format!("{}-{}", dir.path().display(), digest.short())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_are_no_part_of_a_definition() {
        assert_eq!(without_comments("# a\nFROM b\n\nRUN c\n"), "FROM b\nRUN c");
    }

    #[test]
    fn a_containerfile_finds_the_scripts_that_it_names() {
        let site = tempfile::tempdir().unwrap();
        write(site.path()).unwrap();
        let pinned = pin("/run/site/add/add.py");
        let relative = pinned.strip_prefix("/run/site/").unwrap();
        assert!(relative.starts_with("add-") && site.path().join(relative).is_file());
    }
}
