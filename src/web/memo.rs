//! What was made from files at the last poll, so that the next one reads only those that changed.

use std::any::Any;
use std::collections::HashMap;
use std::ffi::OsString;
use std::path::Path;

use super::Result;
use crate::files::tree::{self, Stamp};

type Made = (Vec<Option<Stamp>>, Box<dyn Any + Send>);

/// Each value is known by the first of its files.
#[derive(Default)]
pub struct Memo {
    earlier: HashMap<OsString, Made>,
    used: HashMap<OsString, Made>,
}

impl Memo {
    /// What `make` makes of `files`. It is not called while those stay as they are, or stay absent.
    pub fn of<T: Clone + Send + 'static>(
        &mut self,
        files: &[&Path],
        make: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        // Taken first, so that a write during `make` shows at the next poll.
        let stamps: Vec<_> = files.iter().map(|file| tree::stamp(file)).collect();
        let key = files.first().map(|it| it.as_os_str()).unwrap_or_default();
        let known = self.earlier.remove(key).filter(|(then, _)| *then == stamps);
        let value = match known.and_then(|(_, value)| value.downcast::<T>().ok()) {
            Some(value) => value,
            None => Box::new(make()?),
        };
        let copy = T::clone(&value);
        self.used.insert(key.to_owned(), (stamps, value));
        Ok(copy)
    }

    /// Ends a poll, and forgets what it did not ask for.
    pub fn sweep(&mut self) {
        self.earlier = std::mem::take(&mut self.used);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files;

    #[test]
    fn a_file_is_read_again_only_when_it_has_come_changed_or_gone() {
        let dir = tempfile::tempdir().unwrap();
        let (file, mut memo, mut reads) = (dir.path().join("a"), Memo::default(), 0);
        let mut poll = || {
            let read = || {
                reads += 1;
                Ok(std::fs::read_to_string(&file).unwrap_or_default())
            };
            let text = memo.of(&[&file], read).unwrap();
            memo.sweep();
            format!("{text}/{reads}")
        };
        assert_eq!([poll(), poll()], ["/1", "/1"]);
        files::write(&file, "one").unwrap();
        assert_eq!([poll(), poll()], ["one/2", "one/2"]);
        files::write(&file, "two").unwrap();
        assert_eq!(poll(), "two/3");
        files::remove(&file).unwrap();
        assert_eq!(poll(), "/4");
    }
}
