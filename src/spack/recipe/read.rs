//! Walks the statements that run when a recipe is imported.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use regex::Regex;
use tree_sitter::{Node, Tree};

use super::syntax::{self, MAX_DEPTH};
use super::value::Evaluator;
use super::{Attribute, Body, Call, Class, Directive, Method, Recipe, Scope, Value};
use crate::text::built_in;

/// The largest constant that is substituted. One defined by others could double with each line.
const MAX_CONSTANT_BYTES: usize = 16 * 1024;

static DIGEST: LazyLock<Regex> = LazyLock::new(|| built_in(r"\b[0-9a-fA-F]{32,128}\b"));

pub fn read(tree: &Tree, text: &str) -> Recipe {
    let mut reader = Reader {
        evaluator: Evaluator {
            text,
            constants: BTreeMap::new(),
        },
        recipe: Recipe::default(),
    };
    reader.block(tree.root_node(), &Context::default());
    reader.recipe.digests = syntax::descendants(tree.root_node(), |n| !syntax::is_string(n))
        .filter(syntax::is_string)
        .map(|node| syntax::string(node, text).0)
        .filter(|content| DIGEST.find(content).is_some_and(|m| m.as_str() == content))
        .collect();
    reader.recipe
}

/// The checksums in a statement that cannot be parsed.
pub fn digests_in(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.lines().filter_map(|line| line.split('#').next());
    lines.flat_map(|code| {
        // A commit in the middle of a URL is not one.
        let digests = DIGEST
            .find_iter(code)
            .filter(|found| code[..found.start()].ends_with(['"', '\'', '=', ' ']));
        digests.map(|found| found.as_str())
    })
}

struct Reader<'a> {
    evaluator: Evaluator<'a>,
    recipe: Recipe,
}

#[derive(Clone, Default)]
struct Context {
    class: Option<String>,
    scopes: Vec<Scope>,
    defaults: BTreeMap<String, Value>,
    statement: Option<RangeInclusive<usize>>,
    depth: usize,
}

impl Context {
    fn under(&self, scope: Scope) -> Self {
        let mut inner = self.clone();
        inner.scopes.push(scope);
        inner
    }
}

impl Reader<'_> {
    fn field(&self, node: Node<'_>, name: &str) -> String {
        syntax::field(node, name, self.evaluator.text)
    }

    fn block(&mut self, block: Node<'_>, outer: &Context) {
        if outer.depth > MAX_DEPTH {
            return;
        }
        for node in syntax::parts(block) {
            let mut context = outer.clone();
            context.depth += 1;
            context.statement.get_or_insert(syntax::lines(node));
            self.statement(node, &context);
        }
    }

    /// Reads the block of a compound statement, or of one of its clauses.
    fn body(&mut self, node: Node<'_>, context: &Context) {
        let mut parts = syntax::parts(node).into_iter();
        if let Some(block) = parts.find(|part| part.kind() == "block") {
            self.block(block, context);
        }
    }

    fn statement(&mut self, node: Node<'_>, context: &Context) {
        match node.kind() {
            "expression_statement" | "ERROR" => self.block(node, context),
            "call" => self.directive(node, context),
            "assignment" | "augmented_assignment" => self.attribute(node, context),
            "class_definition" => self.class(node, context),
            "function_definition" => self.method(node, Vec::new(), context),
            "decorated_definition" => self.decorated(node, context),
            "with_statement" => self.with(node, context),
            "if_statement" | "while_statement" => self.branches(node, context),
            "for_statement" => {
                if let Some(items) = node.child_by_field_name("right") {
                    let items = self.evaluator.value(items);
                    self.body(node, &context.under(Scope::For(items)));
                }
            }
            "try_statement" => {
                self.body(node, context);
                for clause in syntax::parts(node) {
                    match clause.kind() {
                        "except_clause" => {
                            self.body(clause, &context.under(Scope::If("except".into())));
                        }
                        "else_clause" | "finally_clause" => self.body(clause, context),
                        _ => {}
                    }
                }
            }
            _ => {}
        }
    }

    fn directive(&mut self, node: Node<'_>, context: &Context) {
        let Value::Call(mut call) = self.evaluator.value(node) else {
            return;
        };
        for (keyword, value) in &context.defaults {
            let entry = call.keywords.entry(keyword.clone());
            entry.or_insert_with(|| value.clone());
        }
        self.recipe.directives.push(Directive {
            call,
            scopes: context.scopes.clone(),
            lines: syntax::lines(node),
            statement: context.statement.clone().unwrap_or(syntax::lines(node)),
        });
    }

    fn attribute(&mut self, node: Node<'_>, context: &Context) {
        let Some(right) = node.child_by_field_name("right") else {
            return;
        };
        let (name, value) = (self.field(node, "left"), self.evaluator.value(right));
        let appends = node.kind() == "augmented_assignment";
        // A table grows with each new version, so its name identifies it better than its content.
        let is_constant = !appends
            && context.scopes.is_empty()
            && right.kind() != "dictionary"
            && value.to_string().len() <= MAX_CONSTANT_BYTES;
        if is_constant {
            self.evaluator.constants.insert(name.clone(), value.clone());
        } else {
            self.evaluator.constants.remove(&name);
        }
        self.recipe.attributes.push(Attribute {
            class: context.class.clone(),
            name,
            value,
            appends,
            scopes: context.scopes.clone(),
        });
    }

    fn class(&mut self, node: Node<'_>, context: &Context) {
        let name = self.field(node, "name");
        let bases = node.child_by_field_name("superclasses").map(syntax::parts);
        let bases = bases.into_iter().flatten().filter_map(|base| {
            let code = syntax::code(base, self.evaluator.text);
            let name = code.rsplit('.').next().map(str::to_owned);
            name.filter(|_| base.kind() != "keyword_argument")
        });
        self.recipe.classes.push(Class {
            name: name.clone(),
            bases: bases.collect(),
            lines: syntax::lines(node),
        });
        let inner = Context {
            class: Some(name),
            statement: None,
            ..context.clone()
        };
        self.body(node, &inner);
    }

    fn decorated(&mut self, node: Node<'_>, context: &Context) {
        let mut decorators = Vec::new();
        for part in syntax::parts(node) {
            match (part.kind(), syntax::parts(part).first()) {
                ("decorator", Some(expression)) => {
                    decorators.push(match self.evaluator.value(*expression) {
                        Value::Call(call) => call,
                        other => Call {
                            name: other.plain(),
                            ..Call::default()
                        },
                    });
                }
                ("function_definition", _) => return self.method(part, decorators, context),
                _ => self.statement(part, context),
            }
        }
    }

    fn method(&mut self, node: Node<'_>, decorators: Vec<Call>, context: &Context) {
        self.recipe.methods.push(Method {
            class: context.class.clone(),
            name: self.field(node, "name"),
            decorators,
            scopes: context.scopes.clone(),
            body: Body::of(node, self.evaluator.text),
            code: syntax::code(node, self.evaluator.text),
        });
    }

    fn with(&mut self, node: Node<'_>, context: &Context) {
        let mut inner = context.clone();
        let items = syntax::descendants(node, |n| !matches!(n.kind(), "block" | "call"));
        for item in items.filter(|item| item.kind() == "call") {
            let Value::Call(call) = self.evaluator.value(item) else {
                continue;
            };
            match (call.name.as_str(), call.positional.first()) {
                ("when", Some(spec)) => inner.scopes.push(Scope::When(spec.clone())),
                ("default_args", _) => inner.defaults.extend(call.keywords),
                _ => {}
            }
        }
        self.body(node, &inner);
    }

    /// Reads an `if` statement. Each clause is under its own condition, and under the opposite of
    /// those before it.
    fn branches(&mut self, node: Node<'_>, context: &Context) {
        let mut otherwise = context.clone();
        let later = syntax::parts(node).into_iter();
        let later = later.filter(|part| matches!(part.kind(), "elif_clause" | "else_clause"));
        for clause in std::iter::once(node).chain(later) {
            let condition = self.field(clause, "condition");
            if condition.is_empty() {
                self.body(clause, &otherwise);
            } else {
                self.body(clause, &otherwise.under(Scope::If(condition.clone())));
                otherwise.scopes.push(Scope::If(format!("not {condition}")));
            }
        }
    }
}
