//! Tells the site's faults from a recipe's: an external that is not there, or that does not fit.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use super::graph::{Graph, Node};
use crate::runner::ReadyMade;
use crate::spack::phase::{Halt, Run};
use crate::spack::spec::is_in;
use crate::spack::toolchain::trees;
use crate::spack::{Error, Layout, Phase, Result};
use crate::{diagnosis, text};

/// How much of the end of a log is searched for the concretizer's error.
const ERROR_BYTES: usize = 16_000;

/// What `declared_externals.py` reports of an external that a job cannot use.
#[derive(Deserialize, JsonSchema)]
pub struct AbsentExternal {
    name: String,
    version: String,
    prefix: Option<PathBuf>,
    is_compiler: bool,
    lack: Option<Lack>,
    /// What it was built with, if that is absent or is not declared.
    compiler: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Lack {
    kind: LackKind,
    name: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum LackKind {
    Path,
    Module,
}

impl AbsentExternal {
    fn is(&self, node: &Node) -> bool {
        node.prefix.is_none()
            && (&node.name, &node.version) == (&self.name, &self.version)
            && (self.prefix.is_none() || node.external_prefix == self.prefix)
    }

    /// Whether it is a compiler that a spec names with a version.
    fn is_compiler_in(&self, spec: &str) -> bool {
        let mut named = words(spec).into_iter().filter_map(|it| it.split_once('@'));
        self.is_compiler
            && named.any(|(name, versions)| name == self.name && is_in(&self.version, versions))
    }

    /// Whether the concretizer's `error` is about what it lacks, and does not merely name it. The
    /// solver looks at no prefix, but it loads compilers' modules and resolves externals' compilers.
    fn explains(&self, error: &str) -> bool {
        let words = words(error);
        let is_its_module =
            |it: &Lack| matches!(it.kind, LackKind::Module) && words.contains(&&*it.name);
        let is_named = |word: &&str| word.split('@').next() == Some(&self.name);
        let is_undeclared = self.compiler.is_some() && error.contains("no such external spec");
        (self.is_compiler && self.lack.as_ref().is_some_and(is_its_module))
            || (is_undeclared && words.iter().any(is_named))
    }

    fn error(&self, layout: &Layout, all: &[Self]) -> Error {
        let place = if layout.backend.isolates() {
            "in the container"
        } else {
            "on this host"
        };
        let (fault, hint) = match &self.lack {
            Some(Lack {
                kind: LackKind::Path,
                name,
            }) => (
                format!("there is no {name} {place}"),
                how_to_mount(layout, Path::new(name)),
            ),
            Some(Lack {
                kind: LackKind::Module,
                name,
            }) => {
                let hint = "in packages.yaml, give it a `prefix` in place of `modules`, and add \
                            --mount with the directory that holds it";
                (
                    format!("its module {name} cannot be loaded {place}"),
                    hint.into(),
                )
            }
            None => {
                let compiler = self.compiler.as_deref().unwrap_or_default();
                if let Some(it) = all
                    .iter()
                    .find(|it| it.lack.is_some() && it.is_compiler_in(compiler))
                {
                    return it.error(layout, &[]);
                }
                let hint = "declare that in packages.yaml and add --mount with its directory, or \
                            take it out of the external's spec";
                (
                    format!("not the {compiler} that it was built with"),
                    hint.into(),
                )
            }
        };
        let fault = format!(
            "the site declares the external {}@{}, but {fault}",
            self.name, self.version
        );
        Error::site(&fault, &hint)
    }
}

/// What would make a path appear in a job.
fn how_to_mount(layout: &Layout, path: &Path) -> String {
    let project = &layout.project;
    let real = path.canonicalize().ok();
    if !layout.backend.isolates() {
        "correct packages.yaml in runner.spack_config".into()
    } else if project.is_pull_request {
        "a pull request's recipes get no --mount; use --externals or --system-packages".into()
    } else if trees::is_reserved(path) {
        "the container uses that path itself, so --mount cannot show it; move the software".into()
    } else if let Some(real) = real {
        let is_mounted = project.trees().iter().any(|tree| path.starts_with(tree));
        let tree = if is_mounted { &real } else { path };
        let tree = tree.parent().filter(|_| tree.is_file()).unwrap_or(tree);
        let why = if is_mounted {
            "it is a link that leaves its tree; "
        } else {
            ""
        };
        format!(
            "{why}add --mount {}, or a directory above it; in a file, that is runner.mounts",
            tree.display()
        )
    } else {
        "this host lacks it too; correct packages.yaml, or use --mount on a host that has it".into()
    }
}

fn absent(run: &Run<'_>) -> Result<Vec<AbsentExternal>> {
    Ok(run
        .report(Phase::Concretize, "absent.json")?
        .unwrap_or_default())
}

/// Fails if the graph has an external that a build would not find.
pub(super) fn check(run: &mut Run<'_>, graph: &Graph) -> Result<()> {
    let (layout, absent) = (&run.builder.layout, absent(run)?);
    let is_used = |it: &&AbsentExternal| graph.nodes().iter().any(|node| it.is(node));
    if let Some(external) = absent.iter().filter(|it| it.lack.is_some()).find(is_used) {
        return Err(external.error(layout, &absent));
    }
    // Spack may have taken the image's compiler where the site meant its own.
    let is_replaced = |it: &&AbsentExternal| graph.nodes().iter().any(|node| node.name == it.name);
    if let Some(compiler) = absent.iter().filter(|it| it.is_compiler).find(is_replaced) {
        let error = compiler.error(layout, &absent);
        run.warn(format!(
            "{error}, so it was not used; --mount shows a site's directories to jobs"
        ));
    }
    Ok(())
}

/// Fails if a mounted tree covers a compiler or a tool of the image.
pub(super) fn check_trees(run: &Run<'_>) -> Result<()> {
    for (name, externals) in &run.tools.externals {
        let mut trees = run.builder.layout.trees.iter().map(|it| &it.target);
        if let Some(tree) =
            trees.find(|it| externals.iter().any(|tool| tool.prefix.starts_with(it)))
        {
            let fault = format!("this host's {} hides the image's {name}", tree.display());
            return Err(Error::site(
                &fault,
                "give --mount only the directories that are needed",
            ));
        }
    }
    Ok(())
}

/// `halt`, a failed concretization, or else the absent external that explains it.
pub(super) fn blame(run: &Run<'_>, halt: Halt) -> Result<Halt> {
    let absent = absent(run)?;
    if absent.is_empty() || !is_unsolved(&halt) {
        return Ok(halt);
    }
    let (said, spec) = (said(run)?, run.request.spec.to_string());
    match absent
        .iter()
        .find(|it| it.explains(&said) || it.is_compiler_in(&spec))
    {
        Some(external) => Err(external.error(&run.builder.layout, &absent)),
        None => Ok(halt),
    }
}

/// The ready-made externals that a failed concretization names, and that may be all that is wrong.
pub(super) fn suspects(run: &Run<'_>, halt: &Halt) -> Result<Vec<ReadyMade>> {
    let mut externals = run.builder.layout.project.externals.clone();
    if externals.is_empty() || !is_unsolved(halt) {
        return Ok(Vec::new());
    }
    let said = said(run)?;
    let names: Vec<_> = said
        .split(|c: char| !c.is_alphanumeric() && c != '-')
        .collect();
    externals.retain(|it| it.stands_for().any(|name| names.contains(&name)));
    Ok(externals)
}

/// The error for a spec that concretizes, but not with these externals.
pub(super) fn misfit(run: &Run<'_>, externals: &[ReadyMade], halt: Halt) -> Halt {
    let Halt::Failed(failure) = halt else {
        return halt;
    };
    let names: Vec<_> = externals.iter().map(|it| it.name()).collect();
    let (spec, names, cause) = (
        run.request.spec,
        names.join(" or "),
        failure.diagnosis.cause,
    );
    let fault = format!("{spec} concretizes, but not with the ready-made {names}: {cause}");
    let hint = "take it out of --externals or runner.externals, and Spack builds one that fits";
    Error::site(&fault, hint).into()
}

fn is_unsolved(halt: &Halt) -> bool {
    matches!(halt, Halt::Failed(it) if it.phase == Phase::Concretize)
}

/// The spec, and the concretizer's error without the warnings before it.
fn said(run: &Run<'_>) -> Result<String> {
    let log = text::plain(&diagnosis::tail(
        &run.work.log(Phase::Concretize.key()),
        ERROR_BYTES,
    )?);
    let error = log.split_once("==> Error").map_or("", |(_, error)| error);
    Ok(format!("{} {error}", run.request.spec))
}

/// The names in a text, each with the versions that follow it.
fn words(text: &str) -> Vec<&str> {
    let words = text.split(|c: char| !c.is_alphanumeric() && !"@.:=-_/".contains(c));
    words.map(|word| word.trim_end_matches('.')).collect()
}
