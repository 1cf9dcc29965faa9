//! Redaction that can be undone, for text that a model reads and may write back.
//!
//! Each secret gets a mark of its own, such as `[redacted-1f0c9a2e]`, which says nothing of it.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use uuid::Uuid;

use super::built_in;
use super::redact::replace;
use crate::files::Digest;

/// Salts each mark's digest, so that a weak password cannot be guessed from its mark.
static SALT: LazyLock<Uuid> = LazyLock::new(Uuid::new_v4);
static MARK: LazyLock<Regex> = LazyLock::new(|| built_in(r"\[redacted-[0-9a-f]{8}\]"));

/// The secrets behind the marks that it has made. A secret has one mark throughout a process.
#[derive(Clone, Default)]
pub struct Veil(BTreeMap<String, String>);

impl Veil {
    /// The text with a mark for each secret, or for each line of one, so that lines keep their
    /// numbers.
    pub fn hide(&mut self, text: &str) -> String {
        replace(text, |secret| {
            let lines = secret.split_inclusive('\n').map(|line| {
                let (words, end) = line.split_at(line.trim_end_matches(['\r', '\n']).len());
                self.mark(words) + end
            });
            lines.collect()
        })
    }

    fn mark(&mut self, secret: &str) -> String {
        if secret.is_empty() {
            return String::new();
        }
        let digest = Digest::of([SALT.as_bytes(), secret.as_bytes()]).to_string();
        let mark = format!("[redacted-{}]", &digest[..8]);
        self.0.insert(mark.clone(), secret.to_owned());
        mark
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The text with each of this veil's secrets back in its place, as `spell` writes it.
    pub fn restore(&self, text: &str, spell: impl Fn(&str) -> String) -> String {
        let secret = |mark: &Captures| self.0.get(&mark[0]).map(|it| spell(it));
        let restored = |mark: &Captures| secret(mark).unwrap_or_else(|| mark[0].to_owned());
        MARK.replace_all(text, restored).into_owned()
    }

    /// The marks in a text, whoever made them.
    pub fn marks(text: &str) -> impl Iterator<Item = &str> {
        MARK.find_iter(text).map(|mark| mark.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::redact;

    #[test]
    fn what_is_hidden_comes_back_to_the_byte_and_is_not_hidden_twice() {
        let [begin, end] = ["BEGIN", "END"].map(|end| format!("-----{end} PRIVATE KEY-----"));
        let text = format!(
            "url = \"https://me:Zq7one@example.org/a.tgz?token=Zq7two\"\r\nsha256=\"{}\"\n\
             {begin}\r\nZq7three\r\n\r\n{end}\n",
            "ab".repeat(32)
        );
        let mut veil = Veil::default();
        let hidden = veil.hide(&text);
        assert!(!hidden.contains("Zq7") && hidden.contains(&"ab".repeat(32)));
        assert_eq!(hidden.lines().count(), text.lines().count());
        assert_eq!(redact(&hidden), hidden);
        assert_eq!(veil.restore(&hidden, str::to_owned), text);
        assert_eq!(Veil::default().restore(&hidden, str::to_owned), hidden);
    }
}
