//! The URLs that the older versions have to keep in an update.

use crate::spack::recipe::Recipe;

/// The attributes from which Spack derives every version's URL.
const ADDRESSES: [&str; 5] = ["url", "urls", "pypi", "cran", "bioc"];

/// The addresses that a plan has changed for the sake of the new `version`. No verification fetches
/// the older ones, so it would not show that they can no longer be had.
pub fn blame_for_addresses(version: &str, [start, before, after]: [&Recipe; 3]) -> Vec<String> {
    let is_updated = after.declared("version").iter().any(|it| it == version);
    if !is_updated || after.defines("url_for_version") {
        return Vec::new();
    }
    let names = start.attributes.iter().map(|it| it.name.as_str());
    let names = names.filter(|it| ADDRESSES.contains(it) || it.ends_with("_mirror_path"));
    let is_lost = |name: &&str| {
        let now = pattern(after, name);
        now != pattern(start, name) && now != pattern(before, name)
    };
    let what = |name| {
        format!(
            "changed `{name}`, from which older versions get their URLs; give {version} a `url=` of its own"
        )
    };
    names.filter(is_lost).map(what).collect()
}

/// An attribute's value without its numbers, for which Spack puts each version's own.
fn pattern(recipe: &Recipe, name: &str) -> Option<String> {
    let attribute = recipe.attributes.iter().rfind(|it| it.name == name)?;
    let is_of_a_number = |c: char| c.is_ascii_digit() || c == '.';
    Some(attribute.value.plain().replace(is_of_a_number, ""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_name_for_the_archive_is_not_given_to_older_versions() {
        let recipe = |body| {
            Recipe::parse(&format!(
                "class A(Package):\n    version('2')\n    {body}\n"
            ))
        };
        let start = recipe("pypi = 'a-b/a-b-1.0.tar.gz'");
        for (after, is_blamed) in [
            ("pypi = 'a-b/a_b-2.tar.gz'", true),
            ("url = 'https://a.invalid/a-b-2.tar.gz'", true),
            ("pypi = 'a-b/a-b-2.tar.gz'", false),
            (
                "pypi = 'a-b/a_b-2.tar.gz'\n    def url_for_version(self, v):\n        return of(v)",
                false,
            ),
        ] {
            let blamed = blame_for_addresses("2", [&start, &start, &recipe(after)]);
            assert_eq!(!blamed.is_empty(), is_blamed, "{after}");
        }
    }
}
