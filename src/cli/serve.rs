//! `serve`, of both programs: the dashboard, or its report.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::args::DEFAULT_CONFIG;
use super::output::{self, Output};
use super::{Exit, Result};
use crate::config;
use crate::files::{self, At, Cache};
use crate::repair::session::Dir;
use crate::web::{self, Chat, Server, Site};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The port on 127.0.0.1; 0 takes a free one
    #[arg(long, value_name = "N", default_value_t = 8000)]
    port: u16,

    /// Write all that the dashboard shows to one file, and do not serve
    #[arg(long, value_name = "FILE", conflicts_with = "port")]
    html: Option<PathBuf>,

    #[command(flatten)]
    force: super::overwrite::Force,
}

/// `verify` needs no configuration file, so only one that was named has to exist.
pub fn recipes(file: &Path) -> Result<Site> {
    let dir = config::state_dir(file);
    if file != Path::new(DEFAULT_CONFIG) && !file.exists() && !dir.exists() {
        return Err(config::Error::NotFound(file.to_owned()).into());
    }
    Ok(Site::Recipes {
        session: Dir::new(&dir),
        cache: Cache::from_env()?,
    })
}

pub async fn run(
    site: Site,
    chat: Option<Chat>,
    args: &Args,
    output: Output,
    cancel: &CancellationToken,
) -> Result<Exit> {
    if let Some(path) = &args.html {
        args.force.spare_report(path)?;
        files::create_dir(path.parent().unwrap_or(path))?;
        // In place, since the path may be a pipe or a device.
        fs::write(path, super::overwrite::sealed(web::report(&site))).at("write", path)?;
        let text = || format!("wrote {}\n", path.display());
        output.report(&json!({"html": path}), text);
        return Ok(Exit::Met);
    }
    let server = Server::listen(args.port).await?;
    let (address, token) = (server.address(), server.token());
    let url = format!("http://{address}/#token={token}");
    let document = json!({"url": url, "port": address.port(), "token": token});
    output.report(&document, || format!("{url}\n"));
    output::eprint("The dashboard is at that address, which holds its token. Ctrl+C stops it.\n");
    server.serve(site, chat, cancel).await?;
    Ok(Exit::Interrupted)
}
