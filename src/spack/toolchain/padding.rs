//! The long prefixes of what is built for a build cache.
//!
//! Spack moves a binary to another prefix by overwriting the paths in it, so the new one must be no
//! longer than the old. Such builds have a store of their own, whose root Spack pads.

use std::path::PathBuf;

use super::layout::Layout;

/// The length of a padded root, as in Spack's own public caches.
const LENGTH: usize = 256;
const FILLING: &str = "__spack_path_placeholder__/";
/// What follows the name of a padded store's volume.
pub const VOLUME_SUFFIX: &str = "-padded";

impl Layout {
    /// The value of Spack's `padded_length`.
    pub(super) fn padded_length(&self) -> Option<usize> {
        self.project.is_for_push.then_some(LENGTH)
    }

    /// The directories that Spack puts between the store's top and its root. Empty if it has none.
    pub fn padding(&self) -> PathBuf {
        let top = self.seen(&self.store).as_os_str().len() + 1;
        let length = self.padded_length().unwrap_or(0).saturating_sub(top);
        let padding: String = FILLING.chars().cycle().take(length).collect();
        padding.into()
    }
}
