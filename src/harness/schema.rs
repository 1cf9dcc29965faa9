//! Checks arguments against a tool's JSON schema, and words the mistake so that a model can mend
//! it.
//!
//! It knows the keywords that schemas derived from Rust types use. Deserializing checks the rest.

use serde_json::{Map, Value};

pub fn check(schema: &Value, value: &Value) -> Result<(), String> {
    check_at("", schema, value)
}

fn check_at(path: &str, schema: &Value, value: &Value) -> Result<(), String> {
    let demand = |wanted: String| {
        let name = if path.is_empty() {
            "the arguments"
        } else {
            path
        };
        let found = crate::text::clip(&value.to_string(), 80);
        Err(format!("{name} must be {wanted}, not {found}"))
    };
    let types: Vec<_> = match &schema["type"] {
        Value::Array(types) => types.iter().filter_map(Value::as_str).collect(),
        one => one.as_str().into_iter().collect(),
    };
    if !types.is_empty() && !types.iter().any(|name| has_type(value, name)) {
        return demand(format!("of type {}", types.join(" or ")));
    }
    let is_left_out = value.is_null() && types.contains(&"null");
    if let Some(choices) = schema["enum"].as_array()
        && !(is_left_out || choices.contains(value))
    {
        let choices: Vec<_> = choices.iter().map(Value::to_string).collect();
        return demand(format!("one of {}", choices.join(", ")));
    }
    if let Some(only) = schema.get("const").filter(|only| *only != value) {
        return demand(only.to_string());
    }
    if let Some(forms) = schema["anyOf"].as_array().or(schema["oneOf"].as_array()) {
        let results = forms.iter().map(|form| check_at(path, form, value));
        let mistakes: Vec<_> = results.filter_map(Result::err).collect();
        if mistakes.len() == forms.len() {
            return Err(mistakes.join("; or "));
        }
    }
    let count = |length: usize| u32::try_from(length).map_or(f64::MAX, f64::from);
    let (size, [least, most], unit) = match value {
        Value::Number(number) => (number.as_f64(), ["minimum", "maximum"], ""),
        Value::String(text) => (
            Some(count(text.chars().count())),
            ["minLength", "maxLength"],
            " characters long",
        ),
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                check_at(&format!("{path}[{index}]"), &schema["items"], item)?;
            }
            let size = Some(count(items.len()));
            (size, ["minItems", "maxItems"], " items long")
        }
        Value::Object(fields) => return check_fields(path, schema, fields),
        Value::Null | Value::Bool(_) => return Ok(()),
    };
    match (size, schema[least].as_f64(), schema[most].as_f64()) {
        (Some(size), Some(least), _) if size < least => demand(format!("at least {least}{unit}")),
        (Some(size), _, Some(most)) if size > most => demand(format!("at most {most}{unit}")),
        _ => Ok(()),
    }
}

fn check_fields(path: &str, schema: &Value, fields: &Map<String, Value>) -> Result<(), String> {
    let below = |name: &str| format!("{path}{}{name}", if path.is_empty() { "" } else { "." });
    for (name, value) in fields {
        let known = schema["properties"].get(name);
        let inner = known.unwrap_or(&schema["additionalProperties"]);
        if inner == false {
            let known = schema["properties"].as_object().into_iter().flatten();
            let known: Vec<_> = known.map(|(name, _)| name.as_str()).collect();
            return Err(match known[..] {
                [] => format!("{} is not a parameter; there are none", below(name)),
                _ => format!("{} is not among {}", below(name), known.join(", ")),
            });
        }
        check_at(&below(name), inner, value)?;
    }
    let required = schema["required"].as_array().into_iter().flatten();
    match (required.filter_map(Value::as_str)).find(|name| !fields.contains_key(*name)) {
        Some(name) => Err(format!("{} is missing", below(name))),
        None => Ok(()),
    }
}

fn has_type(value: &Value, name: &str) -> bool {
    match name {
        "object" => value.is_object(),
        "array" => value.is_array(),
        "string" => value.is_string(),
        "integer" => value.is_i64() || value.is_u64(),
        "number" => value.is_number(),
        "boolean" => value.is_boolean(),
        _ => value.is_null(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::harness::tool::{Action, Effect, Output, Tool};

    #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
    struct Arguments {
        skill: String,
        event: Option<u32>,
        #[serde(default)]
        edits: Vec<Edit>,
    }

    #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
    struct Edit {
        field: String,
    }

    #[test]
    fn each_mistake_in_the_arguments_is_named() {
        let echo = |it: Arguments| Ok(Action::done(Output::new("", it)));
        let tool = Tool::new("echo", "", Effect::Read, echo).choices("skill", &["jets"]);
        assert!(
            tool.prepare(json!({"skill": "jets", "event": null}))
                .is_ok()
        );
        for (arguments, reason) in [
            (json!([]), "the arguments must be of type object, not []"),
            (json!({}), "skill is missing"),
            (
                json!({"skill": "x"}),
                r#"skill must be one of "jets", not "x""#,
            ),
            (json!({"argv": 1}), "argv is not among edits, event, skill"),
            (json!({"event": -1}), "event must be at least 0, not -1"),
            (
                json!({"event": "1"}),
                r#"event must be of type integer or null, not "1""#,
            ),
            (json!({"edits": [{}]}), "edits[0].field is missing"),
        ] {
            let failure = tool.prepare(arguments).err().unwrap();
            assert_eq!(failure.message, format!("invalid arguments: {reason}"));
        }
    }
}
