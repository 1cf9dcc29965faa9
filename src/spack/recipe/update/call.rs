//! A directive as it is written, to change an argument and lay it out again as Ruff would.

use std::ops::Range;

use tree_sitter::Node;

use crate::spack::recipe::layout::LINE_LENGTH;
use crate::spack::recipe::{Directive, Recipe, syntax, when_position};

#[derive(Clone, Debug, Default)]
pub struct Written {
    name: String,
    arguments: Vec<Argument>,
    /// Whether a comma follows the last argument, which tells Ruff to give each its own line.
    pub is_exploded: bool,
    /// The comments between the last argument and the closing bracket.
    last_comments: Vec<String>,
    /// What stands before it on its first line, and after it on its last.
    pub margin: String,
    comment: String,
    /// Its lines in the recipe, in bytes and without the last line break.
    span: Range<usize>,
}

#[derive(Clone, Debug, Default)]
struct Argument {
    keyword: Option<String>,
    code: String,
    /// The comments on the lines above it, and the one at the end of its line.
    above: Vec<String>,
    beside: Option<String>,
}

impl Written {
    /// A call with no arguments yet, in a class's body.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            margin: "    ".into(),
            ..Self::default()
        }
    }

    /// `None` if the directive shares a line with other code.
    pub fn of(recipe: &Recipe, directive: &Directive) -> Option<Self> {
        let text = recipe.text();
        let tree = syntax::parse(text);
        let is_it = |it: &Node<'_>| it.kind() == "call" && syntax::lines(*it) == directive.lines;
        let holds_it = |it: &Node<'_>| syntax::lines(*it).contains(directive.lines.start());
        let call = syntax::descendants(tree.root_node(), holds_it).find(is_it)?;
        let start = text[..call.start_byte()].rfind('\n').map_or(0, |at| at + 1);
        let margin = &text[start..call.start_byte()];
        let comment = text[call.end_byte()..].lines().next().unwrap_or_default();
        let is_alone = comment.trim().is_empty() || comment.trim_start().starts_with('#');
        if !margin.trim().is_empty() || !is_alone {
            return None;
        }
        let mut written = Self {
            margin: margin.to_owned(),
            comment: comment.trim_end().to_owned(),
            span: start..call.end_byte() + comment.len(),
            ..Self::new(&directive.call.name)
        };
        written.read_arguments(call.child_by_field_name("arguments")?, text);
        Some(written)
    }

    fn read_arguments(&mut self, list: Node<'_>, text: &str) {
        let code = |node: Node<'_>| text[node.byte_range()].replace('\r', "");
        let mut last_row = None;
        for part in list.children(&mut list.walk()) {
            match (part.kind(), self.arguments.last_mut()) {
                ("(" | ")", _) => {}
                (",", _) => self.is_exploded = true,
                ("comment", Some(before)) if last_row == Some(part.start_position().row) => {
                    before.beside = Some(code(part));
                }
                ("comment", _) => self.last_comments.push(code(part)),
                (kind, _) => {
                    let is_named = kind == "keyword_argument";
                    let field = |name| part.child_by_field_name(name).filter(|_| is_named);
                    self.arguments.push(Argument {
                        keyword: field("name").map(code),
                        code: code(field("value").unwrap_or(part)),
                        above: std::mem::take(&mut self.last_comments),
                        beside: None,
                    });
                    self.is_exploded = false;
                    last_row = Some(part.end_position().row);
                }
            }
        }
    }

    /// The keywords, in the order in which they are written.
    pub fn keywords(&self) -> impl Iterator<Item = &str> {
        self.arguments.iter().filter_map(|it| it.keyword.as_deref())
    }

    fn position(&self, keyword: &str) -> Option<usize> {
        let named = (self.arguments.iter()).position(|it| it.keyword.as_deref() == Some(keyword));
        let at = when_position(&self.name);
        let is_bare = self
            .arguments
            .get(at)
            .is_some_and(|it| it.keyword.is_none());
        named.or((keyword == "when" && is_bare).then_some(at))
    }

    /// An argument's code. A `when` is found in its position too.
    pub fn get(&self, keyword: &str) -> Option<&str> {
        Some(&self.arguments[self.position(keyword)?].code)
    }

    /// Adds an argument without a keyword, after those that are there.
    pub fn push(&mut self, code: impl Into<String>) {
        self.arguments.push(Argument {
            code: code.into(),
            ..Argument::default()
        });
    }

    /// The call with another first argument. `None` if it has none.
    pub fn with_first(mut self, code: &str) -> Option<Self> {
        code.clone_into(&mut self.arguments.first_mut()?.code);
        Some(self)
    }

    /// Replaces an argument's code, or adds the argument at the end.
    pub fn set(&mut self, keyword: &str, code: impl Into<String>) {
        match self.position(keyword) {
            Some(at) => self.arguments[at].code = code.into(),
            None => self.arguments.push(Argument {
                keyword: Some(keyword.to_owned()),
                code: code.into(),
                ..Argument::default()
            }),
        }
    }

    /// The call on one line, without comments.
    pub fn one_line(&self) -> String {
        let words = self.joined();
        let words: Vec<_> = words.lines().map(str::trim).collect();
        format!("{}({})", self.name, words.join(" "))
    }

    fn joined(&self) -> String {
        let all: Vec<_> = self.arguments.iter().map(Argument::text).collect();
        all.join(", ")
    }

    /// The first of Ruff's three layouts that fits: one line, the arguments on a line of their
    /// own, or a line for each. It ends without a line break.
    pub fn text(&self) -> String {
        let Self {
            name,
            margin,
            comment,
            ..
        } = self;
        let (inner, joined) = (format!("{margin}    "), self.joined());
        let has_comments = |it: &Argument| !it.above.is_empty() || it.beside.is_some();
        let may_join = !self.is_exploded
            && self.last_comments.is_empty()
            && !self.arguments.iter().any(has_comments)
            && !joined.contains('\n');
        let fits = |line: &str| may_join && line.chars().count() <= LINE_LENGTH;
        let whole = format!("{margin}{name}({joined}){comment}");
        if fits(&whole) {
            return whole;
        }
        let mut lines = vec![format!("{margin}{name}(")];
        if fits(&format!("{inner}{joined}")) {
            lines.push(format!("{inner}{joined}"));
        } else {
            for argument in &self.arguments {
                lines.extend(argument.above.iter().map(|it| format!("{inner}{it}")));
                let beside = argument.beside.as_ref().map(|it| format!("  {it}"));
                let (code, beside) = (argument.text(), beside.unwrap_or_default());
                lines.push(format!("{inner}{code},{beside}"));
            }
            lines.extend(self.last_comments.iter().map(|it| format!("{inner}{it}")));
        }
        lines.push(format!("{margin}){comment}"));
        lines.join("\n")
    }

    /// The text of the recipe that this was read from, with this in the directive's place.
    pub fn replace_in(&self, recipe: &Recipe) -> String {
        let mut text = recipe.text().to_owned();
        text.replace_range(self.span.clone(), &with_endings_of(recipe, &self.text()));
        text
    }
}

impl Argument {
    fn text(&self) -> String {
        match &self.keyword {
            Some(keyword) => format!("{keyword}={}", self.code),
            None => self.code.clone(),
        }
    }
}

/// The recipe's text with `addition`, which is whole lines, below its first `above` lines.
pub fn insert(recipe: &Recipe, above: usize, addition: &str) -> String {
    let mut lines = recipe.text().split_inclusive('\n');
    let head: String = lines.by_ref().take(above).collect();
    let ending = if head.ends_with('\n') { "" } else { "\n" };
    let addition = with_endings_of(recipe, &format!("{ending}{addition}"));
    head + &addition + &lines.collect::<String>()
}

fn with_endings_of(recipe: &Recipe, text: &str) -> String {
    if recipe.text().contains("\r\n") {
        text.replace('\n', "\r\n")
    } else {
        text.to_owned()
    }
}
