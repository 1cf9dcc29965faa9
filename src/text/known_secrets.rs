//! The secrets that this process knows by their value, and so can find whatever stands around them.

use std::collections::BTreeSet;
use std::sync::{LazyLock, PoisonError, RwLock, RwLockReadGuard};

use regex::Regex;

use super::built_in;

/// The length of the shortest secret. Values such as `true` would blank out ordinary words.
const SHORTEST: usize = 8;
/// The same for a password that is no word and no number, such as `hunter2`.
const SHORTEST_MIXED: usize = 6;
/// The longest run of small letters that is taken for a word.
const LONGEST_WORD: usize = 11;

/// Every known secret. None is ever removed, since a log can hold one long after it was read.
static KNOWN: LazyLock<RwLock<BTreeSet<String>>> = LazyLock::new(|| {
    let variables = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let values = variables.flat_map(|(name, value)| secrets_of(&name, &value));
    RwLock::new(values.collect())
});

static POINTER: LazyLock<Regex> =
    LazyLock::new(|| built_in(r"(?i-u)_(FILE|PATH|DIR|SOCK|URL|ENV|NAME|TYPE|METHOD)$"));
/// Finds the password of a proxy. That needs no scheme, and people leave `/` and `@` unescaped.
static IN_PROXY: LazyLock<Regex> =
    LazyLock::new(|| built_in(r"^(?:[A-Za-z0-9]+://)?([^:/]*:([^/].*))@[^@]+$"));
static IN_URL: LazyLock<Regex> = LazyLock::new(|| built_in(r"://([^\s:/]*:([^\s/]+))@"));
static SETTING: LazyLock<Regex> = LazyLock::new(|| {
    built_in(r#"(?m)^[ \t]*(?:export +)?(\w+) *= *(?:"([^"\n]*)"|'([^'\n]*)'|(\S+))"#)
});

pub fn all() -> RwLockReadGuard<'static, BTreeSet<String>> {
    KNOWN.read().unwrap_or_else(PoisonError::into_inner)
}

/// Has `value` redacted wherever it appears from now on, unless it could be a word or a path.
pub fn keep_secret(value: &str) {
    let is_word = value.len() <= LONGEST_WORD && value.chars().all(char::is_lowercase);
    if value.len() >= SHORTEST && !is_word && !value.starts_with(['/', '$', '~']) {
        let mut known = KNOWN.write().unwrap_or_else(PoisonError::into_inner);
        known.insert(value.to_owned());
    }
}

/// The same for each secret among the `NAME=VALUE` lines of a file such as `.env`.
pub fn keep_secrets_of(settings: &str) {
    for line in SETTING.captures_iter(settings) {
        let value = line.iter().skip(2).flatten().next();
        for secret in secrets_of(&line[1], value.map_or("", |it| it.as_str())) {
            keep_secret(&secret);
        }
    }
}

/// Whether an environment variable is named like a secret, or like a pointer to one.
pub fn names_secret(variable: &str) -> bool {
    let name = variable.to_ascii_uppercase();
    let anywhere = ["SECRET", "PASSW", "PASSPHRASE", "CREDENTIAL", "APIKEY"];
    let word =
        |word: &str| word.ends_with("TOKEN") || ["KEY", "PAT", "PASS", "AUTH"].contains(&word);
    // Git's numbered settings have keys too, and it refuses to start if one is missing.
    !name.starts_with("GIT_CONFIG_KEY_")
        && (anywhere.iter().any(|part| name.contains(part)) || name.split('_').any(word))
}

/// What is secret in a variable: its whole value, or the passwords of the addresses in it.
fn secrets_of(name: &str, value: &str) -> Vec<String> {
    let (value, mut secrets) = (value.trim(), Vec::new());
    if names_secret(name) && !POINTER.is_match(name) && value.len() >= SHORTEST {
        secrets.push(value.to_owned());
    }
    let is_proxy = name.to_ascii_lowercase().ends_with("_proxy");
    let address = if is_proxy { &IN_PROXY } else { &IN_URL };
    for found in address.captures_iter(value) {
        let spellings = [&found[1], &found[2]].map(|it| [it.to_owned(), unescaped(it)]);
        secrets.extend(spellings.into_iter().flatten().filter(|it| stands_out(it)));
    }
    secrets
}

fn stands_out(password: &str) -> bool {
    let letters = password.chars().filter(|c| c.is_alphabetic()).count();
    let is_mixed = (1..password.chars().count()).contains(&letters);
    password.len() >= if is_mixed { SHORTEST_MIXED } else { SHORTEST }
}

/// A part of a URL without its percent-encoding, as a program that has parsed it would print it.
pub fn unescaped(part: &str) -> String {
    let field = format!("={}", part.replace('+', "%2B").replace('&', "%26"));
    let fields = url::form_urlencoded::parse(field.as_bytes());
    fields.map(|(_, value)| value).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_gives_its_value_or_its_password_in_each_spelling() {
        for (name, value, expected) in [
            ("SITE_KEY", "made-up-1", &["made-up-1"][..]),
            ("USE_AUTH", "true", &[]),
            ("SSH_AUTH_SOCK", "/run/agent.sock", &[]),
            ("GIT_AUTHOR_EMAIL", "me@example.org", &[]),
            ("MIRROR", "https://example.org:8080/package@1.0", &[]),
            ("https_proxy", "http://someone@example.org:3128", &[]),
            ("https_proxy", "http://me:word@example.org", &["me:word"]),
            ("HTTP_PROXY", "me:a/b@c1@host:1", &["a/b@c1", "me:a/b@c1"]),
            (
                "PIP_INDEX_URL",
                "https://me:made%40up+@example.org/simple",
                &["made%40up+", "made@up+", "me:made%40up+", "me:made@up+"],
            ),
        ] {
            let found = BTreeSet::from_iter(secrets_of(name, value));
            assert_eq!(Vec::from_iter(found), expected, "{name}={value}");
        }
    }

    #[test]
    fn a_file_of_settings_gives_its_secrets_and_no_word() {
        keep_secrets_of(
            "export A_KEY='from-a-file-1'\nDB_PASS=postgres\nMODE=from-a-file-2\nB_PASS=correcthorse",
        );
        assert_eq!(
            crate::text::redact("from-a-file-1 postgres from-a-file-2 correcthorse"),
            "[redacted] postgres from-a-file-2 [redacted]"
        );
    }
}
