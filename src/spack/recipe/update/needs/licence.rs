//! Gives the new version a `license` of its own, if its licence has changed.

use std::collections::BTreeSet;

use super::{Comparison, Needs, Reason};
use crate::spack::recipe::layout::quoted;
use crate::spack::recipe::survey::{Survey, is_spdx, licence, licence_files};
use crate::spack::recipe::update::call::{self, Written};
use crate::spack::recipe::update::revision::Kind;
use crate::spack::recipe::update::when::When;
use crate::spack::recipe::{Directive, Recipe};

/// The licences that an expression names. Packagers differ on their order, and on how to say that
/// later versions apply.
fn names(expression: &str) -> BTreeSet<&str> {
    let words = expression.split([' ', '(', ')']);
    let names = words.filter(|it| !["", "AND", "OR", "custom"].contains(it));
    names
        .map(|it| it.trim_end_matches("-only").trim_end_matches("-or-later"))
        .collect()
}

/// The same without their versions, such as `GPL` and `BSD`.
fn families(expression: &str) -> BTreeSet<&str> {
    names(expression)
        .into_iter()
        .filter_map(|it| it.split('-').next())
        .collect()
}

impl Comparison<'_> {
    pub(super) fn revise_licence(&self, needs: &mut Needs) {
        let recipe = Recipe::parse(&needs.text);
        let applies = |it: &&Directive| {
            When::of(&it.conditions()).is_some_and(|it| it.versions.holds(self.version()))
        };
        let previous = self.span.previous.as_deref().unwrap_or_default();
        let was_in_force = |it: &&Directive| {
            When::of(&it.conditions()).is_some_and(|it| it.versions.holds(previous))
        };
        let own: Vec<_> = recipe.named("license").filter(applies).collect();
        let has_ended = own.is_empty();
        let Some(directive) = own
            .first()
            .copied()
            .or(recipe.named("license").find(was_in_force))
        else {
            return;
        };
        let Some(stated) = directive
            .call
            .argument(0, "license_identifier")
            .and_then(|it| it.text())
        else {
            return;
        };
        let none = Survey::default();
        let survey = self.new.surveys.first().unwrap_or(&none);
        let Ok(new) = licence(self.subject.new.tree, survey) else {
            return;
        };
        let old = self.subject.old.and_then(|release| {
            let survey = self.old.as_ref().and_then(|it| it.surveys.first());
            licence(release.tree, survey.unwrap_or(&none)).ok()
        });
        let is_declared = survey.declared_licence().is_some();
        let is_unchanged =
            names(&new) == names(stated) || old.as_ref().is_some_and(|it| names(it) == names(&new));
        if is_unchanged && !has_ended {
            return;
        }
        let is_apart = families(&new).is_disjoint(&families(stated));
        let is_sure = match &old {
            Some(old) => is_declared || names(old) == names(stated),
            // "BSD" is only a vaguer name for BSD-3-Clause.
            None if survey.licence.as_deref().is_some_and(is_spdx) => {
                is_spdx(stated) || families(&new) != families(stated)
            }
            None => is_declared && is_apart,
        };
        let version = self.version();
        let file = match licence_files(self.subject.new.tree).next() {
            Some(file) if !is_declared => file,
            _ => survey.licence_file.as_ref().unwrap_or(&survey.file),
        };
        let doubt =
            format!("{file} of {version} has the licence {new}, and the recipe says {stated}");
        if !is_sure && !has_ended {
            if is_apart || is_declared || old.is_some() {
                needs.note(doubt);
            }
            return;
        }
        let reason = Reason {
            kind: Kind::Licence,
            why: format!("{version} is under {new}"),
            file: file.to_owned(),
        };
        // Spack refuses two licences for one spec.
        let ended = if has_ended {
            Written::of(&recipe, directive)
        } else {
            self.span.excluding(&recipe, directive)
        };
        let is_plain = own.len() <= 1 && directive.scopes.is_empty();
        let Some(ended) = ended.filter(|_| is_plain) else {
            return needs.note(doubt);
        };
        if !has_ended {
            needs.change(ended.replace_in(&recipe), ended.one_line(), reason.clone());
        }
        let mut written = Written::new("license");
        written.margin = ended.margin;
        written.push(quoted(&new));
        written.set("when", quoted(&self.span.own.to_string()));
        let above = directive.lines.start() - 1;
        let text = call::insert(&Recipe::parse(&needs.text), above, &(written.text() + "\n"));
        needs.change(text, written.one_line(), reason);
    }
}
