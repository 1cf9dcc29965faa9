//! Whether one condition holds wherever another does, judged from how they are written.

use std::sync::LazyLock;

use regex::Regex;

use crate::spack::recipe::{Directive, Scope, Value};
use crate::spack::spec::VersionList;
use crate::text::built_in;

static TERM: LazyLock<Regex> = LazyLock::new(|| built_in(r"[%^@+~]*[^\s%^@+~]+"));

/// Whether `new` is in force wherever `old` was.
pub fn covers(new: &Directive, old: &Directive) -> bool {
    if old.is_damaged() {
        return is_live(&new.conditions());
    }
    implies(&old.conditions(), &new.conditions())
}

/// Whether code under these conditions can run at all.
pub fn is_live(conditions: &[Scope]) -> bool {
    !conditions.iter().any(Scope::is_dead)
}

/// Whether all of `wide` holds wherever all of `narrow` does. In doubt, it does not.
pub fn implies(narrow: &[Scope], wide: &[Scope]) -> bool {
    let known: Vec<Term> = narrow.iter().filter_map(spec).flat_map(terms).collect();
    wide.iter().all(|scope| {
        if let Some(spec) = spec(scope) {
            let is_implied = |term: &Term| known.iter().any(|known| known.implies(term));
            return terms(spec).iter().all(is_implied);
        }
        narrow.iter().any(|other| match (other, scope) {
            (Scope::For(few), Scope::For(many)) => {
                few.items().iter().all(|item| many.items().contains(item))
            }
            _ => other == scope,
        })
    })
}

fn spec(scope: &Scope) -> Option<&str> {
    match scope {
        Scope::When(Value::Text(spec)) => Some(spec),
        _ => None,
    }
}

/// One constraint of a spec, such as `+mpi` or `@2:`, and the dependency that it is on.
#[derive(PartialEq)]
struct Term<'a> {
    node: &'a str,
    text: &'a str,
}

fn terms(spec: &str) -> Vec<Term<'_>> {
    let mut node = "";
    let texts = TERM.find_iter(spec).map(|found| found.as_str());
    texts
        .map(|text| {
            if text.starts_with(['%', '^']) {
                node = text;
            }
            Term { node, text }
        })
        .collect()
}

impl Term<'_> {
    fn implies(&self, other: &Self) -> bool {
        match (self.text.strip_prefix('@'), other.text.strip_prefix('@')) {
            (Some(few), Some(many)) if self.node == other.node => {
                let lists = VersionList::parse(few).zip(VersionList::parse(many));
                few == many || lists.is_some_and(|(few, many)| few.satisfies(&many))
            }
            _ => self == other,
        }
    }
}
