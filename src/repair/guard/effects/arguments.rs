//! Whether what reaches the build system still follows the variants.

use super::settings::{Setting, Settings, feature};
use super::{Findings, scope};
use crate::spack::effects::{Evaluation, Rehearsal, VariantChange};

/// One recipe's settings for the spec as it is, and with one variant changed.
struct Pair<'a> {
    settings: [&'a Settings; 2],
    rehearsals: [&'a Rehearsal; 2],
}

/// An earlier recipe and today's, for one package.
pub struct Builds<'a> {
    pub package: &'a str,
    pub before: (&'a Evaluation, &'a Rehearsal),
    pub now: (&'a Evaluation, &'a Rehearsal),
    /// Whether the goal asks for the package's own tests.
    pub test: bool,
}

impl Builds<'_> {
    /// Adds what is wrong with the arguments to `findings`.
    ///
    /// `is_guarded` says which variants count, and `is_asked` which of them the goal sets.
    pub fn judge(
        &self,
        is_guarded: impl Fn(&str) -> bool,
        is_asked: impl Fn(&str) -> bool,
        findings: &mut Findings,
    ) {
        let ((before, was), (now, is)) = (self.before, self.now);
        let (old, new) = (Settings::of(was), Settings::of(is));
        let mut of_variants = Vec::new();
        for (index, change) in now.changes.iter().enumerate() {
            let changed = Settings::of(&change.rehearsal);
            let following = new.differences(&changed);
            of_variants.extend(following.iter().map(|key| (*key).to_owned()));
            if !is_guarded(&change.variant) {
                continue;
            }
            let today = Pair {
                settings: [&new, &changed],
                rehearsals: [is, &change.rehearsal],
            };
            let objections = findings.objections.len();
            if let Some(earlier) = before.changes.get(index) {
                let earlier = Pair {
                    settings: [&old, &Settings::of(&earlier.rehearsal)],
                    rehearsals: [was, &earlier.rehearsal],
                };
                self.compare(change, &earlier, &today, findings);
            }
            if findings.objections.len() == objections {
                self.countermands(change, &old, &new, findings);
            }
            let definition = now.variants.get(&change.variant);
            let is_idle = following.is_empty() && definition.is_some_and(|it| !it.is_condition);
            if is_idle
                && is_asked(&change.variant)
                && !before.variants.contains_key(&change.variant)
            {
                let what = format!(
                    "made the goal's {} change nothing in the build",
                    change.from
                );
                // A recipe that did not load may have had the variant already.
                let is_sure = today.is_whole() && before.failures.is_empty();
                findings.add(is_sure, self.package, &what);
            }
        }
        // Every setting of a new recipe is new, and its reviewer reads it whole.
        if was.calls.is_empty() {
            return;
        }
        self.targets(findings);
        let given = Settings::of_calls(scope::given(is));
        for key in old.differences(&new) {
            let (name, is_negated) = feature(key, self.package);
            let turns_off = |it: &Setting| if is_negated { it.is_on() } else { it.is_off() };
            let is_new = turns_off(new.get(key)) && !turns_off(old.get(key));
            if of_variants.iter().any(|it| it == key) || key.starts_with("-W") {
                continue;
            }
            if is_new {
                let what = format!("turned something off with {}", quoted(new.word(key)));
                findings.add(self.test && name.contains("test"), self.package, &what);
            } else if self.test
                && let Some(word) = given.word(key)
            {
                // A project may read anything as a reason to skip a test.
                let words = scope::given(is).flat_map(|call| &call.words);
                let mut settings = words.filter(|it| it.starts_with('-') || it.contains('='));
                let is_it = |it: &&String| *it == word || it.contains('=') && it.contains(word);
                if let Some(whole) = settings.find(is_it) {
                    let what = format!("added {}, which the tests may read", quoted(Some(whole)));
                    findings.add(false, self.package, &what);
                }
            }
        }
    }

    /// Lists the changed targets for review. Only the project's own files say what one covers.
    fn targets(&self, findings: &mut Findings) {
        let (old, new) = (scope::targets(self.before.1), scope::targets(self.now.1));
        for (verb, targets) in [
            ("stopped", old.difference(&new)),
            ("began", new.difference(&old)),
        ] {
            for target in targets {
                findings.add(false, self.package, &format!("{verb} building {target}"));
            }
        }
    }

    /// Judges each setting that followed a variant in the `old` recipe, and has changed.
    fn compare(&self, change: &VariantChange, old: &Pair, new: &Pair, findings: &mut Findings) {
        let variant = &change.from;
        let followed = old.following();
        let following = new.settings[0].differences(new.settings[1]);
        let successor = following.iter().find(|key| !followed.contains(key));
        // What a new error hides may still be there.
        let is_known = (0..2).all(|side| !fails_anew(new.rehearsals[side], old.rehearsals[side]));
        for key in followed.iter().filter(|key| old.get(key) != new.get(key)) {
            let (was, is) = (old.get(key), new.get(key));
            let (had, has) = (quoted(old.word(key)), quoted(new.word(key)));
            let is_switch = key.starts_with("--enable-")
                || key.starts_with("--with-")
                || key.starts_with("--") && was.iter().any(|it| it.is_bare())
                || was.iter().any(|it| it.is_on() || it.is_off());
            let is_reversed = |side: &usize| {
                let (was, is) = (was[*side], is[*side]);
                was.asks() && !was.is_off() && is.is_off()
                    || !was.asks() && was.is_off() && is.asks()
            };
            let is_lost = |side: &usize| was[*side].asks() && !is[*side].asks();
            let (is_sure, what) = if is[0] == is[1] && !is[0].is_absent() {
                let has_values = was.iter().all(|it| !it.is_absent());
                (
                    is_switch || has_values || following.is_empty(),
                    format!("made the build get {has} whether or not the spec has {variant}"),
                )
            } else if let Some(side) = (0..2).find(is_reversed) {
                // The earlier recipe may be the one that had it the wrong way round.
                let is_negated = feature(key, self.package).1;
                let is_mended = change.is_on.is_some_and(|is_on| {
                    let expected = [is_on != is_negated, is_on == is_negated];
                    (0..2).all(|side| is[side].asks() == expected[side] && !is[side].is_mixed())
                });
                let (had, has) = (old.settings[side].word(key), new.settings[side].word(key));
                let when = ["with", "without"][side];
                let (had, has) = (quoted(had), quoted(has));
                (
                    !is_mended,
                    format!("made the build get {has} in place of {had} {when} {variant}"),
                )
            } else if let (true, Some(successor)) = (is[0] == is[1], successor) {
                let has = quoted(new.word(successor));
                (
                    false,
                    format!("passes {has} in place of {had} for {variant}"),
                )
            } else if is[0] == is[1] || (0..2).any(|side| is_lost(&side)) {
                (
                    is_known && (is_switch || following.is_empty()),
                    format!("stopped passing {had}, which followed {variant}"),
                )
            } else if was[0].is_absent() && is[0] == was[1] {
                let what = format!("made the build get {has}, which was not meant for {variant}");
                (is_switch, what)
            } else {
                continue;
            };
            findings.add(is_sure, self.package, &what);
        }
    }

    /// Objects to a new argument that is named after a variant, and says the opposite.
    fn countermands(
        &self,
        change: &VariantChange,
        old: &Settings,
        new: &Settings,
        findings: &mut Findings,
    ) {
        let Some(is_on) = change.is_on else {
            return;
        };
        let variant = feature(&change.variant, self.package);
        for key in old.differences(new) {
            let ((name, is_negated), setting) = (feature(key, self.package), new.get(key));
            let is_contrary = if is_on == (is_negated == variant.1) {
                setting.is_off()
            } else {
                setting.is_on()
            };
            if is_contrary && name == variant.0 && !name.is_empty() {
                let (word, variant) = (quoted(new.word(key)), &change.from);
                let what = format!("made the build get {word}, although the spec has {variant}");
                findings.add(true, self.package, &what);
            }
        }
    }
}

impl<'a> Pair<'a> {
    fn get(&self, key: &str) -> [&'a Setting; 2] {
        self.settings.map(|settings| settings.get(key))
    }

    fn word(&self, key: &str) -> Option<&'a str> {
        self.settings.iter().find_map(|it| it.word(key))
    }

    fn is_whole(&self) -> bool {
        self.rehearsals.iter().all(|it| it.failures.is_empty())
    }

    /// The keys that differ because of the variant, and not because one side stopped early.
    fn following(&self) -> Vec<&'a str> {
        let is_hidden = |key: &str, side: usize| {
            self.settings[side].get(key).is_absent()
                && fails_anew(self.rehearsals[side], self.rehearsals[1 - side])
        };
        let keys = self.settings[0].differences(self.settings[1]).into_iter();
        keys.filter(|key| !is_hidden(key, 0) && !is_hidden(key, 1))
            .collect()
    }
}

/// Whether `rehearsal` met an error that `other` did not.
pub fn fails_anew(rehearsal: &Rehearsal, other: &Rehearsal) -> bool {
    (rehearsal.failures.iter()).any(|it| !other.failures.contains(it))
}

fn quoted(word: Option<&str>) -> String {
    format!("`{}`", crate::text::one_line(word.unwrap_or_default(), 100))
}
