//! The tools of `spack-agent`. Each runs this program's command of the same name, with `--json`.
//!
//! A process of its own keeps a command's output off the protocol's stream, and lets it remove its
//! containers even if the server is killed.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};

use super::abridged;
use crate::harness::tool::{Action, Call, Effect, Failure, Output, Preview, Tool};
use crate::harness::{NoSettings, Offer, Role, Tools};
use crate::runner::Toolchain;
use crate::spack::Spec;
use crate::text::clip;

const TOOLCHAIN: &str = "--toolchain=";

type Result<T> = std::result::Result<T, Failure>;

/// What the user chose when starting the server. A model cannot change it.
pub struct Recipes {
    pub config: PathBuf,
    /// The flags that `verify` and `prove` share, each as `--NAME=VALUE`.
    pub selection: Vec<OsString>,
    /// Whether a configuration chooses the host backend. Asked for each call, as the command asks.
    pub is_on_host: fn(&Path) -> Result<bool>,
}

#[derive(Deserialize, JsonSchema)]
struct Verify {
    /// What to build, such as `zlib-ng@2.2` or `hdf5 +mpi`.
    #[schemars(length(min = 1))]
    specs: Vec<String>,
    /// Some of gcc, clang and oneapi. By default, the user's choice.
    toolchains: Option<Vec<String>>,
    /// Also run each package's own tests.
    test: Option<bool>,
    /// Also build each spec with each of its boolean variants flipped.
    variants: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
struct Prove {
    spec: String,
    /// By default, the user's choice.
    toolchain: Option<String>,
    /// Build twice, and list the files that differ.
    twice: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
struct Explain {
    /// The log files of one failed build.
    #[schemars(length(min = 1))]
    logs: Vec<PathBuf>,
}

#[derive(Deserialize, JsonSchema)]
struct Nothing {}

impl Recipes {
    pub fn offer(self) -> Offer {
        let recipes = Arc::new(self);
        Offer::new("recipes", move |_: NoSettings, scope| {
            (scope.get::<Tools>()?).register(scope, Role::Main, recipes.tools())
        })
        .inject::<Tools>()
    }

    fn tools(self: &Arc<Self>) -> Vec<Tool> {
        vec![
            self.tool(
                "verify",
                "Check, concretize, build and inspect Spack specs from the recipes as they are now, in \
                 throwaway containers, or on the host if the user approves. A failure comes with \
                 its cause. This can take hours.",
                Effect::Run,
                |recipes, it: Verify| {
                    let mut args = recipes.selected(&it.toolchains.unwrap_or_default())?;
                    args.extend(switch("--test", it.test));
                    args.extend(switch("--variants", it.variants));
                    with_specs(args, &it.specs)
                },
            ),
            self.tool(
                "prove",
                "Prove that a spec builds from an empty store with no network, and write the proof.",
                Effect::Run,
                |recipes, it: Prove| {
                    let mut args = recipes.selected(it.toolchain.as_slice())?;
                    args.extend(switch("--twice", it.twice));
                    with_specs(args, &[it.spec])
                },
            )
            .choices("toolchain", &Toolchain::ALL.map(Toolchain::name)),
            self.tool(
                "explain",
                "Find the first cause, its category and a hint in a failed Spack build's logs.",
                Effect::Read,
                |_, Explain { logs }| {
                    logs.iter().try_for_each(|log| super::require_readable(log, None))?;
                    let logs = logs.into_iter().map(Into::into);
                    Ok(std::iter::once("--".into()).chain(logs).collect())
                },
            ),
            self.tool(
                "status",
                "Show the state and the attempts of the repair session.",
                Effect::Read,
                |_, Nothing {}| Ok(Vec::new()),
            ),
            self.tool(
                "doctor",
                "Say what this host can and cannot do, with a remedy for each problem.",
                Effect::Read,
                |_, Nothing {}| Ok(Vec::new()),
            ),
        ]
    }

    fn tool<A: DeserializeOwned + JsonSchema + 'static>(
        self: &Arc<Self>,
        name: &'static str,
        description: &str,
        effect: Effect,
        arguments: fn(&Self, A) -> Result<Vec<OsString>>,
    ) -> Tool {
        let recipes = Arc::clone(self);
        Tool::new(name, description, effect, move |given| {
            let mut config = OsString::from("--config=");
            config.push(&recipes.config);
            let mut argv = vec![name.into(), config];
            argv.extend(arguments(&recipes, given)?);
            // A spec can hold flags that make a compiler run anything. `prove` refuses the host.
            let needs_approval = name == "verify" && (recipes.is_on_host)(&recipes.config)?;
            let preview = needs_approval.then(|| on_host(&argv));
            argv.splice(1..1, ["--json".into(), "--quiet".into()]);
            Ok(Action::new(move |call| run(name, argv, call)).once_approved(preview))
        })
    }

    fn selected(&self, toolchains: &[String]) -> Result<Vec<OsString>> {
        let mut args = self.selection.clone();
        if !toolchains.is_empty() {
            args.retain(|it| !it.to_string_lossy().starts_with(TOOLCHAIN));
        }
        let known = Toolchain::ALL.map(Toolchain::name);
        for name in toolchains {
            if !known.contains(&name.as_str()) {
                let hint = format!("the toolchains are {}", known.join(", "));
                return Err(Failure::new(format!("there is no toolchain {name}")).hint(hint));
            }
            args.push(format!("{TOOLCHAIN}{name}").into());
        }
        Ok(args)
    }
}

fn on_host(argv: &[OsString]) -> Preview {
    let words: Vec<_> = argv.iter().map(|word| word.to_string_lossy()).collect();
    let quoted = shlex::try_join(words.iter().map(AsRef::as_ref));
    let command = format!("spack-agent {}", quoted.unwrap_or_else(|_| words.join(" ")));
    Preview {
        title: format!("Run on this host, with no container: {command}"),
        diff: String::new(),
        command: Some(command),
    }
}

fn switch(flag: &str, is_on: Option<bool>) -> Option<OsString> {
    (is_on == Some(true)).then(|| flag.into())
}

fn with_specs(mut args: Vec<OsString>, specs: &[String]) -> Result<Vec<OsString>> {
    args.push("--".into());
    for text in specs {
        let spec = text.parse::<Spec>();
        let spec = spec.map_err(|why| Failure::new(format!("{text:?} is not a spec: {why}")))?;
        args.push(spec.as_str().into());
    }
    Ok(args)
}

async fn run(name: &str, argv: Vec<OsString>, call: Call) -> Result<Output> {
    let failed = |error| Failure::new(format!("cannot run {name}: {error}"));
    let mut command = tokio::process::Command::new(std::env::current_exe().map_err(failed)?);
    command.args(argv).process_group(0).stdin(Stdio::null());
    let command = command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().map_err(failed)?;
    let id = child.id().map(|id| Pid::from_raw(id.cast_signed()));
    let stderr = child.stderr.take();
    let told = tokio::spawn(async move {
        let (mut lines, mut last) = (BufReader::new(stderr?).split(b'\n'), None);
        while let Ok(Some(line)) = lines.next_segment().await {
            let line = clip(&String::from_utf8_lossy(&line), 500);
            if !line.is_empty() {
                call.progress.note(&*last.insert(line));
            }
        }
        last
    });
    let mut ended = std::pin::pin!(child.wait_with_output());
    let Some(ended) = call.cancel.run_until_cancelled(&mut ended).await else {
        id.map(|id| kill(id, Signal::SIGTERM));
        ended.await.map_err(failed)?;
        return Err(Failure::new("cancelled"));
    };
    let ended = ended.map_err(failed)?;
    let Ok(report) = serde_json::from_slice::<Value>(&ended.stdout) else {
        let last = told.await.ok().flatten().unwrap_or_default();
        return Err(Failure::new(format!(
            "{name} ended with {}: {last}",
            ended.status
        )));
    };
    match (ended.status.code(), Failure::deserialize(&report["error"])) {
        (Some(code @ (0 | 2)), _) => Ok(Output::new(name, abridged(&report)).met(code == 0)),
        (_, Ok(failure)) => Err(failure),
        _ => Err(Failure::new(format!(
            "{name} could not do its work: {}",
            abridged(&report)
        ))),
    }
}
