//! Writes a first configuration: the example file, with the user's values filled in.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::{AgentKind, Config, Error, Mistake, Source};
use crate::files::{self, At};
use crate::runner::Backend;
use crate::spack::Spec;

/// The example file. A line `#key = value` is a key that is switched off; prose begins with `# `.
pub const EXAMPLE: &str = include_str!("../../spack-agent.example.toml");

/// The values to fill in. Relative paths start from the current directory.
#[derive(Clone, Debug)]
pub struct Init {
    pub source: PathBuf,
    pub packages: PathBuf,
    pub spec: Spec,
    pub agent: Option<AgentKind>,
    pub backend: Option<Backend>,
}

/// Writes the file, unless the result would not load.
pub fn init(file: &Path, init: &Init, overwrite: bool) -> Result<(), Error> {
    let target = Source::new(file, "");
    let mut text = EXAMPLE.to_owned();
    for (key, path) in [
        ("source_repository", &init.source),
        ("writable_repository", &init.packages),
    ] {
        let path = fs::canonicalize(path).at("open", path)?;
        text = switch_on(&text, key, Some(&written_path(&path, target.dir())?));
    }
    text = switch_on(&text, "spec", Some(init.spec.as_str()));
    if let Some(toolchain) = init.spec.exact_toolchain() {
        text = switch_on(&text, "toolchain", Some(toolchain.name()));
    }
    if let Some(backend) = init.backend {
        text = switch_on(&text, "backend", Some(backend.name()));
    }
    if let Some(kind) = init.agent {
        text = switch_on(&text, "kind", Some(kind.name()));
    }
    if init.agent == Some(AgentKind::Command) {
        text = switch_on(&text, "command", None);
    }
    let config = Config::parse(&Source::new(file, &text), None).map_err(Mistake::without_place)?;
    // Written out, so that the choice holds when the checkout gains another repository.
    let root = written_path(
        &config.workspace.repository.root,
        &config.workspace.packages,
    )?;
    text = switch_on(&text, "spack_repository", Some(&root));

    if overwrite {
        return Ok(files::write(&target.file, text)?);
    }
    files::create_dir(target.dir())?;
    match File::create_new(&target.file) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            Err(Error::Exists(file.to_owned()))
        }
        claimed => {
            claimed.at("create", file)?;
            // An empty file would stand in the way of the next try.
            let clean_up = |_: &_| drop(files::remove(&target.file));
            Ok(files::write(&target.file, text).inspect_err(clean_up)?)
        }
    }
}

/// A path as the file gives it: relative where it can be, so that a project can be moved.
fn written_path(path: &Path, base: &Path) -> Result<String, Mistake> {
    let text = path
        .strip_prefix(base)
        .unwrap_or(path)
        .to_str()
        .ok_or_else(|| {
            let message = format!("the path {} is not UTF-8", path.display());
            Mistake::new(message, "rename it; Podman cannot mount such a path")
        })?;
    Ok(match text {
        "" => ".".to_owned(),
        _ if text.starts_with('~') => format!("./{text}"),
        _ => text.to_owned(),
    })
}

/// Gives a key a value, or the example's own.
fn switch_on(text: &str, key: &str, value: Option<&str>) -> String {
    let start = format!("{key} = ");
    let rewrite = |line: &str| match (line.trim_start_matches('#'), value) {
        (bare, _) if !bare.starts_with(&start) => format!("{line}\n"),
        (bare, None) => format!("{bare}\n"),
        // A JSON string is a TOML string, and stays on one line.
        (_, Some(value)) => format!("{start}{}\n", serde_json::Value::from(value)),
    };
    text.lines().map(rewrite).collect()
}
