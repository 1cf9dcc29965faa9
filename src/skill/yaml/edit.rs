//! Finds one field in YAML text, and changes it, leaving comments and layout as they are.

use std::ops::Range;

use serde_json::Value;

use super::tree::{self, Entry, Node, Shape};
use crate::skill::{Field, yaml};

/// The line of a field.
pub fn line(text: &str, steps: &[String]) -> Option<u64> {
    let (root, (last, steps)) = (yaml::parse(text).ok()?, steps.split_last()?);
    let parent = steps
        .iter()
        .try_fold(&root, |node, step| child(node, step))?;
    let key = entries(parent).find(|(key, _)| key.value == *last);
    let place = key.map(|(key, _)| key.referenced);
    Some(place.unwrap_or(child(parent, last)?.referenced).line())
}

/// The first field that a message names in backticks.
pub fn named_in(message: &str) -> Option<Field> {
    message.split('`').nth(1)?.parse().ok()
}

/// The text with one field changed. Fails if anything else would change, as it does with an anchor.
pub fn set(text: &str, field: &Field, new: &Value) -> Result<String, String> {
    let root = yaml::parse(text)?;
    let mut wanted = tree::value(&root, text);
    field.set(&mut wanted, new.clone())?;
    let refusal =
        "it is shared through an anchor, or written in a form that cannot be edited in place";
    edit(text, &root, field.steps(), &wanted)
        .filter(|edited| yaml::value(edited).is_ok_and(|found| found == wanted))
        .ok_or(refusal.into())
}

fn edit(text: &str, root: &Node, steps: &[String], wanted: &Value) -> Option<String> {
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let entry = |key: &str, value: &Value| format!("{}: {}", yaml::key(key), yaml::inline(value));
    let first_key = |node| entries(node).next().map(|(key, _)| key.referenced);
    let indent = |node| {
        let column = first_key(node).map_or(1, |place| place.column());
        " ".repeat(usize::try_from(column).map_or(0, |it| it.saturating_sub(1)))
    };
    let top = steps.first()?;
    if !is_flow(root, text) && child(root, top).is_none() {
        let is_whole = text.is_empty() || text.ends_with('\n');
        let (gap, new) = (
            if is_whole { "" } else { newline },
            entry(top, &wanted[top]),
        );
        return Some(format!("{text}{gap}{}{new}{newline}", indent(root)));
    }
    let (mut node, mut value, mut text) = (root, wanted, text.to_owned());
    for step in steps {
        let inner = (value.get(step)).or_else(|| value.get(step.parse::<usize>().ok()?))?;
        match (child(node, step), first_key(node)) {
            (Some(child), _) => (node, value) = (child, inner),
            (None, Some(place)) => {
                let gap = if is_flow(node, &text) {
                    ", ".into()
                } else {
                    newline.to_owned() + &indent(node)
                };
                let (before, after) = text.split_at_checked(tree::bytes(place)?.start)?;
                return Some(format!("{before}{}{gap}{after}", entry(step, inner)));
            }
            (None, None) => break,
        }
    }
    replace(node, value, &mut text)?;
    Some(text)
}

fn replace(node: &Node, value: &Value, text: &mut String) -> Option<()> {
    let items = items(node);
    if let Some(values) = value
        .as_array()
        .filter(|it| it.len() == items.len() && !it.is_empty())
    {
        // One by one, which keeps the comments between them, and from the end, so none moves.
        let mut pairs = items.iter().zip(values).rev();
        return pairs.try_for_each(|(item, value)| replace(item, value, text));
    }
    let range = range(node, text)?;
    let (before, after) = (text.get(..range.start)?, text.get(range.end..)?);
    let gap = match items {
        // Dashes may stand right below their key, and a bracket may not.
        [_, ..] if !is_flow(node, text) => "  ",
        // An empty value has no space before it yet.
        _ if before.ends_with(':') => " ",
        _ => "",
    };
    *text = format!("{before}{gap}{}{after}", yaml::inline(value));
    Some(())
}

/// The items of a list that is written here, and not named by an alias.
fn items(node: &Node) -> &[Node] {
    match &node.value {
        Shape::List(items) if node.referenced == node.defined => items,
        _ => &[],
    }
}

/// The entries of a mapping that are written here, and not taken over by an alias or by `<<`.
fn entries(node: &Node) -> impl Iterator<Item = &Entry> {
    let all = match &node.value {
        Shape::Mapping(entries) if node.referenced == node.defined => entries.as_slice(),
        _ => &[],
    };
    all.iter().filter(|(key, _)| key.referenced == key.defined)
}

fn child<'a>(node: &'a Node, step: &str) -> Option<&'a Node> {
    let entry = entries(node).find(|(key, _)| key.value == step);
    (entry.map(|(_, value)| value)).or_else(|| items(node).get(step.parse::<usize>().ok()?))
}

/// Whether a node is written in brackets or braces.
fn is_flow(node: &Node, text: &str) -> bool {
    let rest = tree::bytes(node.referenced).and_then(|range| text.get(range.start..));
    rest.is_some_and(|rest| rest.starts_with(['[', '{']))
}

/// The bytes of a whole node. The parser gives only those of its first token.
fn range(node: &Node, text: &str) -> Option<Range<usize>> {
    let Range { mut start, mut end } = tree::bytes(node.referenced)?;
    if let Some(last) = items(node).last().or(entries(node).last().map(|it| &it.1)) {
        end = range(last, text)?.end;
    }
    if is_flow(node, text) {
        end += text.get(end..)?.find([']', '}'])? + 1;
    } else if let Some(first) = items(node).first() {
        start = text
            .get(..tree::bytes(first.referenced)?.start)?
            .rfind('-')?;
    } else if matches!(node.value, Shape::Scalar(Value::Null))
        && text.get(start..)?.starts_with(':')
    {
        // The parser places an empty value on its key's colon.
        (start, end) = (start + 1, start + 1);
    }
    Some(start..end)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(text: &str, field: &str, value: &str) -> Result<String, String> {
        set(text, &field.parse()?, &yaml::value(value)?)
    }

    #[test]
    fn only_the_value_changes() {
        for (text, field, value, expected) in [
            (
                "# é\na: [100,  50] # big\n",
                "a[0]",
                "7",
                "# é\na: [7,  50] # big\n",
            ),
            (
                "a:\n- 1 # x\n- 2 # y\nb: 1\n",
                "a",
                "[3, 4]",
                "a:\n- 3 # x\n- 4 # y\nb: 1\n",
            ),
            (
                "a:\n- 1\n- 2\n# z\nb: 1\n",
                "a",
                "[3]",
                "a:\n  [3]\n# z\nb: 1\n",
            ),
            ("a: [1, 2] # x\n", "a", "[3]", "a: [3] # x\n"),
            ("a: 'x' # y\n", "a", "z", "a: \"z\" # y\n"),
            ("a:\nb: 1\n", "a", "2", "a: 2\nb: 1\n"),
            ("a: 1\r\nb: 2", "c.d", "3", "a: 1\r\nb: 2\r\nc: {d: 3}\r\n"),
            ("a:\n  b: 1 # x\n", "a.c", "2", "a:\n  c: 2\n  b: 1 # x\n"),
            ("{\"a\": 1}", "b", "2", "{b: 2, \"a\": 1}"),
            ("# nothing yet\n", "a", "1", "# nothing yet\na: 1\n"),
            ("a: []\nb: {}\n", "a", "[1]", "a: [1]\nb: {}\n"),
            ("a: &n [1]\nb: *n\n", "b[0]", "2", "a: &n [1]\nb: [2]\n"),
            (
                "a: &n {k: 1}\nb:\n  <<: *n\n  j: 1\n",
                "b.k",
                "2",
                "a: &n {k: 1}\nb:\n  <<: *n\n  k: 2\n  j: 1\n",
            ),
            ("a: &n 1\nb: *n\n", "b", "2", "a: &n 1\nb: 2\n"),
        ] {
            assert_eq!(edited(text, field, value).as_deref(), Ok(expected));
        }
    }

    #[test]
    fn a_value_that_another_field_shares_is_left_alone() {
        assert!(edited("batch: &n 8\nticks: *n\n", "batch", "4").is_err());
    }
}
