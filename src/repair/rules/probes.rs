//! Lets an old configure script's probes compile, so that they give the answers that they used to.
//!
//! A probe that a newer compiler refuses says that the system lacks a function, and the build then
//! fails in the project's stand-in for it. Only the probes are relaxed, and none is ever installed.

use std::sync::LazyLock;

use regex::Regex;

use super::{Case, Edit};
use crate::diagnosis::Category;
use crate::spack::recipe::survey::base_name;
use crate::spack::recipe::{Recipe, layout};
use crate::text::built_in;

/// The first releases that refuse an implicit declaration.
const STRICT_SINCE: [(&str, u32); 3] =
    [("gcc", 14), ("llvm", 16), ("intel-oneapi-compilers", 2023)];
/// A command that compiles a probe. The recipe gets this very pattern.
const COMMAND: &str = r"(\$\{?CC\b.*) conftest\.(c\b|\$ac_ext)";
const RELAXED: &str =
    r"\1 -Wno-error=implicit-function-declaration -Wno-error=implicit-int conftest.\2";

/// A `main` with no type, or a probe with no header that calls a function.
static OLD: LazyLock<Regex> = LazyLock::new(|| {
    let untyped = r#"(?:[;>"}]|EOF_?)\s*\n\s*main\s*\(|echo ["']main\s*\("#;
    let bare = r#"(?:echo ["']|EOF_?\n)int main\s*\([^)\n]*\)\s*\{[^}\n]*\w\("#;
    built_in(&format!("{untyped}|{bare}"))
});

/// The repair, if the source has such probes and the failure may follow from them.
pub fn repair(case: &Case, recipe: &Recipe) -> Option<Edit> {
    use Category::{Compile, Configuration, Link};
    if !matches!(case.diagnosis.category, Compile | Configuration | Link) {
        return None;
    }
    let (compiler, version) = case.compilers.get("c")?.split_once('@')?;
    let major: u32 = version.split('.').next()?.parse().ok()?;
    let mut strict = STRICT_SINCE.into_iter();
    let (_, since) = strict.find(|(name, since)| *name == compiler && major >= *since)?;
    let command = built_in(COMMAND);
    let is_old = |file: &&str| {
        let text = case.tree.text(file);
        command.is_match(&text) && OLD.is_match(&text)
    };
    let files = case.tree.main_files();
    let scripts = files.filter(|it| base_name(it).to_lowercase().starts_with("configure"));
    let scripts = scripts.filter(|it| !matches!(it.rsplit_once('.'), Some((_, "in" | "ac"))));
    let scripts: Vec<_> = scripts.filter(is_old).collect();
    if scripts.is_empty() || recipe.text().contains(RELAXED) {
        return None;
    }
    let mut arguments = vec![format!("r\"{COMMAND}\""), format!("r\"{RELAXED}\"")];
    arguments.extend(scripts.iter().map(|it| layout::quoted(it)));
    arguments.push("ignore_absent=True".into());
    let when = format!(
        "{} %c={compiler}@{since}:",
        case.versions.unwrap_or_default()
    );
    let statement = layout::statement(Some(when.trim()), "filter_file(", &arguments);
    let summary = format!(
        "let the probes of {} compile with {compiler} {since} and later",
        scripts.join(" and ")
    );
    let edit = Edit::new(recipe.with_patching(&statement), summary);
    edit.ok().map(Edit::on_trial)
}
