//! The commands on a configuration file: `init` and `config`.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use console::style;
use serde::Serialize;
use serde_json::{Value, json};

use super::output::{Output, table};
use super::{Exit, Result, args};
use crate::config::{self, Config, project};
use crate::context::Context;
use crate::repair;
use crate::runner::{self, Backend, Image, Source, Toolchain, Volume};
use crate::spack::{self, Layout, Project, Role};

pub fn init(file: &Path, args: &args::Init, output: Output) -> Result<Exit> {
    let init = config::Init {
        source: args.source.clone(),
        packages: args.packages.clone(),
        spec: args.spec.clone(),
        agent: args.agent,
    };
    config::init(file, &init, args.force)?;
    output.report(&json!({"file": file}), || {
        format!(
            "wrote {}; `spack-agent run` starts a session\n",
            file.display()
        )
    });
    Ok(Exit::Met)
}

#[derive(Serialize)]
struct Shown<'a> {
    #[serde(flatten)]
    config: &'a Config,
    images: Vec<String>,
    volumes: Vec<String>,
    /// Those that a run would clone first. Until then, the mounts are not known.
    missing_checkouts: Vec<&'static str>,
    checkouts: Value,
    mounts: Vec<ShownMount>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    dag: Vec<Dag>,
}

/// As a build has it.
#[derive(Serialize)]
struct ShownMount {
    source: String,
    target: PathBuf,
    access: Value,
}

#[derive(Serialize)]
struct Dag {
    toolchain: Toolchain,
    graph: String,
    cause: Option<String>,
}

pub async fn show(file: &Path, dag: bool, output: Output, context: &Context) -> Result<Exit> {
    let config = Config::load(file)?;
    let previews = if dag {
        repair::concretize(&config, context).await?
    } else {
        Vec::new()
    };
    let missing = project::missing_checkouts(&config, context);
    let project = if missing.is_empty() {
        Some(project::obtain(&config, context).await?)
    } else {
        None
    };
    let stores = config
        .runner
        .toolchains
        .iter()
        .copied()
        .map(spack::store_volume);
    let volumes = stores.chain([config.runner.download_volume.clone()]);
    let dag = previews.into_iter().map(|(toolchain, preview)| Dag {
        toolchain,
        graph: preview.concretizer_output,
        cause: preview.failure.map(|failure| failure.diagnosis.cause),
    });
    let shown = Shown {
        config: &config,
        images: images(&config).iter().map(Image::to_string).collect(),
        volumes: volumes.map(|name| runner::volume_name(&name)).collect(),
        missing_checkouts: missing.iter().map(|upstream| upstream.name()).collect(),
        checkouts: project.as_ref().map_or(json!({}), checkouts),
        mounts: project.map(|it| mounts(it, &config)).unwrap_or_default(),
        dag: dag.collect(),
    };
    output.report(&shown, || describe(&shown));
    let is_concretized = shown.dag.iter().all(|dag| dag.cause.is_none());
    Ok(if is_concretized {
        Exit::Met
    } else {
        Exit::NotMet
    })
}

/// The images that a run needs.
pub fn images(config: &Config) -> Vec<Image> {
    if config.runner.backend == Backend::Host {
        return Vec::new();
    }
    let toolchains = &config.runner.toolchains;
    let agent = toolchains.first().filter(|_| config.agent.kind.is_cli());
    let builders = toolchains.iter().copied().map(Image::Builder);
    builders.chain(agent.copied().map(Image::Agent)).collect()
}

fn checkouts(project: &Project) -> Value {
    json!({
        "spack": project.spack,
        "packages": project.packages,
        "builtin": project.builtin.as_ref().map(|builtin| &builtin.checkout),
        "compiler_wrapper": project.compiler_wrapper,
    })
}

fn mounts(project: Project, config: &Config) -> Vec<ShownMount> {
    if config.runner.backend == Backend::Host {
        return Vec::new();
    }
    // Only their names are shown, so the volumes need not exist.
    let volume = |name: &str| Volume {
        name: runner::volume_name(name),
        dir: "/nonexistent".into(),
    };
    let toolchain = config.runner.toolchains[0];
    let store = volume(&spack::store_volume(toolchain));
    let downloads = volume(&project.download_volume);
    let layout = Layout::new(project, toolchain, Backend::Podman, store, downloads);
    let shown = |mount: runner::Mount| ShownMount {
        source: match mount.source {
            Source::Path(path) => path.display().to_string(),
            Source::Volume(volume) => format!("volume {}", volume.name),
            Source::Empty => "an empty directory".into(),
            Source::Hidden(_) => "hidden".into(),
        },
        target: mount.target,
        access: json!(mount.access),
    };
    layout.mounts(Role::Build).into_iter().map(shown).collect()
}

fn describe(shown: &Shown) -> String {
    let document = json!(shown);
    let mut text = String::new();
    let mut section = |title: &str, body: String| {
        if !body.is_empty() {
            let _ = write!(text, "{}\n{body}\n", style(title).bold());
        }
    };
    let session = json!({"file": document["file"], "folder": document["state_dir"]});
    section("session", settings(&session));
    for name in ["workspace", "goal", "agent", "runner", "checkouts"] {
        section(name, settings(&document[name]));
    }
    for name in ["missing_checkouts", "images", "volumes"] {
        let items = document[name].as_array().into_iter().flatten();
        let rows: Vec<_> = items.map(|item| vec![cell(item)]).collect();
        section(&name.replace('_', " "), table(2, &rows));
    }
    let row = |it: &ShownMount| {
        vec![
            it.target.display().to_string(),
            cell(&it.access),
            it.source.clone(),
        ]
    };
    section(
        "mounts of a build",
        table(2, &shown.mounts.iter().map(row).collect::<Vec<_>>()),
    );
    for dag in &shown.dag {
        let body = dag.cause.as_ref().unwrap_or(&dag.graph);
        let rows: Vec<_> = body.lines().map(|line| vec![line.to_owned()]).collect();
        section(&format!("graph with {}", dag.toolchain), table(2, &rows));
    }
    text.pop();
    text
}

/// The values that are set, with nested keys joined by dots.
fn settings(object: &Value) -> String {
    fn collect(prefix: &str, object: &Value, rows: &mut Vec<Vec<String>>) {
        for (key, value) in object.as_object().into_iter().flatten() {
            if value.is_object() {
                collect(&format!("{prefix}{key}."), value, rows);
            } else if !cell(value).is_empty() {
                rows.push(vec![format!("{prefix}{key}"), cell(value)]);
            }
        }
    }
    let mut rows = Vec::new();
    collect("", object, &mut rows);
    table(2, &rows)
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.replace('\n', " "),
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}
