//! Writes a new `depends_on` where the recipe's packager would, and in their manner.

use super::Comparison;
use super::line::{Line, is_among};
use super::want::{Role, Want};
use crate::spack::recipe::layout::{dependency_type, quoted};
use crate::spack::recipe::update::call::{self, Written};
use crate::spack::recipe::update::when::When;
use crate::spack::recipe::{Directive, LANGUAGES, Recipe};
use crate::spack::spec::Version;

/// A line of the recipe beside which the new one can stand.
struct Neighbour<'a> {
    line: &'a Line,
    directive: &'a Directive,
    /// Its lines, joined.
    source: String,
    /// What the `with when` blocks around it say.
    around: When,
    /// Whether a `with default_args` block gives it its type.
    is_typed: bool,
}

impl Comparison<'_> {
    /// The recipe's text with a line for the want, and that line.
    pub(super) fn with_line(
        &self,
        recipe: &Recipe,
        now: &[Line],
        want: &Want,
    ) -> Option<(String, String)> {
        let when = When {
            versions: self.span.own.clone(),
            ..want.condition()
        };
        let neighbours = now
            .iter()
            .filter_map(|it| self.neighbour(recipe, it, want, &when));
        let neighbours: Vec<_> = neighbours.collect();
        let Some((beside, above)) = self.place(recipe, &neighbours, want) else {
            let mut written = write(recipe, want, when, None);
            let text = recipe.with_dependency_written(&want.name, |margin| {
                margin.clone_into(&mut written.margin);
                written.text()
            });
            return Some((text?, written.one_line()));
        };
        let written = write(recipe, want, when, Some(beside));
        let text = call::insert(recipe, above, &(written.text() + "\n"));
        Some((text, written.one_line()))
    }

    /// The line as a neighbour, unless a block around it would change what the new one means.
    fn neighbour<'a>(
        &self,
        recipe: &'a Recipe,
        line: &'a Line,
        want: &Want,
        when: &When,
    ) -> Option<Neighbour<'a>> {
        let directive = line
            .directive(recipe)
            .filter(|it| it.call.name == "depends_on")?;
        let class = recipe.package()?;
        (self.is_recent(line) && class.lines.contains(directive.lines.start())).then_some(())?;
        let around = When::of(&directive.scopes)?;
        let (first, last) = directive.lines.clone().into_inner();
        let block = (recipe.text().lines().take(last)).skip(directive.statement.start() - 1);
        let block: Vec<_> = block.collect();
        let (above, own) = block.split_at_checked(first - directive.statement.start())?;
        let source = own.join(" ");
        let is_default = |keyword: &&String| !source.contains(&format!("{keyword}="));
        let mut given = directive.call.keywords.keys().filter(is_default);
        let is_typed = given.clone().any(|it| it == "type");
        // A type of its own hides the one that the block would give a neighbour.
        let may_hide = |it: &&str| it.contains("default_args(") && it.contains("type=");
        let is_hiding = !is_typed && above.iter().any(may_hide);
        let suits = when.versions.is_within(&around.versions)
            && is_among(&around.terms, &when.terms)
            && given.all(|it| it == "type" || it == "when")
            && (!is_typed || is_same(&line.kinds, &want.kinds))
            && !is_hiding
            && source.trim_start().starts_with("depends_on(");
        suits.then_some(Neighbour {
            line,
            directive,
            source,
            around,
            is_typed,
        })
    }

    /// The line to stand beside, and how many of the recipe's lines come before the new one.
    fn place<'a>(
        &self,
        recipe: &Recipe,
        all: &'a [Neighbour<'a>],
        want: &Want,
    ) -> Option<(&'a Neighbour<'a>, usize)> {
        let after = |it: &'a Neighbour<'a>| (it, *it.directive.lines.end());
        let before = |it: &'a Neighbour<'a>| (it, start_of(recipe, it.directive));
        let is_alike = |it: &&Neighbour| is_same(&it.line.when.terms, &want.terms);
        let mut siblings: Vec<_> = all.iter().filter(|it| it.line.name == want.name).collect();
        if siblings.iter().any(is_alike) {
            siblings.retain(is_alike);
        }
        if siblings
            .iter()
            .any(|it| is_same(&it.line.kinds, &want.kinds))
        {
            siblings.retain(|it| is_same(&it.line.kinds, &want.kinds));
        }
        // Lines that an edit has just added stay in the order of the release's own list.
        let is_added = |it: &&&Neighbour| it.line.when.versions == self.span.own;
        if let Some(added) = siblings.iter().rfind(is_added) {
            return Some(after(added));
        }
        if let (Some(first), Some(last)) = (siblings.first(), siblings.last()) {
            let since =
                |it: &Line| Version::parse(it.when.versions.floor().list().trim_end_matches(':'));
            let is_kin = |it: &&Line| {
                it.name == want.name && it.index.is_some() && it.when.terms == first.line.when.terms
            };
            let kin = || self.lines.iter().filter(is_kin).map(since);
            let is_oldest_first = kin().next() < kin().next_back();
            return Some(if is_oldest_first {
                after(last)
            } else {
                before(first)
            });
        }
        let others = all
            .iter()
            .filter(|it| !LANGUAGES.contains(&it.line.name.as_str()));
        match want.role {
            Role::Language => None,
            Role::Interpreter => others.clone().find(is_alike).map(before),
            _ => {
                let fitness = |it: &&Neighbour| {
                    // A new backend goes beside the one that it replaces.
                    let is_current = it.line.applies_to(self.version()) || want.is_backend;
                    (is_same(&it.line.kinds, &want.kinds), is_current)
                };
                let last = others.filter(is_alike).max_by_key(fitness)?;
                let is_replaced = !last.line.applies_to(self.version());
                Some(if is_replaced && want.is_backend {
                    before(last)
                } else {
                    after(last)
                })
            }
        }
    }
}

fn is_same(own: &[String], others: &[String]) -> bool {
    let default = ["build".to_owned(), "link".to_owned()];
    is_among(own, others) && is_among(others, own) || others.is_empty() && own == default
}

/// How many lines come before a directive and the comment that is about it. One that opens a
/// paragraph, and cites nothing, is about the whole paragraph.
fn start_of(recipe: &Recipe, directive: &Directive) -> usize {
    let earlier: Vec<_> = recipe
        .text()
        .lines()
        .take(directive.lines.start() - 1)
        .collect();
    let is_comment = |it: &&&str| it.trim_start().starts_with('#');
    let (rest, comment) =
        earlier.split_at(earlier.len() - earlier.iter().rev().take_while(is_comment).count());
    let opens = rest
        .last()
        .is_some_and(|it| it.trim().is_empty() || it.trim_end().ends_with(':'));
    let is_heading = opens && comment.len() == 1 && !comment[0].contains("://");
    if is_heading {
        earlier.len()
    } else {
        rest.len()
    }
}

fn write(recipe: &Recipe, want: &Want, mut when: When, beside: Option<&Neighbour>) -> Written {
    let mut written = Written::new("depends_on");
    written.push(quoted(&want.spec()));
    if let Some(beside) = beside {
        written.margin = (beside.source.chars().take_while(|it| it.is_whitespace())).collect();
        when.terms.retain(|it| !beside.around.terms.contains(it));
    }
    let is_default = want.kinds.is_empty() || want.kinds == ["build", "link"];
    let is_typed = is_default || beside.is_some_and(|it| it.is_typed);
    let kinds = dependency_type(&want.kinds.join(" "));
    let mut arguments = vec![("when", quoted(&when.to_string().replace('"', "'")))];
    arguments.extend((!is_typed).then(|| ("type", kinds.replacen("type=", "", 1))));

    let order = |line: &str| Some(line.find("type=")? < line.find("when=")?);
    let all: Vec<_> = recipe.text().lines().filter_map(order).collect();
    let usual = 2 * all.iter().filter(|it| **it).count() > all.len();
    if beside.and_then(|it| order(&it.source)).unwrap_or(usual) {
        arguments.reverse();
    }
    for (keyword, code) in arguments {
        written.set(keyword, code);
    }
    written
}
