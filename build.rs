//! Lists the files under `skills/`, so that a new skill is embedded with no change to the code.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=skills");
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("skills");
    let mut files = Vec::new();
    collect(&root, &mut files)?;
    files.sort();
    let mut table = String::new();
    for file in files {
        let name = file.strip_prefix(&root)?.to_string_lossy();
        let bytes = format!(r#"concat!(env!("CARGO_MANIFEST_DIR"), "/skills/", {name:?})"#);
        writeln!(table, "({name:?}, include_bytes!({bytes})),")?;
    }
    let out = Path::new(&env::var("OUT_DIR")?).join("skills.rs");
    Ok(fs::write(out, format!("&[{table}]"))?)
}

fn collect(dir: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        let name = entry.file_name();
        if name == "__pycache__" || name.to_string_lossy().starts_with('.') {
            continue;
        }
        if entry.path().is_dir() {
            collect(&entry.path(), files)?;
        } else {
            files.push(entry.path());
        }
    }
    Ok(())
}
