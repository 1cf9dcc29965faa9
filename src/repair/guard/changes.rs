//! What a plan changed: the diff, and the files that no setting permits.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use similar::TextDiff;

use crate::files::tree::STATE_DIR;

/// The largest file that a plan may leave: room for any patch, but not for an archive or a build.
pub const MAX_FILE_BYTES: u64 = 2 * 1024 * 1024;
pub const MAX_FILES: usize = 200;
const MAX_DIFF_BYTES: usize = 64 * 1024;

#[derive(Debug, Default, Clone)]
pub struct Changes {
    /// Each file that was added, removed or changed, below its directory as that was given.
    pub files: Vec<PathBuf>,
    /// A unified diff of bounded size, without terminal control codes.
    pub diff: String,
}

pub struct Change {
    pub path: PathBuf,
    /// The path from the package's directory on, such as `zlib/package.py`.
    pub name: String,
    /// The content, where there is a regular file that may be read.
    pub before: Option<Vec<u8>>,
    pub after: Option<Vec<u8>>,
    pub refusal: Option<Refusal>,
}

/// A kind of file that a plan may never leave.
#[derive(Clone, Copy)]
pub enum Refusal {
    Link,
    Special,
    Huge,
    Unreadable,
    Privileged,
    Name,
}

impl Refusal {
    /// Why a planner may not leave this at `path`.
    pub fn of(path: &Path, metadata: Option<&Metadata>) -> Option<Self> {
        let Some(metadata) = metadata else {
            return Some(Self::Unreadable);
        };
        // Digests pass over these two directories, and Git obeys the settings in the first.
        let is_reserved = path.ends_with(".git") || path.ends_with(STATE_DIR);
        if metadata.is_symlink() {
            Some(Self::Link)
        } else if is_reserved || path.to_str().is_none() {
            Some(Self::Name)
        } else if metadata.is_dir() {
            None
        } else if !metadata.is_file() {
            Some(Self::Special)
        } else if metadata.len() > MAX_FILE_BYTES {
            Some(Self::Huge)
        } else {
            (metadata.mode() & 0o6000 != 0).then_some(Self::Privileged)
        }
    }

    fn noun(self) -> String {
        match self {
            Self::Link => "a symbolic link".into(),
            Self::Special => "a pipe, socket or device".into(),
            Self::Huge => format!("a file of more than {} MiB", MAX_FILE_BYTES >> 20),
            Self::Unreadable => "something unreadable".into(),
            Self::Privileged => "a set-user-ID or set-group-ID file".into(),
            Self::Name => "a reserved or invalid name".into(),
        }
    }
}

pub fn refusals(changes: &[Change]) -> Vec<String> {
    let too_many = (changes.len() > MAX_FILES)
        .then(|| format!("The plan changed more than {MAX_FILES} files, which is never allowed."));
    let each = changes.iter().filter_map(|change| {
        let (noun, name) = (change.refusal?.noun(), &change.name);
        Some(format!(
            "The plan left {noun} at {name}, which is never allowed."
        ))
    });
    too_many.into_iter().chain(each).collect()
}

impl Changes {
    pub(super) fn of(changes: &[Change]) -> Self {
        let mut diff = String::new();
        for change in changes {
            diff += &change.diff();
            if diff.len() > MAX_DIFF_BYTES {
                let mut kept = diff.bytes().take(MAX_DIFF_BYTES);
                diff.truncate(
                    kept.rposition(|byte| byte == b'\n')
                        .map_or(0, |end| end + 1),
                );
                diff += "[the rest of the diff is left out]\n";
                break;
            }
        }
        diff.retain(|c| !c.is_control() || c == '\n' || c == '\t');
        let files = changes.iter().map(|change| change.path.clone()).collect();
        Self { files, diff }
    }
}

impl Change {
    pub fn is_recipe(&self) -> bool {
        self.path.ends_with("package.py")
    }

    fn diff(&self) -> String {
        let name = &self.name;
        if let Some(refusal) = self.refusal {
            return format!("{name} is now {}\n", refusal.noun());
        }
        let sides = [&self.before, &self.after];
        let texts = sides.map(|side| str::from_utf8(side.as_deref().unwrap_or_default()));
        let [Ok(before), Ok(after)] = texts else {
            return format!("Binary file {name} differs\n");
        };
        if before == after {
            let what = match sides {
                [_, None] => "was removed",
                [None, _] => "is new and empty",
                _ => "has another mode",
            };
            return format!("{name} {what}\n");
        }
        let label = |side: &Option<_>, prefix| match side {
            Some(_) => format!("{prefix}/{name}"),
            None => "/dev/null".to_owned(),
        };
        TextDiff::configure()
            .timeout(Duration::from_secs(1))
            .diff_lines(before, after)
            .unified_diff()
            .header(&label(&self.before, "a"), &label(&self.after, "b"))
            .to_string()
    }
}
