//! Takes the secrets out of an agent's requests, and puts them back into the model's answers.
//!
//! The model sees only marks and the agent never sees one, so a file that is read and written back
//! stays as it was.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::text::{self, Veil};

/// The fields that the API itself reads, or that hold nothing of the user's.
const OF_THE_API: [&str; 10] = [
    "call_id",
    "encrypted_content",
    "id",
    "model",
    "name",
    "previous_response_id",
    "role",
    "tool_call_id",
    "tools",
    "type",
];
/// The key of a tool call's arguments, which are JSON inside a string.
const ARGUMENTS: &str = "arguments";

/// Hides the secrets in every text of a request, and says whether there was one.
pub(super) fn hide(value: &mut Value, veil: &mut Veil) -> bool {
    hide_except(value, veil, &OF_THE_API)
}

fn hide_except(value: &mut Value, veil: &mut Veil, kept: &[&str]) -> bool {
    let mut found = false;
    match value {
        Value::String(text) => {
            let hidden = veil.hide(text);
            found = std::mem::replace(text, hidden) != *text;
        }
        Value::Array(items) => {
            for item in items {
                found |= hide_except(item, veil, kept);
            }
        }
        Value::Object(fields) => {
            for (name, field) in fields.iter_mut().filter(|it| !kept.contains(&&**it.0)) {
                let inner = field.as_str().filter(|_| name == ARGUMENTS);
                match inner.and_then(|text| serde_json::from_str(text).ok()) {
                    Some(mut arguments) => {
                        if hide_except(&mut arguments, veil, &[]) {
                            (*field, found) = (arguments.to_string().into(), true);
                        }
                    }
                    None => found |= hide_except(field, veil, kept),
                }
            }
        }
        _ => {}
    }
    found
}

/// An answer that is one JSON document, with its secrets back.
pub(super) fn restore(answer: &[u8], veil: &Veil) -> Vec<u8> {
    let Ok(mut value) = serde_json::from_slice::<Value>(answer) else {
        return answer.to_vec();
    };
    restore_in(&mut value, veil, false);
    value.to_string().into_bytes()
}

/// A whole stream of events, with its secrets back.
pub(super) fn restore_stream(stream: &[u8], veil: &Veil) -> Vec<u8> {
    let lines: Vec<_> = stream.split_inclusive(|byte| *byte == b'\n').collect();
    let event = |line: &&[u8]| serde_json::from_slice(line.strip_prefix(b"data:")?).ok();
    let mut events: Vec<Option<Value>> = lines.iter().map(event).collect();

    // A mark arrives a few letters at a time, so a text that has one moves into its first piece.
    let mut texts = BTreeMap::<_, Vec<_>>::new();
    for (name, piece) in events.iter_mut().flatten().flat_map(pieces) {
        texts.entry(name).or_default().push(piece);
    }
    for mut pieces in texts.into_values() {
        let whole: String = pieces.iter().map(|piece| piece.as_str()).collect();
        if Veil::marks(&whole).next().is_some() {
            for piece in &mut pieces {
                piece.clear();
            }
            *pieces[0] = whole;
        }
    }

    let mut restored = Vec::new();
    for (line, event) in lines.into_iter().zip(events) {
        match event {
            Some(mut event) => {
                restore_in(&mut event, veil, false);
                restored.extend(format!("data: {event}\n").as_bytes());
            }
            None => restored.extend(line),
        }
    }
    restored
}

/// The pieces of text in an event of either wire API, each with the name of the text that it adds
/// to.
fn pieces(event: &mut Value) -> Vec<(String, &mut String)> {
    let keys = [
        "type",
        "item_id",
        "output_index",
        "content_index",
        "summary_index",
    ];
    let name = keys.map(|it| event[it].to_string());
    let mut found = Vec::new();
    for (field, value) in event.as_object_mut().into_iter().flatten() {
        match (field.as_str(), value) {
            ("delta", Value::String(piece)) => found.push((name.join(" "), piece)),
            ("choices", choices) => pieces_below(choices, "", &mut found),
            _ => {}
        }
    }
    found
}

fn pieces_below<'a>(value: &'a mut Value, name: &str, found: &mut Vec<(String, &'a mut String)>) {
    match value {
        Value::String(piece) => found.push((name.to_owned(), piece)),
        Value::Array(items) => {
            for item in items {
                let name = format!("{name}/{}", item["index"]);
                pieces_below(item, &name, found);
            }
        }
        Value::Object(fields) => {
            for (field, value) in fields {
                pieces_below(value, &format!("{name}/{field}"), found);
            }
        }
        _ => {}
    }
}

/// Puts the secrets back into every text. `is_json` says that a string here is itself JSON, in
/// which a secret has to be escaped.
fn restore_in(value: &mut Value, veil: &Veil, is_json: bool) {
    let streams_arguments = value["type"] == "response.function_call_arguments.delta";
    match value {
        Value::String(text) => {
            *text = veil.restore(text, |secret| {
                // It will come back in the next request, perhaps without what gave it away.
                text::keep_secret(secret);
                let quoted = Value::from(secret).to_string();
                let escaped = &quoted[1..quoted.len() - 1];
                if is_json { escaped } else { secret }.to_owned()
            });
        }
        Value::Array(items) => items.iter_mut().for_each(|it| restore_in(it, veil, false)),
        Value::Object(fields) => {
            for (name, field) in fields {
                restore_in(field, veil, name == ARGUMENTS || streams_arguments);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const FILE: &str = "SITE_PASSWORD='in\\a \"broker\" test'\nsha256=abcd\n";

    /// The arguments of a call that writes the file back, as the model that read it would give
    /// them.
    fn hidden_arguments(veil: &mut Veil) -> String {
        let arguments = json!({"name": FILE}).to_string();
        let mut request = json!({"input": [{"output": FILE}, {"arguments": arguments}]});
        assert!(hide(&mut request, veil));
        assert!(!request.to_string().contains("broker"), "{request}");
        request["input"][1]["arguments"].as_str().unwrap().into()
    }

    #[test]
    fn a_mark_that_arrives_letter_by_letter_is_restored_on_both_wire_apis() {
        let veil = &mut Veil::default();
        let arguments = hidden_arguments(veil);
        let call = json!({"index": 0, "function": {"arguments": ""}});
        for (event, place) in [
            (
                json!({"choices": [{"index": 0, "delta": {"tool_calls": [call]}}]}),
                "/choices/0/delta/tool_calls/0/function/arguments",
            ),
            (
                json!({"type": "response.function_call_arguments.delta", "delta": ""}),
                "/delta",
            ),
        ] {
            let mut stream = String::new();
            for letter in arguments.chars() {
                let mut event = event.clone();
                *event.pointer_mut(place).unwrap() = letter.to_string().into();
                stream.extend([format!("data: {event}\n\n")]);
            }
            stream += "data: [DONE]\n\n";
            let restored = String::from_utf8(restore_stream(stream.as_bytes(), veil)).unwrap();
            let events = restored.strip_suffix("\n\ndata: [DONE]\n\n").unwrap();
            let pieces = events.split("\n\n").map(|line| {
                let event: Value = serde_json::from_str(&line["data:".len()..]).unwrap();
                event.pointer(place).unwrap().as_str().unwrap().to_owned()
            });
            let arguments: Value = serde_json::from_str(&pieces.collect::<String>()).unwrap();
            assert_eq!(arguments["name"], FILE);
        }
    }

    #[test]
    fn an_answer_in_one_piece_is_restored() {
        let veil = &mut Veil::default();
        let answer = json!({"output": [{"arguments": hidden_arguments(veil)}]}).to_string();
        let answer: Value = serde_json::from_slice(&restore(answer.as_bytes(), veil)).unwrap();
        let expected = json!({"name": FILE}).to_string();
        assert_eq!(answer["output"][0]["arguments"], expected);
    }
}
