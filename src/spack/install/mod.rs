//! Installation: the sources, the inputs of each node, and the record of what a store holds.

pub mod downloads;
pub mod failed_build;
pub mod inputs;
pub mod ledger;
pub mod origins;
pub mod release;
