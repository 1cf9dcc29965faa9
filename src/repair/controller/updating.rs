//! The first plan of a goal whose version the recipe lacks: get the release, and add it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use miette::Diagnostic;
use url::Url;

use super::drafting::FirstPlan;
use super::judging::BASELINE;
use super::{Controller, Options};
use crate::config::{AgentKind, Config};
use crate::files::{self, At};
use crate::repair::release::{self, choose_version};
use crate::repair::session::{Outcome, Plan, Update};
use crate::repair::{Error, Result};
use crate::spack::newer::{self, Obtained, Origin, Wanted};
use crate::spack::recipe::catalog::Catalog;
use crate::spack::recipe::request;
use crate::spack::recipe::survey::Tree;
use crate::spack::recipe::update::{self, Archive, Pin, Refusal, Revision, Subject};
use crate::spack::recipe::{self, Recipe};
use crate::spack::spec::is_in;
use crate::spack::{self, WorkDir};

/// The goal's versions, if its recipe has none of them. A local source needs none.
pub(super) fn lacking<'a>(config: &'a Config, options: &Options) -> Option<&'a str> {
    let spec = Some(&config.goal.spec).filter(|_| !config.goal.build_local_source)?;
    let recipe = Recipe::parse(&recipe::text_of(&config.workspace.recipe)?);
    if options.is_carried {
        release::unwritten(spec, &recipe)
    } else {
        release::lacking(spec, &recipe)
    }
}

impl Controller<'_> {
    /// Adds the release that `versions` stand for, unless something has to happen first.
    pub(super) async fn update(&mut self, versions: &str) -> Result<FirstPlan> {
        let this_time = self.session.attempts.iter();
        let mut this_time = this_time.skip(self.invocation.earlier_attempts);
        if let Some(undone) = this_time.find(|it| it.is_update() && !it.stands()) {
            return Ok(FirstPlan::Beyond(undone.undone_because().join(" ")));
        }
        self.announce(self.session.next_step(), "add the version, with no model");
        let obtained = self.obtain(versions).await;
        self.runner.remove_own().await?;
        let obtained = match obtained {
            Ok(obtained) => obtained,
            // The user may have told the agent where the release is.
            Err(error) if is_not_to_be_had(&error) && self.has_a_briefed_agent() => {
                self.context.progress.warn(error.to_string());
                return Ok(FirstPlan::Beyond(error.to_string()));
            }
            Err(
                error
                @ (Error::NoVersion { .. } | Error::Spack(spack::Error::NoSuchRelease { .. })),
            ) => {
                let hint = error.help().map(|hint| format!("; {hint}"));
                return Ok(FirstPlan::Blocked(format!(
                    "{error}{}",
                    hint.unwrap_or_default()
                )));
            }
            Err(error) => return Err(error),
        };
        if !is_in(&obtained.version, versions) {
            let found = &obtained.version;
            return Ok(FirstPlan::Blocked(format!("the release is called {found}")));
        }

        let file = &self.config.workspace.recipe;
        let text = fs::read_to_string(file).at("read", file)?;
        let (revised, revision) = match self.revise(&text, &obtained)? {
            Ok((revised, revision)) => (Ok(revised), revision),
            Err(Refusal::Beyond(reason)) => {
                let revision = self.left_to_an_agent(&text, &obtained, &reason);
                (Err(reason), revision)
            }
            Err(refusal) => return Ok(FirstPlan::Blocked(refusal.to_string())),
        };
        let mut update = Update {
            revision,
            pin: match &obtained.origin {
                Origin::Archive { sha256, .. } => sha256.to_string(),
                Origin::Tag { commit, .. } => commit.clone(),
            },
            previous: Vec::new(),
        };
        if let (Ok(revised), Some(reason)) = (&revised, waits_for(&update.revision)) {
            files::write(&self.dir.proposal(), revised)?;
            self.session.update = Some(update);
            return Ok(FirstPlan::Blocked(reason));
        }
        // An agent may have edited the recipe since an earlier try, and not have added the version.
        let is_planned =
            (self.session.current_attempts()).any(|it| it.stands() && it.plan.is_some());
        update.previous = match self.session.update().filter(|_| is_planned) {
            Some(earlier) if !earlier.previous.is_empty() => earlier.previous.clone(),
            _ => self.concretize_the_previous(&update.revision).await?,
        };
        if recipe::text_of(file).as_ref() != Some(&text) {
            let note = "the recipe was edited meanwhile; adding the version to it as it is now";
            self.context.progress.note(note);
            return Box::pin(self.update(versions)).await;
        }
        let summary = update.revision.summary();
        self.session.update = Some(update);
        let revised = match revised {
            Ok(revised) => revised,
            Err(reason) => return Ok(FirstPlan::Beyond(reason)),
        };
        let plan = Plan {
            summary,
            is_update: true,
            ..Plan::by(AgentKind::Rules)
        };
        self.apply(file, &revised, plan)?;
        if self.session.is_at(Outcome::Undone) {
            files::remove(&self.dir.guard("updated"))?;
            files::remove(&self.dir.guard(BASELINE))?;
        }
        Ok(FirstPlan::Begun)
    }

    fn has_a_briefed_agent(&self) -> bool {
        self.agent.is_some() && self.config.goal.has_request()
    }

    /// The release that `1.2` names, or else the newest one that it or a range stands for.
    async fn obtain(&self, versions: &str) -> Result<Obtained> {
        let (builder, work, spec) = (&self.builders[0], self.update_dir(), &self.config.goal.spec);
        let (archive, url) = self.given_source(versions);
        let archive = archive.as_deref();
        let text = recipe::text_of(&self.config.workspace.recipe).unwrap_or_default();
        let obtain = async |version: &str| {
            let wanted = Wanted {
                package: spec.name(),
                version,
                archive,
                url,
                patches: &update::url_patches(&Recipe::parse(&text), version),
            };
            Box::pin(newer::obtain(builder, &work, &wanted)).await
        };
        let search = WorkDir::new(&self.dir.path().join("work"), "releases");
        let newest =
            async || Box::pin(choose_version(builder, &search, spec, versions, archive)).await;
        let Some(version) = release::single(versions) else {
            return Ok(obtain(&newest().await?).await?);
        };
        // Beside `--archive`, a version is a claim about the file, which may be the wrong one.
        let named = archive.filter(|_| self.options.archive.is_none());
        let named = named.and_then(newer::version_in_name);
        let named = named.filter(|it| is_in(it, versions));
        match obtain(named.as_deref().unwrap_or(version)).await {
            Err(error @ spack::Error::NoSuchRelease { .. }) if version == versions => {
                let longer = newest().await.map_err(|_| error)?;
                Ok(obtain(&longer).await?)
            }
            obtained => Ok(obtained?),
        }
    }

    /// The file or the URL that the user gave. `goal.url` may be left over from a draft of another
    /// version.
    fn given_source(&self, versions: &str) -> (Option<PathBuf>, Option<&str>) {
        let is_wanted = |url: &&str| request::version_in(url).is_none_or(|it| is_in(it, versions));
        let url = self.config.goal.url.as_deref().filter(is_wanted);
        let file = url.and_then(|it| Url::parse(it).ok()?.to_file_path().ok());
        (self.options.archive.clone().or(file), url)
    }

    fn revise(
        &self,
        text: &str,
        obtained: &Obtained,
    ) -> Result<std::result::Result<(String, Revision), Refusal>> {
        let pin = match &obtained.origin {
            Origin::Tag { tag, commit, .. } => Pin::Commit {
                tag: Some(tag),
                commit,
            },
            Origin::Archive {
                url,
                expected_url,
                sha256,
                is_local,
                file_name,
                top_directory,
            } => Pin::Archive(Archive {
                checksum: *sha256,
                derived_url: expected_url.as_deref(),
                url: (!is_local).then_some(url),
                file_name,
                top_directory: top_directory.as_deref(),
            }),
        };
        let mut patches = BTreeMap::new();
        for (checksum, file) in &obtained.patches {
            patches.insert(checksum.clone(), fs::read(file).at("read", file)?);
        }
        let recipe = &self.config.workspace.recipe;
        Ok(update::revise(&Subject {
            package: self.config.goal.spec.name(),
            recipe: text,
            dir: recipe.parent().unwrap_or(Path::new("")),
            release: update::Release {
                version: &obtained.version,
                pin,
                tree: &Tree::open(&obtained.dir),
            },
            previous_tree: obtained.previous_dir.as_deref().map(Tree::open).as_ref(),
            fetched_patches: &patches,
            catalog: &Catalog(&self.repositories()),
        }))
    }

    /// A revision with no change, which says why the rules made none.
    fn left_to_an_agent(&self, text: &str, obtained: &Obtained, reason: &str) -> Revision {
        Revision {
            package: self.config.goal.spec.name().to_owned(),
            version: obtained.version.clone(),
            previous: update::previous(&Recipe::parse(text), &obtained.version),
            changes: Vec::new(),
            patches: Vec::new(),
            open_points: vec![format!("the rules could not add the version: {reason}")],
            prerequisites: Vec::new(),
        }
    }

    fn update_dir(&self) -> WorkDir {
        WorkDir::new(&self.dir.path().join("work"), "update")
    }

    /// The release that this session has added, as it was obtained.
    pub(super) fn obtained(&self) -> Option<Obtained> {
        let version = &self.session.revision()?.version;
        Obtained::kept(&self.update_dir()).filter(|it| it.version == *version)
    }
}

fn is_not_to_be_had(error: &Error) -> bool {
    use spack::Error::{NoSuchRelease, Unobtainable};
    matches!(
        error,
        Error::NoVersion { .. } | Error::Spack(NoSuchRelease { .. } | Unobtainable { .. })
    )
}

/// Which dependencies have to come first, and why, if any has to.
fn waits_for(revision: &Revision) -> Option<String> {
    let each = revision.prerequisites.iter().map(|it| {
        let (package, versions, why) = (&it.package, &it.versions, &it.why);
        if it.has_recipe {
            format!("{package} must be updated to @{versions} first, since {why}")
        } else {
            format!("{package} needs a recipe first, since {why}")
        }
    });
    Some(each.collect::<Vec<_>>().join("; ")).filter(|it| !it.is_empty())
}
