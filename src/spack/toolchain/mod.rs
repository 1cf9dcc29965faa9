//! One toolchain's image, store and externals, and the jobs that run Spack with them.

pub mod builder;
pub mod detect;
pub mod externals;
pub mod layout;
pub mod metadata;
pub mod private;
pub mod scopes;
pub mod store;
pub mod work_dir;
