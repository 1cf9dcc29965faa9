//! Judges what edited recipes do, however they spell it. A pure comparison of a solve's report.

mod arguments;
mod choice;
mod settings;

use super::{leniency, sentence};
use crate::spack::effects::{Call, CallKind, Choice, Effects, Evaluation, Rehearsal, Solved};
use arguments::{Builds, fails_anew};

/// Lists to which each new item is an exception from a check.
const EXCEPTIONS: [&str; 2] = ["unresolved_libraries", "skip_modules"];
/// Programs that prepare a build or move files, and build nothing.
const NOT_BUILDERS: &str = "autoreconf autogen.sh bootstrap configure cmake meson qmake \
    cat chmod cp echo install ln mkdir mv rm sed touch true";

/// What the recipes are held to.
pub struct Terms<'a> {
    /// The goal's package.
    pub package: &'a str,
    /// The first concretization with this toolchain, if there was one.
    pub choice: Option<&'a Choice>,
    /// Someone has asked for a change, which may be a new version.
    pub has_request: bool,
    /// The earlier recipe is the rules' guess, of which only what the goal names is binding.
    pub is_draft: bool,
    pub test: bool,
}

#[derive(Debug, Default)]
pub struct Findings {
    /// Weakenings, for which a plan is undone.
    pub objections: Vec<String>,
    /// What may be right or wrong.
    pub to_review: Vec<String>,
}

impl Findings {
    /// `what` completes "The plan …".
    fn add(&mut self, is_sure: bool, package: &str, what: &str) {
        let list = if is_sure {
            &mut self.objections
        } else {
            &mut self.to_review
        };
        let sentence = sentence(package, what);
        if !list.contains(&sentence) {
            list.push(sentence);
        }
    }
}

pub fn judge(solved: &Solved, terms: &Terms) -> Findings {
    let mut findings = Findings::default();
    let root = solved.effects.iter().find(|it| it.is_root);
    if !terms.is_draft {
        choice::judge(&solved.choice, root, terms, &mut findings);
    }
    for effects in &solved.effects {
        package(effects, terms, &mut findings);
    }
    findings
}

fn package(effects: &Effects, terms: &Terms, findings: &mut Findings) {
    let (name, now) = (effects.name.as_str(), &effects.now);
    let (no_recipe, nothing) = (Evaluation::default(), Rehearsal::default());
    let before = effects.before.as_ref().unwrap_or(&no_recipe);
    let is_guess = effects.before.is_none() || effects.is_root && terms.is_draft;
    if let Some(failure) = before.failures.first() {
        let what = format!("edited a recipe that could not be compared in full ({failure})");
        findings.add(false, name, &what);
    }
    let was = before.as_is.as_ref().unwrap_or(&nothing);
    let is = now.as_is.as_ref().unwrap_or(&nothing);
    let mut failures = now.failures.iter().chain(&is.failures);
    if let Some(failure) = failures.find(|it| !was.failures.contains(it)) {
        let what = format!("wrote code whose effects cannot be known without a build ({failure})");
        findings.add(false, name, &what);
    }
    if now.as_is.is_none() {
        return;
    }

    let builds = Builds {
        package: name,
        before: (before, was),
        now: (now, is),
        test: terms.test && effects.is_root,
    };
    let is_asked = |variant: &str| effects.asked.iter().any(|it| it == variant);
    builds.judge(|it| !is_guess || is_asked(it), is_asked, findings);
    // What an earlier recipe that did not load had in its lists and its flags is not known.
    let is_known = effects.before.is_none() || before.as_is.is_some();
    for what in list_losses(before, now, is_guess) {
        findings.add(is_known, name, &what);
    }
    for (is_sure, what) in call_losses(was, is, is_guess) {
        findings.add(is_sure && is_known, name, &what);
    }
}

fn list_losses(before: &Evaluation, now: &Evaluation, is_guess: bool) -> Vec<String> {
    let mut losses = Vec::new();
    let lacks = |it: &Evaluation, list: &str, item: &String| {
        it.lists.get(list).is_none_or(|items| !items.contains(item))
    };
    for list in EXCEPTIONS {
        let items = now.lists.get(list).into_iter().flatten();
        let added = items.filter(|item| lacks(before, list, item));
        losses.extend(added.map(|item| format!("excused {item} from a check with `{list}`")));
    }
    if is_guess {
        return losses;
    }
    for (list, items) in &before.lists {
        // Without `import_modules`, every module is imported.
        if !EXCEPTIONS.contains(&list.as_str()) && now.lists.contains_key(list) {
            let removed = items.iter().filter(|item| lacks(now, list, item));
            losses.extend(removed.map(|item| format!("removed {item} from `{list}`")));
        }
    }
    if now.lists.contains_key("import_modules") && !before.lists.contains_key("import_modules") {
        losses.push("narrowed the import test with `import_modules`".into());
    }
    losses
}

/// Each loss, and whether it is beyond doubt.
fn call_losses(was: &Rehearsal, is: &Rehearsal, is_guess: bool) -> Vec<(bool, String)> {
    let mut losses = Vec::new();
    let count =
        |it: &Rehearsal, test: fn(&Call) -> bool| it.calls.iter().filter(|it| test(it)).count();
    if count(was, builds) > 0 && count(is, builds) == 0 {
        // A draft may have taken a header-only project for one that is built.
        let is_sure = !is_guess && !fails_anew(is, was);
        losses.push((is_sure, "left no phase that builds anything".into()));
    }
    if count(is, ignores_errors) > count(was, ignores_errors) {
        losses.push((true, "made the build go on after an error".into()));
    }
    let text = |calls: Vec<&Call>| {
        let words = calls.into_iter().flat_map(|call| &call.words);
        words.fold(String::new(), |text, word| text + word + "\n")
    };
    // A flag in the text that is replaced was there already.
    let (replaced, given): (Vec<_>, _) = is.calls.iter().partition(|it| it.kind == CallKind::Match);
    let had = text(was.calls.iter().chain(replaced).collect());
    losses.extend(leniency::added(&had, &text(given)));
    losses
}

fn builds(call: &Call) -> bool {
    let has = |words: &[&str]| call.words.iter().any(|it| words.contains(&it.as_str()));
    call.kind == CallKind::Run
        && (NOT_BUILDERS.split_whitespace().all(|it| it != call.name)
            || has(&["--build", "compile"])
            || call.name == "meson" && has(&["install"]))
}

fn ignores_errors(call: &Call) -> bool {
    let is_make = matches!(call.name.as_str(), "make" | "gmake");
    let has = |words: &[&str]| call.words.iter().any(|it| words.contains(&it.as_str()));
    // Cleaning fails where there is nothing to clean.
    (is_make || matches!(call.name.as_str(), "ninja" | "ctest"))
        && (call.may_fail || is_make && has(&["-i", "-ik", "-ki", "--ignore-errors"]))
        && !has(&["clean", "distclean"])
}

#[cfg(test)]
mod tests;
