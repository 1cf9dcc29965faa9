//! `serve`, of both programs: the dashboard, or its report.

use std::path::{Path, PathBuf};

use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::output::{self, Output};
use crate::commands::overwrite::{self, Force};
use crate::commands::skills::Skills;
use crate::commands::{DEFAULT_CONFIG, Exit, Report, Result, refusal, session};
use crate::files::{self, Cache};
use crate::repair::session::Dir;
use crate::skill::Watch;
use crate::web::{self, Chat, Server, Site};
use crate::{config, text};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The port on 127.0.0.1; 0 takes a free one
    #[arg(long, value_name = "N", default_value_t = 8000)]
    port: u16,

    /// Write all that the dashboard shows to one file, and do not serve
    #[arg(long, value_name = "FILE", conflicts_with = "port")]
    html: Option<PathBuf>,

    #[command(flatten)]
    force: Force,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Served<'a> {
    File {
        html: &'a Path,
    },
    Address {
        url: &'a str,
        port: u16,
        token: &'a str,
    },
}

impl Report for Served<'_> {}

/// The site of `spack-agent`. Only a configuration file that was named has to exist.
pub fn recipes(file: &Path) -> Result<Site> {
    if file != Path::new(DEFAULT_CONFIG) {
        session::existing_dir(file)?;
    }
    Ok(Site::Recipes {
        session: Dir::new(&config::state_dir(file)),
        cache: Cache::from_env()?,
    })
}

/// The site of `pkg-assistant`. A server may wait for a workspace's first run, and a report cannot.
pub fn skills(skills: &Skills, args: &Args) -> Result<Site> {
    let site = Site::Skills(Watch::new(skills.workspace.clone(), skills.catalog()?));
    let root = skills.workspace.root();
    let problem = if root.is_dir() {
        format!("{} has no plan, test or run", root.display())
    } else {
        format!("there is no workspace {}", root.display())
    };
    if args.html.is_some() && site.is_empty() {
        return Err(refusal(
            format!("there is nothing to report: {problem}"),
            "give the same --workspace as to `plan` or `run`",
        ));
    }
    if !root.is_dir() {
        output::eprint(&format!("warning: {} yet\n", text::plain(&problem)));
    }
    Ok(site)
}

pub async fn run(
    site: Site,
    chat: Option<Chat>,
    args: &Args,
    output: Output,
    cancel: &CancellationToken,
) -> Result<Exit> {
    if let Some(html) = &args.html {
        args.force.check_report(html)?;
        if site.is_empty() {
            output::eprint("warning: the report is empty, since nothing has been run here\n");
        }
        files::create_dir(html.parent().unwrap_or(html))?;
        overwrite::write_report(html, web::report(&site))?;
        let text = format!("wrote {}\n", html.display());
        return Ok(output.report(&Served::File { html }, |_| text));
    }
    let server = Server::listen(args.port).await?;
    let (address, token) = (server.address(), server.token());
    let (url, port) = (&format!("http://{address}/#token={token}"), address.port());
    output.report(&Served::Address { url, port, token }, |_| {
        format!("{url}\n")
    });
    output::eprint("The dashboard is at that address, which holds its token. Ctrl+C stops it.\n");
    server.serve(site, chat, cancel).await?;
    Ok(Exit::Interrupted)
}
