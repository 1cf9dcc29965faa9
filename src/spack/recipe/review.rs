//! What upstream's reviewers ask of a recipe, beyond what Ruff and Spack's audit check.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::changes::new_lines;
use super::{Directive, LANGUAGES, Recipe, Value, newer_syntax};
use crate::spack::spec::Version;
use crate::text::{self, built_in};

const CHECKSUMS: [&str; 8] = [
    "sha256", "sha512", "sha384", "sha224", "sha1", "md5", "checksum", "commit",
];
const COMPILED: [&str; 5] = [
    "AutotoolsPackage",
    "CMakePackage",
    "MakefilePackage",
    "MesonPackage",
    "QMakePackage",
];

static DOWNLOAD: LazyLock<Regex> = LazyLock::new(|| {
    let tool = r#"\b(?:which|Executable)\(\s*["'](?:wget|curl)["']"#;
    let call = r#"\b(?:wget|curl|urlretrieve|urlopen|requests\.get)\(|\bgit\(\s*["']clone["']"#;
    built_in(&format!("{tool}|{call}"))
});

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub file: PathBuf,
    pub line: usize,
    pub rule: String,
    pub message: String,
}

/// Reviews a recipe. Given its text from `before`, only what the change brought about is reported.
pub fn review(file: &Path, before: Option<&str>, now: &str) -> Vec<Finding> {
    let mut remarks = remarks(now);
    if let Some(before) = before {
        let (changed, known) = (new_lines(before, now), self::remarks(before));
        remarks.retain(|remark| {
            // Deleting a line can bring a fault about elsewhere.
            let is_new = known.iter().all(|it| it.message != remark.message);
            let is_touched = changed.range(remark.lines.clone()).next().is_some();
            is_new || (is_touched && !remark.is_about_the_whole)
        });
        remarks.extend(removed_versions(
            &Recipe::parse(before),
            &Recipe::parse(now),
        ));
    }
    remarks.sort_by_key(|remark| *remark.lines.start());
    let finding = |remark: Remark| Finding {
        file: file.to_owned(),
        line: *remark.lines.start(),
        rule: remark.rule.to_owned(),
        message: text::plain(&remark.message),
    };
    remarks.into_iter().map(finding).collect()
}

struct Remark {
    lines: RangeInclusive<usize>,
    /// Whether it is about the whole recipe, so that its line is only somewhere to point.
    is_about_the_whole: bool,
    rule: &'static str,
    message: String,
}

impl Remark {
    fn on(lines: &RangeInclusive<usize>, rule: &'static str, message: impl Into<String>) -> Self {
        Self {
            lines: lines.clone(),
            is_about_the_whole: false,
            rule,
            message: message.into(),
        }
    }

    fn whole(line: usize, rule: &'static str, message: impl Into<String>) -> Self {
        Self {
            is_about_the_whole: true,
            ..Self::on(&(line..=line), rule, message)
        }
    }
}

fn remarks(text: &str) -> Vec<Remark> {
    let recipe = Recipe::parse(text);
    let mut remarks = on_lines(text);
    // The check reports a syntax error, and what it hides would look like omissions.
    if recipe.syntax_error.is_none() {
        remarks.extend(omissions(&recipe, text));
        remarks.extend(on_versions(&recipe));
        remarks.extend(on_languages(&recipe));
        remarks.extend(on_variants(&recipe, text));
    }
    remarks
}

fn on_lines(text: &str) -> Vec<Remark> {
    let mut remarks = Vec::new();
    for (number, line) in (1..).zip(text.lines()) {
        let mut remark =
            |rule, message| remarks.push(Remark::on(&(number..=number), rule, message));
        if line.contains("FIXME") {
            remark("fixme", "resolve this FIXME");
        }
        if line.trim_end().ends_with("# generated") {
            remark(
                "generated",
                "confirm this dependency, and remove `# generated`",
            );
        }
        if DOWNLOAD.is_match(line.split('#').next().unwrap_or(line)) {
            remark(
                "download",
                "a build may not download; declare a `resource()`",
            );
        }
    }
    for (line, what) in newer_syntax(text) {
        let message = format!("Spack runs on Python 3.6, which has no {what}");
        remarks.push(Remark::on(&(line..=line), "python-3.6", message));
    }
    remarks
}

fn omissions(recipe: &Recipe, text: &str) -> Vec<Remark> {
    let mut remarks = Vec::new();
    if !(text.lines().take(7)).any(|line| line.starts_with("# SPDX-License-Identifier:")) {
        let message = "start the file with the licence header";
        remarks.push(Remark::whole(1, "header", message));
    }
    let line = recipe.package().map_or(1, |class| *class.lines.start());
    for (directive, message) in [
        ("license", "declare the software's `license()`"),
        ("maintainers", "name `maintainers()` who have agreed to it"),
    ] {
        let is_attribute = recipe.attributes.iter().any(|it| it.name == directive);
        if recipe.named(directive).next().is_none() && !is_attribute {
            remarks.push(Remark::whole(line, directive, message));
        }
    }
    remarks
}

fn on_versions(recipe: &Recipe) -> Vec<Remark> {
    let mut remarks = Vec::new();
    let mut previous: Option<(&Directive, &str, Version)> = None;
    for directive in recipe.named("version") {
        let Some(version) = directive.version() else {
            continue;
        };
        let has = |key: &&str| directive.call.keywords.contains_key(*key);
        let is_pinned = CHECKSUMS.iter().any(has) || directive.call.positional.len() > 1;
        let is_bundle = has_base(recipe, &["BundlePackage"]);
        // Only a version that is all numbers has a place in the order that is beyond doubt.
        let numeric = Version::parse(version).filter(Version::is_numeric);
        if has(&"tag") && !has(&"commit") {
            let message = format!("a tag can move; give version {version} its `commit`");
            remarks.push(Remark::on(&directive.lines, "tag-without-commit", message));
        } else if !is_pinned && !is_bundle && !has(&"branch") && numeric.is_some() {
            let message =
                format!("give version {version} the `sha256` that `spack checksum` finds");
            remarks.push(Remark::on(&directive.lines, "checksum", message));
        }
        let Some(numbers) = numeric else {
            continue;
        };
        if let Some((above, older, its_numbers)) = &previous
            && above.scopes == directive.scopes
            && above.call.keywords.get("deprecated") == directive.call.keywords.get("deprecated")
            && *its_numbers < numbers
        {
            let message = format!("list versions newest first: {version} belongs above {older}");
            remarks.push(Remark::on(&directive.lines, "version-order", message));
        }
        previous = Some((directive, version, numbers));
    }
    remarks
}

fn removed_versions(before: &Recipe, now: &Recipe) -> Vec<Remark> {
    let first = now.named("version").next();
    let line = first.map_or(1, |it| *it.lines.start());
    // Where versions are computed, a missing one may still be there.
    if now.syntax_error.is_some() || now.named("version").any(|it| it.version().is_none()) {
        return Vec::new();
    }
    let old = before
        .named("version")
        .filter(|it| !it.call.keywords.contains_key("deprecated"));
    let is_gone = |old: &&str| now.named("version").all(|it| it.version() != Some(old));
    let remark = |version| {
        let message = format!("version {version} was removed; mark it `deprecated=True` first");
        Remark::whole(line, "version-removed", message)
    };
    old.filter_map(Directive::version)
        .filter(is_gone)
        .map(remark)
        .collect()
}

fn on_languages(recipe: &Recipe) -> Vec<Remark> {
    let mut remarks = Vec::new();
    let mut declared = Vec::new();
    for directive in &recipe.directives {
        let Some(language) = directive.dependency().filter(|it| LANGUAGES.contains(it)) else {
            continue;
        };
        declared.push(language);
        let types = directive
            .call
            .argument(2, "type")
            .map_or(&[][..], Value::items);
        if types.is_empty() || types.iter().any(|it| it.text() == Some("link")) {
            let message = format!("write `depends_on(\"{language}\", type=\"build\")`");
            remarks.push(Remark::on(&directive.lines, "language", message));
        }
    }
    let line = recipe.package().map_or(1, |class| *class.lines.start());
    if declared.is_empty() && has_base(recipe, &COMPILED) {
        let message = "declare each compiled language, as in `depends_on(\"c\", type=\"build\")`";
        remarks.push(Remark::whole(line, "language", message));
    } else if !declared.contains(&"c") && has_base(recipe, &["CMakePackage"]) {
        let message = "CMake probes C unless the project says otherwise; check whether it needs \
                       `depends_on(\"c\", type=\"build\")`";
        remarks.push(Remark::whole(line, "language", message));
    }
    remarks
}

fn has_base(recipe: &Recipe, names: &[&str]) -> bool {
    let mut bases = recipe.package().into_iter().flat_map(|class| &class.bases);
    bases.any(|base| names.contains(&base.as_str()))
}

/// Finds the variants whose name no code outside their own declaration has as a word.
fn on_variants(recipe: &Recipe, text: &str) -> Vec<Remark> {
    let mut remarks = Vec::new();
    for directive in recipe.named("variant") {
        let Some(name) = directive.call.argument(0, "name").and_then(Value::text) else {
            continue;
        };
        let mut others = (1..).zip(text.lines()).filter(|(number, line)| {
            !directive.lines.contains(number) && !line.trim_start().starts_with('#')
        });
        // `define_from_variant("USE_MPI")` and loops over `spec.variants` do not spell it out.
        let uses = |line: &str| {
            let mut words = line.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c));
            words.any(|word| word.eq_ignore_ascii_case(name)) || line.contains("variants.items()")
        };
        if !others.any(|(_, line)| uses(line)) {
            let message = format!("nothing uses the variant {name}");
            remarks.push(Remark::on(&directive.lines, "unused-variant", message));
        }
    }
    remarks
}

#[cfg(test)]
mod tests {
    use super::*;

    const GOOD: &str = r#"# SPDX-License-Identifier: (Apache-2.0 OR MIT)
class Foo(CMakePackage):
    maintainers("someone")
    license("MIT")
    version("main", branch="main")
    version("1.10", sha256="b")
    version("1.9", sha256="a")
    variant("mpi", default=True)
    depends_on("c", type="build")
    depends_on("cxx", type="build")
    def cmake_args(self):
        return [self.define_from_variant("USE", "mpi")]
"#;

    fn found(before: Option<&str>, now: &str) -> String {
        let findings = review(Path::new("package.py"), before, now).into_iter();
        let found = findings.map(|it| format!("{}:{}", it.line, it.rule));
        found.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn each_rule_names_its_line_and_spares_what_was_there_before() {
        assert_eq!(found(None, GOOD), "");
        for (old, new, line, rule) in [
            ("SPDX-", "", 1, "header"),
            ("maintainers(", "tags(", 2, "maintainers"),
            ("license(", "tags(", 2, "license"),
            ("\"MIT\")", "\"MIT\")  # FIXME", 4, "fixme"),
            ("sha256=\"b\"", "tag=\"v1.10\"", 6, "tag-without-commit"),
            (", sha256=\"b\"", "", 6, "checksum"),
            (
                "\"a\")",
                "\"a\")\n    version(\"2\", sha256=\"c\")",
                8,
                "version-order",
            ),
            ("\"USE\", \"mpi\"", "\"USE\"", 8, "unused-variant"),
            ("\"c\", type=\"build\")", "\"c\")", 9, "language"),
            ("\"c\", type", "\"zlib\", type", 2, "language"),
            (
                "\"cxx\", type=\"build\")",
                "\"cxx\", type=\"build\")  # generated",
                10,
                "generated",
            ),
            ("return [", "return [which(\"wget\")(url), ", 12, "download"),
            ("return [", "return [(a := 1), ", 12, "python-3.6"),
            ("return [", "return [f\"{self=}\", ", 12, "python-3.6"),
        ] {
            let bad = GOOD.replace(old, new);
            assert_eq!(found(None, &bad), format!("{line}:{rule}"), "{bad}");
            assert_eq!(found(Some(GOOD), &bad), format!("{line}:{rule}"), "{bad}");
            assert_eq!(found(Some(&bad), &format!("\n{bad}# more\n")), "", "{bad}");
        }
    }

    #[test]
    fn only_a_deprecated_version_may_go() {
        let without = GOOD.replace("    version(\"1.9\", sha256=\"a\")\n", "");
        assert_eq!(found(Some(GOOD), &without), "5:version-removed");
        let deprecated = GOOD.replace("\"a\")", "\"a\", deprecated=True)");
        assert_eq!(found(Some(&deprecated), &without), "");
    }
}
