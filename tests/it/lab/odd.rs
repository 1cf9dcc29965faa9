//! A lab whose every path would need quoting.

use std::fs;

use super::{Lab, SCRATCH};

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

    /// Sets a variable to a new directory in the lab.
    pub fn point(&mut self, variable: &str, dir: &str) {
        fs::create_dir_all(self.path(dir)).unwrap();
        let path = self.path(dir).display().to_string();
        self.env.insert(variable.into(), path);
    }
}
