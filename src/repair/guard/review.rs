//! Lists the edits that no program can judge, for a person to review.

use super::changes::Change;
use super::weakening::covers;
use super::{Snapshot, sentence};
use crate::files::Result;
use crate::spack::recipe::{Directive, Method, Recipe, Value};

/// Methods that only return arguments or set variables, whose effects are compared.
const DECLARATIVE: [&str; 5] = [
    "_args",
    "_targets",
    "_environment",
    "_options",
    "flag_handler",
];

/// Attributes that choose the part of the source that is built, which a rehearsal does not show.
const DIRS: [&str; 4] = [
    "build_directory",
    "configure_directory",
    "root_cmakelists_dir",
    "root_mesonlists_dir",
];

/// What has changed since the start of the session, or since its draft, and may hide a failure.
pub fn to_review(start: &Snapshot) -> Result<Vec<String>> {
    let mut points = Vec::new();
    for change in start.compare()? {
        let drafted = start.draft.as_ref().map(|it| it.content(&change.path));
        let before = change.before.clone().or(drafted.transpose()?.flatten());
        let whats = match (before, &change.after) {
            _ if !change.is_recipe() => side_file(&change),
            (Some(before), Some(after)) => {
                let (before, after) = (Recipe::from_bytes(&before), Recipe::from_bytes(after));
                [directives, dirs, methods]
                    .map(|list| list(&before, &after))
                    .concat()
            }
            (None, _) => vec!["wrote the whole recipe".into()],
            (_, None) => Vec::new(),
        };
        points.extend(whats.iter().map(|what| sentence(&change.name, what)));
    }
    Ok(points)
}

fn side_file(change: &Change) -> Vec<String> {
    let Some(after) = &change.after else {
        return vec!["removed the file".into()];
    };
    let text = String::from_utf8_lossy(after);
    let targets = text.lines().filter_map(|line| line.strip_prefix("+++ "));
    let targets: Vec<_> = targets
        .filter_map(|it| it.trim_start_matches("b/").split_whitespace().next())
        .collect();
    if targets.is_empty() {
        let verb = change.before.as_ref().map_or("added", |_| "changed");
        return vec![format!("{verb} the file")];
    }
    let count = |sign: &str| {
        let (lines, header) = (text.lines(), sign.repeat(3) + " ");
        let is_counted = |line: &&str| line.starts_with(sign) && !line.starts_with(&header);
        lines.filter(is_counted).count()
    };
    let (removed, added, targets) = (count("-"), count("+"), targets.join(", "));
    vec![format!(
        "patched the source (lines: {removed} deleted, {added} added) in {targets}"
    )]
}

fn directives(before: &Recipe, after: &Recipe) -> Vec<String> {
    let subject = |it: &Directive| match it.dependency() {
        Some(name) => Some(format!("the dependency on {name}")),
        None if it.call.name == "patch" => {
            let file = it.call.argument(0, "url_or_filename");
            Some(format!("the patch {}", file?.plain()))
        }
        None => None,
    };
    let mut whats = Vec::new();
    for was in &before.directives {
        let Some(name) = subject(was) else { continue };
        let same = after.directives.iter();
        let same: Vec<_> = same
            .filter(|it| subject(it).as_ref() == Some(&name))
            .collect();
        if same.is_empty() {
            whats.push(format!("removed {name}"));
        } else if !same.iter().any(|now| covers(now, was)) {
            whats.push(format!("narrowed {name}"));
        }
    }
    for now in after.named("patch") {
        let is_new = before
            .named("patch")
            .all(|was| subject(was) != subject(now));
        // A patch in the recipe's directory is listed with what it does.
        let name = subject(now).filter(|name| is_new && name.contains("://"));
        whats.extend(name.map(|name| format!("added {name}")));
    }
    for now in after.named("version") {
        let Some(was) = before
            .named("version")
            .find(|it| it.version() == now.version())
        else {
            continue;
        };
        for key in ["deprecated", "preferred"] {
            let [was, is] = [was, now].map(|it| it.call.keywords.get(key).map(Value::plain));
            let version = now.version().filter(|_| was != is);
            whats.extend(version.map(|it| format!("changed `{key}` of version {it}")));
        }
    }
    whats.dedup();
    whats
}

fn dirs(before: &Recipe, after: &Recipe) -> Vec<String> {
    let values = |recipe: &Recipe, name: &str| -> Vec<_> {
        let named = recipe.attributes.iter().filter(|it| it.name == name);
        named.map(|it| it.value.clone()).collect()
    };
    let changed = DIRS
        .iter()
        .filter(|name| values(before, name) != values(after, name));
    changed.map(|name| format!("changed `{name}`")).collect()
}

fn methods(before: &Recipe, after: &Recipe) -> Vec<String> {
    let has = |recipe: &Recipe, method: &Method| {
        let mut methods = recipe.methods.iter();
        methods.any(|it| (&it.code, &it.decorators) == (&method.code, &method.decorators))
    };
    let mut whats = Vec::new();
    let new = after.methods.iter().filter(|it| !has(before, it));
    let gone = before.methods.iter().filter(|it| !after.defines(&it.name));
    for Method { name, .. } in new.chain(gone) {
        let verb = match (before.defines(name), after.defines(name)) {
            (true, true) => "changed",
            (true, false) => "removed",
            (false, _) => "added",
        };
        if !DECLARATIVE.iter().any(|ending| name.ends_with(ending)) {
            whats.push(format!("{verb} the code of {name}()"));
        }
    }
    whats.dedup();
    whats
}
