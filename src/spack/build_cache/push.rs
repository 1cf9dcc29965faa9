//! Moves what the verifications have packed into a build cache, and makes its index.
//!
//! Each file appears in one step: blobs before their manifest, dependencies before their dependents,
//! and the index last. So a push that is killed leaves a sound cache, which the next one completes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::directory::{Directory, INDEX, KEY_INDEX};
use super::pack::{Entry, Package, Packed, outbox};
use super::sign::sign;
use crate::files::{self, LockMode};
use crate::runner::{Access, End, Mount, Network};
use crate::spack::phase::last_line;
use crate::spack::toolchain::externals::Tools;
use crate::spack::toolchain::scopes;
use crate::spack::{
    Builder, DagHash, Error, Outcome, Result, Role, Verification, WorkDir, background,
};
use crate::text::{self, markdown::code};

const LOCK: &str = ".spack-agent.lock";
const INDEXING: &str = "index";

/// A build cache that is ready to be pushed to.
pub struct Push {
    cache: Directory,
    /// Any toolchain's. Its image signs, and makes the index.
    builder: Builder,
    work: WorkDir,
}

/// One of the command's verifications.
pub struct Ended<'a> {
    pub name: String,
    /// Its root.
    pub package: &'a str,
    pub work: Option<&'a Path>,
    pub result: &'a Verification,
}

impl Ended<'_> {
    /// Its root's version, if it was concretized.
    fn version(&self) -> Option<String> {
        let text = fs::read(WorkDir::new(self.work?, "").spec_file()).ok()?;
        let file: Value = serde_json::from_slice(&text).ok()?;
        Some(file["spec"]["nodes"][0]["version"].as_str()?.to_owned())
    }

    fn has_not_passed(&self) -> bool {
        matches!(self.result.outcome(), Outcome::Failed | Outcome::Error)
    }
}

/// What a push did.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Pushed {
    pub mirror: PathBuf,
    /// The fingerprint of the key that signed. `None` if the packages are unsigned.
    pub key: Option<String>,
    pub packages: Vec<PushedPackage>,
    /// Why something that passed is not in the cache.
    pub errors: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PushedPackage {
    name: String,
    version: String,
    hash: DagHash,
    state: State,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum State {
    Added,
    /// The cache had another binary under its hash.
    Replaced,
    Unchanged,
}

/// A package that is to be in the cache, and where its blobs are.
struct Chosen {
    package: Package,
    entry: Entry,
    from: Directory,
}

impl Pushed {
    /// Such as `pushed to /srv/cache, signed by 0A1B…: 3 added, 2 unchanged`.
    pub fn line(&self) -> String {
        let mirror = text::plain(&self.mirror.to_string_lossy());
        if self.packages.is_empty() {
            return format!("nothing was pushed to {mirror}");
        }
        let mut counts = BTreeMap::<_, usize>::new();
        for package in &self.packages {
            *counts.entry(package.state).or_default() += 1;
        }
        let counts: Vec<_> = counts
            .iter()
            .map(|(state, count)| format!("{count} {state}"))
            .collect();
        let signed = self
            .key
            .as_ref()
            .map_or("unsigned".into(), |it| format!("signed by {it}"));
        format!("pushed to {mirror}, {signed}: {}", counts.join(", "))
    }
}

impl Push {
    /// Makes sure that the cache can be written and that the key signs, before hours of building.
    pub async fn prepare(dir: &Path, builder: Builder) -> Result<Self> {
        let project = &builder.layout.project;
        let (cache, work) = (
            Directory(dir.to_owned()),
            WorkDir::new(&project.state_dir, "push"),
        );
        if let Some(key) = &project.signing_key {
            sign(&builder, &work, key, &["trial".into()]).await?;
        } else if cache.has_keys() {
            return Err(Error::SignedCache(dir.to_owned()));
        }
        files::Lock::try_take(&dir.join(LOCK), LockMode::Shared)?;
        Ok(Self {
            cache,
            builder,
            work,
        })
    }

    /// Pushes what those verifications that passed have packed, unless it rests on a root that did
    /// not pass.
    pub async fn run(&self, ended: &[Ended<'_>], warnings: &mut Vec<String>) -> Pushed {
        let mut pushed = Pushed {
            mirror: self.cache.0.clone(),
            ..Pushed::default()
        };
        if self.builder.cancel.is_cancelled() {
            return pushed;
        }
        let chosen = choose(ended, warnings, &mut pushed.errors);
        if !chosen.is_empty() {
            let activity = self.builder.progress.start("push");
            let written = self.write(&chosen, &mut pushed).await;
            activity.finish(
                written.is_ok(),
                text::count(pushed.packages.len(), "package"),
            );
            if let Err(error) = written {
                pushed
                    .errors
                    .push(text::redact(&text::plain(&text::sentence(&error))));
                return pushed;
            }
            if pushed.key.is_none() {
                warnings
                    .push("the packages were pushed unsigned; `--signing-key` signs them".into());
            }
        }
        // The blobs are large, but a resume needs those that were held back.
        let is_whole = pushed.errors.is_empty() && !ended.iter().any(Ended::has_not_passed);
        for work in ended.iter().filter_map(|it| it.work).filter(|_| is_whole) {
            let _ = files::remove(&outbox(work).0.join("blobs"));
        }
        pushed
    }

    async fn write(&self, chosen: &[Chosen], pushed: &mut Pushed) -> Result<()> {
        let (builder, cache) = (&self.builder, &self.cache);
        let texts: Vec<_> = chosen.iter().map(|it| it.entry.manifest.text()).collect();
        let signed = match &builder.layout.project.signing_key {
            Some(key) => Some(sign(builder, &self.work, key, &texts).await?),
            None => None,
        };
        let on_wait = || {
            builder
                .progress
                .note("waiting for another push to the same cache");
        };
        let _lock = builder
            .lock(&cache.0.join(LOCK), LockMode::Exclusive, on_wait)
            .await?;
        let texts = match signed {
            Some(signed) => {
                cache.add_key(&signed.fingerprint, &signed.public_key)?;
                pushed.key = Some(signed.fingerprint);
                signed.texts
            }
            None if cache.has_keys() => return Err(Error::SignedCache(cache.0.clone())),
            None => texts.into_iter().map(String::into_bytes).collect(),
        };
        cache.declare()?;
        for (it, text) in chosen.iter().zip(texts) {
            let state = self.place(it, &text).await?;
            let Package {
                name,
                version,
                hash,
                ..
            } = it.package.clone();
            tracing::debug!(name, %hash, %state, "pushed");
            pushed.packages.push(PushedPackage {
                name,
                version,
                hash,
                state,
            });
        }
        self.index().await
    }

    /// Puts one package into the cache, with `text` as its manifest.
    async fn place(&self, chosen: &Chosen, text: &[u8]) -> Result<State> {
        let (cache, Entry { path, manifest }) = (self.cache.clone(), chosen.entry.clone());
        let state = match cache.manifest(&path) {
            Some(old) if old == manifest => State::Unchanged,
            Some(_) => State::Replaced,
            None => State::Added,
        };
        let from = chosen.from.clone();
        background(&self.builder.cancel, move || {
            cache.take_blobs(&manifest, &from)
        })
        .await?;
        self.cache.put(path, text)?;
        Ok(state)
    }

    async fn index(&self) -> Result<()> {
        let (builder, work) = (&self.builder, &self.work);
        let scripts = scopes::write(&builder.layout, work, &Tools::default(), &[])?;
        let mut job = builder.job(Role::Concretize, INDEXING, work)?;
        work.clear(INDEXING)?;
        let mount = Mount::path(&self.cache.0, "/opt/build-cache", Access::ReadOnly);
        job.argv = scripts.spack_python("index_cache.py", [mount.target.display().to_string()]);
        job.mounts.push(mount);
        job.network = Network::None;
        let outcome = builder.run_once(&job).await;
        builder.remove_jobs(work).await?;

        let left = Directory(work.phase(INDEXING).join("cache"));
        if outcome?.end != End::Exited(0) || left.manifest(INDEX).is_none() {
            return Err(Error::Unindexed(last_line(&job)?));
        }
        for path in [KEY_INDEX, INDEX] {
            if let Some(manifest) = left.manifest(path) {
                self.cache.take_blobs(&manifest, &left)?;
                self.cache.put(path, manifest.text().as_bytes())?;
            }
        }
        Ok(())
    }
}

/// Whether a package of `own`'s graph is a root that did not pass.
fn has_failed(package: &Package, own: &Ended<'_>, ended: &[Ended<'_>]) -> bool {
    let is_it = |it: &Ended<'_>| it.result.dag_hash.as_ref() == Some(&package.hash);
    let has_passed = ended.iter().any(|it| it.result.passed() && is_it(it));
    // A root's hash covers its tests' dependencies, and one that was not concretized has none.
    let may_be_it = |it: &Ended<'_>| {
        let is_alike = it.package == package.name && it.result.toolchain == own.result.toolchain;
        is_alike && !has_passed && it.version().is_none_or(|it| it == package.version)
    };
    ended
        .iter()
        .filter(|it| it.has_not_passed())
        .any(|it| is_it(it) || may_be_it(it))
}

/// The packages to push, dependencies first, and none twice.
fn choose(
    ended: &[Ended<'_>],
    warnings: &mut Vec<String>,
    errors: &mut Vec<String>,
) -> Vec<Chosen> {
    let (mut chosen, mut said) = (Vec::<Chosen>::new(), BTreeSet::new());
    let (mut externals, mut cached) = (BTreeSet::new(), BTreeSet::new());
    let quoted = |text: &str| code(&text::redact(&text::plain(text)));
    for own in ended.iter().filter(|it| it.result.passed()) {
        let (name, work) = (&own.name, own.work.unwrap_or(Path::new("")));
        let packed = match Packed::load(work) {
            Ok(Some(Packed {
                problem: Some(problem),
                ..
            })) => Err(problem),
            Ok(packed) => packed.ok_or("nothing of it was packed".to_owned()),
            Err(error) => Err(text::sentence(&error)),
        };
        let Ok(packed) = packed.map_err(|why| errors.push(format!("{name}: {why}"))) else {
            continue;
        };
        if let Some(bad) = packed.packages.iter().find(|it| has_failed(it, own, ended)) {
            let (name, bad) = (quoted(name), quoted(&bad.name));
            said.insert(format!(
                "{name} is not pushed, since it rests on {bad}, which did not pass"
            ));
            continue;
        }
        externals.extend(packed.externals.iter().map(|it| quoted(it)));
        let root = packed.packages.last().map(|it| it.hash.clone());
        for package in packed.packages {
            let name = quoted(&format!("{}@{}", package.name, package.version));
            let Some(entry) = package.entry.clone() else {
                said.insert(format!(
                    "{name} is not pushed, since its recipe forbids redistribution"
                ));
                continue;
            };
            if let Some(dir) = &package.local_source {
                let dir = quoted(&dir.to_string_lossy());
                said.insert(format!(
                    "{name} is pushed as it was built from the directory {dir}"
                ));
            }
            cached.extend(package.is_from_cache.then_some(name));
            let is_root = root.as_ref() == Some(&package.hash);
            let earlier = chosen.iter().position(|it| it.package.hash == package.hash);
            let new = Chosen {
                package,
                entry,
                from: outbox(work),
            };
            match earlier {
                // Its own verification has inspected this very install.
                Some(position) if is_root => chosen[position] = new,
                Some(_) => {}
                None => chosen.push(new),
            }
        }
    }
    warnings.extend(said);
    for (names, what) in [
        (cached, "the push includes what came from a binary cache"),
        (
            externals,
            "whoever installs from the cache needs the same externals",
        ),
    ] {
        warnings.extend(
            (!names.is_empty()).then(|| format!("{what}: {}", Vec::from_iter(names).join(", "))),
        );
    }
    chosen
}
