//! Reads a `package.py` without running it, and makes small edits to its text.

mod body;
pub mod catalog;
pub mod changes;
pub mod draft;
mod edit;
mod extend;
pub mod layout;
pub mod locate;
mod mend;
mod read;
pub mod repository;
pub mod request;
pub mod review;
mod statements;
pub mod survey;
mod syntax;
pub mod update;
mod value;

use std::ops::RangeInclusive;
use std::path::Path;

pub use body::Body;
pub use statements::{Case, Statement, Term, both, statements};
pub use syntax::newer_syntax;
pub use value::{Call, Value};

use crate::files::{self, At, untrusted};

/// The languages that a recipe declares as dependencies, in the order that upstream lists them.
pub const LANGUAGES: [&str; 3] = ["c", "cxx", "fortran"];

/// Stands in for the part of a statement that a syntax error hides.
const UNREADABLE: &str = "unreadable";

const MAX_BYTES: u64 = 2 * 1024 * 1024;

/// Reads a recipe's file. The user may keep it behind a link, but not in a pipe.
pub fn read_file(path: &Path) -> files::Result<Option<Vec<u8>>> {
    let real = files::if_exists(path.canonicalize()).at("read", path)?;
    match real.as_deref().and_then(|p| p.parent().zip(p.file_name())) {
        Some((dir, name)) => untrusted::read(dir, name, MAX_BYTES),
        None => Ok(None),
    }
}

/// [`read_file`] as text. `None` if it is missing or cannot be read.
pub fn text_of(file: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(&read_file(file).ok()??).into_owned())
}

/// The text, with a stand-in for each statement that has a syntax error.
pub fn loadable(text: &str) -> String {
    match syntax::first_error(&syntax::parse(text)) {
        None => text.to_owned(),
        Some(_) => mend::mend(text).0,
    }
}

#[derive(Debug, Default)]
pub struct Recipe {
    text: String,
    /// The line of the first syntax error. The fields below then hold what could be recovered.
    pub syntax_error: Option<usize>,
    pub classes: Vec<Class>,
    /// Every call that runs when the file is imported, in order.
    pub directives: Vec<Directive>,
    pub attributes: Vec<Attribute>,
    pub methods: Vec<Method>,
    /// Every string that looks like a checksum or a commit, wherever it stands.
    pub digests: Vec<String>,
}

#[derive(Debug)]
pub struct Class {
    pub name: String,
    /// The base classes, without their modules: `cmake.CMakeBuilder` is `CMakeBuilder`.
    pub bases: Vec<String>,
    pub lines: RangeInclusive<usize>,
}

#[derive(Debug)]
pub struct Directive {
    /// The call, with the arguments of each enclosing `with default_args(..)`.
    pub call: Call,
    /// The blocks around it, outermost first.
    pub scopes: Vec<Scope>,
    /// Counted from 1.
    pub lines: RangeInclusive<usize>,
    /// The statement of the class body that holds the directive: itself, or its outermost block.
    statement: RangeInclusive<usize>,
}

/// A block that decides whether, or how often, its statements take effect.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Scope {
    When(Value),
    /// The condition of an `if`, a `while` or an `except`.
    If(String),
    /// What the loop runs over.
    For(Value),
}

/// An assignment outside any method.
#[derive(Debug)]
pub struct Attribute {
    pub class: Option<String>,
    pub name: String,
    pub value: Value,
    /// Whether it is `+=`.
    pub appends: bool,
    pub scopes: Vec<Scope>,
}

#[derive(Debug)]
pub struct Method {
    pub class: Option<String>,
    pub name: String,
    pub decorators: Vec<Call>,
    pub scopes: Vec<Scope>,
    pub body: Body,
    /// Its code, in a form that no formatter changes.
    pub code: String,
}

impl Recipe {
    /// Reads any text. Around a syntax error, it reads the statements that are still whole.
    pub fn parse(text: &str) -> Self {
        let tree = syntax::parse(text);
        let mut recipe = match syntax::first_error(&tree) {
            None => read::read(&tree, text),
            Some(parsers_guess) => {
                let (mended, line) = mend::mend(text);
                Self {
                    syntax_error: line.or(Some(parsers_guess)),
                    ..read::read(&syntax::parse(&mended), &mended)
                }
            }
        };
        text.clone_into(&mut recipe.text);
        recipe
    }

    /// [`Self::parse`] for a file's bytes, which need not be valid UTF-8.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self::parse(&String::from_utf8_lossy(bytes))
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The class of the package itself, as opposed to its builders and mix-ins.
    pub fn package(&self) -> Option<&Class> {
        self.classes.iter().max_by_key(|class| {
            let inside = |directive: &&Directive| class.lines.contains(directive.lines.start());
            let is_package = !class.name.ends_with("Builder") && !class.bases.is_empty();
            (self.directives.iter().filter(inside).count(), is_package)
        })
    }

    pub fn named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Directive> {
        let directives = self.directives.iter();
        directives.filter(move |directive| directive.call.name == name)
    }

    /// The first argument of each directive of one kind, such as the versions.
    pub fn declared(&self, directive: &str) -> Vec<String> {
        let firsts = self
            .named(directive)
            .filter_map(|it| it.call.positional.first());
        firsts.filter_map(Value::text).map(str::to_owned).collect()
    }

    /// Whether the recipe provides the virtual package `name`, under any condition.
    pub fn provides(&self, name: &str) -> bool {
        let mut specs = self.named("provides").flat_map(|d| &d.call.positional);
        specs.any(|spec| package_of(spec) == Some(name))
    }

    /// Whether the recipe depends on `package`, under any condition.
    pub fn depends_on(&self, package: &str) -> bool {
        let mut directives = self.directives.iter();
        directives.any(|directive| directive.dependency() == Some(package))
    }
}

impl Directive {
    /// The package that a `depends_on` or an `extends` names.
    pub fn dependency(&self) -> Option<&str> {
        if !matches!(self.call.name.as_str(), "depends_on" | "extends") {
            return None;
        }
        package_of(self.call.argument(0, "spec")?)
    }

    /// The version that a `version` declares, unless it is computed.
    pub fn version(&self) -> Option<&str> {
        self.call.argument(0, "ver")?.text()
    }

    /// The enclosing blocks, and the directive's own `when`.
    pub fn conditions(&self) -> Vec<Scope> {
        let position = when_position(&self.call.name);
        let own = self.call.argument(position, "when").cloned();
        let scopes = self.scopes.iter().cloned();
        scopes.chain(own.map(Scope::When)).collect()
    }

    /// Whether a syntax error hides some of its arguments or conditions.
    pub fn is_damaged(&self) -> bool {
        self.call.keywords.contains_key(UNREADABLE)
            || self
                .scopes
                .iter()
                .any(|scope| matches!(scope, Scope::If(code) if code.ends_with(UNREADABLE)))
    }
}

/// Where a directive takes its condition as a positional argument. `usize::MAX` if it does not.
fn when_position(directive: &str) -> usize {
    match directive {
        "when" => 0,
        "conflicts" | "depends_on" | "extends" => 1,
        "patch" => 2,
        _ => usize::MAX,
    }
}

fn package_of(spec: &Value) -> Option<&str> {
    let spec = match spec {
        Value::Text(spec) => spec.as_str(),
        // `f"hdf5@{version}"` and `"hdf5@" + version` still name their package.
        Value::Code(code) => code.trim_start_matches('f').strip_prefix('"')?,
        Value::Call(call) => call.name.strip_prefix('"')?,
        Value::List(_) => return None,
    };
    let ends_name = |c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c);
    spec.trim_start().split(ends_name).next()
}

impl Scope {
    /// Whether the block is plainly switched off, as by `if False`.
    pub fn is_dead(&self) -> bool {
        match self {
            Self::If(code) | Self::When(Value::Code(code)) => body::is_always_false(code),
            Self::For(items) => items.items().is_empty(),
            Self::When(_) => false,
        }
    }
}

#[cfg(test)]
mod tests;
