//! The versions that a recipe declares.

use std::cmp::Reverse;

use crate::spack::recipe::{Directive, Recipe, Value};
use crate::spack::spec::Version;

/// A `version` directive.
pub struct Release<'a> {
    pub version: &'a str,
    pub directive: &'a Directive,
}

impl<'a> Release<'a> {
    /// The recipe's versions, newest first, without those whose number is computed.
    pub fn all(recipe: &'a Recipe) -> Vec<Self> {
        let read = |directive: &'a Directive| {
            let version = directive.version()?;
            Some(Self { version, directive })
        };
        let mut all: Vec<_> = recipe.named("version").filter_map(read).collect();
        all.sort_by_cached_key(|it| Reverse(Version::parse(it.version)));
        all.dedup_by_key(|it| it.version);
        all
    }

    /// Whether it is worth building for a change: it is neither a branch nor deprecated.
    pub fn can_be_built(&self) -> bool {
        !self.is_branch() && !self.is("deprecated")
    }

    pub fn is_branch(&self) -> bool {
        self.directive.call.keywords.contains_key("branch")
    }

    pub fn is(&self, flag: &str) -> bool {
        self.directive.call.keywords.get(flag) == Some(&Value::Code("True".into()))
    }
}
