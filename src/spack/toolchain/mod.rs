//! One toolchain's image, store and externals, and the jobs that run Spack with them.

pub mod builder;
pub mod detect;
pub mod externals;
pub mod layout;
pub mod metadata;
mod padding;
pub mod private;
pub mod scopes;
pub mod site_software;
pub mod store;
pub mod trees;
pub mod work_dir;
