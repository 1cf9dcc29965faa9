//! All that a `create` wrote and found.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::commands::update::Updated;
use crate::commands::{Exit, Report};
use crate::git::Git;
use crate::repair::session::{Dir, Status};
use crate::repair::update;
use crate::runner::ReadyMade;
use crate::spack::Repository;
use crate::text;

pub struct Created {
    /// The verdict, the cells and the diff. `had_version` says that the draft was there already.
    pub sessions: Updated,
    /// One for each dependency, in their order, and then the named package's.
    pub drafts: Vec<Drafted>,
    /// The ready-made externals that it was verified with.
    pub externals: Vec<ReadyMade>,
    /// The root of the repository, if this command has made it.
    pub new_repository: Option<PathBuf>,
    /// Whether git knows the repository, as it must for a pull request.
    pub is_in_a_clone: bool,
}

/// What there is to say of a draft, beyond its session's report.
#[derive(Serialize)]
pub struct Drafted {
    /// `None` if none was written, or it was taken back.
    pub recipe: Option<PathBuf>,
    pub open_points: Vec<String>,
    /// The packages that it needs and does not depend on, since they have no recipe.
    pub lacking: Vec<String>,
}

/// What the sessions' own reports do not hold.
pub(super) struct Findings {
    repository: Repository,
    pub externals: Vec<ReadyMade>,
    /// By the packages' names.
    gaps: BTreeMap<String, Gaps>,
}

/// What one draft leaves out.
#[derive(Clone, Default)]
pub(super) struct Gaps {
    pub lacking: Vec<String>,
    /// The circle of which it is the last link.
    pub circle: Option<String>,
    /// The session with its open points. `None` if the user may have settled them since.
    pub session: Option<PathBuf>,
}

impl Findings {
    pub fn new(repository: Repository) -> Self {
        Self {
            repository,
            externals: Vec::new(),
            gaps: BTreeMap::new(),
        }
    }

    pub fn add(&mut self, package: &str, gaps: Gaps) {
        self.gaps.insert(package.to_owned(), gaps);
    }

    pub fn report(self, sessions: Updated) -> Created {
        let drafted = |report: &update::Report| {
            let name = report.spec.name();
            let Gaps {
                lacking,
                circle,
                session,
            } = self.gaps.get(name).cloned().unwrap_or_default();
            let status = session.and_then(|it| Status::read(&Dir::new(&it)).ok());
            let attempts = status.into_iter().flat_map(|it| it.attempts);
            let circle =
                circle.map(|it| format!("Spack cannot have {it}, so the last link is left out"));
            Drafted {
                recipe: Some(self.repository.recipe(name)).filter(|it| it.exists()),
                open_points: attempts
                    .flat_map(|it| it.open_points)
                    .chain(circle)
                    .collect(),
                lacking,
            }
        };
        let all = sessions.dependencies.iter().chain([&sessions.update]);
        Created {
            drafts: all.map(drafted).collect(),
            externals: self.externals,
            new_repository: None,
            is_in_a_clone: Git::at(&self.repository.root).top().is_ok(),
            sessions,
        }
    }
}

/// The keys of `update`'s report, and those of a draft.
impl Serialize for Created {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut document = json!(self.sessions);
        let add = |report: &mut Value, drafted: &Drafted| {
            if let (Some(report), Value::Object(more)) = (report.as_object_mut(), json!(drafted)) {
                report.extend(more);
            }
        };
        if let Some((own, dependencies)) = self.drafts.split_last() {
            add(&mut document, own);
            for (at, drafted) in dependencies.iter().enumerate() {
                add(&mut document["dependencies"][at], drafted);
            }
        }
        document["externals"] = json!(self.externals);
        document["new_repository"] = json!(self.new_repository);
        text::redact_json(&mut document);
        document.serialize(to)
    }
}

impl Report for Created {
    fn exit(&self) -> Exit {
        self.sessions.exit()
    }
}
