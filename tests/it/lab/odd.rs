//! A lab whose every path would need quoting, or whose user has no privileges.

use std::fs;
use std::process::Command;

use nix::unistd::{Uid, User, getuid};

use super::{Lab, SCRATCH, copy, stdout_of};

const NAME: &str = r#"a b,c:d 'e' "f" %j é"#;

impl Lab {
    /// Renames the lab's directory, and puts TMPDIR in it.
    pub fn take_odd_name(&mut self) {
        let odd = tempfile::Builder::new().prefix(NAME).tempdir_in(SCRATCH);
        let odd = odd.unwrap();
        fs::rename(self.root(), odd.path()).unwrap();
        self.dir = odd;
        self.point("TMPDIR", "tmp");
    }

    /// Has `pkg-assistant` run as an ordinary user from now on, and says as whom.
    pub fn hand_to_an_ordinary_user(&mut self) -> Uid {
        if !getuid().is_root() {
            return getuid();
        }
        // The checkout may be in a home directory that is closed to others.
        let open = tempfile::tempdir_in("/tmp").unwrap();
        copy(&self.path("."), open.path());
        self.dir = open;
        self.point("XDG_CACHE_HOME", "cache");
        self.point("HOME", "home");
        copy(env!("CARGO_BIN_EXE_pkg-assistant").as_ref(), self.root());
        let User { uid, gid, .. } = User::from_name("nobody").unwrap().unwrap();
        let mut chown = Command::new("chown");
        stdout_of(chown.args(["-R", &format!("{uid}:{gid}")]).arg(self.root()));
        let become_it = format!("setpriv --reuid={uid} --regid={gid} --clear-groups");
        let script = format!(r#"exec {become_it} ./pkg-assistant "$@""#);
        self.launcher = vec!["sh".into(), "-c".into(), script];
        uid
    }

    /// Sets a variable to a new directory in the lab.
    pub fn point(&mut self, variable: &str, dir: &str) {
        fs::create_dir_all(self.path(dir)).unwrap();
        let path = self.path(dir).display().to_string();
        self.env.insert(variable.into(), path);
    }
}
