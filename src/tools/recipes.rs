//! The tools of `spack-agent`. Each calls the command of the same name.

use std::num::NonZero;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Nothing, Result, command, output, require_readable, tool};
use crate::commands::{self, Choice, Exit, Report, Selection};
use crate::commands::{doctor, explain, outdated, prove, session, verify};
use crate::context::Context;
use crate::harness::tool::{Action, Effect, Failure, Output, Preview, Tool};
use crate::harness::{NoSettings, Offer, Role, Tools};
use crate::runner::Toolchain;
use crate::spack::{Spec, Until};
use crate::text;

const TOOLCHAIN_FLAG: &str = "--toolchain=";
const VERSIONS: &str = "perhaps with a version, as in gcc@12. By default, the user's choice.";

/// What the user chose when starting the server. A model can change only the toolchains.
#[derive(Clone)]
pub struct Recipes {
    pub config: PathBuf,
    pub selection: Selection,
    /// The selection as the user wrote it, each flag as `--NAME=VALUE`, to show in a question.
    pub flags: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Verify {
    /// What to build, such as `zlib-ng@2.2` or `hdf5 +mpi`.
    #[schemars(length(min = 1))]
    specs: Vec<String>,
    toolchains: Option<Vec<String>>,
    /// Also run each package's own tests.
    test: Option<bool>,
    /// Also build each spec with each of its boolean variants flipped.
    variants: Option<bool>,
    /// Only check and concretize, which takes seconds. Nothing is built, so it is no pass.
    concretize_only: Option<bool>,
    /// Also build this many of each spec's direct dependents, the cheapest first.
    dependents: Option<NonZero<usize>>,
    /// A git revision, such as HEAD, or a toolchain. Each result's `change` compares it with that.
    compare: Option<String>,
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
struct Outdated {
    /// The packages' names.
    #[schemars(length(min = 1))]
    packages: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Explain {
    /// The log files of one failed build.
    #[schemars(length(min = 1))]
    logs: Vec<PathBuf>,
}

impl Recipes {
    pub fn offer(self) -> Offer {
        Offer::new("recipes", move |_: NoSettings, scope| {
            (scope.get::<Tools>()?).register(scope, Role::Main, self.tools())
        })
        .inject::<Tools>()
    }

    fn tools(&self) -> Vec<Tool> {
        let names: Vec<_> = Toolchain::all().iter().map(|it| it.name()).collect();
        let mut verify = tool(
            self,
            "verify",
            "Check, concretize, build and inspect Spack specs from the recipes as they are now, in \
             throwaway containers, or on the host if the user approves. A failure comes with \
             its cause. This can take hours.",
            Effect::Run,
            Self::verify,
        );
        let mut listed = names.join(", ");
        if let Some((others, last)) = listed.rsplit_once(", ") {
            listed = format!("{others} and {last}");
        }
        verify.spec.parameters["properties"]["toolchains"]["description"] =
            format!("Some of {listed}, {VERSIONS}").into();
        let mut prove = tool(
            self,
            "prove",
            "Prove that a spec builds from an empty store with no network, and write the proof.",
            Effect::Run,
            Self::prove,
        );
        let outdated = tool(
            self,
            "outdated",
            "List the releases that packages' projects have published, and their recipes lack.",
            Effect::Run,
            Self::outdated,
        );
        let explain = tool(
            self,
            "explain",
            "Find the first cause, its category and a hint in a failed Spack build's logs.",
            Effect::Read,
            |_, Explain { logs }| {
                (logs.iter()).try_for_each(|log| require_readable(log, None))?;
                let excerpt = false;
                let request = explain::Request { logs, excerpt };
                Ok(action("explain", async move |it| {
                    explain::explain(&request, &it.cancel).await
                }))
            },
        );
        let status = tool(
            self,
            "status",
            "Show the state and the attempts of the repair session.",
            Effect::Read,
            |recipes, Nothing {}| {
                let file = recipes.config.clone();
                Ok(action("status", async move |_| {
                    session::status(&file, None)
                }))
            },
        );
        let doctor = tool(
            self,
            "doctor",
            "Say what this host can and cannot do, with a remedy for each problem.",
            Effect::Read,
            |recipes, Nothing {}| {
                let (file, backend) = (recipes.config.clone(), recipes.selection.backend);
                Ok(action("doctor", async move |it| {
                    Ok(doctor::doctor(&file, backend, it).await)
                }))
            },
        );
        prove.spec.parameters["properties"]["toolchain"]["description"] =
            format!("One of {listed}, {VERSIONS}").into();
        vec![verify, prove, outdated, explain, status, doctor]
    }

    fn verify(&self, args: Verify) -> Result<Action> {
        let request = verify::Request {
            selection: self.selection(&args.toolchains.unwrap_or_default())?,
            specs: args
                .specs
                .iter()
                .map(|it| spec(it))
                .collect::<Result<_>>()?,
            test: args.test.unwrap_or_default(),
            variants: args.variants.unwrap_or_default(),
            until: (args.concretize_only == Some(true)).then_some(Until::Concretize),
            comparing: verify::Comparing {
                dependents: args.dependents.map(Some),
                compare: args.compare,
            },
            ..verify::Request::default()
        };
        // A spec can hold flags that make a compiler run anything. `prove` refuses such a backend.
        let (settings, _) = request.selection.settings(&self.config).map_err(failure)?;
        let (needs_approval, file) = (!settings.backend.isolates(), self.config.clone());
        tracing::debug!(needs_approval, "prepared a call of verify");
        let preview = needs_approval.then(|| self.question(&request));
        let action = action("verify", async move |context| {
            let verified = Box::pin(verify::verify(&file, &request, context)).await?;
            Ok(verified.saved.map(|()| verified.report)?)
        });
        Ok(action.once_approved(preview))
    }

    fn prove(&self, args: Prove) -> Result<Action> {
        let request = prove::Request {
            selection: self.selection(&Vec::from_iter(args.toolchain))?,
            spec: Some(spec(&args.spec)?),
            twice: args.twice.unwrap_or_default(),
            ..prove::Request::default()
        };
        let file = self.config.clone();
        Ok(action("prove", async move |it| {
            prove::prove(&file, &request, it).await
        }))
    }

    fn outdated(&self, Outdated { packages }: Outdated) -> Result<Action> {
        let specs = packages.iter().map(|it| spec(it)).collect::<Result<_>>()?;
        let request = outdated::Request {
            choice: Choice {
                specs,
                ..Choice::default()
            },
            refresh: false,
            selection: self.selection.clone(),
        };
        // Recipes are code, and the caller may have written them.
        let (settings, _) = self.selection.settings(&self.config).map_err(failure)?;
        let preview = (!settings.backend.isolates())
            .then(|| self.on_the_host("outdated", Vec::new(), &request.choice.specs));
        let file = self.config.clone();
        let action = action("outdated", async move |it| {
            outdated::outdated(&file, &request, it).await
        });
        Ok(action.once_approved(preview))
    }

    /// The user's selection, with the call's toolchains if it names any.
    fn selection(&self, toolchains: &[String]) -> Result<Selection> {
        let mut selection = self.selection.clone();
        if !toolchains.is_empty() {
            let parsed = toolchains.iter().map(|name| Ok(name.parse()?));
            selection.toolchain = parsed.collect::<Result<_>>()?;
        }
        Ok(selection)
    }

    /// Asks for a verification on the host.
    fn question(&self, request: &verify::Request) -> Preview {
        let toolchains = request.selection.toolchain.iter();
        let mut flags: Vec<_> = (toolchains.map(|it| format!("{TOOLCHAIN_FLAG}{it}"))).collect();
        flags.extend(request.test.then(|| "--test".into()));
        flags.extend(request.variants.then(|| "--variants".into()));
        flags.extend(request.until.map(|_| "--until=concretize".into()));
        let verify::Comparing {
            dependents,
            compare,
        } = &request.comparing;
        flags.extend(dependents.flatten().map(|it| format!("--dependents={it}")));
        flags.extend(compare.iter().map(|it| format!("--compare={it}")));
        self.on_the_host("verify", flags, &request.specs)
    }

    /// Asks to run a command on the host, and shows the command line that does the same.
    fn on_the_host(&self, command: &str, flags: Vec<String>, specs: &[Spec]) -> Preview {
        let config = format!("--config={}", self.config.display());
        let mut words = vec!["spack-agent".into(), command.into(), config];
        let own = self.flags.iter();
        words.extend(own.filter(|it| !it.starts_with(TOOLCHAIN_FLAG)).cloned());
        words.extend(flags);
        words.push("--".into());
        words.extend(specs.iter().map(Spec::to_string));
        let command = text::shell_line(&words);
        Preview {
            title: format!("Run on this host, with no container: {command}"),
            diff: String::new(),
            command: Some(command),
        }
    }
}

fn spec(text: &str) -> Result<Spec> {
    (text.parse()).map_err(|why| Failure::new(format!("{text:?} is not a spec: {why}")))
}

#[expect(clippy::needless_pass_by_value, reason = "for `map_err`")]
fn failure(error: commands::Error) -> Failure {
    Failure::of(&*error)
}

/// Runs a command. What would exit with 0 or 2 is a result, and all else is a failure.
fn action<R: Report>(
    name: &'static str,
    work: impl AsyncFnOnce(&Context) -> commands::Result<R> + Send + 'static,
) -> Action {
    command(async move |context| -> Result<Output> {
        let ended = Box::pin(work(&context)).await;
        if context.cancel.is_cancelled() {
            return Err(Failure::new("cancelled"));
        }
        let report = ended.map_err(failure)?;
        let output = output(name, &report);
        if report.exit() == Exit::CouldNotWork {
            let reason = format!("{name} could not do its work: {}", output.data);
            return Err(Failure::new(reason));
        }
        Ok(output)
    })
}
