//! Finding and cloning checkouts, against a bare repository on disk.

use std::sync::{Arc, Mutex};

use tempfile::TempDir;

use super::*;

/// A project with the commits `first` (tag `v1`), `pinned` and `latest` (branch `next/develop`).
struct Site {
    dir: TempDir,
    origin: Origin,
    events: Arc<Mutex<Vec<Event>>>,
    cancel: CancellationToken,
}

fn version(checkout: &Checkout) -> String {
    fs::read_to_string(checkout.path.join("version")).unwrap()
}

impl Site {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let work = dir.path().join("work");
        Git::setup(dir.path(), "init --initial-branch=next/develop work");
        for version in ["first", "pinned", "latest"] {
            fs::write(work.join("version"), version).unwrap();
            Git::setup(&work, "add version");
            Git::setup(&work, &format!("commit --message={version}"));
        }
        Git::setup(&work, "tag --annotate --message=v1 v1 HEAD~2");
        Git::setup(dir.path(), "clone --bare work remote.git");
        let origin = Origin {
            name: "spack".into(),
            url: format!("file://{}/remote.git", dir.path().display()),
            pin: Git::setup(&work, "rev-parse HEAD~1"),
            dir: dir.path().join("a cache/spack"),
            forbidden: None,
        };
        Self {
            dir,
            origin,
            events: Arc::default(),
            cancel: CancellationToken::new(),
        }
    }

    async fn obtain(&self, own: Option<&Path>, reference: Option<&str>) -> Result<Checkout, Error> {
        let events = Arc::clone(&self.events);
        let progress = Progress::new(move |event| events.lock().unwrap().push(event));
        self.origin
            .obtain(own, reference, &progress, &self.cancel)
            .await
    }

    fn count(&self, wanted: impl Fn(&Event) -> bool) -> usize {
        self.events
            .lock()
            .unwrap()
            .iter()
            .filter(|event| wanted(event))
            .count()
    }

    fn cache_entries(&self) -> Vec<String> {
        let entries = fs::read_dir(self.origin.dir.parent().unwrap()).unwrap();
        entries
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect()
    }
}

#[tokio::test]
async fn the_pin_is_cloned_once_and_without_history() {
    let site = Site::new();
    files::write(&site.origin.dir.with_file_name(".spack.partial/stale"), "").unwrap();
    files::create_dir(&site.origin.dir).unwrap();
    let (one, other) = tokio::join!(site.obtain(None, None), site.obtain(None, None));
    let checkout = one.unwrap();
    assert_eq!(checkout, other.unwrap());
    assert_eq!(checkout.commit.as_ref(), Some(&site.origin.pin));
    assert_eq!(version(&checkout), "pinned");
    assert_eq!(Git::setup(&checkout.path, "rev-list --count HEAD"), "1");
    assert_eq!(Git::setup(&checkout.path, "status --porcelain"), "");
    assert_eq!(
        site.count(|event| matches!(event, Event::Started { .. })),
        1
    );
    let pin = Some(site.origin.pin.as_str());
    assert_eq!(site.obtain(None, pin).await.unwrap(), checkout);
}

#[tokio::test]
async fn another_version_never_moves_the_cached_checkout() {
    let mut site = Site::new();
    let cached = site.obtain(None, None).await.unwrap();
    for forbidden in [None, Some("offline")] {
        site.origin.forbidden = forbidden;
        for (reference, expected) in [("v1", "first"), ("next/develop", "latest")] {
            let checkout = site.obtain(None, Some(reference)).await.unwrap();
            assert_eq!(version(&checkout), expected);
        }
    }
    assert_eq!(version(&cached), "pinned");
    assert_eq!(Checkout::open(&cached.path).unwrap(), cached);
}

#[tokio::test]
async fn a_full_clone_in_the_cache_supplies_other_versions_offline() {
    let mut site = Site::new();
    site.origin.forbidden = Some("offline");
    fs::create_dir(site.origin.dir.parent().unwrap()).unwrap();
    fs::rename(site.dir.path().join("work"), &site.origin.dir).unwrap();
    assert_eq!(
        version(&site.obtain(None, Some("v1")).await.unwrap()),
        "first"
    );
    assert_eq!(version(&site.obtain(None, None).await.unwrap()), "latest");
    assert_eq!(site.count(|event| matches!(event, Event::Warning(_))), 1);
    let missing = site.obtain(None, Some("v2")).await.unwrap_err();
    assert!(matches!(missing, Error::Missing { path, .. } if path.ends_with("spack@v2")));
}

#[tokio::test]
async fn a_failed_or_cancelled_clone_leaves_no_checkout() {
    let site = Site::new();
    let error = site.obtain(None, Some("v2")).await.unwrap_err();
    assert!(
        error.to_string().ends_with("couldn't find remote ref v2"),
        "{error}"
    );
    assert_eq!(site.cache_entries(), [".spack.lock"]);
    site.cancel.cancel();
    assert!(matches!(
        site.obtain(None, None).await,
        Err(Error::Cancelled)
    ));
    assert_eq!(site.cache_entries(), [".spack.lock"]);
}

#[tokio::test]
async fn a_clone_that_hangs_can_be_cancelled() {
    let site = Site::new();
    // The sending side blocks on reading this, for as long as it is held open.
    let pipe = site.dir.path().join("remote.git/config");
    fs::remove_file(&pipe).unwrap();
    nix::unistd::mkfifo(&pipe, nix::sys::stat::Mode::S_IRWXU).unwrap();
    let cancel = site.cancel.clone();
    let holder = std::thread::spawn(move || {
        let held = fs::File::options().write(true).open(pipe);
        cancel.cancel();
        held
    });
    assert!(matches!(
        site.obtain(None, None).await,
        Err(Error::Cancelled)
    ));
    holder.join().unwrap().unwrap();
    assert_eq!(site.cache_entries(), [".spack.lock"]);
}

#[tokio::test]
async fn an_own_checkout_must_be_at_the_version_asked_for() {
    let site = Site::new();
    let own = site.dir.path().join("work");
    let checkout = site.obtain(Some(&own), Some("next/develop")).await.unwrap();
    assert_eq!(version(&checkout), "latest");
    let other = site.obtain(Some(&own), Some("v1")).await;
    assert!(matches!(other, Err(Error::OtherVersion { .. })));
    for bad in ["--all", "v1..v2", "../x", "a:b", ""] {
        let result = site.obtain(None, Some(bad)).await;
        assert!(matches!(result, Err(Error::BadReference(_))), "{bad}");
    }
}

#[test]
fn a_plain_directory_does_not_borrow_the_commit_of_one_around_it() {
    let site = Site::new();
    let plain = site.dir.path().join("work/plain");
    fs::create_dir(&plain).unwrap();
    assert_eq!(Checkout::open(&plain).unwrap().commit, None);
    assert!(Checkout::open(&plain.join("missing")).is_err());
}

#[test]
fn a_linked_work_tree_has_its_own_commit() {
    let site = Site::new();
    Git::setup(
        &site.dir.path().join("work"),
        "worktree add --detach ../linked HEAD~1",
    );
    let checkout = Checkout::open(&site.dir.path().join("linked")).unwrap();
    assert_eq!(checkout.commit, Some(site.origin.pin));
}

#[test]
fn the_compiler_wrapper_is_never_cloned() {
    let dir = tempfile::tempdir().unwrap();
    let cache = Cache::at(dir.path().to_owned());
    assert_eq!(Upstream::CompilerWrapper.cached(&cache), None);
    let origin = Upstream::CompilerWrapper.origin(&cache);
    assert_eq!(origin.forbidden, Some("it is never cloned"));
}
