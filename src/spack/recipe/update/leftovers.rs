//! What a recipe says for each version by name, and does not yet say for the new one.

use super::revision::Revision;
use super::when::When;
use crate::spack::recipe::{Directive, Recipe, Scope, Value, syntax};
use crate::spack::spec::naming;

/// The open points of a recipe that was `before`, and is now `after`.
pub fn find(before: &Recipe, after: &Recipe, revision: &Revision) -> Vec<String> {
    let (new, Some(old)) = (&revision.version, &revision.previous) else {
        return Vec::new();
    };
    let mut points = Vec::new();
    for directive in before.directives.iter().filter(|it| it.may_hold_for(old)) {
        let Some(name) = subject(directive) else {
            continue;
        };
        let is_resource = directive.call.name == "resource";
        let mut now = after.directives.iter().filter(|it| it.may_hold_for(new));
        let is_kept = now.any(|it| subject(it).as_ref() == Some(&name));
        let mut addresses = ["url", "tag"].iter();
        let spells_it = addresses.any(|key| {
            let address = directive.call.keywords.get(*key).and_then(Value::text);
            address.is_some_and(|it| naming::named(it, old, &[]) == naming::Named::This)
        });
        let point = if !is_kept && (is_resource || is_for_alone(directive, old)) {
            format!("{name} holds for {old}, and not for {new}")
        } else if is_resource && spells_it && directive.may_hold_for(new) {
            format!("{name} is that of {old}, and {new} gets it too")
        } else {
            continue;
        };
        if !points.contains(&point) {
            points.push(point);
        }
    }
    points.extend(
        table_line(after, old)
            .map(|line| format!("line {line} lists {old}, so {new} may need an entry there too")),
    );
    points
}

/// What a directive is about, if a version could lack it unnoticed.
fn subject(directive: &Directive) -> Option<String> {
    let call = &directive.call;
    match call.name.as_str() {
        "resource" => {
            let name = call.keywords.get("name").map(Value::plain);
            Some(name.map_or("a resource".into(), |it| format!("the resource {it}")))
        }
        "provides" => {
            let spec = call.positional.first()?.text()?;
            Some(format!("`provides` of {}", spec.split('@').next()?))
        }
        _ => Some(format!("the dependency on {}", directive.dependency()?)),
    }
}

/// Whether its condition names `version` or its series, as opposed to a range that ends there.
fn is_for_alone(directive: &Directive, version: &str) -> bool {
    let when = When::of(&directive.conditions());
    when.is_some_and(|it| {
        let versions = it.versions.to_string();
        !versions.is_empty() && !versions.contains(':') && it.versions.holds(version)
    })
}

/// The first line on which `version` is an item of a list or the key of a table.
fn table_line(recipe: &Recipe, version: &str) -> Option<usize> {
    let tree = syntax::parse(recipe.text());
    let mut strings = syntax::descendants(tree.root_node(), |it| !syntax::is_string(it));
    let found = strings.find(|it| {
        let is_item = |up: tree_sitter::Node| matches!(up.kind(), "list" | "tuple" | "pair");
        syntax::is_string(it)
            && it.parent().is_some_and(is_item)
            && syntax::string(*it, recipe.text()).0.trim_start_matches('@') == version
    });
    Some(*syntax::lines(found?).start())
}

impl Directive {
    /// Whether its conditions leave room for `version`. One that is computed does.
    pub fn may_hold_for(&self, version: &str) -> bool {
        self.conditions().iter().all(|scope| match scope {
            Scope::When(Value::Text(spec)) => {
                When::parse(spec).is_none_or(|it| it.versions.holds(version))
            }
            other => !other.is_dead(),
        })
    }
}
