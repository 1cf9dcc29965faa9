//! What the settings change in the toolchains' images.

use super::RunnerSettings;
use crate::runner::{Addition, Customization};

impl RunnerSettings {
    pub fn images(&self) -> Customization {
        if !self.backend.uses_images() {
            return Customization::default();
        }
        // The user's own come last, since they change most often.
        let mut additions: Vec<_> = self.externals.iter().map(|it| it.addition()).collect();
        additions.extend(Addition::of_system_packages(&self.system_packages));
        Customization::new(self.base_image.clone(), additions)
    }
}
