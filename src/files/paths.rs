//! From the paths that people write to canonical ones.

use std::path::{self, Component, Path, PathBuf};
use std::{env, fs, io};

use nix::unistd::User;

/// Expands `~` and `~user`. `None` if there is no such home.
pub fn expand_home(text: &str) -> Option<PathBuf> {
    let Some(rest) = text.strip_prefix('~') else {
        return Some(text.into());
    };
    let (user, rest) = rest.split_once('/').unwrap_or((rest, ""));
    let home = match user {
        "" => env::home_dir()?,
        _ => User::from_name(user).ok()??.dir,
    };
    Some(home.join(rest.trim_start_matches('/')))
}

/// Like [`fs::canonicalize`], but the end of the path need not exist. A dangling link is an error,
/// since writing through it would create a file wherever it points.
pub fn resolve(path: &Path) -> io::Result<PathBuf> {
    let mut resolved = PathBuf::new();
    for part in path::absolute(path)?.components() {
        if part == Component::ParentDir {
            resolved.pop();
            continue;
        }
        resolved.push(part);
        if super::if_exists(fs::symlink_metadata(&resolved))?.is_some_and(|it| it.is_symlink()) {
            resolved = fs::canonicalize(&resolved)?;
        }
    }
    Ok(resolved)
}

/// [`resolve`] as far as that goes, with the rest of the path as it is. Whatever opens the path
/// then reports the fault.
pub fn resolve_or_keep(path: &Path) -> PathBuf {
    let whole = path::absolute(path).unwrap_or_else(|_| path.to_owned());
    resolve(&whole).unwrap_or_else(|_| match (whole.parent(), whole.file_name()) {
        (Some(parent), Some(name)) => resolve_or_keep(parent).join(name),
        _ => whole.clone(),
    })
}

/// `name` in the user's configuration directory, `~/.config/spack-agent` by default.
pub fn user_config(name: &str) -> Option<PathBuf> {
    Some(xdg_dir("XDG_CONFIG_HOME", ".config")?.join(name))
}

/// `spack-agent` in the directory that an XDG variable names, or else in `default` under `$HOME`.
pub(super) fn xdg_dir(variable: &str, default: &str) -> Option<PathBuf> {
    let absolute = |name| Some(PathBuf::from(env::var_os(name)?)).filter(|it| it.is_absolute());
    let base = absolute(variable).or_else(|| Some(absolute("HOME")?.join(default)))?;
    Some(base.join("spack-agent"))
}
