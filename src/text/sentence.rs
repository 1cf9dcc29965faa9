//! An error of this program as text.

use std::error::Error;

/// An error and its causes, in one sentence.
pub fn sentence(error: &dyn Error) -> String {
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}"))
}
