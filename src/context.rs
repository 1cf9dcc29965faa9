//! What every long operation is given.

use tokio_util::sync::CancellationToken;

use crate::files::Cache;
use crate::progress::Progress;

/// Where an operation may keep things, where its events go, and what stops it.
#[derive(Clone)]
pub struct Context {
    pub cache: Cache,
    pub progress: Progress,
    pub cancel: CancellationToken,
}
