//! Has Spack read an environment's manifest, in a job that loads no recipe.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::manifest::{Files, unusable};
use super::root::{Scope, shown};
use crate::files::Digest;
use crate::runner::{Access, Mount, Network, Source};
use crate::spack::recipe::repository::MANIFEST;
use crate::spack::toolchain::externals::Tools;
use crate::spack::toolchain::{scopes, trees};
use crate::spack::{Builder, Error, Phase, Project, Repository, Result, Role, WorkDir, scripts};
use crate::text::{self, markdown::code};

const JOB: &str = "read";
const ACTIVITY: &str = "read the environment";
/// How often the job is given more of the host's files. Each try reaches one more level of includes.
const TRIES: usize = 20;

/// What `environment.py` is to read.
#[derive(Serialize, JsonSchema)]
pub struct Request {
    file: PathBuf,
    is_for_lock: bool,
    /// Those of the user's variables that the files name.
    variables: BTreeMap<String, String>,
    hostname: String,
}

/// What it found.
#[derive(Default, Deserialize, JsonSchema)]
pub struct Report {
    /// The paths that the job lacked.
    absent: Vec<PathBuf>,
    variables: BTreeSet<String>,
    problem: Option<String>,
    /// As they are written, with each condition decided.
    pub(super) specs: Vec<Value>,
    pub(super) definitions: Vec<Value>,
    pub(super) scopes: Vec<Scope>,
    /// From the highest priority to the lowest.
    repositories: Vec<PathBuf>,
    /// The mirrors that are directories.
    mirrors: BTreeSet<PathBuf>,
    pub(super) locks: Vec<PathBuf>,
    /// The settings that are not passed on, such as `config:install_tree`.
    unused: BTreeSet<String>,
}

/// An environment that has been read.
pub struct Environment {
    pub(super) file: PathBuf,
    pub(super) found: Report,
    /// What of it is not honoured. What they quote is Markdown code.
    pub warnings: Vec<String>,
}

impl Environment {
    /// Reads it with any toolchain's builder, and gives `project` its repositories and mirrors.
    pub async fn read(files: &Files, builder: &Builder, project: &mut Project) -> Result<Self> {
        let mut found = Report::default();
        if let Some(manifest) = &files.manifest {
            let activity = builder.progress.start(ACTIVITY);
            let read = ask_spack(manifest, files.lock.is_some(), builder).await;
            activity.finish(read.is_ok(), "");
            found = read?;
        }
        found.locks.extend(files.lock.clone());
        let mut environment = Self {
            file: files.named.clone(),
            found,
            warnings: Vec::new(),
        };
        if files.has_unused_lock() {
            environment.warn("the `spack.lock` beside it is not used; name that file to verify it");
        }
        environment.add_repositories(project)?;
        environment.add_trust(project)?;
        for mirror in environment.found.mirrors.clone() {
            match trees::accept(&mirror) {
                Ok(dir) => project.environment.mirrors.push(dir),
                Err(why) => {
                    let why = code(&shown(&why.to_string()));
                    environment.warn(&format!("a mirror is not used: {why}"));
                }
            }
        }
        let unused: Vec<_> = environment
            .found
            .unused
            .iter()
            .map(|it| code(&shown(it)))
            .collect();
        if !unused.is_empty() {
            environment.warn(&format!(
                "a verification does not use {}",
                unused.join(", ")
            ));
        }
        Ok(environment)
    }

    fn warn(&mut self, warning: &str) {
        let name = Path::new(self.file.file_name().unwrap_or_default());
        self.warnings.push(format!("{}: {warning}", quoted(name)));
    }

    /// Whether it declares an external of a package.
    pub(super) fn declares(&self, package: &str) -> bool {
        let tables = self.found.scopes.iter().filter_map(|it| it.get("packages"));
        let mut own = tables.filter_map(|it| it.get(package).or(it.get(format!("{package}:"))));
        own.any(|it| it.get("externals").or(it.get("externals:")).is_some())
    }

    /// Has the ledger know which binaries its mirrors let in, and objects to unsigned ones.
    fn add_trust(&mut self, project: &mut Project) -> Result<()> {
        let sections = self.found.scopes.iter().flatten();
        let sections = sections.filter(|(key, _)| key.starts_with("mirrors"));
        let mirrors: Vec<_> = sections
            .filter_map(|(_, it)| it.as_object())
            .flatten()
            .collect();
        let digest = Digest::of([json!(mirrors).to_string()]);
        project.environment.mirror_settings = (!mirrors.is_empty()).then_some(digest);
        let unsigned = mirrors
            .iter()
            .filter(|(_, it)| it["signed"] == false && it["binary"] != false);
        let unsigned: Vec<_> = unsigned.map(|(name, _)| code(&shown(name))).collect();
        for name in unsigned {
            let fact = format!("dependencies may come unsigned from the mirror {name}");
            if project.build_cache.is_some() {
                return Err(unusable(
                    &self.file,
                    format!("{fact}, whatever the build cache's key"),
                ));
            }
            self.warn(&fact);
        }
        Ok(())
    }

    fn add_repositories(&mut self, project: &mut Project) -> Result<()> {
        for dir in self.found.repositories.clone() {
            let roots = if dir.join(MANIFEST).exists() {
                vec![dir.clone()]
            } else {
                Repository::find_in(&dir)
            };
            if roots.is_empty() {
                let problem = format!("there is no package repository at {}", dir.display());
                return Err(unusable(&self.file, problem));
            }
            for root in roots {
                let repository = Repository::open(&root);
                let repository =
                    repository.map_err(|it| unusable(&self.file, text::sentence(&it)))?;
                let own = [&project.repository, project.builtin_repository()].into_iter();
                let known: Vec<_> = own.chain(&project.environment.repositories).collect();
                let namesake = known.iter().find(|it| it.namespace == repository.namespace);
                match namesake.map(|it| it.root.clone()) {
                    Some(same) if same == repository.root => {}
                    Some(other) => {
                        let (used, unused) = (quoted(&other), quoted(&repository.root));
                        self.warn(&format!(
                            "the recipes in {used} are used, and not those in {unused}"
                        ));
                    }
                    None => project.environment.repositories.push(repository),
                }
            }
        }
        Ok(())
    }
}

fn quoted(path: &Path) -> String {
    code(&shown(&path.to_string_lossy()))
}

/// Runs the job until it lacks no file and no variable that the host could give it.
async fn ask_spack(file: &Path, is_for_lock: bool, builder: &Builder) -> Result<Report> {
    let hostname = nix::unistd::gethostname().unwrap_or_default();
    let mut request = Request {
        file: file.to_owned(),
        is_for_lock,
        variables: given(["HOME".to_owned()]).collect(),
        hostname: hostname.to_string_lossy().into_owned(),
    };
    let mut paths = BTreeSet::from([file.to_owned()]);
    for _ in 0..TRIES {
        let report = run(&request, &paths, builder).await?;
        let before = (paths.len(), request.variables.len());
        paths.extend(report.absent.iter().filter(|it| it.exists()).cloned());
        request.variables.extend(given(report.variables.clone()));
        if before != (paths.len(), request.variables.len()) {
            tracing::debug!(
                ?paths,
                "reading the environment again, with more of the host"
            );
        } else if let Some(problem) = report.problem {
            return Err(unusable(file, problem));
        } else {
            return Ok(report);
        }
    }
    Err(unusable(file, "its includes are nested too deeply"))
}

/// The values of those variables that are set, and are no secrets.
fn given(names: impl IntoIterator<Item = String>) -> impl Iterator<Item = (String, String)> {
    let names = names.into_iter().filter(|name| !text::names_secret(name));
    names.filter_map(|name| env::var(&name).ok().map(|value| (name, value)))
}

async fn run(request: &Request, paths: &BTreeSet<PathBuf>, builder: &Builder) -> Result<Report> {
    let project = &builder.layout.project;
    let work = WorkDir::new(&project.state_dir, "environment");
    let scripts = scopes::write(&builder.layout, &work, &Tools::default(), &[])?;
    let mut job = builder.job(Role::Concretize, JOB, &work)?;
    work.clear(JOB)?;
    job.activity = ACTIVITY.into();
    if builder.layout.backend.isolates() {
        job.network = Network::None;
        (job.mounts).extend(paths.iter().map(|it| Mount::path(it, it, Access::ReadOnly)));
        // Spack's bytecode is shared with the jobs that run recipes.
        let is_seen = |key: &&PathBuf| paths.iter().any(|it| key.starts_with(it));
        let key = project.signing_key.iter().filter(is_seen);
        (job.mounts)
            .extend(key.map(|it| Mount::new(Source::Hidden(it.clone()), it, Access::ReadOnly)));
    }
    let request = scripts.request("environment.json", request)?;
    job.argv = scripts.spack_python("environment.py", [request]);
    builder.run_once(&job).await?;
    builder.remove_jobs(&work).await?;
    let report = scripts::report(&work.phase(JOB), "environment.json", Phase::Concretize)?;
    report.ok_or_else(|| Error::unusable(&job.log))
}
