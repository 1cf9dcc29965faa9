//! Divides the host among verifications that could all run at once.

use crate::hardware::{self, Bytes};
use crate::runner::Limits;
use crate::spack::project::MEMORY_PER_CELL;

/// How many cells run at once, and with how many build jobs each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    pub cells_at_once: usize,
    pub jobs: usize,
}

impl Share {
    /// As many cells as `cpus`, which they share, and the host's memory allow.
    pub fn of(cells: usize, cpus: usize, limits: Limits) -> Self {
        let each = limits.memory.unwrap_or(MEMORY_PER_CELL);
        Self::within(cells, cpus, hardware::memory(), each)
    }

    fn within(cells: usize, cpus: usize, memory: Bytes, each: Bytes) -> Self {
        let fitting = usize::try_from(memory.0 / each.0.max(1)).unwrap_or(usize::MAX);
        Self::with(cells.min(cpus).min(fitting), cpus)
    }

    pub fn with(cells_at_once: usize, cpus: usize) -> Self {
        let cells_at_once = cells_at_once.max(1);
        Self {
            cells_at_once,
            jobs: (cpus / cells_at_once).max(1),
        }
    }
}

/// The CPUs that a job may use. Spack itself would count all of the host's.
pub fn usable_cpus(limits: Limits) -> usize {
    let allowed = |cpus: &usize| {
        let before = u32::try_from(cpus - 1).map_or(f64::MAX, f64::from);
        limits.cpus.is_none_or(|limit| before < limit)
    };
    (1..=hardware::cpus()).rfind(allowed).unwrap_or(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scarcest_of_cells_cpus_and_memory_decides() {
        for ((cells, cpus, memory, each), expected) in [
            ((3, 64, 256, 2), (3, 21)),
            ((15, 4, 256, 2), (4, 1)),
            ((15, 64, 64, 32), (2, 32)),
            ((15, 8, 1, 2), (1, 8)),
            ((0, 8, 16, 2), (1, 8)),
        ] {
            let share = Share::within(cells, cpus, Bytes(memory), Bytes(each));
            assert_eq!((share.cells_at_once, share.jobs), expected);
        }
    }
}
