//! Adds lines to a recipe where a packager would, in the form that Ruff leaves alone.

use super::layout::{self, LINE_LENGTH};
use super::{Directive, LANGUAGES, Recipe};

/// The directives that upstream writes above the dependencies.
const ABOVE_DEPENDENCIES: [&str; 5] = [
    "maintainers",
    "license",
    "version",
    "build_system",
    "variant",
];

/// Where a new line goes: after which line, and whether it starts a paragraph of its own.
enum Place {
    After(usize),
    ParagraphAfter(usize),
    ParagraphBefore(usize),
}

impl Recipe {
    /// The recipe's text with one more dependency, or `None` if it has no package class to hold it.
    ///
    /// `kind` is the `type` argument; without one Spack takes build and link.
    pub fn with_dependency(
        &self,
        name: &str,
        kind: Option<&str>,
        when: Option<&str>,
    ) -> Option<String> {
        let kind = kind.map(|kind| format!(", {}", layout::dependency_type(kind)));
        let when = when.map(|when| format!(", when={}", layout::quoted(when)));
        let [kind, when] = [kind, when].map(Option::unwrap_or_default);
        let arguments = format!("\"{name}\"{kind}{when}");
        self.with_dependency_written(name, |margin| {
            let line = format!("{margin}depends_on({arguments})");
            if line.len() <= LINE_LENGTH {
                return line;
            }
            format!("{margin}depends_on(\n{margin}    {arguments}\n{margin})")
        })
    }

    /// The same for the directive that `write` lays out at a margin, without its last line break.
    pub(super) fn with_dependency_written(
        &self,
        name: &str,
        write: impl FnOnce(&str) -> String,
    ) -> Option<String> {
        let class = self.package().filter(|_| self.syntax_error.is_none())?;
        let inside = |directive: &&Directive| class.lines.contains(directive.lines.start());
        let directives: Vec<_> = self.directives.iter().filter(inside).collect();
        let mut lines: Vec<_> = self.text.split_inclusive('\n').collect();
        let first = lines.get(directives.first()?.statement.start() - 1)?;
        let margin = &first[..first.len() - first.trim_start().len()];
        let newline = if first.ends_with("\r\n") {
            "\r\n"
        } else {
            "\n"
        };
        let line = write(margin).replace('\n', newline);

        let is_blank = |number: usize| lines.get(number).is_none_or(|l| l.trim().is_empty());
        let gap = |needed: bool| if needed { newline } else { "" };
        let (index, before, after) = match place(name, &directives, &lines)? {
            Place::After(index) => (index, "", ""),
            Place::ParagraphAfter(index) => (index, newline, gap(!is_blank(index))),
            Place::ParagraphBefore(index) => (index, gap(!is_blank(index - 1)), newline),
        };
        let unended = gap(!lines.get(index - 1)?.ends_with('\n'));
        let inserted = format!("{unended}{before}{line}{newline}{after}");
        lines.insert(index, &inserted);
        Some(lines.concat())
    }
}

fn place(name: &str, directives: &[&Directive], lines: &[&str]) -> Option<Place> {
    let rank = |name: &str| LANGUAGES.iter().position(|language| *language == name);
    let language = |directive: &Directive| directive.dependency().and_then(rank);
    let is_bare = |directive: &Directive| directive.lines == directive.statement;
    let after = |directive: &Directive| {
        let end = *directive.statement.end();
        if is_bare(directive) {
            Place::After(end)
        } else {
            Place::ParagraphAfter(end)
        }
    };
    // A comment belongs to the statement below it.
    let above = |directive: &Directive| {
        let earlier = lines[..directive.statement.start() - 1].iter().rev();
        let comments = earlier.take_while(|line| line.trim_start().starts_with('#'));
        directive.statement.start() - 1 - comments.count()
    };
    let all = || directives.iter().copied();
    let dependencies = || all().filter(|directive| directive.call.name == "depends_on");

    if let Some(own) = rank(name) {
        let is_earlier = |d: &&Directive| is_bare(d) && language(d).is_some_and(|l| l < own);
        if let Some(earlier) = dependencies().rfind(is_earlier) {
            return Some(after(earlier));
        }
        if let Some(later) = dependencies().find(|d| is_bare(d) && language(d).is_some()) {
            return Some(Place::After(above(later)));
        }
        if let Some(first) = dependencies().next() {
            return Some(Place::ParagraphBefore(above(first)));
        }
    } else {
        let libraries = || dependencies().filter(|d| language(d).is_none());
        let unconditional = libraries().rfind(|d| is_bare(d) && d.conditions().is_empty());
        if let Some(last) = unconditional.or_else(|| libraries().next_back()) {
            return Some(after(last));
        }
        if let Some(last) = dependencies().next_back() {
            return Some(Place::ParagraphAfter(*last.statement.end()));
        }
    }
    let last = all().rfind(|d| ABOVE_DEPENDENCIES.contains(&d.call.name.as_str()));
    let last = last.or_else(|| all().next_back())?;
    Some(Place::ParagraphAfter(*last.statement.end()))
}
