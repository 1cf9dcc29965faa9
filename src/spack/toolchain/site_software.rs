//! The state of a site's externals, which Spack's hash knows only by their versions and paths.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::builder::Builder;
use super::externals::Tool;
use super::layout::Layout;
use crate::files::tree::BYPRODUCTS;
use crate::files::{At, Digest, background};
use crate::runner::Mount;
use crate::spack::Result;

/// The prefixes that all of a system's packages share. An image's id stands for their contents.
const SYSTEM_PREFIXES: [&str; 3] = ["/", "/usr", "/usr/local"];

/// What a node's build depends on among the site's files: the trees that it could read, and its own
/// prefix if it is an `external`, given with its name.
pub async fn digests(builder: &Builder, external: Option<(&str, &Path)>) -> Result<Vec<Digest>> {
    let layout = &builder.layout;
    let trees = layout.project.trees().iter();
    let trees = trees.map(|it| Digest::of([it.as_os_str().as_bytes()]));
    let mut digests: Vec<_> = trees.collect();
    if let Some(prefix) = external.and_then(|(name, prefix)| on_host(layout, name, prefix)) {
        let roots: Vec<_> = layout.trees.iter().map(Mount::host_path).collect();
        let take = move || stamp(&prefix, &roots).at("list", &prefix);
        digests.push(crate::spack::background(&builder.cancel, take).await?);
    }
    Ok(digests)
}

/// Where the host has an external's prefix, if the site keeps it there.
fn on_host(layout: &Layout, name: &str, prefix: &Path) -> Option<PathBuf> {
    let project = &layout.project;
    // On the host, the tools that were detected are externals too, and change with all else there.
    let is_tool =
        Tool::all().any(|it| it.package == name) || layout.toolchain.packages().contains(&name);
    let may_be_declared = layout.backend.isolates() || project.site.is_some() || !is_tool;
    if !may_be_declared || SYSTEM_PREFIXES.iter().any(|it| prefix == Path::new(it)) {
        return None;
    }
    let is_mounted = project.trees().iter().any(|tree| prefix.starts_with(tree));
    (layout.recipe_on_host(prefix)).or_else(|| is_mounted.then(|| prefix.to_owned()))
}

/// A digest that differs once a file in a prefix has been added, removed or written.
///
/// No file is read, since a compiler's prefix has gigabytes. Links are followed within the prefix
/// and `roots`, as a view consists of them. What the user may not list is passed over.
fn stamp(prefix: &Path, roots: &[PathBuf]) -> std::io::Result<Digest> {
    let own = prefix.canonicalize().ok();
    let is_in_sight = |real: PathBuf| roots.iter().chain(&own).any(|it| real.starts_with(it));
    let counts = |entry: &DirEntry| {
        !BYPRODUCTS.iter().any(|name| entry.file_name() == *name)
            && (!entry.path_is_symlink() || entry.path().canonicalize().is_ok_and(is_in_sight))
    };
    let walk = WalkDir::new(prefix).follow_links(true).sort_by_file_name();
    let mut parts = Vec::new();
    for entry in walk.into_iter().filter_entry(counts).flatten() {
        background::check()?;
        if let Some(file) = fs::metadata(entry.path()).ok().filter(|it| !it.is_dir()) {
            let stamp = format!("{} {} {}", file.ctime(), file.ctime_nsec(), file.len());
            let name = entry.path().as_os_str().as_bytes();
            parts.push(Digest::of([name, stamp.as_bytes()]));
        }
    }
    Ok(Digest::of(parts))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;
    use crate::files;

    #[test]
    fn a_view_changes_with_what_it_links_to_in_the_trees_and_with_nothing_else() {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().canonicalize().unwrap();
        let (view, trees) = (root.join("sw/view"), [root.join("sw")]);
        files::create_dir(&view).unwrap();
        for (name, target) in [("lib", "../zlib"), ("out", "../../other"), ("loop", ".")] {
            symlink(target, view.join(name)).unwrap();
        }
        for (file, counts) in [
            ("sw/zlib/libz.so", true),
            ("sw/view/zlib.h", true),
            ("sw/view/__pycache__/a.pyc", false),
            ("sw/unrelated", false),
            ("other/file", false),
        ] {
            let before = stamp(&view, &trees).unwrap();
            files::write(&root.join(file), "new").unwrap();
            assert_eq!(stamp(&view, &trees).unwrap() != before, counts, "{file}");
        }
    }
}
