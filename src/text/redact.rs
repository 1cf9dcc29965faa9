//! Hides secrets before text is shown, stored or sent to a model.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem;
use regex::Regex;
use serde_json::Value;

use super::{built_in, known_secrets};

/// What stands in place of a secret.
pub const HIDDEN: &str = "[redacted]";
/// How `HIDDEN` starts, and the marks of a [`Veil`](super::Veil) too.
const ANY_MARK: &str = "[redacted";

static SHAPES: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    super::entries(include_str!("secrets.txt"))
        // A Unicode word boundary would drop the search to a slow engine at gcc's first quote.
        .map(|line| built_in(&line.replace(r"\b", r"(?-u:\b)")))
        .collect()
});

/// Every shape at once, which takes one pass over a text in place of one for each.
static ANY_SHAPE: LazyLock<Regex> = LazyLock::new(|| {
    let shapes = SHAPES.iter().map(|shape| format!("(?:{shape})"));
    built_in(&shapes.collect::<Vec<_>>().join("|"))
});

/// Whether a part of the text is shaped like a secret. For gigabytes, most of which have none.
pub(super) fn has_a_shape(text: &str) -> bool {
    ANY_SHAPE.is_match(text)
}

/// Hides tokens, keys and passwords: by their shape, and by value where this process knows them.
///
/// Apply [`plain`](super::plain) first: a colour code inside a token would hide its shape.
pub fn redact(text: &str) -> String {
    replace(text, |_| HIDDEN.to_owned())
}

/// [`redact`], but a secret leaves its line breaks behind, so that lines keep their numbers.
pub fn redact_lines(text: &str) -> String {
    replace(text, |secret| {
        HIDDEN.to_owned() + &"\n".repeat(secret.matches('\n').count())
    })
}

/// [`redact`] for each text in a document, and for the whole of one whose field names a secret.
pub fn redact_json(value: &mut Value) {
    match value {
        Value::String(text) => *text = redact(text),
        Value::Array(items) => items.iter_mut().for_each(redact_json),
        Value::Object(fields) => {
            for (name, field) in fields {
                let is_given = |text: &str| !text.is_empty() && !text.starts_with(ANY_MARK);
                if field.as_str().is_some_and(is_given) && is_secret_field(name) {
                    *field = HIDDEN.into();
                }
                redact_json(field);
            }
        }
        _ => {}
    }
}

fn is_secret_field(name: &str) -> bool {
    redact(&format!(r#""{name}": "value""#)).ends_with(&format!(r#""{HIDDEN}""#))
}

/// The text with what `stand_in` gives in place of each secret.
pub fn replace(text: &str, mut stand_in: impl FnMut(&str) -> String) -> String {
    let (mut replaced, mut done) = (String::new(), 0);
    let places = places(text, &known_secrets::all());
    for place in places {
        replaced += &text[done..place.start];
        done = place.end;
        replaced += &stand_in(&text[place]);
    }
    replaced + &text[done..]
}

/// Where the secrets are, in order. Those that overlap count as one.
fn places(text: &str, known: &BTreeSet<String>) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    for value in known {
        found.extend(memmem::find_iter(text.as_bytes(), value).map(|at| at..at + value.len()));
    }
    for shape in SHAPES.iter().filter(|shape| shape.is_match(text)) {
        for groups in shape.captures_iter(text) {
            let secret = groups.iter().skip(1).flatten().next();
            let secret = secret.unwrap_or(groups.get_match());
            // In JSON, a backslash at the end belongs to the quote that follows.
            let words = secret.as_str().trim_end_matches('\\');
            if !words.is_empty() && !words.starts_with(ANY_MARK) {
                found.push(secret.start()..secret.start() + words.len());
            }
        }
    }
    found.sort_by_key(|place| place.start);
    found.dedup_by(|next, place| {
        let overlaps = next.start < place.end;
        if overlaps {
            place.end = place.end.max(next.end);
        }
        overlaps
    });
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    const MADE_UP: &str = "Zq7made0up1value2for3tests4only5Zq7x";

    #[test]
    fn each_kind_of_secret_is_hidden_and_its_surroundings_stay() {
        for template in [
            "git clone https://me:§@example.org/a.git",
            "fetching https://§@example.org/a.git",
            "https://example.org/a.tgz?v=1&X-Amz-Signature=§&b=2",
            "curl -H 'Authorization: Bearer §' example.org",
            "> authorization: Basic §",
            "PRIVATE-TOKEN: §",
            "export GITHUB_TOKEN=§ make",
            "AWS_SECRET_ACCESS_KEY='§'",
            "aws_secret_access_key = §",
            r#"{"api_key": "§", "model": "m"}"#,
            "//example.org/:_authToken=§",
            "upload --api-key § dist",
            "curl -s -u me:§ example.org",
            "machine example.org login me password §",
            "12. api_key: §",
            "+  db_password = §",
            "    access_pair: §",
        ] {
            let expected = template.replace("//me:§", "//§").replace('§', HIDDEN);
            assert_eq!(redact(&template.replace('§', MADE_UP)), expected);
            assert!(has_a_shape(&template.replace('§', MADE_UP)), "{template}");
        }
    }

    #[test]
    fn tokens_are_known_by_their_prefix() {
        for prefix in ["ghp_", "github_pat_", "glpat-", "sk-", "sk-proj-", "hf_"] {
            let text = format!("got {prefix}{MADE_UP} back");
            assert_eq!(redact(&text), "got [redacted] back");
        }
    }

    #[test]
    fn a_private_key_is_hidden_even_when_cut() {
        let [begin, end] = ["BEGIN", "END"].map(|end| format!("-----{end} RSA PRIVATE KEY-----"));
        let body = format!("{MADE_UP}\n{MADE_UP}");
        for key in [
            format!("{begin}\n{body}\nab==\n{end}"),
            format!("{begin}\n{body}"),
            format!("{body}\nab==\n{end}"),
        ] {
            let text = format!("key:\n{key}\nmake: done");
            assert_eq!(redact(&text), "key:\n[redacted]\nmake: done");
        }
    }

    #[test]
    fn checksums_hashes_and_compiler_talk_are_left_alone() {
        for text in [
            "sha256=ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
            "/opt/spack-store/sk-learn-1.0-4kq2vnc6ztbkmgxw3u7hdyfa5ojrlsei/lib",
            "[x] 4kq2vnc task-spooler@1.0 failed: /tmp/a.log",
            "a.c:3:1: error: expected ';' before '}' token",
            "syntax error near unexpected token: 'newline'",
            "  12 |   next_token = lexer.advance();",
            "ssh://git@example.org/a.git https://example.org:8080/pkg@1.0",
            "-DHAVE_GETPASSWD=1 -DUSE_TOKEN=ON max_tokens=100000000",
        ] {
            assert_eq!(redact(text), text);
        }
    }

    #[test]
    fn known_values_are_found_anywhere_and_once() {
        let known = ["made-up-1", "made-up-1-longer"].map(String::from).into();
        let found = places("made-up-1-longer xmade-up-1 TOKEN=made-up-1x", &known);
        assert_eq!(found, [0..16, 18..27, 34..44]);
    }

    #[test]
    fn a_document_keeps_its_form() {
        let document = |secret: &str| {
            serde_json::json!([{"api_key": secret, "line": format!("\"A_TOKEN={secret}\"\nnext"),
                                "api_key_env": "SITE_KEY", "max_tokens": "many", "password": ""}])
        };
        let mut redacted = document(MADE_UP);
        redact_json(&mut redacted);
        assert_eq!(redacted, document(HIDDEN));
    }
}
