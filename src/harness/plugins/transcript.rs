//! The transcript: each event of a session as a line of JSON, for `jq` and for people.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Mutex;

use super::PRIVATE;
use crate::files::{self, At};
use crate::harness::capability::Host;
use crate::harness::event::Record;
use crate::harness::kernel::locked;
use crate::harness::{NoSettings, Offer};

pub fn offer() -> Offer {
    Offer::new("transcript", |_: NoSettings, scope| {
        let (host, open) = (scope.get::<Host>()?, Mutex::new(None));
        scope.on(move |record: &Record| {
            let path = host.dir.join(format!("session-{}.jsonl", record.session));
            let mut open = locked(&open);
            // After a failed write it is opened again, which ends the broken line.
            let mut file = if let Some(file) = open.take() {
                file
            } else {
                files::create_dir(&host.dir)?;
                append_to(&path).at("write", &path)?
            };
            let line = format!("{}\n", serde_json::json!(record));
            file.write_all(line.as_bytes()).at("write", &path)?;
            *open = Some(file);
            Ok(())
        });
        Ok(())
    })
    .inject::<Host>()
}

/// Opens a transcript, and ends the half line that a killed process may have left.
fn append_to(path: &Path) -> io::Result<File> {
    let mut file = File::options()
        .read(true)
        .append(true)
        .create(true)
        .mode(PRIVATE)
        .open(path)?;
    let mut last = [b'\n'];
    if let Some(offset) = file.metadata()?.len().checked_sub(1) {
        file.read_exact_at(&mut last, offset)?;
    }
    if last != [b'\n'] {
        file.write_all(b"\n")?;
    }
    Ok(file)
}
