//! The file as written: valid TOML, with known keys only.

use toml::de::{DeTable, DeValue};

use super::keys::{self, KEYS, TABLES};
use super::value::Value;
use super::{Checked, Mistake, Source};
use crate::files::written;

pub struct Document<'a> {
    pub source: &'a Source,
    root: DeTable<'a>,
}

impl<'a> Document<'a> {
    pub fn parse(source: &'a Source) -> Checked<Self> {
        let root = DeTable::parse(&source.text).map_err(|error| bad_syntax(source, &error))?;
        let document = Self {
            source,
            root: root.into_inner(),
        };
        match document
            .strangers()
            .into_iter()
            .min_by_key(|stranger| stranger.0)
        {
            Some((at, table, name, data)) => Err(unknown(source, at, table, name, data)),
            None => Ok(document),
        }
    }

    /// Whatever is not a known key of a known table, with its offset and its table.
    fn strangers(&self) -> Vec<(usize, &str, &str, &DeValue<'a>)> {
        let mut found = Vec::new();
        for (table, data) in &self.root {
            let (at, table, data) = (table.span().start, &**table.get_ref(), data.get_ref());
            let Some(entries) = data.as_table().filter(|_| TABLES.contains(&table)) else {
                found.push((at, "", table, data));
                continue;
            };
            for (name, data) in entries {
                let (at, name) = (name.span().start, &**name.get_ref());
                if !KEYS.iter().any(|key| keys::split(key) == (table, name)) {
                    found.push((at, table, name, data.get_ref()));
                }
            }
        }
        found
    }

    /// A key's value. Blank text counts as no value.
    pub fn get(&self, key: &'static str) -> Option<Value<'_>> {
        self.written(key).filter(|value| !value.is_blank())
    }

    /// Converts a key's value, if it has one.
    pub fn read<'d, T>(
        &'d self,
        key: &'static str,
        convert: impl FnOnce(Value<'d>) -> Checked<T>,
    ) -> Checked<Option<T>> {
        self.get(key).map(convert).transpose()
    }

    /// Converts each item of a list. With no value, the list is empty.
    pub fn list<'d, T>(
        &'d self,
        key: &'static str,
        convert: impl FnMut(Value<'d>) -> Checked<T>,
    ) -> Checked<Vec<T>> {
        self.get(key)
            .into_iter()
            .flat_map(Value::items)
            .map(convert)
            .collect()
    }

    /// Every switch is off unless the file turns it on.
    pub fn flag(&self, key: &'static str) -> Checked<bool> {
        Ok(self.read(key, Value::flag)?.unwrap_or(false))
    }

    pub fn require(&self, key: &'static str, example: &str) -> Checked<Value<'_>> {
        let (table, name) = keys::split(key);
        let hint = format!("under [{table}], write a line such as {name} = {example:?}");
        match self.written(key) {
            Some(value) if value.is_blank() => Err(value.mistake("is blank", hint)),
            Some(value) => Ok(value),
            None => {
                let at = self.root.get(table).map(|table| table.span().start);
                Err(self.source.mistake(at, format!("{key} is missing"), hint))
            }
        }
    }

    fn written(&self, key: &'static str) -> Option<Value<'_>> {
        debug_assert!(KEYS.contains(&key), "{key}");
        let (table, name) = keys::split(key);
        let data = self.root.get(table)?.get_ref().get(name)?;
        Some(Value::new(self.source, key, data))
    }
}

fn unknown(source: &Source, at: usize, table: &str, name: &str, data: &DeValue) -> Mistake {
    let short: String = name.chars().take(64).collect();
    let (message, hint) = match table {
        "" if TABLES.contains(&name) => (
            format!("{name} must be a table"),
            format!("write [{name}] once, on a line of its own, with its keys below it"),
        ),
        "" if data.is_table() => (format!("unknown table [{short}]"), keys::table_advice(name)),
        "" => (
            format!("unknown key {short} outside any table"),
            keys::advice("", name),
        ),
        _ => (
            format!("unknown key {short} in [{table}]"),
            keys::advice(table, name),
        ),
    };
    source.mistake(Some(at), message, hint)
}

fn bad_syntax(source: &Source, error: &toml::de::Error) -> Mistake {
    source.mistake(
        error.span().map(|span| span.start),
        format!("the file is not valid TOML: {}", error.message()),
        written::toml::advice(&source.text, error),
    )
}
