//! The directories that are compiled into the programs. `build.rs` lists them.

use include_dir::Dir;

/// Every file at any depth: its path from the top of the embedded directory, and its content.
pub fn embedded(dir: &'static Dir) -> Vec<(&'static str, &'static [u8])> {
    let own = dir.files();
    let own = own.filter_map(|file| Some((file.path().to_str()?, file.contents())));
    own.chain(dir.dirs().flat_map(embedded)).collect()
}
