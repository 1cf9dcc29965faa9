//! Puts text into a command that a person may paste into a shell.

use super::plain;

/// One word, which the shell leaves as it is.
pub fn shell_word(text: &str) -> String {
    let text = plain(text);
    // Only a NUL cannot be quoted, and plain text has none.
    shlex::try_quote(&text).unwrap_or_default().into_owned()
}

/// A command line of such words.
pub fn shell_line(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let words = words.into_iter().map(|word| shell_word(word.as_ref()));
    words.collect::<Vec<_>>().join(" ")
}

/// One word for a file's name, which no program may take for an option.
pub fn shell_path(path: &str) -> String {
    match path {
        "" => ".".into(),
        _ if path.starts_with('-') => shell_word(&format!("./{path}")),
        _ => shell_word(path),
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn a_shell_reads_back_what_was_quoted() {
        let name = "-a 'b' \"c\" $(d) `e` \\f *; é!";
        let line = format!("printf '%s\\n' {} {}", shell_word(name), shell_path(name));
        for shell in ["sh", "bash"] {
            let printed = Command::new(shell).args(["-c", &line]).output().unwrap();
            assert_eq!(printed.stdout, format!("{name}\n./{name}\n").as_bytes());
        }
    }
}
