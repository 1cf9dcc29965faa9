//! Each plan's edits, kept so that they can be taken back without those of the user.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use similar::{Algorithm, DiffTag, TextDiff};

use super::Snapshot;
use crate::files::{self, At, Result};

/// The recipes before and after each plan, in a directory for each step.
pub struct Edits(PathBuf);

impl Edits {
    pub fn at(dir: PathBuf) -> Self {
        Self(dir)
    }

    fn of(&self, step: usize) -> PathBuf {
        self.0.join(format!("{step:06}"))
    }

    /// Copies `dirs` before the plan of `step`.
    pub fn begin(&self, step: usize, dirs: &[PathBuf]) -> Result<()> {
        files::remove(&self.of(step))?;
        Snapshot::take(dirs, &self.of(step).join("before")).map(drop)
    }

    /// Copies them again once it has ended, if they were copied before it.
    pub fn end(&self, step: usize) -> Result<()> {
        let Some(before) = Snapshot::open(&self.of(step).join("before"))? else {
            return Ok(());
        };
        copy_again(&before, &self.of(step).join("after")).map(drop)
    }

    /// Takes back one plan. It can be repeated after a crash.
    pub fn take_back(&self, step: usize) -> Result<()> {
        take_back(&self.of(step))
    }

    /// Takes back every plan, and gives the patch that would make their edits again. Its paths
    /// start at `top`. It can be repeated after a crash.
    pub fn take_back_all(&self, top: &Path) -> Result<Vec<u8>> {
        let (plans, at) = (self.plans()?, self.0.with_extension("last"));
        let last = match (Snapshot::open(&at)?, self.first()?) {
            (Some(last), _) => last,
            (None, Some(first)) => copy_again(&first, &at)?,
            (None, None) => return Ok(Vec::new()),
        };
        for plan in plans.iter().rev() {
            take_back(plan)?;
        }
        let changes = last.compare()?.into_iter();
        let patches = changes.map(|it| patch(top, &it.path, it.after, it.before));
        Ok(patches.flatten().collect())
    }

    /// The patch from the recipes before the first plan to the recipes as they are.
    pub fn patch(&self, top: &Path) -> Result<Vec<u8>> {
        let changes = self.first()?.map(|it| it.compare()).transpose()?;
        let changes = changes.into_iter().flatten();
        let patches = changes.map(|it| patch(top, &it.path, it.before, it.after));
        Ok(patches.flatten().collect())
    }

    /// Whether there has been a plan, and the recipes are what the last one left.
    pub fn are_as_left(&self) -> Result<bool> {
        let last = self
            .plans()?
            .pop()
            .map(|it| Snapshot::open(&it.join("after")));
        let differs = last.transpose()?.flatten().map(|it| it.differs());
        Ok(differs.transpose()? == Some(false))
    }

    /// The directories of the plans, oldest first.
    fn plans(&self) -> Result<Vec<PathBuf>> {
        let entries = files::if_exists(fs::read_dir(&self.0)).at("list", &self.0)?;
        let entries = entries.into_iter().flatten().flatten();
        let mut plans: Vec<_> = entries.map(|it| it.path()).collect();
        plans.sort();
        Ok(plans)
    }

    fn first(&self) -> Result<Option<Snapshot>> {
        let plans = self.plans()?.into_iter();
        let mut copies = plans.filter_map(|it| Snapshot::open(&it.join("before")).transpose());
        copies.next().transpose()
    }
}

fn copy_again(earlier: &Snapshot, at: &Path) -> Result<Snapshot> {
    Snapshot::take(&earlier.dirs().cloned().collect::<Vec<_>>(), at)
}

fn take_back(plan: &Path) -> Result<()> {
    let Some(before) = Snapshot::open(&plan.join("before"))? else {
        return Ok(());
    };
    // A plan that was killed has no copy of its end, so all that has changed counts as its doing.
    let after = Snapshot::open(&plan.join("after"))?;
    let users = after.map(|it| it.compare()).transpose()?;
    match users.filter(|it| !it.is_empty()) {
        None => before.restore()?,
        Some(users) => {
            for change in before.compare()? {
                let edited = users.iter().find(|it| it.path == change.path);
                match (&change.before, edited.map(|it| (&it.before, &it.after))) {
                    (Some(before), None) => files::write(&change.path, before)?,
                    (None, None) => files::remove(&change.path)?,
                    (Some(before), Some((Some(planned), Some(now)))) => {
                        files::write(&change.path, without_the_plan(before, planned, now))?;
                    }
                    // The user has made the file, removed it, or adopted the plan's.
                    _ => {}
                }
            }
        }
    }
    // Removing the list is one step, and leaves no snapshot.
    files::remove(&plan.join("before/snapshot.json"))?;
    files::remove(plan)
}

/// Which lines of a text another one replaces, and with what.
type Hunk<'a> = (Range<usize>, Vec<&'a [u8]>);

fn lines(text: &[u8]) -> Vec<&[u8]> {
    text.split_inclusive(|byte| *byte == b'\n').collect()
}

fn hunks<'a>(from: &[&[u8]], to: &[&'a [u8]]) -> Vec<Hunk<'a>> {
    let steps = similar::capture_diff_slices(Algorithm::Myers, from, to).into_iter();
    let changed = steps.filter(|it| it.tag() != DiffTag::Equal);
    (changed.map(|it| (it.old_range(), to[it.new_range()].to_vec()))).collect()
}

/// The text `now`, without the edits that led from `before` to `planned`. Lines that the user has
/// edited too stay as they are. Unlike in a merge by git, an edit on the next line is no conflict.
fn without_the_plan(before: &[u8], planned: &[u8], now: &[u8]) -> Vec<u8> {
    let base = lines(planned);
    let (mut all, back) = (hunks(&base, &lines(now)), hunks(&base, &lines(before)));
    let is_free = |own: &Hunk| {
        let meets = |it: &Hunk| it == own || it.0.start < own.0.end && own.0.start < it.0.end;
        !all.iter().any(meets)
    };
    let back: Vec<_> = back.into_iter().filter(is_free).collect();
    all.extend(back);
    all.sort_by_key(|(range, _)| (range.start, range.end));
    let (mut text, mut done) = (Vec::new(), 0);
    for (range, replacement) in all {
        text.extend(&base[done..range.start]);
        text.extend(replacement);
        done = range.end;
    }
    text.extend(&base[done..]);
    text.concat()
}

/// One file's change in the form that `git apply` takes in `top`. `None` is a missing file.
pub fn patch(top: &Path, file: &Path, from: Option<Vec<u8>>, to: Option<Vec<u8>>) -> Vec<u8> {
    if from == to {
        return Vec::new();
    }
    // A character stands for each byte, since a patched source need not be UTF-8.
    let widen = |bytes: &[u8]| bytes.iter().copied().map(char::from).collect::<String>();
    let name = file.strip_prefix(top).unwrap_or(file);
    let name = widen(name.as_os_str().as_encoded_bytes());
    let label = |side: &Option<_>, prefix| match side {
        Some(_) => format!("{prefix}/{name}"),
        None => "/dev/null".to_owned(),
    };
    let mode = match (&from, &to) {
        (None, _) => "new file mode 100644\n",
        (_, None) => "deleted file mode 100644\n",
        _ => "",
    };
    let labels = [label(&from, "a"), label(&to, "b")];
    let texts = [from, to].map(|side| widen(&side.unwrap_or_default()));
    let [old, new] = (texts.each_ref()).map(|it| it.split_inclusive('\n').collect::<Vec<_>>());
    let hunks = TextDiff::configure()
        .newline_terminated(true)
        .diff_slices(&old, &new)
        .unified_diff()
        .header(&labels[0], &labels[1])
        .to_string();
    let text = format!("diff --git a/{name} b/{name}\n{mode}{hunks}");
    text.chars().flat_map(u8::try_from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::git::Git;

    #[test]
    fn the_users_edits_stay_wherever_they_are() {
        let merged = |before: &str, planned: &str, now: &str| {
            let [before, planned, now] = [before, planned, now].map(|it| it.replace(' ', "\n"));
            let text = without_the_plan(before.as_bytes(), planned.as_bytes(), now.as_bytes());
            String::from_utf8(text).unwrap().replace('\n', " ")
        };
        for (now, expected) in [
            ("a new b C d", "a b c d"),
            ("mine a new b C d", "mine a b c d"),
            ("a mine new b C d", "a mine b c d"),
            ("a new mine b C d", "a mine b c d"),
            ("a new B C d", "a B c d"),
            ("a NEW b C d", "a NEW b c d"),
            ("a b c d", "a b c d"),
        ] {
            assert_eq!(merged("a b c d", "a new b C d", now), expected, "{now}");
        }
        assert_eq!(merged("a b c ", "a c ", "a b c mine "), "a b c mine ");
    }

    #[test]
    fn two_plans_are_taken_back_around_the_users_edit_and_git_makes_them_again() {
        let top = tempfile::tempdir().unwrap();
        let top = top.path().canonicalize().unwrap();
        let (dirs, edits) = ([top.join("foo")], Edits::at(top.join("state/edits")));
        let [recipe, added, notes] =
            ["package.py", "a fix.patch", "notes"].map(|it| dirs[0].join(it));
        let read = |file| fs::read(file).unwrap();
        files::write(&recipe, b"one\r\ncaf\xe9\r\nlast").unwrap();

        edits.begin(1, &dirs).unwrap();
        files::write(&recipe, b"one\r\nnew\r\ncaf\xe9\r\nlast").unwrap();
        edits.end(1).unwrap();
        files::write(&recipe, b"mine\r\none\r\nnew\r\ncaf\xe9\r\nlast").unwrap();
        files::write(&notes, "mine").unwrap();
        // This one is killed before its end.
        edits.begin(2, &dirs).unwrap();
        let edited = b"mine\r\none\r\nnew\r\ncaf\xe9\r\nlast\r\nmore";
        files::write(&recipe, edited).unwrap();
        files::write(&added, "fix\n").unwrap();

        let patch = edits.take_back_all(&top).unwrap();
        assert_eq!(read(&recipe), b"mine\r\none\r\ncaf\xe9\r\nlast");
        assert_eq!((added.exists(), read(&notes)), (false, b"mine".to_vec()));
        assert_eq!(edits.take_back_all(&top).unwrap(), patch);

        files::write(&top.join("kept.diff"), patch).unwrap();
        let git = Git::at(&top);
        git.text(&["init", "--quiet"]).unwrap();
        git.text(&["apply", "kept.diff"]).unwrap();
        assert_eq!(
            (read(&recipe), read(&added)),
            (edited.to_vec(), b"fix\n".to_vec())
        );
    }
}
