//! Blanks out known secret values, wherever they appear.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use memchr::memmem;
use nix::fcntl::OFlag;
use secrecy::{ExposeSecret, SecretString};

/// The length from which a value is masked. Local servers take keys such as `none`, and masking
/// those would damage ordinary text.
const SHORTEST_SECRET: usize = 8;
const BLOCK: usize = 1 << 20;

#[derive(Clone, Default)]
pub struct Mask(Vec<SecretString>);

impl Mask {
    pub fn new<'a>(secrets: impl IntoIterator<Item = &'a SecretString>) -> Self {
        let mut spellings = Vec::new();
        for secret in secrets.into_iter().map(ExposeSecret::expose_secret) {
            if secret.len() >= SHORTEST_SECRET {
                let in_json = secret.replace('\\', r"\\").replace('"', r#"\""#);
                spellings.extend([secret.to_owned(), in_json.replace('/', r"\/"), in_json]);
            }
        }
        spellings.dedup();
        Self(spellings.into_iter().map(SecretString::from).collect())
    }

    /// The length of the longest secret, or `None` if there is nothing to mask.
    pub fn longest(&self) -> Option<usize> {
        self.0.iter().map(|value| value.expose_secret().len()).max()
    }

    /// Overwrites each secret with as many asterisks, and says whether there was one.
    pub fn apply(&self, bytes: &mut [u8]) -> bool {
        let mut found = false;
        for secret in self.0.iter().map(ExposeSecret::expose_secret) {
            for start in memmem::find_iter(bytes, secret).collect::<Vec<_>>() {
                bytes[start..start + secret.len()].fill(b'*');
                found = true;
            }
        }
        found
    }

    /// Masks a file in place and by blocks, so that one of any size keeps its length and its mode.
    pub fn file(&self, path: &Path) -> io::Result<()> {
        let Some(overlap) = self.longest() else {
            return Ok(());
        };
        let flags = (OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK).bits();
        let open = |write| {
            File::options()
                .read(true)
                .write(write)
                .custom_flags(flags)
                .open(path)
        };
        let reader = open(false)?;
        let length = reader.metadata()?.len();
        for start in (0..length).step_by(BLOCK) {
            let left = usize::try_from(length - start).unwrap_or(usize::MAX);
            let mut block = vec![0; left.min(BLOCK + overlap)];
            reader.read_exact_at(&mut block, start)?;
            if self.apply(&mut block) {
                open(true)?.write_all_at(&block, start)?;
            }
        }
        Ok(())
    }

    pub fn text(&self, text: impl Into<Vec<u8>>) -> String {
        let mut bytes = text.into();
        self.apply(&mut bytes);
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_as_written_and_as_json_spells_it() {
        let mask = Mask::new([&"made/up/key".into(), &"none".into()]);
        assert_eq!(
            mask.text(r"é made/up/key, made\/up\/key, none"),
            "é ***********, *************, none"
        );
    }

    #[test]
    fn a_token_across_two_blocks_is_masked() {
        let mask = Mask::new([&"made-up-token".into()]);
        let log = tempfile::NamedTempFile::new().unwrap();
        let padding = "x".repeat(BLOCK - 4);
        std::fs::write(&log, format!("{padding}made-up-token, made-up-token")).unwrap();
        mask.file(log.path()).unwrap();
        let text = std::fs::read_to_string(&log).unwrap();
        assert_eq!(
            text.strip_prefix(&padding),
            Some("*************, *************")
        );
    }
}
