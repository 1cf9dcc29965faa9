//! Tests of the whole module, through its interface.

mod causes;
mod excerpts;
mod kinds;
pub mod properties;
mod real;
mod signatures;
mod sizes;

use std::io::Write;

use tempfile::NamedTempFile;

use super::{Diagnosis, diagnose};

pub fn file(bytes: impl AsRef<[u8]>) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes.as_ref()).unwrap();
    file
}

fn diagnosed(log: impl AsRef<[u8]>) -> Diagnosis {
    diagnose(&[file(log).path().to_owned()]).unwrap()
}

/// So many lines, each made from its number.
pub fn numbered(count: usize, line: impl Fn(usize) -> String) -> String {
    (1..=count).map(|number| line(number) + "\n").collect()
}
