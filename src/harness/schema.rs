//! A tool's JSON schema: puts it in a form that every server takes, checks arguments against it,
//! and words their mistake so that a model can mend it.
//!
//! It knows the keywords that schemas derived from Rust types use. Deserializing checks the rest.

use serde_json::{Map, Value, json};

/// The keywords by which a schema says what it allows.
const CONSTRAINTS: [&str; 5] = ["type", "enum", "const", "anyOf", "oneOf"];

/// Lists the types wherever a schema allows any value. llama.cpp refuses a bare `true`, and OpenAI
/// an array without `items`.
pub fn spell_out(schema: &mut Value) {
    if *schema == true {
        *schema = json!({});
    }
    let Value::Object(keywords) = schema else {
        return;
    };
    if !CONSTRAINTS.iter().any(|it| keywords.contains_key(*it)) {
        let any = json!(["string", "number", "boolean", "array", "object", "null"]);
        let no_array = json!({"type": ["string", "number", "boolean", "object", "null"]});
        keywords.insert("items".into(), json!({"type": any, "items": no_array}));
        keywords.insert("type".into(), any);
    }
    for (keyword, inner) in keywords {
        match (keyword.as_str(), inner) {
            ("properties", Value::Object(fields)) => fields.values_mut().for_each(spell_out),
            ("anyOf" | "oneOf", Value::Array(forms)) => forms.iter_mut().for_each(spell_out),
            ("items", item) => spell_out(item),
            _ => {}
        }
    }
}

/// The schema without its limits on length, which are checked here all the same. llama.cpp makes a
/// grammar that spells out each repetition, and cannot load one that has thousands.
pub fn without_long_limits(mut schema: Value) -> Value {
    if let Value::Object(fields) = &mut schema {
        fields.retain(|key, it| !(it.is_number() && ["maxLength", "maxItems"].contains(&&**key)));
    }
    match schema {
        Value::Object(fields) => {
            let fields = fields.into_iter();
            fields
                .map(|(key, it)| (key, without_long_limits(it)))
                .collect()
        }
        Value::Array(items) => items.into_iter().map(without_long_limits).collect(),
        other => other,
    }
}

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
        value: Option<serde_json::Value>,
    }

    #[test]
    fn a_parameter_of_any_type_lists_the_types_and_takes_each() {
        let echo = |it: Arguments| Ok(Action::done(Output::new("", it)));
        let tool = Tool::new("echo", "", Effect::Read, echo);
        let edit = &tool.spec.parameters["properties"]["edits"]["items"];
        assert_eq!(edit["properties"]["value"]["type"][1], "number");
        let values = json!([1, 0.5, "a", true, null, [[1], "a"], {"a": [[[1]]]}]);
        for value in values.as_array().unwrap() {
            let arguments = json!({"skill": "", "edits": [{"field": "", "value": value}]});
            assert!(tool.prepare(arguments).is_ok(), "{value}");
        }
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
