//! Parses YAML within limits, and words its errors for whoever wrote it.

use serde::de::DeserializeOwned;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{Error, UserMessageFormatter};

use crate::files::untrusted::too_large;

pub const LARGEST: u64 = 4 << 20;
pub const DEEPEST: usize = 32;
const MOST_VALUES: usize = 1_000_000;
const MOST_REPEATED: usize = 100_000;
const MESSAGE_CHARS: usize = 400;

pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    if text.len() as u64 > LARGEST {
        return Err(too_large(LARGEST));
    }
    let mut options = serde_saphyr::Options::default();
    options.with_snippet = false;
    options.alias_limits.max_total_replayed_events = MOST_REPEATED;
    if let Some(budget) = &mut options.budget {
        budget.max_depth = DEEPEST;
        budget.max_nodes = MOST_VALUES;
        budget.max_events = 3 * MOST_VALUES;
        // Aliases count as what they stand for.
        budget.max_total_scalar_bytes = usize::try_from(LARGEST).unwrap_or(usize::MAX);
        budget.enforce_alias_anchor_ratio = false;
    }
    serde_saphyr::from_str_with_options(text, options).map_err(|error| explained(text, &error))
}

fn explained(text: &str, error: &Error) -> String {
    let line = error.location().map(|place| place.line());
    let at = |cause: &str| match line {
        Some(line) => format!("{cause} at line {line}"),
        None => cause.to_owned(),
    };
    let too_deep = format!("it is nested more than {DEEPEST} deep");
    let message = match error.original_error() {
        // The parser looks ahead through brackets, so its own limit may come first.
        Error::ExternalMessage { msg, .. } if msg.contains("recursion limit") => at(&too_deep),
        Error::Budget { breach, .. } => at(&match breach {
            BudgetBreach::Depth { .. } => too_deep,
            BudgetBreach::Nodes { .. } | BudgetBreach::Events { .. } => {
                format!("it has more than {MOST_VALUES} values")
            }
            _ => "its aliases repeat too much".into(),
        }),
        Error::AliasReplayLimitExceeded { .. } => at("its aliases repeat too much"),
        Error::NullIntoString { .. } => at("a value is missing"),
        Error::InvalidScalar { ty, .. } => at(match ty.chars().next() {
            Some('u') => "expected a whole number of 0 or more, with no quotes and no unit,",
            Some('i') => "expected a whole number, with no quotes and no unit,",
            Some('f') => "expected a number, with no quotes and no unit,",
            Some('b') => "expected true or false, with no quotes,",
            _ => "the value is of the wrong kind",
        }),
        _ => shortened(error.render_with_formatter(&UserMessageFormatter), &at("…")),
    };
    let text = super::unix(text);
    let index = line.and_then(|line| usize::try_from(line).ok()?.checked_sub(1));
    let own = index.and_then(|index| text.lines().nth(index));
    if let Some(advice) = own.and_then(super::pasted) {
        return format!("{message}: {advice}");
    }
    // The parser may stumble only some lines later.
    match text.lines().position(|line| line.contains('\u{a0}')) {
        Some(index) => format!("{message}; line {} holds a no-break space", index + 1),
        None => message,
    }
}

/// Cuts a message short, since it may quote a value of any length.
fn shortened(message: String, ending: &str) -> String {
    match message.char_indices().nth(MESSAGE_CHARS) {
        Some((end, _)) => format!("{}{ending}", &message[..end]),
        None => message,
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::fmt::Write;

    use serde_json::Value;

    use super::*;

    #[test]
    fn an_error_names_the_cause_and_the_line() {
        for (text, cause, line) in [
            ("a: 1\nb:\u{a0}2\nc: 3", "invisible character U+00A0", 2),
            ("a:\n\tb: 1\n", "tab", 2),
            ("a: 1\r\nb: 1\r\na: 2", "duplicate mapping key `a`", 3),
            ("```yaml\na: 1\n```", "Markdown fence", 1),
        ] {
            let error = parse::<Value>(text).unwrap_err();
            let place = format!("line {line}");
            assert!(error.contains(cause) && error.contains(&place), "{error}");
        }
        let error = parse::<BTreeMap<String, String>>("a:").unwrap_err();
        assert_eq!(error, "a value is missing at line 1");
        for text in ["a: 1\nb: 32G", "a: 1\nb: '32'"] {
            let error = parse::<BTreeMap<String, f64>>(text).unwrap_err();
            assert!(
                error.ends_with("no quotes and no unit, at line 2"),
                "{error}"
            );
        }
    }

    #[test]
    fn bombs_are_refused_and_many_plain_aliases_are_not() {
        let mut laughs = "a0: &a0 [x, x]\n".to_owned();
        for level in 1..30 {
            let below = format!("*a{}, ", level - 1).repeat(4);
            writeln!(laughs, "a{level}: &a{level} [{below}]").unwrap();
        }
        let repeated = |bytes| format!("a: &a {}\nb: [{}]", "x".repeat(bytes), "*a,".repeat(500));
        for (text, cause) in [
            (laughs, "its aliases repeat too much at line"),
            (repeated(20_000), "its aliases repeat too much at line"),
            ("[".repeat(40) + &"]".repeat(40), "nested more than 32 deep"),
            ("[".repeat(5000), "nested more than 32 deep"),
            ("- ".repeat(5000), "nested more than 32 deep"),
            ("#".repeat(5 << 20), "it is larger than 4 MiB"),
        ] {
            let error = parse::<Value>(&text).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
        assert_eq!(parse::<Value>(&repeated(1)).unwrap()["b"][499], "x");
    }
}
