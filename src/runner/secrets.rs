//! Gets secrets into a job's environment, and keeps the host's out of it.

use std::fmt::Write;

use super::error::{Error, Result};

/// Lines that set these variables when `sh` reads them.
pub(super) fn exports<'a>(
    variables: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Result<String> {
    let mut script = String::new();
    for (name, value) in variables {
        if !is_name(name) {
            return Err(Error::Start(format!("{name:?} is not a variable name")));
        }
        let _ = writeln!(script, "export {name}='{}'", value.replace('\'', r"'\''"));
    }
    Ok(script)
}

/// Whether a shell can have a variable of this name.
pub(super) fn is_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Whether a variable of the host should be kept from jobs.
pub(super) fn looks_secret(name: &str) -> bool {
    // Git fetches through SSH.
    crate::text::names_secret(name) && name != "SSH_AUTH_SOCK"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secret_names_are_told_from_ordinary_ones() {
        for name in ["GH_TOKEN", "OPENAI_API_KEY", "PGPASSWORD", "npm_authToken"] {
            assert!(looks_secret(name), "{name}");
        }
        for name in ["PATH", "KEYMAP", "GIT_AUTHOR_NAME", "GIT_CONFIG_KEY_0"] {
            assert!(!looks_secret(name), "{name}");
        }
    }

    #[test]
    fn a_name_is_never_shell_code() {
        for name in ["", "1A", "A B", "A;b"] {
            assert!(exports([(name, "value")]).is_err(), "{name}");
        }
    }
}
