//! Whole revisions of small recipes.

mod identity;
mod lines;
mod patches;

use std::fs;

use tempfile::TempDir;

use super::*;

/// The checksum of the new archive. In a recipe of these tests, `NEW` stands for it and `OLD` for
/// another.
fn checksum() -> Digest {
    Digest::of_bytes("new")
}

fn directory(files: &[(&str, &str)]) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let file = dir.path().join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
    }
    dir
}

/// An update of the package `foo`. Its archive was downloaded from the URL that the recipe gives.
#[derive(Clone, Copy)]
struct Trial<'a> {
    package: &'a str,
    /// The body of the recipe's class, without its first four spaces.
    body: &'a str,
    version: &'a str,
    derived_url: Option<&'a str>,
    url: Option<&'a str>,
    file_name: &'a str,
    top_directory: Option<&'a str>,
    tag: Option<&'a str>,
    source: &'a [(&'a str, &'a str)],
    /// The files beside the recipe, and the downloaded patches by their checksums.
    beside: &'a [(&'a str, &'a str)],
}

const URL: &str = "https://example.org/foo-2.0.tar.gz";
const COMMIT: &str = "c0ffee0123456789c0ffee0123456789c0ffee01";
const USUAL: Trial = Trial {
    package: "foo",
    body: "version(\"1.0\", sha256=\"OLD\")\n",
    version: "2.0",
    derived_url: Some(URL),
    url: Some(URL),
    file_name: "foo-2.0.tar.gz",
    top_directory: None,
    tag: None,
    source: &[],
    beside: &[],
};

/// The recipe whose class has this body.
fn recipe(body: &str) -> String {
    let indented = |line: &str| match line.trim() {
        "" => line.to_owned(),
        _ => format!("    {line}"),
    };
    let body: String = body.split_inclusive('\n').map(indented).collect();
    let body = body.replace("NEW", &checksum().to_string());
    let body = body.replace("OLD", &"0".repeat(64));
    format!("class Foo(Package):\n{}", body.replace("COMMIT", COMMIT))
}

impl Trial<'_> {
    fn on(self, recipe: &str) -> Result<(String, Revision), Refusal> {
        let (source, dir) = (directory(self.source), directory(self.beside));
        let archive = Pin::Archive(Archive {
            checksum: checksum(),
            derived_url: self.derived_url,
            url: self.url,
            file_name: self.file_name,
            top_directory: self.top_directory,
        });
        let commit = |tag| Pin::Commit {
            tag: Some(tag),
            commit: COMMIT,
        };
        let fetched = self.beside.iter();
        let fetched = fetched.map(|(sum, text)| ((*sum).to_owned(), text.as_bytes().to_vec()));
        revise(&Subject {
            package: self.package,
            recipe,
            dir: dir.path(),
            release: Release {
                version: self.version,
                pin: self.tag.map_or(archive, commit),
                tree: &Tree::open(source.path()),
            },
            previous_tree: None,
            fetched_patches: &fetched.collect(),
            catalog: &Catalog(&[]),
        })
    }

    fn run(self) -> Result<(String, Revision), Refusal> {
        self.on(&recipe(self.body))
    }

    /// Checks the edit that `diff` shows: a class's body with `+` or `-` before what changes.
    #[track_caller]
    fn gives(self, diff: &str) -> Revision {
        let side = |kept: char, dropped: char| -> String {
            let lines = diff
                .split_inclusive('\n')
                .filter(|it| !it.starts_with(dropped));
            recipe(
                &lines
                    .map(|it| it.strip_prefix(kept).unwrap_or(it))
                    .collect::<String>(),
            )
        };
        let (text, revision) = self.on(&side('-', '+')).unwrap();
        assert_eq!(text, side('+', '-'), "\n{text}");
        revision
    }
}
