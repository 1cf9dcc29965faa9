//! `init`, the example file that it fills in, and the reference page.

use super::*;
use crate::config::init::EXAMPLE;

/// The example with no key switched off and no comment, pointed at the project.
pub fn with_every_key(project: &Project) -> String {
    for dir in ["keys", "spack-cache", "spack-site"] {
        fs::create_dir_all(project.root.join(dir)).unwrap();
    }
    for file in ["keys/stack.key", "keys/stack.pub"] {
        fs::write(project.root.join(file), "").unwrap();
    }
    let lines: Vec<_> = (EXAMPLE.lines())
        .filter(|line| !line.starts_with("# "))
        .map(|line| line.trim_start_matches('#'))
        .filter(|line| !line.is_empty())
        .collect();
    lines.join("\n").replace("~/src/", "").replace("~/", "")
}

fn keys() -> Vec<(&'static str, &'static str)> {
    let keys = file::TABLES.map(|table| file::keys_of(table).iter().map(move |key| (table, *key)));
    let keys: Vec<_> = keys.into_iter().flatten().collect();
    assert!(keys.contains(&("runner", "cpus")));
    keys
}

fn request(project: &Project, agent: Option<AgentKind>) -> Init {
    Init {
        backend: None,
        source: project.root.join("foo"),
        packages: project.root.join("spack-packages"),
        spec: r#"py-foo@1.2: cflags="-O2 -DA='\n'""#.parse().unwrap(),
        agent,
    }
}

#[test]
fn the_example_has_every_key_and_loads_with_all_of_them() {
    let project = Project::new();
    let text = with_every_key(&project);
    let agent = project.load(&text).unwrap().agent;
    assert_eq!(agent.base_url.unwrap().as_str(), "http://localhost:8000/v1");
    assert_eq!(agent.api_key_env.unwrap(), "OPENAI_API_KEY");
    let document = Document::parse(&text).unwrap();
    for (table, name) in keys() {
        assert!(document.value[table].get(name).is_some(), "{table}.{name}");
    }
}

#[test]
fn the_reference_has_every_key() {
    let page = include_str!("../../../docs/configuration.md");
    for (table, name) in keys() {
        let section = page
            .split("\n## ")
            .find(|it| it.starts_with(&format!("`[{table}]`")));
        assert!(
            section.unwrap().contains(&format!("\n| `{name}` |")),
            "{name}"
        );
    }
}

#[test]
fn what_init_writes_loads_from_any_directory() {
    let project = Project::new();
    for kind in AgentKind::ALL {
        let request = request(&project, Some(kind));
        for file in [project.file(), project.root.join("new/folder/a.toml")] {
            init(&file, &request, true).unwrap();
            let config = Config::load(&file).unwrap();
            assert_eq!(
                (config.agent.kind, &config.goal.spec),
                (kind, &request.spec)
            );
            assert_eq!(config.workspace.source, request.source);
        }
    }
    let text = fs::read_to_string(project.file()).unwrap();
    assert!(text.contains("\nsource_repository = \"foo\"\n"));
    assert_eq!(text.lines().count(), EXAMPLE.lines().count());
}

#[test]
fn init_records_the_repository_that_it_found() {
    let project = Project::new();
    project.repository("~site/spack_repo/one", "py_foo");
    let request = Init {
        packages: project.root.join("~site"),
        ..request(&project, None)
    };
    init(&project.file(), &request, false).unwrap();
    project.repository("~site/spack_repo/two", "py_foo");
    assert_eq!(
        Config::load(&project.file())
            .unwrap()
            .workspace
            .repository
            .namespace,
        "one"
    );
}

#[test]
fn init_loses_nothing() {
    let project = Project::new();
    project.write("spack-agent.toml", "mine");
    let good = request(&project, None);
    assert!(matches!(
        init(&project.file(), &good, false),
        Err(Error::Exists(_))
    ));
    let bad = Init {
        packages: good.source.clone(),
        ..good
    };
    let shown = project.shown(init(&project.file(), &bad, true));
    assert!(
        shown.contains("names foo, which holds no package repository\nhint:"),
        "{shown}"
    );
    assert_eq!(fs::read_to_string(project.file()).unwrap(), "mine");
}
