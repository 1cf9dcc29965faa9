//! Finds hunks in a file's lines: where GNU `patch` would apply them, or that they are there.

use super::diff::{Hunk, Sign};

/// How many lines of context `patch` may ignore at each end of a hunk. Spack leaves the default.
const MOST_FUZZ: usize = 2;
/// How many letters and digits a line needs to be found by more than chance, unlike `#endif`.
const TELLING: usize = 8;
/// How many make added lines a proof of their own, whatever stands around them.
const UNMISTAKABLE: usize = 60;
/// How far from added lines their context may have drifted.
const NEAR: usize = 6;

/// The file after the hunks, or else the position of the first that `patch` would reject.
pub fn apply(file: &[String], hunks: &[Hunk]) -> Result<Vec<String>, usize> {
    let (mut result, mut progress) = (Vec::new(), Progress::default());
    for (index, hunk) in hunks.iter().enumerate() {
        let found = progress.find(file, hunk).ok_or(index)?;
        // `patch` gives up on a file whose first hunk fits better backwards.
        let backwards = || progress.find(file, &hunk.reversed());
        let is_repeated = hunk.creates() && !file.is_empty()
            || found.fuzz > 0 && backwards().is_some_and(|it| it.fuzz < found.fuzz);
        if index == 0 && is_repeated {
            return Err(index);
        }
        let mut at = found.at;
        for (sign, line) in &hunk.lines {
            if *sign != Sign::Kept {
                let untouched = file.get(progress.done.min(file.len())..at.min(file.len()));
                result.extend_from_slice(untouched.ok_or(index)?);
                progress.done = at + usize::from(*sign == Sign::Removed);
            }
            match sign {
                Sign::Added => result.push(line.clone()),
                Sign::Kept | Sign::Removed => at += 1,
            }
        }
        progress.offset = found.at.cast_signed() - stated_place(hunk).cast_signed();
    }
    result.extend_from_slice(file.get(progress.done..).unwrap_or_default());
    Ok(result)
}

/// Whether the file has the hunk's change already. In doubt it has not, since a patch that is
/// wrongly left out loses a fix in silence.
pub fn is_there(file: &[String], hunk: &Hunk) -> bool {
    let reversed = hunk.reversed();
    if reversed.creates() {
        return file.is_empty();
    }
    let fuzz = |hunk: &Hunk| Progress::default().find(file, hunk).map(|it| it.fuzz);
    let (forwards, backwards) = (fuzz(hunk), fuzz(&reversed));
    if hunk.creates() {
        return backwards.is_some() || has_result(file, hunk);
    }
    match (forwards, backwards) {
        (Some(0), Some(0)) => is_only_at_the_edge(hunk) && has_result(file, hunk),
        (Some(0), _) => false,
        (_, Some(0)) => true,
        (Some(forwards), Some(backwards)) if forwards <= backwards => has_result(file, hunk),
        (_, Some(_)) => {
            let adds = hunk.runs(Sign::Added).any(|run| weight(&run) >= TELLING);
            adds || has_lost(file, hunk)
        }
        (_, None) => has_result(file, hunk),
    }
}

/// Whether it lacks context at one end, and so fits forwards although its lines are there.
fn is_only_at_the_edge(hunk: &Hunk) -> bool {
    hunk.context().contains(&0)
}

/// Whether the hunk removes lines, and none of them is left.
fn has_lost(file: &[String], hunk: &Hunk) -> bool {
    let mut removed = hunk.runs(Sign::Removed).flatten().peekable();
    let mut telling = hunk.runs(Sign::Removed).flatten();
    removed.peek().is_some()
        && telling.any(|line| weight(&[line]) >= TELLING)
        && removed.all(|line| weight(&[line]) < TELLING || places(file, &[line]).is_empty())
}

/// Whether the file has what the hunk adds and lacks what it removes, however it is spaced and
/// although the lines around have changed.
fn has_result(file: &[String], hunk: &Hunk) -> bool {
    let context: Vec<_> = hunk.runs(Sign::Kept).flatten().collect();
    let is_in_place = |run: &Vec<&str>| {
        let is_near = |at: usize| {
            let around = &file[at.saturating_sub(NEAR)..(at + run.len() + NEAR).min(file.len())];
            let is_found = |line: &&str| !places(around, &[line]).is_empty();
            (context.iter()).any(|line| weight(&[line]) >= TELLING && is_found(line))
        };
        let mut places = places(file, run).into_iter();
        places.any(|at| weight(run) >= UNMISTAKABLE || is_near(at))
    };
    let (added, removed) = (hunk.runs(Sign::Added), hunk.runs(Sign::Removed));
    let added: Vec<_> = added.filter(|run| weight(run) > 0).collect();
    let mut removed = removed.filter(|run| weight(run) > 0);
    added.iter().any(|run| weight(run) >= TELLING)
        && added.iter().all(is_in_place)
        && removed.all(|run| places(file, &run).is_empty())
}

fn weight(lines: &[&str]) -> usize {
    let characters = lines.iter().flat_map(|line| line.chars());
    characters.filter(|c| c.is_alphanumeric()).count()
}

/// Where the lines stand in the file, whatever their spaces.
fn places(file: &[String], lines: &[&str]) -> Vec<usize> {
    fn bare(line: &str) -> impl Iterator<Item = char> {
        line.chars().filter(|c| !c.is_whitespace())
    }
    let is_same = |window: &[String]| window.iter().zip(lines).all(|(a, b)| bare(a).eq(bare(b)));
    let windows = file.windows(lines.len()).enumerate();
    windows.filter(|it| is_same(it.1)).map(|it| it.0).collect()
}

/// How many lines a hunk says there are above it.
fn stated_place(hunk: &Hunk) -> usize {
    let has_lines = !hunk.expected().is_empty();
    hunk.starts[0].saturating_sub(usize::from(has_lines))
}

/// What the earlier hunks of a file mean for the next.
#[derive(Default)]
struct Progress {
    /// How many lines lie at or above the last change.
    done: usize,
    /// How far the last hunk was from where it said.
    offset: isize,
}

struct Found {
    /// How many lines there are above the hunk.
    at: usize,
    fuzz: usize,
}

impl Progress {
    /// The place that needs the least fuzz, and of several the nearest to the stated one.
    fn find(&self, file: &[String], hunk: &Hunk) -> Option<Found> {
        let (expected, [above, below]) = (hunk.expected(), hunk.context());
        let guess = stated_place(hunk).saturating_add_signed(self.offset);
        if expected.is_empty() {
            return Some(Found { at: guess, fuzz: 0 });
        }
        let widest = above.max(below);
        (0..=widest.min(MOST_FUZZ)).find_map(|fuzz| {
            // A hunk with less context at one end was made at that end of a file, and only fuzz
            // frees it from there.
            let [head, tail] = [above, below].map(|it| (it + fuzz).checked_sub(widest));
            let is_at_start = head.is_none() && stated_place(hunk) == 0;
            let (skipped, end) = (head.unwrap_or(0), expected.len() - tail.unwrap_or(0));
            let wanted = expected.get(skipped..end).unwrap_or_default();
            let fits = |at: &usize| {
                let is_allowed = match (is_at_start, tail) {
                    (true, _) => *at == 0 && self.done <= above,
                    (false, None) => at + end == file.len() && *at >= self.done,
                    (false, Some(_)) => *at >= self.done.min(guess),
                };
                is_allowed
                    && file
                        .get(at + skipped..at + end)
                        .is_some_and(|it| it == wanted)
            };
            let places = (0..=file.len()).filter(fits);
            let at = places.min_by_key(|at| (at.abs_diff(guess), *at < guess))?;
            Some(Found { at, fuzz })
        })
    }
}
