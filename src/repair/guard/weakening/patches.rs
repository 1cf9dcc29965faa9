//! The patches that a new version has to keep.

use super::condition::implies;
use crate::spack::recipe::update::{Fate, Patch, Revision, patch_name};
use crate::spack::recipe::{Directive, Recipe, Scope, Value};

/// The patches that a plan has taken from the revision's version, although the release lacks their
/// change and no new patch takes their place. The build would pass, without the fix.
pub fn blame_for_patches(revision: &Revision, [start, before, after]: [&Recipe; 3]) -> Vec<String> {
    let version = &revision.version;
    let is_lost = |patch: &Patch, now: &Recipe| {
        let stands_for_it = |it: &&Directive| {
            let name = patch_name(it);
            name == patch.name || start.named("patch").all(|old| patch_name(old) != name)
        };
        let was = start
            .named("patch")
            .filter(|it| patch_name(it) == patch.name);
        was.filter(|it| it.may_hold_for(version)).any(|was| {
            let mut builds = was.conditions();
            builds.push(Scope::When(Value::Text(format!("@={version}"))));
            let mut successors = now.named("patch").filter(stands_for_it);
            !successors.any(|it| implies(&builds, &it.conditions()))
        })
    };
    let needed = revision.patches.iter();
    let needed = needed.filter(|it| !matches!(it.fate, Fate::Absorbed | Fate::Untried { .. }));
    let lost = needed.filter(|it| is_lost(it, after) && !is_lost(it, before));
    let what = |Patch { name, .. }: &Patch| {
        format!(
            "took the patch {name} from {version}, which lacks its change, and gave it no other"
        )
    };
    lost.map(what).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn blamed(fate: &str, before: &str, after: &str) -> bool {
        let patch = json!({"name": "fix", "fate": fate, "file": "f.c", "hunk": "", "why": ""});
        let revision = json!({
            "package": "a", "version": "2", "previous": "1", "patches": [patch],
            "changes": [], "open_points": [], "prerequisites": [],
        });
        let recipes =
            [START, before, after].map(|it| Recipe::parse(&format!("patch('old')\n{it}")));
        let revision = serde_json::from_value(revision).unwrap();
        !blame_for_patches(&revision, recipes.each_ref()).is_empty()
    }

    const START: &str = "patch('fix', when='+x')";
    const BOUNDED: &str = "patch('fix', when='@:1 +x')";

    #[test]
    fn a_patch_that_the_release_lacks_is_replaced_and_never_dropped() {
        let replaced = format!("{BOUNDED}\npatch('fix-2', when='@2: +x')");
        for (after, is_blamed) in [
            (BOUNDED, true),
            ("", true),
            ("patch('fix', when='+x %nvhpc')", true),
            ("if False:\n    patch('fix', when='+x')", true),
            (&replaced.replace("@2:", "@3:"), true),
            (&replaced, false),
            ("patch('fix', level=0)", false),
        ] {
            assert_eq!(blamed("conflicts", START, after), is_blamed, "{after}");
        }
        assert!(blamed("partly-absorbed", &replaced, BOUNDED));
        assert!(blamed("applies", START, BOUNDED));
        assert!(!blamed("absorbed", START, BOUNDED) && !blamed("untried", START, BOUNDED));
        // The user has bounded it.
        assert!(!blamed("conflicts", BOUNDED, BOUNDED));
    }
}
