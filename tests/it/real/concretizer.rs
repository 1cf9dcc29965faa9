//! The graph: the image's tools where they fit, and stock Spack's answer from a smaller problem.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::lab::Lab;

const IN_FULL: &str = "concretizing in full";
const RECALLED: &str = "no directive has changed";

struct Graph {
    nodes: Vec<Value>,
    log: String,
}

impl Graph {
    fn of(lab: &Lab, spec: &str) -> Self {
        let run = lab.exec(&["verify", spec, "--until=concretize", "--json"]);
        let report = run.exits(0).json();
        let cell = fs::read_dir(report["logs"].as_str().unwrap()).unwrap();
        let mut logs = cell.map(|it| it.unwrap().path().join("logs/solve.log"));
        Self {
            nodes: report["results"][0]["nodes"].as_array().unwrap().clone(),
            log: fs::read_to_string(logs.find(|it| it.exists()).unwrap()).unwrap(),
        }
    }

    fn node(&self, name: &str) -> Option<&Value> {
        self.nodes.iter().find(|node| node["name"] == name)
    }

    fn version(&self, name: &str) -> &str {
        self.node(name).unwrap()["version"].as_str().unwrap()
    }

    fn is_external(&self, name: &str) -> bool {
        self.node(name).unwrap()["external"] == true
    }
}

fn declare(lab: &Lab, directives: &[&str]) {
    let first = r#"depends_on("c", "#;
    lab.edit_recipe(
        first,
        &format!("{}\n    {first}", directives.join("\n    ")),
    );
}

/// Adds a package with no code, in the versions 2 and 1, beside `hello`.
fn bundle(lab: &Lab, name: &str, directives: &[&str]) {
    let class = name[..1].to_uppercase() + &name[1..];
    let body = [&[r#"version("2")"#, r#"version("1")"#], directives].concat();
    let recipe = format!(
        "from spack_repo.builtin.build_systems.bundle import BundlePackage\n\n\
         from spack.package import *\n\n\n\
         class {class}(BundlePackage):\n    \"\"\"A bundle.\"\"\"\n\n    {}\n",
        body.join("\n    ")
    );
    lab.write(beside(lab, &format!("../{name}/package.py")), &recipe);
}

fn beside(lab: &Lab, path: &str) -> String {
    let dir = lab.recipe().parent().map(Path::to_owned).unwrap();
    dir.join(path).display().to_string()
}

#[test]
fn a_tool_of_the_image_is_used_where_it_fits_and_built_where_it_does_not() {
    let mut lab = Lab::real();
    let tools = ["cmake", "git", "diffutils", "patchelf", "sed", "xz"];
    let directives = tools.map(|it| format!(r#"depends_on("{it}", type="build")"#));
    declare(&lab, &directives.each_ref().map(String::as_str));
    let mislabelled = r#"depends_on("zstd", type=("build", "run"))"#;
    declare(&lab, &[r#"depends_on("bzip2")"#, mislabelled]);
    let fitting = Graph::of(&lab, "hello");
    assert!(tools.iter().all(|it| fitting.is_external(it)));
    // The image lacks their headers.
    assert!(!fitting.is_external("bzip2") && !fitting.is_external("zstd"));

    let newer = format!(r#"version("2.0", sha256="{}")"#, "ab".repeat(32));
    let needs = r#"depends_on("cmake@4:", type="build", when="@2:")"#;
    declare(&lab, &[&newer, needs]);
    let default = Graph::of(&lab, "hello");
    assert_eq!(default.version("hello"), "2.0");
    assert!(default.version("cmake").starts_with("4.") && !default.is_external("cmake"));
    assert!(default.is_external("git"));
    assert!(!default.log.contains(IN_FULL), "{}", default.log);

    let older = Graph::of(&lab, "hello@1.0");
    assert!(older.is_external("cmake"));

    // The image's CMake names no compiler, and its xz is the only one that may be had.
    let site = "packages: {cmake: {require: '%gcc'}, xz: {buildable: false}}";
    lab.write("site/packages.yaml", site);
    lab.set("runner.spack_config", "site");
    let required = Graph::of(&lab, "hello@1.0");
    assert!(!required.is_external("cmake") && required.is_external("xz"));
}

#[test]
fn a_graph_that_the_defaults_do_not_foretell_is_the_stock_concretizers() {
    let mut lab = Lab::real();
    bundle(&lab, "middle", &[r#"depends_on("deep", when="@1")"#]);
    bundle(&lab, "deep", &[r#"depends_on("zlib-api")"#]);
    let directives = [
        r#"depends_on("meson", type="build")"#,
        r#"depends_on("bzip2", type="test")"#,
        r#"depends_on("middle")"#,
        r#"conflicts("^middle@2")"#,
    ];
    declare(&lab, &directives);
    lab.set("goal.test", true);
    let graph = |lab: &Lab| lab.exec(&["config", "--dag", "--json"]).exits(0).json()["dag"].clone();
    let narrowed = graph(&lab);
    let has = |text| narrowed.to_string().contains(text);
    assert!(
        has("^zlib-ng") && has("^bzip2") && !has(IN_FULL),
        "{narrowed}"
    );
    (lab.env).insert("SPACK_AGENT_STOCK_SOLVER".into(), "1".into());
    assert_eq!(graph(&lab), narrowed);
}

#[test]
fn a_package_that_only_the_whole_problem_would_reach_is_not_missed() {
    let lab = Lab::real();
    let variant = r#"variant("x", default=False, description="X")"#;
    bundle(&lab, "leaf", &[variant]);
    bundle(&lab, "middle", &[r#"depends_on("asker", when="@1")"#]);
    bundle(&lab, "asker", &[r#"depends_on("leaf+x")"#]);
    declare(&lab, &[r#"depends_on("middle")"#, r#"depends_on("leaf")"#]);
    assert_eq!(Graph::of(&lab, "hello").version("middle"), "2");
    assert_eq!(Graph::of(&lab, "hello ^asker").version("middle"), "1");

    // Spack would rather have an older version than a variant that nobody asks for.
    declare(&lab, &[r#"conflicts("^leaf~x")"#]);
    assert_eq!(Graph::of(&lab, "hello").version("middle"), "1");
}

#[test]
fn only_an_edit_to_a_method_spares_the_concretizer() {
    let mut lab = Lab::real();
    bundle(&lab, "leaf", &[]);
    lab.write(beside(&lab, "a.patch"), "one\n");
    declare(&lab, &[r#"depends_on("leaf")"#, r#"patch("a.patch")"#]);
    // A graph is kept once no recipe is so new that it might have changed during the job.
    let recalled = |lab: &Lab| {
        let mut graphs = (0..6).map(|_| Graph::of(lab, "hello"));
        graphs.find(|it| it.log.contains(RECALLED)).unwrap()
    };
    let first = recalled(&lab);

    lab.edit_recipe("mkdirp(prefix.bin)", "mkdirp(prefix.bin, prefix.lib)");
    let edited = Graph::of(&lab, "hello");
    assert!(edited.log.contains(RECALLED), "{}", edited.log);
    assert_ne!(edited.node("hello"), first.node("hello"));
    // The same question in other words is concretized afresh.
    let afresh = Graph::of(&lab, "hello@1:");
    assert!(!afresh.log.contains(RECALLED));
    assert_eq!(edited.nodes, afresh.nodes);

    lab.write(beside(&lab, "a.patch"), "two\n");
    let patched = Graph::of(&lab, "hello");
    assert!(!patched.log.contains(RECALLED));
    assert_ne!(patched.node("hello"), edited.node("hello"));

    lab.edit_recipe(r#""leaf""#, r#""leaf@1""#);
    assert_eq!(Graph::of(&lab, "hello").version("leaf"), "1");

    bundle(&lab, "leaf", &[r#"depends_on("gmake", type="run")"#]);
    let below = Graph::of(&lab, "hello");
    assert!(!below.log.contains(RECALLED));

    recalled(&lab);
    let site = "packages: {gmake: {require: ['@4.3']}}";
    lab.write("site/packages.yaml", site);
    lab.set("runner.spack_config", "site");
    assert_eq!(Graph::of(&lab, "hello").version("gmake"), "4.3");
}
