//! A recipe's `depends_on` lines, as far as they can be known without running it.

use crate::spack::recipe::survey::Bounds;
use crate::spack::recipe::update::when::When;
use crate::spack::recipe::{Directive, Recipe, Scope, Value};

/// What Spack's base classes depend on: the class, the package, and the type.
const INHERITED: [(&str, &str, &str); 9] = [
    ("Python", "python", "build run"),
    ("Python", "py-pip", "build"),
    ("Python", "py-wheel", "build"),
    ("R", "r", "build run"),
    ("Perl", "perl", "build run"),
    ("CMake", "cmake", "build"),
    ("Meson", "meson", "build"),
    ("Meson", "ninja", "build"),
    ("Cargo", "rust", "build"),
];

#[derive(Clone, Debug, Default)]
pub struct Line {
    /// Its place among the recipe's directives. `None` for one that a base class has.
    pub index: Option<usize>,
    pub name: String,
    /// What it asks of the dependency: versions, and terms such as `+toml`.
    pub asks: When,
    /// Its types, such as `build` and `run`.
    pub kinds: Vec<String>,
    /// The package's own versions and terms under which it holds, less those on Python and Linux.
    pub when: When,
    pub pythons: Bounds,
    /// Whether it is computed, as in a loop. Only its name is known then.
    pub is_computed: bool,
}

pub fn words(text: &str) -> Vec<String> {
    text.split(' ').map(str::to_owned).collect()
}

impl Line {
    /// All but those for tests and for other platforms.
    pub fn all(recipe: &Recipe) -> Vec<Self> {
        let own = recipe.directives.iter().enumerate();
        let own = own.filter_map(|(index, directive)| {
            let name = directive.dependency()?.to_owned();
            let computed = || Self {
                is_computed: true,
                ..Self::default()
            };
            let line = Self::read(directive, &name).unwrap_or_else(computed);
            Some(Self {
                index: Some(index),
                name,
                ..line
            })
        });
        let inherited = INHERITED.iter().filter(|it| recipe.builds_with(it.0));
        let inherited = inherited.map(|(_, name, kinds)| Self {
            name: (*name).to_owned(),
            kinds: words(kinds),
            ..Self::default()
        });
        let is_foreign = |it: &Self| it.when.terms.iter().any(|it| it.starts_with("platform="));
        (own.chain(inherited))
            .filter(|it| it.kinds != ["test"] && !is_foreign(it))
            .collect()
    }

    fn read(directive: &Directive, name: &str) -> Option<Self> {
        let spec = directive.call.argument(0, "spec")?.text()?;
        let kinds = match directive.call.argument(2, "type") {
            Some(given) => (given.items().iter().map(|it| Some(it.text()?.to_owned())))
                .collect::<Option<_>>()?,
            None if directive.call.name == "extends" => words("build run"),
            None => words("build link"),
        };
        let mut conditions = directive.conditions();
        conditions.retain(|it| *it != Scope::When(Value::Code("None".into())));
        let mut when = When::of(&conditions)?;
        let mut pythons = Bounds::default();
        for term in std::mem::take(&mut when.terms) {
            let list = term.replace(' ', "");
            match list.strip_prefix("^python@").and_then(Bounds::of_spec) {
                Some(own) => pythons = pythons.and(&own)?,
                None if term == "platform=linux" => {}
                None => when.terms.push(term),
            }
        }
        Some(Self {
            asks: When::parse(spec.trim_start().strip_prefix(name)?)?,
            kinds,
            when,
            pythons,
            ..Self::default()
        })
    }

    pub fn applies_to(&self, version: &str) -> bool {
        !self.is_computed && self.when.versions.holds(version)
    }

    pub fn has_kind(&self, kind: &str) -> bool {
        self.kinds.iter().any(|it| it == kind)
    }

    pub fn directive<'a>(&self, recipe: &'a Recipe) -> Option<&'a Directive> {
        recipe.directives.get(self.index?)
    }

    /// Whether a comment stands above it or beside it, as one does where a packager had a reason.
    pub fn is_explained(&self, recipe: &Recipe) -> bool {
        self.directive(recipe).is_some_and(|directive| {
            let above = directive.lines.start().saturating_sub(2);
            let mut lines = (recipe.text().lines().take(*directive.lines.end())).skip(above);
            let first = lines.next().unwrap_or_default();
            first.trim_start().starts_with('#') || lines.any(|it| it.contains('#'))
        })
    }
}

/// Whether all of `terms` are among `others`.
pub fn is_among(terms: &[String], others: &[String]) -> bool {
    terms.iter().all(|term| others.contains(term))
}
