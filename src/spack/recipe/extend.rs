//! Adds methods, statements and attributes to a recipe, and renames a dependency.
//!
//! Each edit gives the new text, or `None` if the recipe's own code leaves no safe place for it.

use regex::{Captures, Regex};
use tree_sitter::{Node, Tree};

use super::{Class, Recipe, layout, syntax};

impl Recipe {
    /// The class that holds one build system's methods: its builder, or else the package.
    pub fn builder(&self, system: &str) -> Option<&Class> {
        let base = format!("{system}Builder");
        let own = self.classes.iter().find(|it| it.bases.contains(&base));
        own.or_else(|| self.package())
    }

    /// Whether the package has the base class of one build system, such as `CMake`.
    pub fn builds_with(&self, system: &str) -> bool {
        let mut bases = self.package().into_iter().flat_map(|class| &class.bases);
        bases.any(|base| base.ends_with(&format!("{system}Package")))
    }

    /// Whether the recipe has a method or an attribute by this name.
    pub fn defines(&self, name: &str) -> bool {
        self.methods.iter().any(|it| it.name == name)
            || self.attributes.iter().any(|it| it.name == name)
    }

    /// Adds a member, indented by four spaces, at the end of `class`.
    pub fn with_member(&self, class: &Class, member: &str) -> Option<String> {
        self.inserted(*class.lines.end(), &format!("\n{member}"))
    }

    /// Adds an attribute to the package, below its directives.
    pub fn with_attribute(&self, name: &str, value: &str) -> Option<String> {
        let class = self.package().filter(|_| !self.defines(name))?;
        let ends = self.directives.iter().map(|it| *it.statement.end());
        let end = ends.filter(|end| class.lines.contains(end)).max()?;
        self.inserted(end, &format!("\n{}", layout::attribute(name, value)))
    }

    /// Adds compiler flags of one `kind`, such as `cflags`, for the specs that satisfy `when`.
    pub fn with_flags(&self, kind: &str, when: Option<&str>, flags: &[String]) -> Option<String> {
        let flags: Vec<_> = flags.iter().map(|flag| layout::quoted(flag)).collect();
        let block = |name: &str, list: &str| {
            let condition = when.map(|when| format!(" and self.spec.satisfies(\"{when}\")"));
            let test = format!("{name} == \"{kind}\"{}", condition.unwrap_or_default());
            let addition = match flags.len() {
                1 => layout::bracketed(12, &format!("{list}.append("), &flags),
                _ => layout::bracketed(12, &format!("{list} += ["), &flags),
            };
            format!("        if {test}:\n{addition}")
        };
        let class = self.package()?;
        if !self.defines("flag_handler") {
            let method = format!(
                "    def flag_handler(self, name, flags):\n{}        return (flags, None, None)\n",
                block("name", "flags")
            );
            return self.with_member(class, &method);
        }
        let tree = syntax::parse(&self.text);
        let method = self.only_method(&tree, class, "flag_handler")?;
        let parameters = syntax::parts(method.child_by_field_name("parameters")?);
        let name = |index: usize| {
            let code = syntax::code(*parameters.get(index)?, &self.text);
            code.split([':', '=']).next().map(|it| it.trim().to_owned())
        };
        self.inserted(self.top_of(method)?, &block(&name(1)?, &name(2)?))
    }

    /// Adds a statement, indented by eight spaces, to the `patch()` that every spec runs.
    pub fn with_patching(&self, statement: &str) -> Option<String> {
        let class = self.package()?;
        if !self.defines("patch") {
            // A new one would hide that of another recipe's class.
            let is_plain = class.bases.iter().all(|base| base.ends_with("Package"));
            let method = format!("    def patch(self):\n{statement}");
            return self.with_member(class, &method).filter(|_| is_plain);
        }
        let tree = syntax::parse(&self.text);
        let method = self.only_method(&tree, class, "patch")?;
        let is_for_all = method.parent()?.kind() != "decorated_definition";
        self.inserted(self.top_of(method)?, statement)
            .filter(|_| is_for_all)
    }

    /// Adds an item to the list that a method such as `cmake_args` returns, for the specs that
    /// satisfy `when`.
    pub fn with_argument(
        &self,
        class: &Class,
        method: &str,
        item: &str,
        when: Option<&str>,
    ) -> Option<String> {
        let items = [item.to_owned()];
        let ending = layout::statement(when, "args.append(", &items) + "        return args\n";
        if !self.defines(method) {
            let body = match when {
                None => layout::bracketed(8, "return [", &items),
                Some(_) => format!("        args = []\n{ending}"),
            };
            return self.with_member(class, &format!("    def {method}(self):\n{body}"));
        }
        let tree = syntax::parse(&self.text);
        let body = (self.only_method(&tree, class, method)?).child_by_field_name("body")?;
        let last = syntax::parts(body).pop()?;
        let returned = syntax::parts(last).pop();
        let returned = returned.filter(|_| last.kind() == "return_statement")?;
        let above = self.above(last)?;
        if returned.kind() == "identifier" {
            let opening = format!("{}.append(", &self.text[returned.byte_range()]);
            return self.inserted(above, &layout::statement(when, &opening, &items));
        }
        // Any other expression keeps its own layout, as `return` and `args =` are equally long.
        let mut text = self.text.clone();
        let keyword = last.start_byte()..last.start_byte() + "return".len();
        text.replace_range(keyword, "args =");
        Self::parse(&text).inserted(last.end_position().row + 1, &ending)
    }

    /// Renames a dependency in its directives, and where a spec or a lookup names it.
    pub fn with_dependency_renamed(&self, old: &str, new: &str) -> Option<String> {
        let before = r#"(?:(?:depends_on|extends)\(\s*f?["']|spec\[["']|self\[["']|\^)"#;
        let pattern = format!(r"({before}){}([^\w-])", regex::escape(old));
        let text = Regex::new(&pattern)
            .ok()?
            .replace_all(&self.text, |found: &Captures| {
                format!("{}{new}{}", &found[1], &found[2])
            });
        (text != self.text).then(|| text.into_owned())
    }

    fn only_method<'t>(&self, tree: &'t Tree, class: &Class, name: &str) -> Option<Node<'t>> {
        let mut found = syntax::descendants(tree.root_node(), |_| true).filter(|node| {
            node.kind() == "function_definition"
                && syntax::field(*node, "name", &self.text) == name
                && class.lines.contains(&(node.start_position().row + 1))
        });
        found.next().filter(|_| found.next().is_none())
    }

    /// How many lines come before the first statement of a method, after its docstring.
    fn top_of(&self, method: Node<'_>) -> Option<usize> {
        let mut statements = syntax::parts(method.child_by_field_name("body")?).into_iter();
        self.above(statements.find(|it| !is_docstring(*it))?)
    }

    /// How many lines come before a method's statement and its comments.
    fn above(&self, statement: Node<'_>) -> Option<usize> {
        let start = statement.start_position();
        let earlier: Vec<_> = self.text.lines().take(start.row).collect();
        let is_comment = |line: &&&str| line.trim_start().starts_with('#');
        (start.column == 8).then(|| start.row - earlier.iter().rev().take_while(is_comment).count())
    }

    /// Puts lines after line `number`, with the recipe's own line endings.
    fn inserted(&self, number: usize, addition: &str) -> Option<String> {
        let mut lines: Vec<_> = self.text.split_inclusive('\n').collect();
        let is_ended = lines.get(number.checked_sub(1)?)?.ends_with('\n');
        let mut addition = format!("{}{addition}", if is_ended { "" } else { "\n" });
        if self.text.contains("\r\n") {
            addition = addition.replace('\n', "\r\n");
        }
        lines.insert(number, &addition);
        let text = lines.concat();
        // A class that is indented otherwise would break.
        let is_usual = self.text.lines().any(|line| {
            let code = line.strip_prefix("    ");
            code.is_some_and(|code| code.starts_with("version(") || code.starts_with("def "))
        });
        (is_usual && Self::parse(&text).syntax_error.is_none()).then_some(text)
    }
}

fn is_docstring(statement: Node<'_>) -> bool {
    statement.kind() == "expression_statement"
        && syntax::parts(statement)
            .first()
            .is_some_and(syntax::is_string)
}
