//! Reads YAML as Python does, and writes YAML that versions 1.1 and 1.2 read alike.

pub mod edit;
mod tree;

use std::fmt::Write;
use std::path::Path;

use serde::de::IntoDeserializer;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::error::Result;
use crate::files::written;
use crate::files::written::yaml::LARGEST;
pub use crate::files::written::yaml::parse;

/// A text file that a user wrote, as it is.
pub fn read(path: &Path) -> Result<String> {
    Ok(written::read(path, LARGEST)?)
}

/// Reads an enum whose names are in lower case from a name in any case.
pub fn any_case<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    from: D,
) -> std::result::Result<T, D::Error> {
    let name = String::deserialize(from)?;
    T::deserialize(name.trim().to_lowercase().into_deserializer())
}

/// The number that a quoted one stands for, or else the value as it is.
pub fn unquoted(written: &Value) -> Value {
    let number = written.as_str().and_then(|text| text.trim().parse().ok());
    number.map_or_else(|| written.clone(), Value::Number)
}

/// Any value, as Python's reader sees it: `no` is false, but `n` and `y` are letters.
pub fn value(text: &str) -> std::result::Result<Value, String> {
    Ok(tree::value(&parse(text)?, text))
}

/// A document whose top is a mapping. `None` if it is empty.
pub fn mapping(text: &str) -> std::result::Result<Option<Map<String, Value>>, String> {
    match value(text)? {
        Value::Object(mapping) => Ok(Some(mapping)),
        Value::Null => Ok(None),
        _ => Err("it does not consist of `key: value` lines".into()),
    }
}

/// Writes a mapping, with one line for each key.
pub fn document<'a>(entries: impl IntoIterator<Item = (&'a String, &'a Value)>) -> String {
    entries
        .into_iter()
        .fold(String::new(), |mut text, (name, value)| {
            let _ = writeln!(text, "{}: {}", key(name), inline(value));
            text
        })
}

/// Writes a value on one line.
pub fn inline(value: &Value) -> String {
    match value {
        Value::Array(items) => format!(
            "[{}]",
            items.iter().map(inline).collect::<Vec<_>>().join(", ")
        ),
        Value::Object(items) => format!("{{{}}}", document(items).trim_end().replace('\n', ", ")),
        // YAML 1.1 takes an exponent for a number only after a point, and with a sign.
        Value::Number(number) => match number.to_string().split_once('e') {
            Some((digits, power)) => {
                let point = if digits.contains('.') { "" } else { ".0" };
                let sign = if power.starts_with(['-', '+']) {
                    ""
                } else {
                    "+"
                };
                format!("{digits}{point}e{sign}{power}")
            }
            None => number.to_string(),
        },
        _ => value.to_string(),
    }
}

/// Writes a key, quoted if need be. Digits stay bare, since they were read as a number.
fn key(name: &str) -> String {
    const WORDS: [&str; 7] = ["null", "true", "false", "yes", "no", "on", "off"];
    let is_bare = !name.is_empty()
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !WORDS.contains(&name.to_ascii_lowercase().as_str());
    if is_bare {
        name.to_owned()
    } else {
        Value::from(name).to_string()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_is_written_reads_back() {
        let config =
            json!({"a b": ["it's \"x\"\n", "no", 1e-7, 1e30, 5.0], "on": {"1": null, "k": {}}});
        let text = document(config.as_object().unwrap());
        assert!(text.contains("1.0e-7, 1.0e+30, 5.0]"), "{text}");
        assert_eq!(value(&text).unwrap(), config);
    }

    #[test]
    fn an_axis_is_not_a_boolean() {
        let read = value("é: [x, &up Y, n]\nnoise: no\nup: *up").unwrap();
        assert_eq!(
            read,
            json!({"é": ["x", "Y", "n"], "noise": false, "up": "Y"})
        );
    }
}
