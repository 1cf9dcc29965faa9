//! The Spack configuration that every job gets, written beside its scripts.
//!
//! From lowest to highest priority, the scopes are `base` (defaults that a site may replace), the
//! site's own directory, an environment's, and `forced` (what a verdict depends on).

use std::fs;

use serde_json::{Map, Value, json};

use super::externals::{LANGUAGES, Tools};
use super::layout::{Layout, SOURCE_CACHE};
use super::work_dir::WorkDir;
use crate::files::{self, At};
use crate::spack::Repository;
use crate::spack::scripts::Scripts;

/// Writes the scripts and both scopes into `work`. Each of `pins` is a package and what it must be.
pub fn write(
    layout: &Layout,
    work: &WorkDir,
    tools: &Tools,
    pins: &[(&str, String)],
) -> files::Result<Scripts> {
    let mount = work.scripts();
    let scripts = Scripts::write(mount.host_path(), layout.seen(&mount), layout.launcher())?;
    for (scope, sections) in [
        ("base", base(layout, tools)),
        ("forced", forced(layout, work, tools, pins)),
    ] {
        for (key, value) in sections {
            let file = format!("{scope}/{}.yaml", key.trim_end_matches(':'));
            scripts.put(file, format!("{:#}\n", json!({key: value})).as_bytes())?;
        }
    }
    scripts.put("forced/repos.yaml", repositories(layout).as_bytes())?;
    if let Some(cache) = layout.build_cache() {
        scripts.put("trusted.key", &fs::read(&cache.key).at("read", &cache.key)?)?;
    } else if !layout.is_sealed {
        // A resume may have dropped the setting.
        for file in ["forced/mirrors.yaml", "trusted.key"] {
            files::remove(&mount.host_path().join(file))?;
        }
    }
    Ok(scripts)
}

/// The text of `repos.yaml`, in which the order counts: the user's own, an environment's, `builtin`.
fn repositories(layout: &Layout) -> String {
    let project = &layout.project;
    let mut all: Vec<_> = project.environment.repositories.iter().collect();
    let position = if project.repository.needs_builtin() {
        0
    } else {
        all.len()
    };
    all.insert(position, &project.repository);
    let line = |it: &Repository| {
        format!(
            "  {}: {}\n",
            json!(it.namespace),
            json!(layout.seen_in_packages(&it.root))
        )
    };
    let lines: String = all.into_iter().map(line).collect();
    format!("repos:\n{lines}")
}

/// Whether the user wants Spack's concretizer just as it is.
pub fn stock_concretizer() -> bool {
    files::switch("SPACK_AGENT_STOCK_SOLVER")
}

/// A scope's files, by their top key. One that ends in a colon replaces the lower scopes' value,
/// where others are merged with it.
type Sections = Vec<(&'static str, Value)>;

fn base(layout: &Layout, tools: &Tools) -> Sections {
    let mut packages = Map::new();
    // Spack takes an external where it fits, and builds the package otherwise. It never builds a
    // compiler to compile with.
    for (name, externals) in tools.offered_and_held_back().0 {
        packages.insert(name, json!({"externals": externals}));
    }
    if !replaces_externals(layout) {
        tie_meson_to_python(&mut packages);
    }
    // Images have clingo. The host's Spack may fetch it as it usually does.
    let may_bootstrap = layout.backend.uses_host_spack() && layout.project.is_online();
    // Spack runs gpg only where bootstrapping is enabled, although it needs to fetch nothing.
    let bootstrap = match layout.build_cache() {
        Some(_) if !may_bootstrap => json!({"enable": true, "sources:": []}),
        _ => json!({"enable": may_bootstrap}),
    };
    let static_analysis = !stock_concretizer();
    vec![
        ("bootstrap", bootstrap),
        ("concretizer", json!({"static_analysis": static_analysis})),
        ("packages", packages.into()),
        ("repos:", json!({"builtin": layout.builtin_root()})),
    ]
}

/// Says which Python the image's Meson runs on. Spack would look for the only one that is declared,
/// and refuse every spec once a site has declared another.
fn tie_meson_to_python(packages: &mut Map<String, Value>) {
    const ID: &str = "spack-agent-python";
    let python = packages
        .get_mut("python")
        .filter(|it| it["externals"][1].is_null());
    let Some(python) = python.and_then(|it| it["externals"].get_mut(0)) else {
        return;
    };
    python["id"] = ID.into();
    let mesons = packages.get_mut("meson");
    let mesons = mesons.and_then(|it| it["externals"].as_array_mut());
    for meson in mesons.into_iter().flatten() {
        meson["dependencies"] = json!([{"id": ID}]);
    }
}

/// Whether the site's `packages.yaml` may put its externals in the place of the image's.
fn replaces_externals(layout: &Layout) -> bool {
    let site = layout.project.site.as_ref();
    let text = site.and_then(|it| fs::read_to_string(it.join("packages.yaml")).ok());
    text.is_some_and(|text| text.contains("python::") || text.contains("externals::"))
}

fn forced(layout: &Layout, work: &WorkDir, tools: &Tools, pins: &[(&str, String)]) -> Sections {
    let compilers = LANGUAGES.map(|it| (it, tools.compiler(layout.toolchain, it).0.to_owned()));
    let require = |(name, spec): &(&str, _)| ((*name).to_owned(), json!({"require:": [spec]}));
    let packages: Map<_, _> = compilers.iter().chain(pins).map(require).collect();
    let stages = layout.stages_elsewhere(work);
    let mut config = json!({
        "install_tree:": {
            "root": layout.seen(&layout.store),
            "projections": {
                "all": "{architecture.platform}-{architecture.target}/{name}-{version}-{hash}"
            },
        },
        "source_cache": layout.seen(&layout.downloads).join(SOURCE_CACHE),
        "misc_cache": layout.seen(&layout.index),
        "build_stage:": [stages.unwrap_or_else(|| "$SPACK_AGENT_STATE/stage".into())],
        "test_stage": "$SPACK_AGENT_STATE/test",
        "checksum": true,
    });
    if let Some(length) = layout.padded_length() {
        config["install_tree:"]["padded_length"] = length.into();
    }
    // What gpg says of a binary that is refused must not be taken for the cause of a failure.
    if layout.build_cache().is_some() {
        config["suppress_gpg_warnings"] = true.into();
    }
    let mut sections = vec![
        ("concretizer", json!({"reuse:": false})),
        ("config", config),
        ("modules", json!({"default": {"enable:": []}})),
        ("packages", packages.into()),
        ("upstreams:", json!({})),
    ];
    sections.extend(layout.build_cache().map(|cache| {
        let url = cache.place.to_string();
        let mirror = json!({"url": url, "binary": true, "source": false, "signed": true});
        ("mirrors", json!({"spack-agent-build-cache": mirror}))
    }));
    sections.extend(layout.is_sealed.then(|| ("mirrors:", json!({}))));
    sections
}
