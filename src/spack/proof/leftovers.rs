//! What lies in a local source directory and is no part of the source.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::{default_name, log_of};
use crate::git::Git;
use crate::runner::Toolchain;

/// How objects, programs and libraries start. `local_source.py` removes the same from other builds.
const BINARIES: [&[u8]; 2] = [b"\x7fELF", b"!<arch>\n"];

pub struct Leftovers {
    tracked: BTreeSet<PathBuf>,
    package: String,
}

impl Leftovers {
    pub fn of(source: &Path, package: &str) -> Self {
        Self {
            tracked: tracked(source),
            package: package.to_owned(),
        }
    }

    /// Whether it is a proof, or an untracked binary, which Make would take for up to date.
    pub fn contains(&self, file: &Path) -> bool {
        self.is_proof(file) || (!self.tracked.contains(file) && is_binary(file))
    }

    /// Whether it has the name that a proof of this package gets, or that proof's log.
    fn is_proof(&self, file: &Path) -> bool {
        let toolchain = || {
            let name = file.file_name()?.to_str()?;
            let rest = name.strip_prefix(&self.package)?.strip_prefix('-')?;
            rest.rsplit_once(".proof.")?.0.parse::<Toolchain>().ok()
        };
        let proof = toolchain().map(|it| default_name(&self.package, it));
        proof.is_some_and(|proof| file.ends_with(log_of(&proof)) || file.ends_with(proof))
    }
}

fn tracked(source: &Path) -> BTreeSet<PathBuf> {
    if !source.join(".git").exists() {
        return BTreeSet::new();
    }
    let names = Git::at(source).paths(&["ls-files", "-z", "--recurse-submodules"]);
    let names = names.unwrap_or_default().into_iter();
    names.map(|name| source.join(name)).collect()
}

fn is_binary(file: &Path) -> bool {
    let mut start = Vec::new();
    let read = File::open(file).and_then(|file| file.take(8).read_to_end(&mut start));
    read.is_ok() && BINARIES.iter().any(|magic| start.starts_with(magic))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files;

    #[test]
    fn untracked_binaries_and_the_packages_own_proofs_are_leftovers() {
        let source = tempfile::tempdir().unwrap();
        let cases = [
            ("vendor.a", "!<arch>\n", false),
            ("app.c", "int main;", false),
            ("other-gcc.proof.json", "{}", false),
            ("app", "\x7fELF", true),
            ("build/libapp.a", "!<arch>\n", true),
            ("app-clang.proof.json", "{}", true),
            ("app-gcc@12.4.proof.json", "{}", true),
            ("build/app-gcc.proof.log", "", true),
        ];
        for (name, text, _) in cases {
            files::write(&source.path().join(name), text).unwrap();
        }
        Git::setup(source.path(), "init");
        Git::setup(source.path(), "add vendor.a");
        let leftovers = Leftovers::of(source.path(), "app");
        for (name, _, expected) in cases {
            let found = leftovers.contains(&source.path().join(name));
            assert_eq!(found, expected, "{name}");
        }
    }
}
