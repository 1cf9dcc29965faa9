//! Judges what edited recipes do, however they spell it. A pure comparison of a concretization's
//! report.

mod arguments;
mod choice;
mod scope;
mod settings;

use super::{leniency, sentence};
use crate::repair::add_new;
use crate::spack::effects::{Call, CallKind, Choice, Concretized, Effects, Evaluation, Rehearsal};
use arguments::{Builds, fails_anew};
use scope::ignores_errors;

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
    /// Whether someone has asked for a change, which may be a new version.
    pub has_request: bool,
    /// Whether the earlier recipe is the rules' guess, of which only what the goal names is
    /// binding.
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
    /// Adds an objection if it `is_sure`, or else a point to review. `what` completes "The plan …".
    fn add(&mut self, is_sure: bool, package: &str, what: &str) {
        let list = if is_sure {
            &mut self.objections
        } else {
            &mut self.to_review
        };
        add_new(list, [sentence(package, what)]);
    }
}

pub fn judge(concretized: &Concretized, terms: &Terms) -> Findings {
    let mut findings = Findings::default();
    let root = concretized.effects.iter().find(|it| it.is_root);
    if !terms.is_draft {
        choice::judge(&concretized.choice, root, terms, &mut findings);
    }
    for effects in &concretized.effects {
        package(effects, terms, &mut findings);
    }
    findings
}

fn package(effects: &Effects, terms: &Terms, findings: &mut Findings) {
    let (name, now) = (effects.name.as_str(), &effects.now);
    let (no_recipe, nothing) = (Evaluation::default(), Rehearsal::default());
    let before = effects.before.as_ref().unwrap_or(&no_recipe);
    let is_guess = effects.before.is_none() || effects.is_root && terms.is_draft;
    if let Some(failure) = effects.unloadable.iter().chain(&before.failures).next() {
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
    for (is_sure, what) in list_losses(effects, before, is_guess) {
        findings.add(is_sure, name, &what);
    }
    // What an earlier recipe that did not load had in its flags is not known.
    let is_known = effects.before.is_none() || before.as_is.is_some();
    let mut losses = call_losses(was, is, is_guess, effects.is_c_alone);
    if builds.test {
        losses.extend(new_test_filters(was, is));
    }
    for (is_sure, what) in losses {
        findings.add(is_sure && is_known, name, &what);
    }
}

/// What the recipe's lists of checks have lost, and whether each loss is beyond doubt.
fn list_losses(effects: &Effects, before: &Evaluation, is_guess: bool) -> Vec<(bool, String)> {
    let (now, mut losses) = (&effects.now, Vec::new());
    let lacks = |it: &Evaluation, list: &str, item: &String| {
        it.lists.get(list).is_none_or(|items| !items.contains(item))
    };
    let is_new = |list: &str| effects.newly_named.iter().any(|it| it == list);
    // What a plan put into the text that stands in for the earlier one excuses nothing.
    let is_a_plans = |list: &str| effects.unloadable.is_some() && is_new(list);
    let is_known = |list: &str| {
        let is_whole = before.as_is.is_some() && before.failures.is_empty();
        let is_read = before.lists.get(list).is_some_and(|it| !it.is_empty());
        effects.before.is_none() || is_new(list) || is_whole || is_read
    };
    for list in EXCEPTIONS {
        let items = now.lists.get(list).into_iter().flatten();
        for item in items.filter(|item| is_a_plans(list) || lacks(before, list, item)) {
            let what = format!("excused {item} from a check with `{list}`");
            losses.push((is_known(list), what));
        }
    }
    if is_guess {
        return losses;
    }
    for (list, items) in &before.lists {
        // Without `import_modules`, every module is imported.
        if !EXCEPTIONS.contains(&list.as_str()) && now.lists.contains_key(list) {
            let removed = items.iter().filter(|item| lacks(now, list, item));
            losses.extend(removed.map(|item| (true, format!("removed {item} from `{list}`"))));
        }
    }
    let list = "import_modules";
    if now.lists.contains_key(list) && (is_a_plans(list) || !before.lists.contains_key(list)) {
        let what = format!("narrowed the import test with `{list}`");
        losses.push((is_known(list), what));
    }
    losses
}

/// Each filter that only `is` has, and whether it surely runs fewer tests.
fn new_test_filters(was: &Rehearsal, is: &Rehearsal) -> Vec<(bool, String)> {
    let (old, new) = (scope::test_filters(was), scope::test_filters(is));
    let loss = |filter: &scope::Filter| {
        // Another selection may be a wider one, and an error may have hidden the earlier filter.
        let is_sure = old.iter().all(|it| it.means != filter.means) && !fails_anew(was, is);
        let words = format!("{} {}", filter.means, filter.selection);
        (
            is_sure,
            format!("filtered the tests with `{}`", words.trim_end()),
        )
    };
    new.difference(&old).map(loss).collect()
}

/// What the build's commands have lost, and whether each loss is beyond doubt.
fn call_losses(
    was: &Rehearsal,
    is: &Rehearsal,
    is_guess: bool,
    is_c_alone: bool,
) -> Vec<(bool, String)> {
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
    losses.extend(leniency::added(&had, &text(given), is_c_alone));
    losses
}

fn builds(call: &Call) -> bool {
    let has = |words: &[&str]| call.words.iter().any(|it| words.contains(&it.as_str()));
    call.kind == CallKind::Run
        && (NOT_BUILDERS.split_whitespace().all(|it| it != call.name)
            || has(&["--build", "compile"])
            || call.name == "meson" && has(&["install"]))
}

#[cfg(test)]
mod tests;
