//! Names one value in a package's configuration, and gets, sets or removes it.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

const DEEPEST: usize = 16;

/// A path into the configuration, such as `noise.sigma` or `sizes[0]`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(into = "String", try_from = "String")]
pub struct Field {
    text: String,
    /// Keys and indexes alike, so that `a.0` and `a[0]` are one field.
    steps: Vec<String>,
}

impl Field {
    pub(super) fn steps(&self) -> &[String] {
        &self.steps
    }

    /// Whether `other` is this field, or lies inside it.
    pub fn covers(&self, other: &Self) -> bool {
        other.steps.starts_with(&self.steps)
    }

    pub fn get<'a>(&self, config: &'a Value) -> Option<&'a Value> {
        self.steps
            .iter()
            .try_fold(config, |value, step| match value {
                Value::Array(items) => items.get(step.parse::<usize>().ok()?),
                _ => value.get(step),
            })
    }

    /// Sets the field. Missing mappings on the way are added, but a list never grows.
    pub fn set(&self, config: &mut Value, new: Value) -> Result<(), String> {
        let mut value = config;
        for step in &self.steps {
            let index = step.parse::<usize>().ok();
            if value.is_null() && index.is_none() {
                *value = Value::Object(Map::new());
            }
            value = match value {
                Value::Object(entries) => entries.entry(step).or_insert(Value::Null),
                Value::Array(items) => (index.and_then(|index| items.get_mut(index)))
                    .ok_or_else(|| format!("the list has no element {step}"))?,
                Value::Null => return Err("the configuration has no such list".into()),
                other => return Err(format!("{other} has no part `{step}`")),
            };
        }
        *value = new;
        Ok(())
    }

    /// Removes the field, so that two configurations that differ only in it become equal.
    pub(super) fn erase(&self, config: &mut Value) {
        erase(config, &self.steps);
    }
}

fn erase(value: &mut Value, steps: &[String]) {
    let Some((step, rest)) = steps.split_first() else {
        *value = Value::Null;
        return;
    };
    match value {
        Value::Array(items) => {
            let index = step.parse::<usize>().ok();
            if let Some(item) = index.and_then(|index| items.get_mut(index)) {
                erase(item, rest);
            }
        }
        Value::Object(entries) => {
            if let Some(inner) = entries.get_mut(step) {
                erase(inner, rest);
                if rest.is_empty() || inner.as_object().is_some_and(Map::is_empty) {
                    entries.remove(step);
                }
            }
        }
        _ => {}
    }
}

pub(super) fn listed(fields: &[Field]) -> String {
    let names: Vec<_> = fields.iter().map(|field| field.text.as_str()).collect();
    if names.is_empty() {
        "none".into()
    } else {
        names.join(", ")
    }
}

impl FromStr for Field {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let malformed = || format!("{text:?} is not a field, such as `noise.sigma` or `sizes[0]`");
        let mut steps = Vec::new();
        for part in text.split('.') {
            let mut pieces = part.split('[');
            let is_key = |key: &&str| {
                !key.is_empty() && !key.contains(|c: char| c == ']' || c.is_whitespace())
            };
            let key = pieces.next().filter(is_key).ok_or_else(malformed)?;
            steps.push(key.to_owned());
            for piece in pieces {
                let index = piece
                    .strip_suffix(']')
                    .and_then(|index| index.parse::<usize>().ok());
                steps.push(index.ok_or_else(malformed)?.to_string());
            }
        }
        if steps.len() > DEEPEST {
            return Err(malformed());
        }
        Ok(Self {
            text: text.to_owned(),
            steps,
        })
    }
}

impl TryFrom<String> for Field {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Field> for String {
    fn from(field: Field) -> Self {
        field.text
    }
}

impl PartialEq for Field {
    fn eq(&self, other: &Self) -> bool {
        self.steps == other.steps
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn field(text: &str) -> Field {
        text.parse().unwrap()
    }

    #[test]
    fn a_field_covers_what_is_inside_it_and_nothing_else() {
        assert!(field("batch").covers(&field("batch[1]")));
        assert!(field("batch[1]").covers(&field("batch.1")));
        assert!(!field("batch[1]").covers(&field("batch")));
        assert!(!field("batch").covers(&field("batch_noise")));
    }

    #[test]
    fn malformed_fields_are_refused() {
        for text in ["", "a.", "[0]", "a[", "a[-1]", "a[0]b", "a b", "a]"] {
            assert!(text.parse::<Field>().is_err(), "{text}");
        }
    }

    #[test]
    fn setting_adds_mappings_but_no_elements() {
        let mut config = json!({"sizes": [1]});
        field("a.b").set(&mut config, json!(2)).unwrap();
        assert_eq!(config, json!({"sizes": [1], "a": {"b": 2}}));
        field("a.b").erase(&mut config);
        assert_eq!(config, json!({"sizes": [1]}));
        for text in ["sizes[1]", "other[0]", "sizes[0].x"] {
            assert!(
                field(text).set(&mut config.clone(), json!(2)).is_err(),
                "{text}"
            );
        }
    }
}
