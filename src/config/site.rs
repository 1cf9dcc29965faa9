//! The keys of `[runner]` that bring a site's software to jobs.

use std::path::{Path, PathBuf};

use super::value::{Checked, Text, because, directory, each, line, path_from};
use crate::files::written::forms::{Fault, Keyed, Problem};
use crate::runner::ReadyMade;
use crate::spack::toolchain::trees;

pub(super) fn mounts(list: &Keyed<Vec<Text>>, dir: &Path) -> Checked<Vec<PathBuf>> {
    each(&list.1, |item| {
        directory(item, dir)?;
        trees::accept(&path_from(item, dir)?).map_err(|error| because(item, &error))
    })
}

pub(super) fn externals(list: &Keyed<Vec<Text>>) -> Checked<Vec<ReadyMade>> {
    let mut chosen = Vec::new();
    for item in &list.1 {
        // As `--externals openmpi,openblas` is written.
        for word in line(item)?.split(',').map(str::trim) {
            chosen.push(word.parse().map_err(|_| {
                let known = ReadyMade::all().iter().map(|it| it.name()).collect();
                Fault::from(Problem::UnknownChoice(word.to_owned(), known)).at(item.0.clone())
            })?);
        }
    }
    let fault = |rivals| list.fault(format!("cannot be used: {rivals}"), "name one of the two");
    ReadyMade::together(chosen).map_err(fault)
}
