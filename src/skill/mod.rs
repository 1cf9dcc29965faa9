//! Plans, tests, runs and checks a package's jobs. All that is known of a package is in its skill.

pub mod amount;
mod budget;
mod catalog;
mod check;
mod config;
mod definition;
mod diagnose;
mod error;
mod estimate;
mod events;
mod expected;
mod field;
mod helper;
mod journal;
mod launcher;
mod log;
mod manifest;
mod meter;
mod paths;
mod plan;
mod probe;
mod record;
mod rules;
mod run;
mod sample;
mod source;
mod template;
mod watch;
mod workspace;
mod yaml;

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

pub use budget::Resources;
pub use catalog::Catalog;
pub use check::{Completion, check};
pub use definition::Skill;
pub use diagnose::{Applied, Diagnosis, Edit, apply, diagnose, suggested};
pub use error::Error;
pub use events::ranges;
pub use field::Field;
pub use launcher::named_image;
pub use manifest::schema;
pub use plan::{PlanRequest, ResourcePlan, plan, what_a_plan_replaces};
pub use run::{Overwrite, RunRequest, ShardWork, Start, Summary, run, test};
pub use sample::{Sample, SampleRequest, sample};
pub use watch::Watch;
pub use workspace::Workspace;

use crate::files::Cache;
use crate::progress::Progress;
use crate::runner::Backend;

pub type EventId = i64;

/// What every command that runs a job needs.
#[derive(Clone)]
pub struct Context {
    pub workspace: Workspace,
    pub backend: Backend,
    pub cache: Cache,
    pub progress: Progress,
    pub cancel: CancellationToken,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Device {
    Cpu,
    Gpu,
}

impl Device {
    pub fn name(self) -> &'static str {
        self.into()
    }
}
