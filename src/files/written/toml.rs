//! Parses TOML, finds a key's place in it, and says what to do when it does not parse.

use serde::Deserialize;
use serde_json::Value;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

pub struct Document<'a> {
    /// The whole file, for [`forms::read`](super::forms::read).
    pub value: Value,
    root: DeValue<'a>,
}

impl<'a> Document<'a> {
    pub fn parse(text: &'a str) -> Result<Self, toml::de::Error> {
        let root = DeTable::parse(text)?;
        Ok(Self {
            value: Value::deserialize(Deserializer::from(root.clone()))?,
            root: DeValue::Table(root.into_inner()),
        })
    }

    /// The offset of the value at `key`, or else of the table that lacks it.
    pub fn value_at(&self, key: &[String]) -> Option<usize> {
        self.walk(key).last().map(|value| value.span().start)
    }

    /// The offset of a name in the table at `key`.
    pub fn name_at(&self, key: &[String], name: &str) -> Option<usize> {
        let table = self.walk(key).last().map_or(&self.root, Spanned::get_ref);
        Some(table.as_table()?.get_key_value(name)?.0.span().start)
    }

    /// Each value on the way to `key`, as far as there is one.
    fn walk(&self, key: &[String]) -> impl Iterator<Item = &Spanned<DeValue<'a>>> {
        key.iter().scan(&self.root, |value, step| {
            let inner = match *value {
                DeValue::Array(items) => items.get(step.parse::<usize>().ok()?)?,
                table => table.get(step.as_str())?,
            };
            *value = inner.get_ref();
            Some(inner)
        })
    }
}

/// The hint for a syntax error.
pub fn advice(text: &str, error: &toml::de::Error) -> String {
    let (before, after) = (error.span())
        .and_then(|span| text.split_at_checked(span.start))
        .unwrap_or_default();
    let start = before.rsplit('\n').next().unwrap_or_default();
    let end = after.split('\n').next().unwrap_or_default();
    let word = end.split_whitespace().next().unwrap_or_default();
    let is_switch = ["true", "false", "yes", "no", "on", "off"]
        .iter()
        .any(|switch| switch.eq_ignore_ascii_case(word));
    super::pasted(&format!("{start}{end}")).unwrap_or_else(|| {
        if error.message().contains("duplicate") {
            "each key and each [table] may appear only once"
        } else if start.contains('\\') {
            "write text that has backslashes in 'single quotes'"
        } else if is_switch {
            "write true or false, in lower case"
        } else {
            "write key = value, with text in \"quotes\", lists in [brackets] and comments after #"
        }
        .into()
    })
}
