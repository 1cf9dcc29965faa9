//! Pieces of messages, and guesses about words.

use std::error::Error;

use super::shorten::clip;

/// An error and its causes, in one sentence.
pub fn sentence(error: &dyn Error) -> String {
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}"))
}

/// A number with its noun: `1 attempt`, `2 attempts`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A hint for an unknown name: `did you mean …?` for a misspelling, or else the known ones.
pub fn suggest<'a>(written: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    match misspelt(written, known.iter().copied()) {
        Some(name) => format!("did you mean {name}?"),
        None => format!("choose from {}", known.join(", ")),
    }
}

/// The known name that is nearest to `written` in lower case, if that is within two edits.
pub fn misspelt<'a>(written: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let written = clip(written, 64).to_lowercase();
    let distance = |name| (strsim::osa_distance(&written, name), name);
    let (edits, name) = known.into_iter().map(distance).min()?;
    (edits <= 2).then_some(name)
}

/// Whether text looks like a file's path.
pub fn is_path(text: &str) -> bool {
    let has_extension = (text.rsplit_once('.')).is_some_and(|(stem, end)| {
        !stem.is_empty() && end.len() <= 5 && end.starts_with(|c: char| c.is_ascii_alphabetic())
    });
    !text.contains(char::is_whitespace) && (text.contains('/') || has_extension)
}
