//! Reads a plain request, clause by clause. If any clause is unclear, nothing is run.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value, json};

use crate::harness::View;
use crate::text::{built_in, is_path};

const JOINERS: [&str; 3] = ["and", "then", "but"];
const FILLERS: [&str; 10] = [
    "please", "now", "first", "also", "just", "can", "could", "you", "finally", "thanks",
];
const NEGATIONS: [&str; 7] = [
    "not", "don't", "don’t", "dont", "never", "without", "except",
];

static RULES: LazyLock<Vec<(&str, Regex)>> = LazyLock::new(|| {
    let rules = include_str!("rules.tsv")
        .lines()
        .filter_map(|line| line.split_once('\t'));
    rules
        .map(|(tool, pattern)| (tool, built_in(pattern)))
        .collect()
});

static WORD: LazyLock<Regex> = LazyLock::new(|| built_in(r#""[^"]*"|`[^`]*`|\B'[^']*'|\S+"#));

/// Words as they were written, without quotes and punctuation.
type Clause = Vec<String>;

/// Each tool with its arguments, or what is in the way.
pub fn steps(view: &View) -> Result<Vec<(&'static str, Value)>, String> {
    let clauses = clauses(view.request());
    let (mut steps, mut is_run_forbidden) = (Vec::new(), false);
    for clause in &clauses {
        let text = sentence(clause);
        if ["do not run", "don't run", "don’t run"]
            .iter()
            .any(|no| text.starts_with(no))
        {
            is_run_forbidden = true;
            continue;
        }
        // Such as "with jets,". Other clauses take the skill or the file from it.
        if matches!(
            text.split(' ').collect::<Vec<_>>()[..],
            ["for" | "with" | "using", _]
        ) {
            continue;
        }
        let is_plain = !text.split(' ').any(|word| NEGATIONS.contains(&word));
        let rule = RULES
            .iter()
            .find(|(_, pattern)| is_plain && pattern.is_match(&text));
        let (tool, _) = rule.ok_or_else(|| format!("has no rule for \"{}\"", clause.join(" ")))?;
        let step = (*tool, arguments(view, tool, clause, &clauses.concat())?);
        if steps.last() != Some(&step) {
            steps.push(step);
        }
    }
    if is_run_forbidden && steps.iter().any(|(tool, _)| *tool == "run") {
        return Err("cannot run only a part".into());
    }
    if steps.is_empty() {
        return Err("found nothing to do".into());
    }
    Ok(steps)
}

fn clauses(request: &str) -> Vec<Clause> {
    let mut clauses = vec![Clause::new()];
    for written in WORD.find_iter(request).map(|word| word.as_str()) {
        let bare = written.trim_end_matches([',', ';', '.', '?', '!']);
        let (word, lower) = (bare.trim_matches(['"', '`', '\'']), bare.to_lowercase());
        let is_joiner = JOINERS.contains(&lower.as_str());
        if let Some(clause) = clauses.last_mut()
            && !(is_joiner || word.is_empty())
            && !(clause.is_empty() && FILLERS.contains(&lower.as_str()))
        {
            clause.push(word.to_owned());
        }
        if is_joiner || bare.len() < written.len() {
            clauses.push(Clause::new());
        }
    }
    clauses.retain(|clause| !clause.is_empty());
    clauses
}

fn is_file(word: &str) -> bool {
    is_path(&word.replace(' ', "_"))
}

fn sentence(clause: &[String]) -> String {
    let words = clause.iter().map(|word| {
        if is_file(word) && !word.contains('=') {
            "FILE".into()
        } else {
            word.to_lowercase()
        }
    });
    words.collect::<Vec<String>>().join(" ")
}

/// The first path among `words` whose extension `fits`.
fn file(words: &[String], fits: impl Fn(&str) -> bool) -> Option<&str> {
    let mut files = words
        .iter()
        .map(String::as_str)
        .filter(|word| is_file(word));
    files.find(|word| {
        fits(
            Path::new(word)
                .extension()
                .and_then(|it| it.to_str())
                .unwrap_or(""),
        )
    })
}

/// A tool's arguments. What the clause does not say comes from the rest of the request, and then
/// from earlier calls.
fn arguments(view: &View, tool: &str, clause: &[String], all: &[String]) -> Result<Value, String> {
    let spec = view.tools.iter().find(|spec| spec.name == tool);
    let parameters = &spec
        .ok_or_else(|| format!("has no tool {tool}"))?
        .parameters["properties"];
    let earlier = |keys: &[&str]| {
        let calls = view
            .exchanges()
            .rev()
            .filter_map(|it| it.call.parsed().ok());
        let mut values = calls.filter_map(|it| keys.iter().find_map(|key| it.get(key)).cloned());
        values.find(Value::is_string)
    };
    let is_config = |end: &str| ["yaml", "yml"].contains(&end);
    let is_input = |end: &str| !is_config(end) && end != "log";
    let mut arguments = Map::new();
    for (name, schema) in parameters.as_object().into_iter().flatten() {
        let value = match name.as_str() {
            "skill" if tool == "describe_skill" => skill(schema, clause, &[], None).ok(),
            "skill" => Some(skill(schema, clause, all, earlier(&["skill"]))?),
            "input" | "input_path" => {
                let named = file(clause, is_input)
                    .or_else(|| file(all, is_input))
                    .map(Value::from);
                let input = named.or_else(|| earlier(&["input", "input_path"]));
                Some(input.ok_or_else(|| format!("needs the input file's path for {tool}"))?)
            }
            "config" | "base_config_path" => file(clause, is_config).map(Value::from),
            "log" => file(clause, |end| end == "log").map(Value::from),
            "expected" => file(clause, |end| end == "json").map(Value::from),
            "event_id" => (clause.windows(2))
                .filter(|pair| pair[0].eq_ignore_ascii_case("event"))
                .find_map(|pair| pair[1].parse::<i64>().ok().map(Value::from)),
            "resume" => sentence(clause)
                .starts_with("resume")
                .then_some(true.into()),
            "edits" => Some(edits(clause)),
            "confirmed" => Some(true.into()),
            _ => None,
        };
        arguments.extend(value.map(|value| (name.clone(), value)));
    }
    Ok(arguments.into())
}

fn skill(
    schema: &Value,
    clause: &[String],
    all: &[String],
    earlier: Option<Value>,
) -> Result<Value, String> {
    let names = schema["enum"].as_array().into_iter().flatten();
    let names: Vec<_> = names.filter_map(Value::as_str).collect();
    let mentioned = |words: &[String]| {
        let name = |word: &String| names.iter().find(|name| word.eq_ignore_ascii_case(name));
        words.iter().find_map(name).map(|name| json!(name))
    };
    let found = mentioned(clause).or_else(|| mentioned(all)).or(earlier);
    found.ok_or_else(|| format!("needs the name of a skill: {}", names.join(", ")))
}

/// The edit that `set FIELD to VALUE` or `set FIELD=VALUE` asks for.
fn edits(clause: &[String]) -> Value {
    let (field, value) = match clause {
        [_, field, _, value] => (field.as_str(), value.as_str()),
        _ => clause
            .last()
            .and_then(|it| it.split_once('='))
            .unwrap_or_default(),
    };
    let value = serde_json::from_str(value).unwrap_or_else(|_| json!(value));
    json!([{"field": field, "value": value}])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::harness::Role;
    use crate::harness::event::Event;
    use crate::harness::tool::Spec;

    fn read(request: &str) -> String {
        let tools = [
            ("get_hardware", ""),
            ("describe_skill", "skill"),
            ("plan", "skill input_path base_config_path"),
            ("test", "skill input event_id"),
            ("run", "skill input resume"),
            ("check", "skill log"),
            ("diagnose", "skill"),
            ("apply_suggestion", "skill edits"),
        ];
        let tools = tools.map(|(name, parameters)| {
            let schema = |name| (name, json!({"enum": ["jets", "tred"]}));
            let properties: Value = parameters.split_whitespace().map(schema).collect();
            Spec {
                name: name.into(),
                description: String::new(),
                parameters: json!({"properties": properties}),
            }
        });
        let mut view = View::default();
        view.apply(&Event::AgentStart {
            role: Role::Main,
            instructions: String::new(),
            tools: tools.into(),
        });
        view.apply(&Event::TurnStart {
            text: request.into(),
        });
        let line = |(tool, arguments): (&str, Value)| {
            let values = arguments.as_object().unwrap().values();
            values.fold(tool.to_owned(), |line, value| format!("{line} {value}"))
        };
        let lines = |steps: Vec<_>| steps.into_iter().map(line).collect::<Vec<_>>().join("; ");
        steps(&view)
            .map_or_else(|reason| reason, lines)
            .replace('"', "")
    }

    #[test]
    fn plain_requests_become_calls_and_unclear_ones_start_nothing() {
        for (request, expected) in [
            (
                "See what this machine has, size a TRED job for a.npz and try its heaviest event.",
                "get_hardware; plan a.npz tred; test a.npz tred",
            ),
            ("how many CPUs and GPUs do I have?", "get_hardware"),
            (
                "plan jets for 'my data/a and b.gz' with base.yaml",
                "plan base.yaml my data/a and b.gz jets",
            ),
            (
                "plan jets with a.gz for this machine, but don't run it",
                "plan a.gz jets",
            ),
            (
                "could you run event 3 of a.gz with jets",
                "test 3 a.gz jets",
            ),
            (
                "resume jets on a.gz, then check run.log",
                "run a.gz true jets; check run.log jets",
            ),
            ("did the jets run finish?", "check jets"),
            ("why did the jets run fail?", "diagnose jets"),
            ("how do I run jets on a.gz?", "describe_skill jets"),
            ("help", "describe_skill"),
            (
                "for jets, set batch_size to 5",
                "apply_suggestion [{field:batch_size,value:5}] jets",
            ),
            (
                "should I run jets on a.gz?",
                "has no rule for should I run jets on a.gz",
            ),
            (
                "run jets on a.gz without event 2",
                "has no rule for run jets on a.gz without event 2",
            ),
            (
                "run jets on a.gz but don't run event 2",
                "cannot run only a part",
            ),
            ("plan jets", "needs the input file's path for plan"),
            ("plan a.gz", "needs the name of a skill: jets, tred"),
        ] {
            assert_eq!(read(request), expected, "{request}");
        }
    }
}
