//! A file's statements, each with the conditions on the spec under which it takes effect.

use tree_sitter::Node;

use super::syntax::{self, MAX_DEPTH};

/// What a recipe's or a builder's code calls the package's own spec.
const OWN_SPEC: [&str; 4] = ["spec", "self.spec", "self.pkg.spec", "pkg.spec"];
/// The most cases that a statement has. Each `or` inside an `and` doubles them.
const MOST_CASES: usize = 32;

/// A condition: that the package satisfies a spec such as `@:1.2 +mpi`, or that it does not.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Term {
    pub spec: String,
    pub holds: bool,
}

/// Terms that all hold. A condition that cannot be read has none, and so may always hold.
pub type Case = Vec<Term>;

/// A simple statement, the head of a compound one, or one item of a list or a table.
#[derive(Clone, Debug, Default)]
pub struct Statement {
    /// Its code and the heads around it, in a form that no formatter changes.
    pub key: String,
    /// It takes effect in each of these.
    pub cases: Vec<Case>,
    /// The conditions in its own code, each as it holds and as it does not.
    pub tests: Vec<Case>,
    /// Its strings, and those of the `if` and `for` around it.
    pub strings: Vec<String>,
    pub identifiers: Vec<String>,
    pub class: Option<String>,
    pub method: Option<String>,
    /// Outside a method: the directive that it calls, or the attribute that it sets.
    pub directive: Option<String>,
    pub attribute: Option<String>,
}

/// The statements of a file, without its comments, docstrings and imports.
pub fn statements(text: &str) -> Vec<Statement> {
    let tree = syntax::parse(text);
    let mut reader = Reader {
        text,
        found: Vec::new(),
    };
    let top = Statement {
        cases: vec![Case::new()],
        ..Statement::default()
    };
    reader.block(tree.root_node(), &top, 0);
    reader.found
}

/// The cases in which one of `a` and one of `b` hold.
pub fn both(a: &[Case], b: &[Case]) -> Vec<Case> {
    let pairs = a
        .iter()
        .flat_map(|a| b.iter().map(move |b| [&a[..], b].concat()));
    pairs.take(MOST_CASES).collect()
}

struct Reader<'a> {
    text: &'a str,
    found: Vec<Statement>,
}

impl Reader<'_> {
    fn block(&mut self, block: Node<'_>, around: &Statement, depth: usize) {
        if depth > MAX_DEPTH {
            return;
        }
        let mut around = around.clone();
        for node in syntax::parts(block) {
            let parts = syntax::parts(node);
            match node.kind() {
                "import_statement" | "import_from_statement" => {}
                "expression_statement" if parts.iter().all(syntax::is_string) => {}
                "if_statement" => around.cases = self.branches(node, &around, depth),
                _ if parts.iter().any(|it| is_nested(it.kind())) => {
                    self.compound(node, &around, depth);
                }
                _ => self.simple(node, &around),
            }
        }
    }

    /// Reads an `if`, and returns the cases in which the statements after it run.
    fn branches(&mut self, node: Node<'_>, around: &Statement, depth: usize) -> Vec<Case> {
        let later = syntax::parts(node).into_iter();
        let later: Vec<_> = later.filter(|it| it.kind().ends_with("_clause")).collect();
        let mut otherwise = around.clone();
        for clause in [node].iter().chain(&later) {
            let condition = clause.child_by_field_name("condition");
            let mut inside = otherwise.clone();
            if let Some(condition) = condition {
                self.add_head(&mut otherwise, condition);
                inside = otherwise.clone();
                inside.cases = both(&inside.cases, &self.evaluate(condition, true, 0));
                otherwise.cases = both(&otherwise.cases, &self.evaluate(condition, false, 0));
                otherwise.key += "else ";
            }
            let parts = syntax::parts(*clause).into_iter();
            for block in parts.filter(|it| it.kind() == "block") {
                self.block(block, &inside, depth + 1);
            }
        }
        let last = (node.child_by_field_name("consequence")).and_then(|it| syntax::parts(it).pop());
        if later.is_empty() && last.is_some_and(|it| it.kind() == "return_statement") {
            otherwise.cases
        } else {
            around.cases.clone()
        }
    }

    /// Reads a class, a function, a `with`, a loop or a `try`.
    fn compound(&mut self, node: Node<'_>, around: &Statement, depth: usize) {
        let mut inside = around.clone();
        let name = Some(syntax::field(node, "name", self.text));
        match node.kind() {
            "class_definition" => inside.class = name,
            "function_definition" => inside.method = inside.method.or(name),
            _ => {}
        }
        let parts = syntax::parts(node).into_iter();
        let (nested, heads): (Vec<_>, Vec<_>) = parts.partition(|it| is_nested(it.kind()));
        for head in heads {
            inside.cases = both(&inside.cases, &[self.declared(head)]);
            self.add_head(&mut inside, head);
        }
        if node.kind() != "for_statement" {
            inside.strings.clone_from(&around.strings);
        }
        if node.kind() == "class_definition" {
            // Other bases change the class, and not each of its statements.
            self.found.push(inside.clone());
            inside.key = format!("{}{:?} ", around.key, inside.class);
        }
        for part in nested.into_iter().filter(|_| depth < MAX_DEPTH) {
            match part.kind() {
                "block" => self.block(part, &inside, depth + 1),
                _ => self.compound(part, &inside, depth + 1),
            }
        }
    }

    fn add_head(&self, statement: &mut Statement, head: Node<'_>) {
        statement.key += &(syntax::code(head, self.text) + " ");
        let strings = syntax::descendants(head, |it| !syntax::is_string(it));
        (statement.strings).extend(strings.filter_map(|it| self.literal(it)));
    }

    fn simple(&mut self, node: Node<'_>, around: &Statement) {
        let mut whole = around.clone();
        if let (Some(first), None) = (node.named_child(0), &around.method) {
            let field = |name| Some(syntax::field(first, name, self.text));
            match first.kind() {
                "call" => whole.directive = field("function"),
                "assignment" | "augmented_assignment" => whole.attribute = field("left"),
                _ => {}
            }
        }
        if whole.directive.is_some() {
            whole.cases = both(&whole.cases, &[self.declared(node)]);
        }
        // One new item of a long list of arguments does not concern the variants of the others.
        let is_split = whole.directive.is_none();
        let is_list = |it: &Node<'_>| is_split && matches!(it.kind(), "list" | "dictionary");
        let lists = syntax::descendants(node, |it| !is_list(it)).filter(is_list);
        let lists: Vec<_> = lists.collect();
        let mut code = syntax::code(node, self.text);
        for list in &lists {
            code = code.replacen(&syntax::code(*list, self.text), "[]", 1);
        }
        whole.key += &code;
        for item in lists.iter().flat_map(|list| syntax::parts(*list)) {
            let mut part = whole.clone();
            part.key += &syntax::code(item, self.text);
            self.add(part, syntax::descendants(item, |it| !syntax::is_string(it)));
        }
        let rest = syntax::descendants(node, |it| !is_list(it) && !syntax::is_string(it));
        self.add(whole, rest);
    }

    fn add<'t>(&mut self, mut statement: Statement, nodes: impl Iterator<Item = Node<'t>>) {
        for node in nodes {
            statement.strings.extend(self.literal(node));
            if node.kind() == "identifier" {
                statement.identifiers.push(syntax::code(node, self.text));
            }
            if let Some(term) = self.test(node) {
                let holds = !term.holds;
                (statement.tests).extend([vec![term.clone()], vec![Term { holds, ..term }]]);
            }
        }
        self.found.push(statement);
    }

    /// The conditions that `when(..)`, `when=` and a directive's own position for it declare.
    fn declared(&self, node: Node<'_>) -> Case {
        let call = syntax::descendants(node, |_| true).filter(|it| it.kind() == "call");
        // A call among the arguments, such as a dependency's patch, has a condition of its own.
        let calls = call.filter(|it| it.parent().is_none_or(|up| !is_argument(up.kind())));
        let conditions = calls.filter_map(|call| {
            let arguments = syntax::parts(call.child_by_field_name("arguments")?);
            let position = super::when_position(&syntax::field(call, "function", self.text));
            let is_when = |it: &&Node<'_>| {
                it.kind() == "keyword_argument" && syntax::field(**it, "name", self.text) == "when"
            };
            let named = arguments.iter().find(is_when);
            let named = named.and_then(|it| it.child_by_field_name("value"));
            self.literal(named.or(arguments.get(position).copied())?)
        });
        conditions.map(|spec| Term { spec, holds: true }).collect()
    }

    /// The cases in which an expression is true, or false.
    fn evaluate(&self, node: Node<'_>, holds: bool, depth: usize) -> Vec<Case> {
        let inner = |node: &Node<'_>, holds| self.evaluate(*node, holds, depth + 1);
        match (node.kind(), &syntax::parts(node)[..]) {
            _ if depth > MAX_DEPTH => vec![Case::new()],
            ("parenthesized_expression", [only]) => inner(only, holds),
            ("not_operator", [only]) => inner(only, !holds),
            ("boolean_operator", [left, right]) => {
                let sides = [inner(left, holds), inner(right, holds)];
                if (syntax::field(node, "operator", self.text) == "and") == holds {
                    both(&sides[0], &sides[1])
                } else {
                    sides.concat()
                }
            }
            _ => vec![Vec::from_iter(self.test(node).map(|term| Term {
                holds: term.holds == holds,
                ..term
            }))],
        }
    }

    /// Reads `spec.satisfies("@2")`, `"+x" in spec`, and a comparison with `Version("2")`.
    fn test(&self, node: Node<'_>) -> Option<Term> {
        let code = |node: Node<'_>| syntax::code(node, self.text);
        let first_argument =
            |call: Node<'_>| self.literal(call.child_by_field_name("arguments")?.named_child(0)?);
        let (spec, holds) = match (node.kind(), &syntax::parts(node)[..]) {
            ("call", [function, _]) => {
                let function = code(*function);
                let is_own = OWN_SPEC.contains(&function.strip_suffix(".satisfies")?);
                (first_argument(node).filter(|_| is_own)?, true)
            }
            ("comparison_operator", [left, right]) => {
                let operator = self.text[left.end_byte()..right.start_byte()].trim();
                if OWN_SPEC.contains(&code(*right).as_str()) {
                    (self.literal(*left)?, !operator.starts_with("not"))
                } else {
                    let left = code(*left);
                    let owner = left.strip_suffix(".version")?;
                    let is_own = owner == "self" || OWN_SPEC.contains(&owner);
                    let version = first_argument(*right).filter(|_| is_own)?;
                    match operator {
                        ">=" | "<" => (format!("@{version}:"), operator == ">="),
                        "<=" | ">" => (format!("@:{version}"), operator == "<="),
                        _ => (format!("@={version}"), operator == "=="),
                    }
                }
            }
            _ => return None,
        };
        Some(Term { spec, holds })
    }

    fn literal(&self, node: Node<'_>) -> Option<String> {
        let (content, is_formatted) =
            syntax::is_string(&node).then(|| syntax::string(node, self.text))?;
        (!is_formatted).then_some(content)
    }
}

/// Whether a part of a statement holds statements.
fn is_nested(kind: &str) -> bool {
    kind == "block"
        || kind.ends_with("_definition")
        || matches!(kind, "else_clause" | "except_clause" | "finally_clause")
}

fn is_argument(kind: &str) -> bool {
    matches!(kind, "argument_list" | "keyword_argument" | "list")
}
