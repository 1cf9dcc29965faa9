//! `cache export` and `cache import`, which carry the download volume between hosts.

use std::fs;

use serde_json::json;

use crate::lab::{Lab, contents};

#[test]
fn an_export_fills_another_volume_unless_it_is_damaged() {
    let (from, to) = (Lab::replayed("pass"), Lab::replayed("pass"));
    for name in ["first", "second"] {
        from.write(name, &format!("the {name} archive"));
        from.add_to_cache(&from.path(name));
    }
    let archives = from.volume_dir("downloads").join("source/_source-cache");
    from.write(archives.join("git/app/abc.tar.gz"), "a snapshot");
    let misnamed = format!("archive/00/{}.tgz", "0".repeat(64));
    from.write(archives.join(&misnamed), "not what its name says");
    std::os::unix::fs::symlink(from.path("first"), archives.join("link")).unwrap();
    let file = from.path("downloads.tar").display().to_string();
    from.exec(&["cache", "export", &file])
        .exits(0)
        .says("4 sources");

    let link = archives.join("link").display().to_string();
    from.exec(&["cache", "export", &link])
        .exits(1)
        .says("not a regular file");

    let import = |file: &str| to.exec(&["cache", "import", "--json", file]);
    to.write("cut.tar", &from.read(&file)[..3000]);
    import("cut.tar").exits(1).says("cut.tar is damaged");
    import("absent.tar").exits(1).says("cannot read absent.tar");
    assert_eq!(fs::read_dir(to.volume_dir("downloads")).unwrap().count(), 0);

    let first = import(&file).exits(0).says(&misnamed).json();
    let again = import(&file).exits(0).json();
    assert_eq!(
        json!([first["added"], again["added"], again["already_there"]]),
        json!([3, 0, 3])
    );
    let mut found: Vec<_> = contents(&to.volume_dir("downloads").join("source"))
        .into_values()
        .collect();
    found.sort();
    let expected = ["a snapshot", "the first archive", "the second archive"];
    assert_eq!(found, expected.map(str::as_bytes));
}
