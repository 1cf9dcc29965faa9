//! Python's syntax tree, and code in a form that no formatter changes.

use std::ops::RangeInclusive;

use tree_sitter::{Node, Parser, Tree};

/// The depth at which the readers stop recursing. Python refuses deeper nesting too.
pub const MAX_DEPTH: usize = 100;

pub fn parse(text: &str) -> Tree {
    let mut parser = Parser::new();
    parser
        .set_language(&tree_sitter_python::LANGUAGE.into())
        .expect("the grammar suits this version of tree-sitter");
    parser
        .parse(text, None)
        .expect("a parser with a language and no deadline gives a tree")
}

pub fn first_error(tree: &Tree) -> Option<usize> {
    let root = tree.root_node();
    if !root.has_error() {
        return None;
    }
    let error = descendants(root, Node::has_error).find(|n| n.is_error() || n.is_missing());
    Some(error.unwrap_or(root).start_position().row + 1)
}

/// The lines that need a later Python than 3.6, and what they use.
pub fn newer_syntax(text: &str) -> Vec<(usize, &'static str)> {
    let tree = parse(text);
    let newer = |node: Node<'_>| {
        let what = match node.kind() {
            "named_expression" => "`:=`",
            "match_statement" => "`match`",
            "positional_separator" => "positional-only parameters",
            "=" if node.parent()?.kind() == "interpolation" => "`=` in f-strings",
            _ => return None,
        };
        Some((*lines(node).start(), what))
    };
    descendants(tree.root_node(), |_| true)
        .filter_map(newer)
        .collect()
}

/// `node` and what lies below it, in the order of the text, entering only nodes that `enter`
/// accepts.
pub fn descendants<'t>(
    node: Node<'t>,
    enter: impl Fn(&Node<'t>) -> bool,
) -> impl Iterator<Item = Node<'t>> {
    let mut pending = vec![node];
    std::iter::from_fn(move || {
        let node = pending.pop()?;
        if enter(&node) {
            let first = pending.len();
            pending.extend(node.children(&mut node.walk()));
            pending[first..].reverse();
        }
        Some(node)
    })
}

/// The named children, without comments.
pub fn parts(node: Node<'_>) -> Vec<Node<'_>> {
    let mut cursor = node.walk();
    let children = node.named_children(&mut cursor);
    children.filter(|child| !child.is_extra()).collect()
}

pub fn lines(node: Node<'_>) -> RangeInclusive<usize> {
    node.start_position().row + 1..=node.end_position().row + 1
}

pub fn is_string(node: &Node<'_>) -> bool {
    matches!(node.kind(), "string" | "concatenated_string")
}

/// What stands between the quotes of a string, or of adjacent ones, and whether it is an f-string.
pub fn string(node: Node<'_>, text: &str) -> (String, bool) {
    let (mut content, mut formatted) = (String::new(), false);
    for part in descendants(node, is_string) {
        let written = &text[part.byte_range()];
        match part.kind() {
            "string_content" => content += &written.replace("\\\"", "\"").replace("\\'", "'"),
            "interpolation" => {
                formatted = true;
                content.extend(written.replace('"', "'").split_whitespace());
            }
            _ => {}
        }
    }
    (content, formatted)
}

/// The node's code without comments, layout, optional brackets or a choice of quotes.
pub fn code(node: Node<'_>, text: &str) -> String {
    let is_word = |c: char| c.is_alphanumeric() || c == '_' || c == '"';
    let ends_operand = |c: char| is_word(c) || ")]}".contains(c);
    let mut code = String::new();
    let mut optional = Vec::new();
    for token in descendants(node, |node| !is_string(node) && !node.is_extra()) {
        if token.kind() == "parenthesized_expression" {
            optional.extend([token.start_byte(), token.end_byte() - 1]);
        }
        let written = if is_string(&token) {
            let (content, formatted) = string(token, text);
            format!("{}\"{content}\"", if formatted { "f" } else { "" })
        } else if token.child_count() > 0
            || token.is_extra()
            || optional.contains(&token.start_byte())
        {
            continue;
        } else {
            text[token.byte_range()].to_owned()
        };
        if matches!(written.as_str(), ")" | "]" | "}") && code.ends_with(',') {
            code.pop();
        } else if code.ends_with(',')
            || code.ends_with(ends_operand) && written.starts_with(is_word)
        {
            code.push(' ');
        }
        code += &written;
    }
    code
}

/// The [`code`] of one of the node's fields, or nothing.
pub fn field(node: Node<'_>, name: &str, text: &str) -> String {
    let child = node.child_by_field_name(name);
    child.map(|child| code(child, text)).unwrap_or_default()
}
