//! One toolchain's image, store and externals, and the jobs that run Spack with them.

pub mod builder;
pub mod externals;
pub mod layout;
pub mod metadata;
pub mod private;
pub mod work_dir;
