//! The debug log: with `SPACK_AGENT_LOG=debug`, this crate's `tracing` events go to stderr.
//!
//! Secrets have types that cannot be printed. In case one reaches an event inside some other
//! text, each line is also redacted.

use std::env;
use std::io::{self, Write};

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

use crate::text;

const VARIABLE: &str = "SPACK_AGENT_LOG";

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("{VARIABLE} is {0:?}, which is no level of the log")]
#[diagnostic(help("set it to debug, or to off"))]
pub struct UnknownLevel(String);

/// Turns the log on, if the variable asks for it.
pub fn start() -> Result<(), UnknownLevel> {
    let level = env::var_os(VARIABLE).unwrap_or_default();
    match level.to_string_lossy().trim().to_lowercase().as_str() {
        "" | "off" => return Ok(()),
        "debug" => {}
        other => return Err(UnknownLevel(text::clip(other, 40))),
    }
    // The events of HTTP libraries would hold headers and bodies.
    let only_ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), Level::DEBUG);
    let lines = tracing_subscriber::fmt::layer().with_writer(|| Redacted);
    let subscriber = tracing_subscriber::registry().with(only_ours).with(lines);
    if tracing::subscriber::set_global_default(subscriber).is_ok() {
        let (version, arch) = (env!("CARGO_PKG_VERSION"), env::consts::ARCH);
        tracing::debug!(%version, %arch, pid = std::process::id(), "spack-agent");
    }
    Ok(())
}

/// Whether the log is being written. A terminal then shows plain lines, which it cannot garble.
pub fn is_on() -> bool {
    tracing::enabled!(Level::DEBUG)
}

/// Writes to stderr. Each write is one whole event, and becomes one line.
struct Redacted;

impl Write for Redacted {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let safe = text::redact(&text::plain(&String::from_utf8_lossy(event)));
        let line = safe.trim_end().replace('\n', r"\n") + "\n";
        // A closed stderr is no reason to stop the work.
        let _ = io::stderr().write_all(line.as_bytes());
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
