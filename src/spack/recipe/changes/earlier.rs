//! What a spec was before a change, which may have added a package, a version or a variant.

use super::releases::Release;
use super::variants::Variant;
use crate::spack::recipe::repository::Repository;
use crate::spack::recipe::{Recipe, text_of};
use crate::spack::spec::{Spec, is_in, key_of};

/// A repository with a change, and without it.
#[derive(Clone, Copy)]
pub struct Sides<'a> {
    pub before: &'a Repository,
    pub now: &'a Repository,
}

impl Sides<'_> {
    /// The spec without what the change added to its dependencies. `None` if its root is new.
    pub fn earlier(self, spec: &Spec) -> Option<Spec> {
        let root = self.recipes(spec.name());
        if root.is_new(|_| true) {
            return None;
        }
        let name = spec.namespace().map(|it| format!("{it}.{}", spec.name()));
        let mut kept = vec![name.as_deref().unwrap_or(spec.name())];
        let (mut about, mut is_dropped) = (None::<Recipes>, false);
        let parts = spec.parts();
        for &part in &parts {
            if part.starts_with(['^', '%']) {
                let name = part.rsplit(['^', '%', ' ', ']', '=', '.']).next()?;
                let recipes = self.recipes(name);
                is_dropped = recipes.is_new(|_| true) || root.is_new(|it| it.depends_on(name));
                about = Some(recipes);
            } else if about.as_ref().unwrap_or(&root).is_new(|it| has(it, part)) {
                about.as_ref()?;
                continue;
            }
            kept.extend((!is_dropped).then_some(part));
        }
        if kept.len() > parts.len() {
            return Some(spec.clone());
        }
        kept.join(" ").replace(" @", "@").parse().ok()
    }

    fn recipes(self, package: &str) -> Recipes {
        let read = |it: &Repository| text_of(&it.recipe(package)).map(|it| Recipe::parse(&it));
        Recipes {
            before: read(self.before),
            now: read(self.now),
        }
    }
}

struct Recipes {
    before: Option<Recipe>,
    now: Option<Recipe>,
}

impl Recipes {
    fn is_new(&self, holds: impl Fn(&Recipe) -> bool) -> bool {
        self.now.as_ref().is_some_and(&holds) && !self.before.as_ref().is_some_and(&holds)
    }
}

/// Whether a recipe declares the version or the variant that a part of a spec names.
fn has(recipe: &Recipe, part: &str) -> bool {
    if let Some(ranges) = part.strip_prefix('@') {
        return (Release::all(recipe).iter()).any(|it| is_in(it.version, ranges));
    }
    let variants = Variant::all(recipe);
    let variant = variants.get(key_of(part));
    variant.is_some_and(|it| {
        !part.contains('=') || it.settings.is_empty() || it.settings.contains_key(part)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files;

    #[test]
    fn only_what_the_change_added_is_left_out() {
        let dir = tempfile::tempdir().unwrap();
        let [before, now] = ["before", "now"].map(|it| Repository::empty_in(&dir.path().join(it)));
        let write = |repository: &Repository, name, body: &str| {
            let text = format!("class A(Package):\n    version('1')\n    {body}\n");
            files::write(&repository.recipe(name), text.replace("; ", "\n    ")).unwrap();
        };
        let real = "variant('real', default='4', values=('4',";
        write(&before, "lib", &format!("{real}))"));
        let more = "version('2'); variant('pic', default=True)";
        write(&now, "lib", &format!("{real} '8')); {more}"));
        write(&before, "app", "depends_on('lib')");
        write(&now, "app", "depends_on('lib'); depends_on('zlib')");
        write(&now, "fresh", "pass");
        let (before, now) = (&before, &now);
        for (spec, expected) in [
            ("lib@1  real=4 ~ipo", Some("lib@1  real=4 ~ipo")),
            ("lib@3", Some("lib@3")),
            ("missing", Some("missing")),
            ("lib@2", None),
            ("lib ~pic", None),
            ("lib real=8", None),
            ("fresh", None),
            ("app@1 ^lib@2 +pic real=4", Some("app@1 ^lib real=4")),
            (
                "builtin.app ^fresh@1 +x %gcc@14",
                Some("builtin.app %gcc@14"),
            ),
            ("app ^zlib@1 ^lib@1", Some("app ^lib@1")),
        ] {
            let earlier = Sides { before, now }.earlier(&spec.parse().unwrap());
            assert_eq!(earlier.as_ref().map(Spec::as_str), expected, "{spec}");
        }
    }
}
