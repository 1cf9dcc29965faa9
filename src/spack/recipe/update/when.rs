//! The conditions that tell a new version from all the others of its recipe.

use std::fmt;
use std::sync::LazyLock;

use regex::Regex;

use super::call::Written;
use crate::spack::recipe::changes::Release;
use crate::spack::recipe::layout::quoted;
use crate::spack::recipe::survey::{Bounds, before, without_zeros};
use crate::spack::recipe::{Directive, Recipe, Scope, when_position};
use crate::spack::spec::{Spec, Version, is_in};
use crate::text::built_in;

static EDGE: LazyLock<Regex> = LazyLock::new(|| built_in(r"[\^%]+[^\^%]*"));

/// A spec without a name, as a `when` has it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct When {
    pub versions: Bounds,
    /// All else, such as `+mpi`, `platform=linux` and `^python@:3.10`.
    pub terms: Vec<String>,
}

impl When {
    pub fn parse(text: &str) -> Option<Self> {
        let spec: Spec = format!("any {text}").parse().ok()?;
        let (parts, edges) = spec.root_and_edges();
        let mut when = Self::default();
        for part in parts {
            match part.strip_prefix('@') {
                Some(list) => when.versions = Bounds::of_spec(list)?,
                None => when.terms.push(part.to_owned()),
            }
        }
        let edges = EDGE.find_iter(edges);
        (when.terms).extend(edges.map(|it| it.as_str().trim().to_owned()));
        Some(when)
    }

    /// All of these conditions at once. `None` if one is computed, or if no version meets them.
    pub fn of(scopes: &[Scope]) -> Option<Self> {
        scopes.iter().try_fold(Self::default(), |mut all, scope| {
            let Scope::When(value) = scope else {
                return None;
            };
            let when = Self::parse(value.text()?)?;
            all.versions = all.versions.and(&when.versions)?;
            all.terms.extend(when.terms);
            Some(all)
        })
    }
}

impl fmt::Display for When {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut terms = self.terms.clone();
        // What follows an edge would be said of the dependency.
        terms.sort_by_key(|it| it.starts_with(['^', '%']));
        f.write_str(format!("{} {}", self.versions, terms.join(" ")).trim())
    }
}

/// Where a new version lies among those of its recipe.
#[derive(Debug)]
pub struct Span {
    /// It and what will follow it, such as `@1.3:`. It ends before a later release of the recipe.
    pub own: Bounds,
    /// The recipe's other releases, such as `@:1.2`. `None` if it has none.
    pub rest: Option<Bounds>,
    /// The highest version below it.
    pub previous: Option<String>,
}

/// `1`, `1.2` and `1.2.3` for the last of these.
fn series(version: &str) -> impl Iterator<Item = &str> {
    let ends = version.match_indices(['.', '-', '_']).map(|(at, _)| at);
    ends.chain([version.len()]).map(|end| &version[..end])
}

impl Span {
    pub fn of(recipe: &Recipe, version: &str) -> Self {
        let new = Version::parse(version);
        let (mut below, mut above) = (Vec::new(), Vec::new());
        for release in Release::all(recipe) {
            let other = Version::parse(release.version);
            let is_release = !release.is_branch() && release.version.starts_with(char::is_numeric);
            if other.is_some() && other < new {
                below.push(release.version);
            } else if other > new && is_release {
                above.push(release.version);
            }
        }
        let others = || below.iter().chain(&above);
        let is_own = |list: &String| is_in(version, list) && !others().any(|it| is_in(it, list));
        let ends: Vec<_> = match above.last() {
            None => vec![String::new()],
            Some(next) => (series(version).map(str::to_owned).chain(before(next))).collect(),
        };
        let starts = [without_zeros(version), version.to_owned()];
        let mut ranges = (starts.iter().filter(|it| !it.is_empty()))
            .flat_map(|start| ends.iter().map(move |end| format!("{start}:{end}")));
        let own = ranges.find(is_own).unwrap_or(format!("={version}"));

        let mut rest = up_to(&below, version);
        rest.extend(above.last().map(|next| format!("{next}:")));
        Self {
            own: Bounds::of_spec(&own).unwrap_or_default(),
            rest: Bounds::of_spec(&rest.join(",")).filter(|_| !rest.is_empty()),
            previous: below.first().map(|it| (*it).to_owned()),
        }
    }

    /// The directive with a `when` that leaves out the new version and no other release. `None` if
    /// its `when` is computed, or if it would apply to no version at all.
    pub fn excluding(&self, recipe: &Recipe, directive: &Directive) -> Option<Written> {
        let rest = self.rest.as_ref()?;
        let blocks = (directive.scopes.iter()).filter_map(|it| When::of(std::slice::from_ref(it)));
        let own = (directive.call).argument(when_position(&directive.call.name), "when");
        let mut when = own.map_or(Some(When::default()), |it| When::parse(it.text()?))?;
        when.versions = when.versions.and(rest)?;
        // Spack refuses a `when` that contradicts the blocks around it.
        (blocks.into_iter()).try_fold(when.versions.clone(), |all, it| all.and(&it.versions))?;
        let mut written = Written::of(recipe, directive)?;
        written.set("when", quoted(&when.to_string().replace('"', "'")));
        Some(written)
    }
}

/// The items of a list that holds all of `below`, the highest of which is first, and not `version`.
fn up_to(below: &[&str], version: &str) -> Vec<String> {
    let mut items = Vec::new();
    for old in below {
        let ends = series(old).map(str::to_owned).chain(before(version));
        let mut ranges = ends.map(|end| format!(":{end}"));
        match ranges.find(|it| is_in(old, it) && !is_in(version, it)) {
            Some(range) => {
                items.push(range);
                break;
            }
            // No range tells 1.1.1 from 1.1.1a.
            None => items.push(format!("={old}")),
        }
    }
    items
}

#[cfg(test)]
mod tests {
    use super::*;

    fn recipe(versions: &str, body: &str) -> Recipe {
        let line = |it| format!("    version(\"{it}\")\n");
        let lines: Vec<_> = versions.split_whitespace().map(line).collect();
        Recipe::parse(&format!("class A(Package):\n{}{body}", lines.concat()))
    }

    #[test]
    fn a_version_is_told_from_its_neighbours() {
        for (versions, new, own, rest) in [
            ("develop 6.2.0 6.0.0 5.1", "6.2.0", "@6.2:", "@:6.0"),
            ("3.20.1", "4.0.0", "@4:", "@:3"),
            ("1.2 1.1", "1.2.5", "@1.2.5:", "@:1.2.4"),
            ("1.2", "1.2.post1", "@1.2.post1:", "@:1.2.post0"),
            ("1.2.0rc1", "1.2.0", "@1.2.0:", "@:1.2.0rc1"),
            ("1.1.1 1.1.0", "1.1.1a", "@1.1.1a:", "@:1.1.0,=1.1.1"),
            ("3.1-9", "3.2-0", "@3.2:", "@:3.1"),
            ("2.0.1 2.0 1.4.2", "1.4.3", "@1.4.3:1", "@:1.4.2,2.0:"),
            ("1.2.5 1.1", "1.2", "@1.2:1.2.4", "@:1.1,1.2.5:"),
            ("2.0", "1.0", "@1", "@2.0:"),
        ] {
            let span = Span::of(&recipe(versions, ""), new);
            let found = (span.own.to_string(), span.rest.unwrap().to_string());
            assert_eq!(found, (own.into(), rest.into()), "{new} among {versions}");
        }
    }

    #[test]
    fn a_directive_keeps_the_rest_of_its_condition() {
        for (body, expected) in [
            ("patch('a')", Some("patch('a', when=\"@:1\")")),
            (
                "patch('a', when='+x@1.2: ^b@2')",
                Some("patch('a', when=\"@1.2:1 +x ^b@2\")"),
            ),
            (
                "with default_args(when='+x'):\n        patch('a')",
                Some("patch('a', when=\"@:1 +x\")"),
            ),
            ("with when('@2:'):\n        patch('a')", None),
            ("patch('a', when=f'@{v}')", None),
        ] {
            let recipe = recipe("1.4", &format!("    {body}\n"));
            let patch = recipe.named("patch").next().unwrap();
            let written = Span::of(&recipe, "2.0").excluding(&recipe, patch);
            assert_eq!(written.map(|it| it.one_line()).as_deref(), expected);
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn every_other_release_is_in_the_rest_alone(
            all in proptest::collection::btree_set(r"[0-2](\.[0-2]){0,2}(rc1|a|\.post1)?", 2..7),
            at in 0..7_usize,
        ) {
            let all: Vec<_> = all.into_iter().collect();
            let new = &all[at % all.len()];
            let span = Span::of(&recipe(&all.join(" "), ""), new);
            for version in &all {
                assert_eq!(span.own.holds(version), version == new, "{span:?}");
                assert_eq!(span.rest.as_ref().unwrap().holds(version), version != new, "{span:?}");
            }
        }
    }
}
