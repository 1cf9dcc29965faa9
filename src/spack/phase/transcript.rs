//! One log of a whole verification, which grows as the phases' own logs do.
//!
//! Verifications that run at once may share it. It then says whose turn it is, as `tail` does.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::files::{self, At, if_exists};
use crate::runner::Toolchain;

const INTERVAL: Duration = Duration::from_millis(500);

pub struct Transcript {
    path: PathBuf,
    file: File,
    toolchain: Toolchain,
}

impl Transcript {
    pub fn append_to(path: &Path, toolchain: Toolchain) -> files::Result<Self> {
        files::create_dir(path.parent().unwrap_or(path))?;
        let file = File::options().append(true).create(true).open(path);
        Ok(Self {
            file: file.at("write", path)?,
            path: path.to_owned(),
            toolchain,
        })
    }

    pub fn line(&self, text: &str) -> files::Result<()> {
        writeln!(&self.file, "{text}").at("write", &self.path)
    }

    /// Copies `log` as it grows, until `job` is done.
    pub async fn follow<T>(&self, log: &Path, job: impl Future<Output = T>) -> files::Result<T> {
        let mut job = std::pin::pin!(job);
        let mut source = None;
        loop {
            match tokio::time::timeout(INTERVAL, &mut job).await {
                Ok(outcome) => return self.catch_up(log, &mut source).map(|()| outcome),
                // The job must not be dropped half-way. A fault that lasts is reported at its end.
                Err(_) => drop(self.catch_up(log, &mut source)),
            }
        }
    }

    fn catch_up(&self, log: &Path, source: &mut Option<File>) -> files::Result<()> {
        if source.is_none() {
            *source = if_exists(File::open(log)).at("read", log)?;
        }
        if let Some(source) = source {
            let length = source.metadata().at("read", log)?.len();
            if source.stream_position().at("read", log)? < length {
                self.append(source.take(length)).at("write", &self.path)?;
            }
        }
        Ok(())
    }

    fn append(&self, mut text: impl Read) -> io::Result<()> {
        let mut file = &self.file;
        if file.stream_position()? != file.metadata()?.len() {
            writeln!(file, "\n--- continued ({})", self.toolchain)?;
        }
        io::copy(&mut text, &mut file).map(drop)
    }
}
