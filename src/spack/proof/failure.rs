//! Why there is no proof: a gap in the cache, a download by the build, or any other failure.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::diagnosis::{Category, Diagnosis, Place};
use crate::spack::install::fetch::Source;
use crate::text::{self, built_in};

/// How many lines from its cause a URL may be, and still be taken for the one that failed.
const NEAR: u64 = 30;
const LOG_LIMIT: u64 = 256 << 20;

static URL: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"\b(?:https?|ftp|git|ssh)://[^\s'"`<>]*[^\s'"`<>.,:;)\]]"#;
    built_in(pattern)
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// A source that the recipe declares is not in the download volume, and cannot be fetched.
    CacheGap,
    /// The build wants something that its recipe does not declare.
    BuildDownload,
    Other,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Failure {
    pub kind: Kind,
    pub package: Option<String>,
    pub url: Option<String>,
    pub category: Category,
    pub cause: String,
    pub hint: Option<String>,
    pub log: PathBuf,
    /// The phase's own log that holds the cause, and where.
    pub causal_log: Option<PathBuf>,
    pub place: Option<Place>,
}

impl Failure {
    /// The failure of a source that cannot be had.
    pub(super) fn gap(source: &Source, cause: &str, log: &Path) -> Self {
        let hint = "give the fetch a network, or bring the file with `spack-agent cache add`";
        Self {
            kind: Kind::CacheGap,
            package: Some(shown(&source.package)),
            url: Some(shown(&source.url)),
            category: Category::Fetch,
            cause: shown(cause),
            hint: Some(hint.into()),
            log: log.to_owned(),
            causal_log: None,
            place: None,
        }
    }

    pub(super) fn other(diagnosis: Diagnosis, log: &Path) -> Self {
        Self {
            kind: Kind::Other,
            package: diagnosis.package,
            url: None,
            category: diagnosis.category,
            cause: diagnosis.cause,
            hint: diagnosis.hint,
            log: log.to_owned(),
            causal_log: diagnosis.log,
            place: diagnosis.place,
        }
    }

    /// The failure of a build. It had every declared source, so any other fetch is its own doing.
    pub(super) fn of_build(diagnosis: Diagnosis, log: &Path) -> Self {
        if !matches!(
            diagnosis.category,
            Category::NetworkInBuild | Category::Fetch
        ) {
            return Self::other(diagnosis, log);
        }
        let in_log = || {
            let file = File::open(diagnosis.log.as_ref()?).ok()?;
            url_near(BufReader::new(file.take(LOG_LIMIT)), diagnosis.line?)
        };
        let in_cause = URL
            .find(&diagnosis.cause)
            .map(|url| url.as_str().to_owned());
        Self {
            kind: Kind::BuildDownload,
            url: in_cause.or_else(in_log).as_deref().map(shown),
            ..Self::other(diagnosis, log)
        }
    }
}

pub(super) fn shown(text: &str) -> String {
    text::redact(&text::plain(text))
}

/// The URL before a log's line `cause`, or else after it. Most tools name it before they fail.
fn url_near(log: impl BufRead, cause: u64) -> Option<String> {
    let mut before = None;
    let lines = (1..=cause + NEAR).zip(log.split(b'\n').map_while(Result::ok));
    for (number, line) in lines.filter(|(number, _)| number + NEAR >= cause) {
        let line = text::plain(&String::from_utf8_lossy(&line));
        match URL.find(&line).map(|url| url.as_str().to_owned()) {
            Some(url) if number > cause => return before.or(Some(url)),
            url => before = url.or(before),
        }
    }
    before
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_url_is_the_last_one_before_the_cause_or_else_the_next() {
        let log = "see https://a.invalid/docs.\ncurl -O 'https://b.invalid/x.tgz'\n\
                   curl: (6) no such host\nreport to https://c.invalid\n";
        assert_eq!(
            url_near(log.as_bytes(), 3).unwrap(),
            "https://b.invalid/x.tgz"
        );
        let after = url_near(&b"failed\n(http://b.invalid/x).\n"[..], 1);
        assert_eq!(after.unwrap(), "http://b.invalid/x");
        let far = format!("https://a.invalid{}failed", "\n".repeat(100));
        assert_eq!(url_near(far.as_bytes(), 101), None);
    }

    #[test]
    fn tl_expected_is_a_download_by_the_build() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/failure-logs");
        let logs = ["install.log", "stage.log"].map(|log| root.join("tl-expected").join(log));
        let failure = Failure::of_build(crate::diagnosis::diagnose(&logs).unwrap(), &logs[0]);
        assert_eq!(failure.kind, Kind::BuildDownload);
        assert_eq!(failure.package.unwrap(), "tl-expected");
        assert!(
            failure
                .url
                .unwrap()
                .ends_with("/Catch2/archive/v2.13.10.zip")
        );
    }
}
