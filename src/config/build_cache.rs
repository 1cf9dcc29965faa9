//! The `[runner]` keys of build caches.

use std::path::{Path, PathBuf};

use super::value::{Checked, Text, directory, existing, line};
use crate::spack::Place;

pub fn place(value: &Text, dir: &Path) -> Checked<Place> {
    match Place::server(line(value)?) {
        Ok(Some(place)) => Ok(place),
        Ok(None) => directory(value, dir).map(Place::Directory),
        Err(hint) => Err(value.fault("is no build cache that can be used", hint)),
    }
}

pub fn key(value: &Text, dir: &Path) -> Checked<PathBuf> {
    let path = existing(value, dir)?;
    if path.is_file() {
        return Ok(path);
    }
    let fault = format!("names {}, which is not a file", path.display());
    Err(value.fault(fault, "name a file that gpg has exported the key to"))
}
