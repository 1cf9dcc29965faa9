//! A package repository for a user who has none.

use std::fs;
use std::path::{Path, PathBuf};

use crate::commands::{Result, Selection};
use crate::context::Context;
use crate::files::{self, paths};
use crate::spack;
use crate::spack::recipe::locate::LocateError;
use crate::spack::recipe::repository::MANIFEST;

/// A directory of its own, since jobs see all that is beside `spack_repo`.
const DIR: &str = "spack-recipes";
const ROOT: &str = "spack_repo/local";
const SETTINGS: &str = "repo:\n  namespace: local\n  api: v2.0\n";

/// A repository that this command has made.
pub struct Made {
    top: PathBuf,
    /// Whether `top` was there before, and empty.
    had_top: bool,
}

/// Makes a repository and selects it, if `--packages` names an empty place, or there is none here.
pub fn provide(selection: &mut Selection, file: &Path, context: &Context) -> Result<Option<Made>> {
    let is_free =
        |dir: &Path| !dir.exists() || dir.read_dir().is_ok_and(|mut it| it.next().is_none());
    let is_none_here = || {
        matches!(
            spack::locate(Path::new("."), None),
            Err(LocateError::Nothing(_))
        )
    };
    let top = match (&selection.packages, selection.settings(file)?.1) {
        (Some(dir), _) if is_free(dir) => paths::resolve_or_keep(dir),
        (None, None) if is_none_here() && is_free(Path::new(DIR)) => {
            paths::resolve_or_keep(Path::new(DIR))
        }
        _ => return Ok(None),
    };
    let (had_top, root) = (top.exists(), top.join(ROOT));
    files::create_dir(&root.join("packages"))?;
    files::write(&root.join(MANIFEST), SETTINGS)?;
    let note = format!(
        "there is no package repository, so {} becomes one",
        top.display()
    );
    context.progress.note(note);
    selection.packages = Some(top.clone());
    Ok(Some(Made { top, had_top }))
}

impl Made {
    /// Its root, if it has got a recipe. Otherwise it is removed.
    pub fn keep_if_used(self) -> Option<PathBuf> {
        let root = self.top.join(ROOT);
        // Only an empty directory can be removed so.
        if fs::remove_dir(root.join("packages")).is_err() {
            return Some(root);
        }
        let _ = fs::remove_file(root.join(MANIFEST));
        for dir in root.ancestors().take(if self.had_top { 2 } else { 3 }) {
            let _ = fs::remove_dir(dir);
        }
        None
    }
}
