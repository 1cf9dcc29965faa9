//! Concretization: the graph that Spack makes of a spec, and what the recipes do for it.

pub mod effects;
pub mod graph;
pub mod outline;
