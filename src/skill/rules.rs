//! `retry_rules.yaml`: what to change in a configuration after each class of error.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Field, amount, yaml};

/// Error class → rules.
pub type Rules = BTreeMap<String, Vec<Rule>>;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    #[serde(deserialize_with = "yaml::any_case")]
    pub op: Op,
    pub field: Field,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub factor: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Op {
    Scale,
    Set,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub field: Field,
    /// Null if the field was not set.
    pub from: Value,
    pub to: Value,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let from = if self.from.is_null() {
            "unset".into()
        } else {
            yaml::inline(&self.from)
        };
        write!(f, "{}: {from} → {}", self.field, yaml::inline(&self.to))
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.value {
            Some(value) => write!(f, "set {} to {}", self.field, yaml::inline(value))?,
            None => write!(f, "scale {} by {}", self.field, self.factor.unwrap_or(1.0))?,
        }
        self.min
            .iter()
            .try_for_each(|min| write!(f, ", at least {min}"))?;
        self.max
            .iter()
            .try_for_each(|max| write!(f, ", at most {max}"))
    }
}

impl Rule {
    pub fn set(field: Field, value: Value) -> Self {
        Self {
            op: Op::Set,
            field,
            factor: None,
            value: Some(value),
            min: None,
            max: None,
        }
    }

    pub(super) fn check(&self) -> Result<(), &'static str> {
        match (self.op, self.factor, &self.value, self.min.zip(self.max)) {
            (.., Some((min, max))) if min > max => Err("its min is above its max"),
            (Op::Scale, Some(factor), None, _) if factor > 0.0 && factor.is_finite() => Ok(()),
            (Op::Scale, ..) => Err("`scale` takes a positive `factor`, and no `value`"),
            (Op::Set, None, Some(_), _) => Ok(()),
            (Op::Set, ..) => Err("`set` takes a `value`, and no `factor`"),
        }
    }

    /// Changes the configuration, unless it has the resulting value already.
    pub(super) fn apply(&self, config: &mut Value) -> Result<Option<Change>, String> {
        self.check()?;
        let from = self.field.get(config).cloned().unwrap_or_default();
        let to = match &self.value {
            Some(value) if self.min.is_some() || self.max.is_some() => self.scaled(value)?,
            Some(value) if from.is_number() => yaml::unquoted(value),
            Some(value) => value.clone(),
            None => self.scaled(&from)?,
        };
        if to == from {
            return Ok(None);
        }
        self.field.set(config, to.clone())?;
        Ok(Some(Change {
            field: self.field.clone(),
            from,
            to,
        }))
    }

    fn scaled(&self, value: &Value) -> Result<Value, String> {
        let value = &yaml::unquoted(value);
        let Some(number) = value.as_f64() else {
            return match value {
                Value::Array(items) => items.iter().map(|item| self.scaled(item)).collect(),
                Value::Null => Err("the configuration does not set it".into()),
                other => Err(format!("{other} is not a number")),
            };
        };
        let number = number * self.factor.unwrap_or(1.0);
        let (min, max) = (self.min.unwrap_or(f64::MIN), self.max.unwrap_or(f64::MAX));
        if value.is_f64() {
            return Ok(number.max(min).min(max).into());
        }
        // 100 × 0.29 falls just short of 29, and a count that was positive has to stay so.
        let least = if number > 0.0 { 1.0 } else { f64::MIN };
        let whole = (number + 1e-9).floor().max(least);
        Ok(amount::whole(whole.max(min.ceil()).min(max.floor())).into())
    }
}

/// Applies a class's rules in order, or says why none of them changes anything.
pub(super) fn apply_all(
    rules: &Rules,
    class: &str,
    config: &mut Value,
) -> Result<Vec<Change>, String> {
    let mut changes = Vec::new();
    let mut obstacle = format!("the skill has no retry rule for `{class}`");
    for rule in rules.get(class).into_iter().flatten() {
        match rule.apply(config) {
            Ok(Some(change)) => changes.push(change),
            Ok(None) => obstacle = format!("`{}` is at its limit", rule.field),
            Err(reason) => obstacle = format!("cannot change `{}`: {reason}", rule.field),
        }
    }
    if changes.is_empty() {
        Err(obstacle)
    } else {
        Ok(changes)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn applied(rule: &str, value: &Value) -> Result<Value, String> {
        let mut config = json!({"a": value});
        yaml::parse::<Rule>(rule)?.apply(&mut config)?;
        Ok(config["a"].take())
    }

    #[test]
    fn scaling_keeps_types_and_bounds() {
        for (rest, from, to) in [
            ("a, factor: 0.5", json!(25), json!(12)),
            ("a, factor: 0.5", json!("25"), json!(12)),
            ("a, factor: 0.29", json!(100), json!(29)),
            ("a, factor: 0.5", json!(1), json!(1)),
            ("a, factor: 0.5", json!(25.0), json!(12.5)),
            ("a, factor: 0.5, min: 20", json!([100, 30]), json!([50, 20])),
            (
                "'a[1]', factor: 3, max: 80.5",
                json!([100, 30]),
                json!([100, 80]),
            ),
        ] {
            assert_eq!(
                applied(&format!("{{op: scale, field: {rest}}}"), &from),
                Ok(to)
            );
        }
        assert_eq!(
            applied("{op: set, field: a, value: 9, max: 4}", &json!(1)),
            Ok(json!(4))
        );
        let quoted = "{op: SET, field: a, value: '9'}";
        assert_eq!(applied(quoted, &json!(1)), Ok(json!(9)));
        assert_eq!(applied(quoted, &json!("x")), Ok(json!("9")));
    }

    #[test]
    fn a_rule_that_makes_no_sense_is_refused() {
        for rule in [
            "{op: scale, field: a}",
            "{op: scale, field: a, factor: -1}",
            "{op: scale, field: b, factor: 2}",
            "{op: set, field: a, factor: 2}",
            "{op: set, field: a, value: 2, min: 3, max: 1}",
        ] {
            assert!(applied(rule, &json!(8)).is_err(), "{rule}");
        }
    }
}
