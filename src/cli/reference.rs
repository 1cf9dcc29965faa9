//! What is generated from a program's command line: completion scripts and manual pages.

use std::path::{Path, PathBuf};

use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::Man;
use serde::Serialize;

use super::output::{self, Output};
use crate::commands::{Exit, Report, Result};
use crate::{files, text};

pub fn completions<A: CommandFactory>(shell: Shell) -> Exit {
    let (mut command, mut script) = (A::command(), Vec::new());
    let name = command.get_name().to_owned();
    clap_complete::generate(shell, &mut command, name, &mut script);
    output::print(&String::from_utf8_lossy(&script));
    Exit::Met
}

#[derive(Serialize)]
struct Manual {
    pages: Vec<PathBuf>,
}

impl Report for Manual {}

/// Writes a page for the program, and one for each of its commands.
pub fn manual<A: CommandFactory>(dir: &Path, output: Output) -> Result<Exit> {
    let mut program = A::command().disable_help_subcommand(true);
    program.build();
    let source = format!("{} {}", env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"));
    let mut pages: Vec<PathBuf> = Vec::new();
    let mut commands = vec![program];
    while let Some(command) = commands.pop() {
        let shown = command.get_subcommands().filter(|it| !it.is_hide_set());
        commands.extend(shown.cloned());
        let page = Man::new(command).source(&source);
        let path = dir.join(page.get_filename());
        files::write_with(&path, |file| page.render(file))?;
        pages.push(path);
    }
    pages.sort();
    Ok(output.report(&Manual { pages }, |it| {
        let count = text::count(it.pages.len(), "page");
        format!("wrote {count} into {}\n", dir.display())
    }))
}
