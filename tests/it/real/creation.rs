//! `create` with the real Spack: a new repository, and dependencies from each kind of index.

use std::fs;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};

use super::sources::Server;
use crate::lab::{Lab, stdout_of};

/// Packs these files as `www/PATH`, below a top directory that is named as the archive is.
fn publish(lab: &Lab, path: &str, files: &[(&str, &str)]) {
    let top = path.rsplit('/').next().unwrap().trim_end_matches(".tar.gz");
    for (file, text) in files {
        lab.write(format!("{top}/{file}"), text);
    }
    let (archive, mut tar) = (format!("www/{path}"), Command::new("tar"));
    lab.write(&archive, "");
    stdout_of(tar.args(["-czf", &archive, top]).current_dir(lab.root()));
}

fn publish_perl(lab: &Lab, distribution: &str, module: &str, needs: &[&str]) {
    let requires: Value = needs
        .iter()
        .map(|it| ((*it).to_owned(), json!("0")))
        .collect();
    let meta = json!({"name": distribution, "version": "1.0", "prereqs": {"runtime": {"requires": requires}}});
    let name = distribution.replace('-', "::");
    let script =
        format!("use ExtUtils::MakeMaker;\nWriteMakefile(NAME => '{name}', VERSION => '1.0');\n");
    let uses = needs.iter().map(|it| format!("use {it};\n"));
    let code = format!(
        "package {module};\n{}1;\n",
        uses.collect::<Vec<_>>().concat()
    );
    let file = format!("lib/{}.pm", module.replace("::", "/"));
    let files = [
        ("META.json", &*meta.to_string()),
        ("Makefile.PL", &script),
        (&file, &code),
    ];
    publish(
        lab,
        &format!("cpan/authors/id/L/LA/LAB/{distribution}-1.0.tar.gz"),
        &files,
    );
}

fn serve(lab: &mut Lab) -> Server {
    lab.set("runner.network", "host");
    lab.env.insert("no_proxy".into(), "127.0.0.1".into());
    lab.env.insert("PIP_INDEX_URL".into(), String::new());
    Server::of(lab.path("www"), Duration::ZERO)
}

#[test]
fn a_perl_module_is_found_in_its_distribution_and_both_go_into_a_new_repository() {
    let mut lab = Lab::real();
    publish_perl(&lab, "Lab-Top", "Lab::Top", &["Quite::Other"]);
    publish_perl(&lab, "Lab-Parts", "Quite::Other", &[]);
    let index =
        "File: 02packages.details.txt\n\nQuite::Other   1.0  L/LA/LAB/Lab-Parts-1.0.tar.gz\n";
    lab.write("www/cpan/modules/02packages.details.txt.gz", index);
    let server = serve(&mut lab);
    let url = format!(
        "{}/cpan/authors/id/L/LA/LAB/Lab-Top-1.0.tar.gz",
        server.address
    );

    let created = lab.exec(&["create", &url, "--recursive", "--packages", "new", "--json"]);
    let report = created.exits(0).json();
    assert_eq!(report["dependencies"][0]["spec"], "perl-lab-parts@1.0");
    assert_eq!(
        report["new_repository"],
        json!(lab.path("new/spack_repo/local"))
    );
    let recipe = fs::read_to_string(report["recipe"].as_str().unwrap()).unwrap();
    assert!(recipe.contains("depends_on(\"perl-lab-parts\""), "{recipe}");
}

/// Each search ends at a limit or a fault, and so before any build.
#[test]
fn python_and_r_packages_come_from_the_index_of_the_one_that_needs_them() {
    let mut lab = Lab::cold();
    let python = |name: &str, version: &str, needs: &str| {
        let info = format!(
            "Metadata-Version: 2.2\nName: {name}\nVersion: {version}\nRequires-Dist: {needs}\n"
        );
        let files = [
            ("PKG-INFO", &*info),
            ("setup.py", "from setuptools import setup\nsetup()\n"),
        ];
        publish(&lab, &format!("packages/{name}-{version}.tar.gz"), &files);
    };
    python("labtop", "1.0", "labmid<3");
    python("labmid", "2.0", "lableaf");
    python("lableaf", "1.0", "six");
    let links = [
        "2.0.tar.gz\"",
        "2.1.tar.gz\" data-yanked",
        "2.2rc1.tar.gz\"",
        "3.0.tar.gz\"",
    ];
    let links = links.map(|it| format!("<a href=\"../../packages/labmid-{it}>a</a>"));
    lab.write("www/simple/labmid/index.html", &links.concat());
    let link = format!(
        "<a href=\"/packages/lableaf-1.0.tar.gz#sha256={}\">a</a>",
        "0".repeat(64)
    );
    lab.write("www/simple/lableaf/index.html", &link);
    for (name, needs) in [("labtop", "labmid"), ("labmid", "lableaf")] {
        let fields = format!("Package: {name}\nVersion: 1.0-2\nImports: {needs}\n");
        publish(
            &lab,
            &format!("src/contrib/{name}_1.0-2.tar.gz"),
            &[("DESCRIPTION", &fields)],
        );
    }
    lab.write(
        "www/src/contrib/PACKAGES.gz",
        "Package: labmid\nVersion: 1.0-2\n",
    );
    let server = serve(&mut lab);

    for (path, words) in [
        (
            "packages/labtop-1.0.tar.gz",
            [
                "py-labtop → py-labmid → py-lableaf",
                "the checksum that its index states",
            ],
        ),
        (
            "src/contrib/labtop_1.0-2.tar.gz",
            ["r-labtop → r-labmid → r-lableaf", "SPACK_AGENT_OFFLINE"],
        ),
    ] {
        let url = format!("{}/{path}", server.address);
        let created = lab.exec(&["create", &url, "--recursive", "--packages", "new", "--json"]);
        let reason = created.exits(1).json()["reason"].to_string();
        assert!(words.iter().all(|it| reason.contains(it)), "{reason}");
        assert!(!lab.path("new").exists());
    }
}
