//! The releases that recipes lack: which there are, and getting one.
//!
//! Recipes are code, so a job asks them where to look, and asks their servers too. It reports every
//! version that it saw, and the controller says which of them are newer releases.

mod find;
mod listing;
mod obtain;
mod standing;
#[cfg(test)]
mod tests;
mod versions;

pub use find::find;
pub use listing::out_of_reach;
pub use obtain::{Obtained, Origin, Wanted, obtain, version_in_name};
pub use standing::{Standing, Status, look_up};
#[cfg(test)]
pub(super) use {
    find::{FindRequest, Publications},
    listing::{Listing, ListingRequest},
    obtain::{FoundRelease, ReleaseRequest},
};
