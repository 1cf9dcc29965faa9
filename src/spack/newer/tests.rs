use std::path::Path;

use super::listing::{Declared, Listing, Scheme};
use super::{Standing, Status, version_in_name};
use crate::spack::install::origins::source::{Answer, Kind};

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(Into::into).collect()
}

/// In `declared`, a `-` behind a version makes it deprecated, and a `+` preferred.
fn listing(scheme: Scheme, declared: &str, listed: &str) -> Listing {
    let declared = declared.split_whitespace().map(|it| Declared {
        version: it.trim_end_matches(['-', '+']).into(),
        is_deprecated: it.ends_with('-'),
        is_preferred: it.ends_with('+'),
    });
    Listing {
        declared: declared.collect(),
        scheme,
        versions: words(listed),
        url: Some("https://example.invalid/".into()),
        ..Listing::default()
    }
}

#[test]
fn only_real_releases_beyond_the_recipes_newest_are_newer() {
    use Scheme::{Perl, Plain, Python, R};
    #[rustfmt::skip]
    let cases = [
        (Plain, "1.9 1.8", "1.8 1.9 1.10 2.0 1.9.1", "1.9", "2.0 1.10 1.9.1"),
        (Plain, "1.2", "1.2.0 1.2", "1.2", ""),
        (Plain, "1.2", "1.2 1.3 1.3.0", "1.2", "1.3.0"),
        (Plain, "1.0", "1.0 2.0rc1 2.0-RC2 2.0-beta 2.0a1 2.0b 2.0.dev3 2.0pre 2.0-M1", "1.0", ""),
        (Plain, "1.0", "1.0 1.1-linux 1.1-win64 1.1-doc 1.1-64 2to3-5.0 3d-1.0 1.1+x", "1.0", ""),
        (Plain, "1.0", "1.0 1.0.20240101 20240101 2 1.0.99.901", "1.0", ""),
        (Plain, "1.2", "1.2 1.2-1", "1.2", "1.2-1"),
        (Plain, "9.6p1", "9.6p1 9.7p1 9.8", "9.6p1", "9.8 9.7p1"),
        (Plain, "1.1.1v", "1.1.1v 1.1.1w 3.0.0", "1.1.1v", "3.0.0 1.1.1w"),
        (Plain, "2024a", "2024a 2024b 2025a", "2024a", "2025a 2024b"),
        (Plain, "590", "590 608", "590", "608"),
        (Plain, "7.1.1-39", "7.1.1-39 7.1.1-40", "7.1.1-39", "7.1.1-40"),
        (Plain, "20230101", "20230101 20240101 3.0", "20230101", "20240101"),
        // The recipe's own pre-release, and a release that it has deprecated.
        (Plain, "2.0rc1 1.9", "1.9 1.9.1 2.0rc1 2.0", "1.9", "2.0 1.9.1"),
        (Plain, "2.0rc1", "2.0rc1 2.0rc2 2.0", "2.0rc1", "2.0"),
        (Plain, "1.0.1", "1.0.post1 1.0.1", "1.0.1", ""),
        (Plain, "2.0- 1.9", "1.9 2.0", "2.0", ""),
        (Plain, "2.0 1.9+", "1.9 1.9.1 2.0", "2.0", ""),
        // Numberings that have been given up, or taken up.
        (Plain, "3.1 3.0 2009.1", "2009.1 2009.2 3.1 3.2", "3.1", "3.2"),
        (Plain, "20200101 1.4+", "1.4 1.5", "1.4", "1.5"),
        (Plain, "2.1 10.0-", "10.0 10.1 2.1 2.2", "2.1", "2.2"),
        (Plain, "2.30", "2.30 2024.1", "2.30", "2024.1"),
        (Plain, "2024.1 2.30+", "2.30 2024.1", "2024.1", ""),
        (Plain, "", "0.1 0.2 0.3rc1", "", "0.2 0.1"),
        (Python, "1.0", "1.0 1.0.post1 1.1a1 1.1b2 1.1c1 1.1rc1 1.1.dev0 1.1b", "1.0", "1.0.post1"),
        (Python, "1.0", "1.0 1.1.post1.dev2 1.1+local 1!2.0", "1.0", ""),
        (Python, "1.34.98", "1.34.99 2 2.9.0.20240316", "1.34.98", "2.9.0.20240316 2 1.34.99"),
        (R, "1.2-3", "1.2-3 1.2-10 1.3.0 1.3.0.9000", "1.2-3", "1.3.0 1.2-10"),
        (Perl, "1.5 1.42", "1.42 1.49 1.5 1.51_01 1.52-TRIAL", "1.5", ""),
        (Perl, "0.19", "0.19 0.2 0.191", "0.19", "0.2 0.191"),
    ];
    for (scheme, declared, listed, current, newer) in cases {
        let found = Standing::of("x", &listing(scheme, declared, listed));
        let status = match newer {
            "" => Status::UpToDate,
            _ => Status::Outdated,
        };
        let found = (found.status, found.current.unwrap_or_default(), found.newer);
        let expected = (status, current.to_owned(), words(newer));
        assert_eq!(found, expected, "{declared}: {listed}");
    }
}

#[test]
fn a_listing_that_proves_nothing_is_never_up_to_date() {
    use Kind::{Missing, NoHost, Other, Outage, Untried};
    for (listed, kind, expected) in [
        ("", None, Status::Unknown),
        ("0.9", None, Status::Unknown),
        ("0.9 1.1-win64 20240101", None, Status::Unknown),
        ("1.0", Some(Outage), Status::Unknown),
        ("1.0", Some(Missing), Status::Unknown),
        ("1.0", Some(Other), Status::Unknown),
        ("1.0", Some(NoHost), Status::Unknown),
        ("1.0", Some(Untried), Status::Unknown),
        ("1.0 1.1", Some(Outage), Status::Unknown),
        ("1.0 1.1", Some(Missing), Status::Outdated),
    ] {
        let mut listing = listing(Scheme::Plain, "1.0", listed);
        listing.gap = kind.map(|kind| Answer {
            kind,
            url: "https://me:hunter2-secret@example.invalid/".into(),
            detail: "why\x1b[2J".into(),
        });
        let found = Standing::of("x", &listing);
        assert_eq!(found.status, expected, "{listing:?}");
        assert_eq!(found.latest.is_none(), expected == Status::Unknown);
        let reason = found.reason.unwrap_or_default();
        assert_eq!(reason.contains("example.invalid"), found.latest.is_none());
        assert!(!reason.contains("hunter2") && !reason.contains('\x1b'));
    }
}

#[test]
fn a_yanked_release_is_not_offered_but_shows_the_listing_to_be_live() {
    for (listed, yanked) in [("0.9", "1.0"), ("1.0", "1.1")] {
        let mut listing = listing(Scheme::Python, "1.0", listed);
        listing.yanked = words(yanked);
        assert_eq!(Standing::of("x", &listing).status, Status::UpToDate);
    }
}

#[test]
fn an_archives_name_gives_its_version() {
    for (name, expected) in [
        ("zlib-ng-2.2.1.tar.gz", "2.2.1"),
        ("libtasn1-6_4.21.0.orig.tar.gz", "4.21.0"),
        ("grep_3.12.orig.tar.xz", "3.12"),
        ("v1.10.0.zip", "1.10.0"),
        ("1.2.tgz", "1.2"),
        ("Matrix_1.7-3.tar.gz", "1.7-3"),
        ("beniget-0.4.2.post1.tar.gz", "0.4.2.post1"),
        ("openssl-1.1.1w.tar.gz", "1.1.1w"),
        ("less-608.tar.gz", "608"),
        ("pcre2-10.45.tar.bz2", "10.45"),
        ("foo-2-1.0.tar.gz", "1.0"),
        ("foo-1.0-src.tar.gz", "1.0"),
        ("pip-26.1-py3-none-any.whl", "26.1"),
        ("download.tgz", ""),
        ("boost_1_85_0.tar.gz", ""),
    ] {
        let found = version_in_name(&Path::new("dir-9.9").join(name));
        assert_eq!(found.unwrap_or_default(), expected, "{name}");
    }
}
