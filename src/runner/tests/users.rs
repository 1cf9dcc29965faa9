//! Apptainer's image for the tests, and the same tests once more as an ordinary user.

use std::env;
use std::os::unix::fs::symlink;

use nix::unistd::{User, geteuid};
use tokio::process::Command;
use tokio::sync::OnceCell;

use super::*;
use crate::files::{self, Digest};

/// The archive of the image, for a test that cannot ask Podman.
const ARCHIVE: &str = "SPACK_AGENT_TEST_IMAGE";

/// What a user may have set, and must not reach a container.
const SETTINGS: [(&str, &str); 7] = [
    ("APPTAINER_BIND", "/var:/mnt"),
    ("SINGULARITY_BINDPATH", "/var:/media"),
    ("APPTAINERENV_LEAK", "1"),
    ("SINGULARITYENV_PREPEND_PATH", "/leak"),
    ("APPTAINER_NO_PID", "1"),
    ("APPTAINER_WRITABLE", "1"),
    ("https_proxy", "http://proxy.invalid"),
];

/// Gives a runner Debian's base image, which each user unpacks once for all tests.
pub(super) async fn small_image(runner: &Runner) -> ImageId {
    static ID: OnceCell<ImageId> = OnceCell::const_new();
    let shared = env::temp_dir().join(format!("spack-agent-test-images-{}", geteuid()));
    files::create_dir(&shared).unwrap();
    symlink(shared, store(runner).dir).unwrap();
    let obtain = async || {
        if let Some(archive) = env::var_os(ARCHIVE).map(PathBuf::from) {
            let id = archive.parent().unwrap().file_name().unwrap();
            let id = Digest::try_from(id.display().to_string()).unwrap();
            return runner.load_image(id, &archive).await.unwrap();
        }
        let podman = Podman::connect(&runner.shared.settings, runner.cancellation());
        let base = podman.await.unwrap().base(None, runner).await.unwrap();
        runner
            .find_image(base.digest().unwrap())
            .await
            .unwrap()
            .unwrap()
    };
    ID.get_or_init(obtain).await.clone()
}

fn store(runner: &Runner) -> crate::runner::apptainer::Store {
    crate::runner::apptainer::Store::of(&runner.shared.settings.cache)
}

/// Runs the Apptainer test beside `module` in another process, with [`SETTINGS`]. Root gives way to
/// `nobody`, who has no subuid range and no home.
pub(super) async fn again_as_an_ordinary_user(module: &str, test: &str) {
    let bench = Bench::new(Backend::Apptainer).await;
    let archive = store(&bench.runner).archive(bench.image.digest().unwrap());
    let program = which::which("apptainer").unwrap();
    let (_, module) = module.split_once("::").unwrap();
    // By a descriptor it can be run from a directory that is closed to others. No job may get that.
    let mut command = Command::new("bash");
    command
        .args(["-c", r#"exec /dev/fd/77 "$@" 77<&0 </dev/null"#, "test"])
        .stdin(fs::File::open("/proc/self/exe").unwrap())
        .args([
            "--exact",
            &format!(
                "{}::{test}",
                module.replace("::ordinary_user", "::apptainer")
            ),
        ])
        .current_dir("/")
        .env_clear()
        .envs(SETTINGS)
        .env(
            "PATH",
            format!("/usr/bin:/bin:{}", program.parent().unwrap().display()),
        )
        .env(ARCHIVE, archive.canonicalize().unwrap());
    if geteuid().is_root() {
        let nobody = User::from_name("nobody").unwrap().unwrap();
        command.uid(nobody.uid.as_raw()).gid(nobody.gid.as_raw());
    }
    let output = command.output().await.unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(said.contains("test result: ok. 1 passed"), "{said}");
}
