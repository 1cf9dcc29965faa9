//! Copies the directories that the programs embed into `OUT_DIR`, for `include_dir!`.
//!
//! That macro would take Python's caches and hidden files too, and would not notice a new file.

use std::path::Path;
use std::{env, fs, io};

/// Each is copied to `$OUT_DIR/` and its last component.
const EMBEDDED: [&str; 4] = [
    "containers",
    "skills",
    "src/skill/starter",
    "src/spack/scripts",
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let out = env::var("OUT_DIR")?;
    for dir in EMBEDDED.map(Path::new) {
        println!("cargo::rerun-if-changed={}", dir.display());
        let to = Path::new(&out).join(dir.file_name().unwrap_or_default());
        if to.exists() {
            fs::remove_dir_all(&to)?;
        }
        copy(dir, &to)?;
    }
    Ok(())
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (name, path) = (entry.file_name(), entry.path());
        let is_hidden = name == "__pycache__" || name.to_string_lossy().starts_with('.');
        if is_hidden || path.extension().is_some_and(|it| it == "rs") {
            continue;
        }
        if path.is_dir() {
            copy(&path, &to.join(name))?;
        } else {
            fs::copy(&path, to.join(name))?;
        }
    }
    Ok(())
}
