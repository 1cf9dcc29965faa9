//! Reads the arguments of `setup()` in a `setup.py`, as far as they are known without running it.

use std::collections::{BTreeMap, BTreeSet};

use tree_sitter::Node;

use super::Source;
use super::requirement::Requirement;
use crate::spack::recipe::survey::{Tree, join};
use crate::spack::recipe::syntax::{self, MAX_DEPTH};

/// The most expressions that are evaluated. A list made of others could double with each line.
const MAX_STEPS: usize = 20_000;

enum Literal {
    Text(String),
    List(Vec<Literal>),
    /// A dictionary. A key is `None` where entries cannot be known.
    Table(Vec<(Option<String>, Literal)>),
    Unknown,
}

impl Literal {
    /// The strings that it holds, and `None` for whatever else may be there.
    fn strings(&self) -> Vec<Option<&str>> {
        match self {
            Self::Text(text) => vec![Some(text)],
            Self::List(items) => items.iter().flat_map(Self::strings).collect(),
            _ => vec![None],
        }
    }

    fn entries(self) -> Vec<(Option<String>, Self)> {
        match self {
            Self::Table(entries) => entries,
            _ => vec![(None, Self::Unknown)],
        }
    }

    fn text(&self) -> Option<String> {
        match self {
            Self::Text(text) => Some(text.clone()),
            _ => None,
        }
    }
}

struct Script<'a> {
    text: &'a str,
    /// What each variable is assigned. `None` for one that is assigned twice.
    variables: BTreeMap<&'a str, Option<Node<'a>>>,
    /// The lists and dictionaries that are changed afterwards.
    changed: BTreeSet<&'a str>,
    steps: usize,
}

impl<'a> Script<'a> {
    fn code(&self, node: Node<'_>, field: &str) -> &'a str {
        let child = node.child_by_field_name(field);
        child.map_or("", |it| &self.text[it.byte_range()])
    }

    /// Notes what a node does to a variable.
    fn note(&mut self, node: Node<'a>) {
        let left = self.code(node, "left");
        match (node.kind(), left.split_once('[')) {
            ("assignment", None) => {
                let value = self.variables.entry(left).and_modify(|it| *it = None);
                value.or_insert(node.child_by_field_name("right"));
            }
            ("assignment" | "augmented_assignment", Some((name, _))) => {
                self.changed.insert(name);
            }
            ("augmented_assignment", None) => drop(self.changed.insert(left)),
            ("call", _) => {
                let method = self.code(node, "function").split_once('.');
                let mutators = ["append", "extend", "insert", "update", "setdefault", "add"];
                let changed = method.filter(|it| mutators.contains(&it.1));
                self.changed.extend(changed.map(|it| it.0));
            }
            _ => {}
        }
    }

    fn value(&mut self, node: Option<Node<'a>>, depth: usize) -> Literal {
        self.steps += 1;
        let Some(node) = node.filter(|_| depth < MAX_DEPTH && self.steps < MAX_STEPS) else {
            return Literal::Unknown;
        };
        let parts = syntax::parts(node).into_iter();
        let is_sum = self.code(node, "operator") == "+";
        match node.kind() {
            "string" | "concatenated_string" => match syntax::string(node, self.text) {
                (text, false) => Literal::Text(text),
                _ => Literal::Unknown,
            },
            "list" | "tuple" | "set" => {
                Literal::List(parts.map(|it| self.value(Some(it), depth + 1)).collect())
            }
            "binary_operator" if is_sum => {
                let terms: Vec<_> = parts.map(|it| self.value(Some(it), depth + 1)).collect();
                match &terms[..] {
                    [Literal::Text(start), Literal::Text(end)] => {
                        Literal::Text(start.clone() + end)
                    }
                    [Literal::List(_), _] | [_, Literal::List(_)] => Literal::List(terms),
                    _ => Literal::Unknown,
                }
            }
            "parenthesized_expression" | "list_splat" | "dictionary_splat" => {
                self.value(parts.last(), depth + 1)
            }
            "call" if self.code(node, "function") == "dict" => {
                self.value(node.child_by_field_name("arguments"), depth + 1)
            }
            "dictionary" | "argument_list" => {
                Literal::Table(parts.flat_map(|it| self.entries(it, depth + 1)).collect())
            }
            "identifier" => {
                let name = &self.text[node.byte_range()];
                let value = self.value(self.variables.get(name).copied().flatten(), depth + 1);
                match value {
                    _ if !self.changed.contains(name) => value,
                    Literal::List(_) => Literal::List(vec![value, Literal::Unknown]),
                    Literal::Table(mut entries) => {
                        entries.push((None, Literal::Unknown));
                        Literal::Table(entries)
                    }
                    _ => Literal::Unknown,
                }
            }
            _ => Literal::Unknown,
        }
    }

    /// What one part of a dictionary, or of a call's arguments, adds.
    fn entries(&mut self, part: Node<'a>, depth: usize) -> Vec<(Option<String>, Literal)> {
        let key = match part.kind() {
            "keyword_argument" => Some(self.code(part, "name").to_owned()),
            "pair" => self.value(part.child_by_field_name("key"), depth).text(),
            _ => return self.value(Some(part), depth).entries(),
        };
        vec![(key, self.value(part.child_by_field_name("value"), depth))]
    }
}

/// The text of the `requirements.txt` beside a script that names it, which is how most compute theirs.
fn requirements_file(tree: &Tree, script: &str, code: &str) -> String {
    if !code.split(['"', '\'']).any(|it| it == "requirements.txt") {
        return String::new();
    }
    tree.text(&join(script, "../requirements.txt"))
}

pub fn read(tree: &Tree, file: &str) -> Source {
    let text = tree.text(file);
    let parsed = syntax::parse(&text);
    let mut script = Script {
        text: &text,
        variables: BTreeMap::new(),
        changed: BTreeSet::new(),
        steps: 0,
    };
    let mut arguments = None;
    for node in syntax::descendants(parsed.root_node(), |_| true) {
        script.note(node);
        if script.code(node, "function").rsplit('.').next() == Some("setup") {
            arguments = node.child_by_field_name("arguments");
        }
    }
    let mut source = Source::new(file);
    if !tree.has(file) {
        return source;
    }
    for (key, value) in script.value(arguments, 0).entries() {
        match key.as_deref() {
            Some("name") => source.name = value.text(),
            Some("version") => source.version = value.text(),
            Some("description") => source.description = value.text(),
            Some("url") => source.homepage = value.text(),
            Some("license") => source.licence = value.text(),
            Some("python_requires") => source.python = value.text(),
            Some("setup_requires") => {
                source.build = Requirement::all(value.strings().into_iter().flatten()).collect();
            }
            Some("install_requires") => {
                source.is_partial |= value.strings().contains(&None);
                source.add("", value.strings().into_iter().flatten());
                if matches!(value, Literal::Unknown) {
                    let listed = requirements_file(tree, file, &text);
                    source.add("", listed.lines().filter(|it| !it.starts_with('-')));
                }
            }
            Some("extras_require") => {
                for (key, list) in value.entries() {
                    if let Some(key) = key {
                        source.add(&key, list.strings().into_iter().flatten());
                    }
                }
            }
            // pbr takes the list from other files.
            Some("pbr") | None => source.is_partial = true,
            Some(_) => {}
        }
    }
    source
}
