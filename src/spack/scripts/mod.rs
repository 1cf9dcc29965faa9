//! The scripts and the Spack configuration that a verification's jobs get, read-only.
//!
//! From lowest to highest priority, the scopes are `base` (defaults that a site may replace), the
//! site's own directory, and `forced` (what a verdict depends on).

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::concretize::graph::Graph;
use super::toolchain::externals::{self, Tools};
use super::toolchain::layout::Layout;
use super::{Error, Phase, Result, WorkDir};
use crate::files::{self, At, Digest, untrusted};
use crate::runner::{Backend, Network};

const SCRIPTS: &[(&str, &str)] = &[
    ("build.py", include_str!("build.py")),
    ("check.py", include_str!("check.py")),
    ("conflicts.py", include_str!("conflicts.py")),
    ("detect.py", include_str!("detect.py")),
    ("effects.py", include_str!("effects.py")),
    ("expect.sh", include_str!("expect.sh")),
    ("fetch.py", include_str!("fetch.py")),
    ("isolation.py", include_str!("isolation.py")),
    ("labels.py", include_str!("labels.py")),
    ("local_source.py", include_str!("local_source.py")),
    ("origins.py", include_str!("origins.py")),
    ("own_tests.py", include_str!("own_tests.py")),
    ("python.sh", include_str!("python.sh")),
    ("recipe_files.py", include_str!("recipe_files.py")),
    ("rehearsal.py", include_str!("rehearsal.py")),
    ("satisfies.py", include_str!("satisfies.py")),
    ("shortcuts.py", include_str!("shortcuts.py")),
    ("solve.py", include_str!("solve.py")),
    ("sources.py", include_str!("sources.py")),
    ("spack.sh", include_str!("spack.sh")),
    ("try_urls.py", include_str!("try_urls.py")),
];

macro_rules! inspection {
    ($($name:literal),*) => {
        &[$((concat!("inspection/", $name), include_str!(concat!("inspection/", $name)))),*]
    };
}

const INSPECTION: &[(&str, &str)] = inspection![
    "binaries.py",
    "contents.py",
    "image/OnlyDeclared.pm",
    "image/hide.sh",
    "image/sitecustomize.py",
    "import_modules.py",
    "load_modules.pl",
    "load_packages.R",
    "loaded.py",
    "modules.py",
    "programs.py",
    "session.py",
    "survey.py",
    "witness.c"
];

/// Changes whenever a survey could find something else in the same prefix.
pub fn inspection_digest() -> Digest {
    Digest::of(INSPECTION.iter().map(|(_, text)| text))
}

pub struct Scripts {
    dir: PathBuf,
    /// `dir` and Spack's launcher, as jobs see them.
    seen: PathBuf,
    spack: PathBuf,
}

impl Scripts {
    /// With a `graph`, its local sources are pinned, so that a script's concretization gives the
    /// same one.
    pub fn write(
        layout: &Layout,
        work: &WorkDir,
        tools: &Tools,
        graph: Option<&Graph>,
    ) -> files::Result<Self> {
        let mount = work.scripts();
        let scripts = Self {
            dir: mount.path_in(Backend::Host),
            seen: layout.seen(&mount),
            spack: layout.launcher(),
        };
        for (name, text) in SCRIPTS.iter().chain(INSPECTION) {
            scripts.put(name, text.as_bytes())?;
        }
        for program in ["python.sh", "spack.sh"].map(|name| scripts.dir.join(name)) {
            fs::set_permissions(&program, Permissions::from_mode(0o755)).at("write", &program)?;
        }
        for (scope, sections) in [
            ("base", base(layout, tools)),
            ("forced", forced(layout, work, tools, graph)),
        ] {
            for (key, value) in sections {
                let file = format!("{scope}/{}.yaml", key.trim_end_matches(':'));
                scripts.put(&file, format!("{:#}\n", json!({key: value})).as_bytes())?;
            }
        }
        Ok(scripts)
    }

    /// Leaves a script its orders, and returns the path at which it finds them.
    pub fn request(&self, name: &str, request: &Value) -> files::Result<String> {
        self.put(name, request.to_string().as_bytes())?;
        Ok(self.path(name))
    }

    pub fn path(&self, name: &str) -> String {
        self.seen.join(name).display().to_string()
    }

    pub fn spack_python(
        &self,
        script: &str,
        args: impl IntoIterator<Item = String>,
    ) -> Vec<String> {
        let launcher = self.spack.display().to_string();
        let head = [launcher, "python".into(), self.path(script)];
        head.into_iter().chain(args).collect()
    }

    /// A job that is being adopted may be reading these files, so they are replaced whole.
    fn put(&self, name: &str, bytes: &[u8]) -> files::Result<()> {
        let path = self.dir.join(name);
        if fs::read(&path).is_ok_and(|old| old == bytes) {
            return Ok(());
        }
        files::write(&path, bytes)
    }
}

/// Reads the JSON that a phase's script left in `dir`, if it got that far.
pub fn report<T: DeserializeOwned>(
    dir: &Path,
    name: &str,
    phase: Phase,
    limit: u64,
) -> Result<Option<T>> {
    let Some(json) = untrusted::read(dir, name, limit)? else {
        return Ok(None);
    };
    serde_json::from_slice(&json).map_err(|error| Error::Report {
        phase,
        file: name.into(),
        reason: error.to_string(),
    })
}

/// Whether the user wants Spack's concretizer just as it is.
pub fn stock_solver() -> bool {
    files::switch("SPACK_AGENT_STOCK_SOLVER")
}

/// A key that ends in a colon replaces the lower scopes' value, where others are merged with it.
type Sections = Vec<(&'static str, Value)>;

fn base(layout: &Layout, tools: &Tools) -> Sections {
    let external = |(name, externals): (&String, _)| {
        (
            name.clone(),
            json!({"externals": externals, "buildable": false}),
        )
    };
    let packages: Map<_, _> = tools.externals.iter().map(external).collect();
    // Images have clingo. On the host, Spack may fetch it as it usually does.
    let may_bootstrap = layout.backend == Backend::Host
        && layout.project.network != Network::None
        && !files::offline();
    vec![
        ("bootstrap", json!({"enable": may_bootstrap})),
        ("concretizer", json!({"static_analysis": !stock_solver()})),
        ("packages", packages.into()),
        ("repos:", json!({"builtin": layout.builtin_root()})),
    ]
}

fn forced(layout: &Layout, work: &WorkDir, tools: &Tools, graph: Option<&Graph>) -> Sections {
    let require = |spec: String| json!({"require:": [spec]});
    let mut packages = Map::new();
    for language in externals::LANGUAGES {
        let compiler = tools.compiler(layout.toolchain, language);
        packages.insert(language.into(), require(compiler.into()));
    }
    for node in graph.iter().flat_map(|graph| graph.nodes()) {
        if let Some(path) = &node.dev_path {
            // It is a mount's target or in the cache, so it has no quote.
            let pin = format!("@={} dev_path='{}'", node.version, path.display());
            packages.insert(node.name.clone(), require(pin));
        }
    }
    let stages = work.stages_elsewhere(layout);
    let config = json!({
        "install_tree:": {
            "root": layout.seen(&layout.store),
            "projections": {
                "all": "{architecture.platform}-{architecture.target}/{name}-{version}-{hash}"
            },
        },
        "source_cache": layout.seen(&layout.downloads).join(super::install::downloads::SOURCE_CACHE),
        "misc_cache": layout.seen(&layout.index),
        "build_stage:": [stages.unwrap_or_else(|| "$SPACK_AGENT_STATE/stage".into())],
        "test_stage": "$SPACK_AGENT_STATE/test",
        "checksum": true,
    });
    let namespace = &layout.project.repository.namespace;
    let mut sections = vec![
        ("concretizer", json!({"reuse:": false})),
        ("config", config),
        ("modules", json!({"default": {"enable:": []}})),
        ("packages", packages.into()),
        ("repos", json!({namespace: layout.repository_root()})),
        ("upstreams:", json!({})),
    ];
    sections.extend(layout.is_sealed.then(|| ("mirrors:", json!({}))));
    sections
}
