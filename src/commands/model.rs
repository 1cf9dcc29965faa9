//! `doctor`'s findings on the agent and its model, for both programs.

use secrecy::SecretString;

use crate::config::{AgentKind, Config};
use crate::context::Context;
use crate::harness::tool::Failure;
use crate::harness::{Catalogue, Layers, Trial};
use crate::repair::agent::Planner;
use crate::runner::Finding;
use crate::text;

const TOPIC: &str = "model";

/// Whether the planner of a configuration is set up, and whether its server calls a tool.
pub(super) async fn of_planner(config: Option<&Config>, context: &Context) -> Vec<Finding> {
    let Some(Config { agent, runner, .. }) = config else {
        return Vec::new();
    };
    if agent.kind == AgentKind::Rules {
        return vec![Finding::ok("agent", "rules, which need no model")];
    }
    let planner = match Planner::new(agent, runner.backend) {
        Ok(planner) => planner,
        Err(error) => return vec![problem("agent", &error.into())],
    };
    let untried = "not tried, since that takes agent.base_url and agent.model";
    vec![
        Finding::ok("agent", format!("{} is set up", agent.kind.name())),
        finding(planner.try_model(agent), untried, context).await,
    ]
}

/// Whether the server of `chat` and `ask` calls a tool.
pub(super) async fn of_assistant(
    catalogue: &Catalogue,
    layers: Layers,
    api_key: Option<SecretString>,
    context: &Context,
) -> Finding {
    let untried = "none is configured, so fixed rules answer `chat` and `ask`";
    finding(catalogue.try_model(layers, api_key), untried, context).await
}

async fn finding(
    trial: impl Future<Output = Result<Trial, Failure>>,
    untried: &str,
    context: &Context,
) -> Finding {
    let trial = context.cancel.run_until_cancelled(trial).await;
    let (detail, usage) = match trial.unwrap_or_else(|| Err(Failure::new("interrupted"))) {
        Ok(Trial::Called {
            provider,
            api,
            usage,
        }) => {
            let api = api.name();
            (format!("{provider} called a tool, on the {api} API"), usage)
        }
        Ok(Trial::NoServer) => return Finding::ok(TOPIC, untried),
        Ok(Trial::Forbidden(provider)) => {
            let detail = format!("{provider} was not tried, since SPACK_AGENT_OFFLINE is set");
            return Finding::ok(TOPIC, detail);
        }
        Err(failure) => return problem(TOPIC, &failure),
    };
    if usage.input_tokens == 0 {
        let remedy = "have it report usage, which limits on tokens and the check for a cut \
                      prompt need";
        return Finding::warning(TOPIC, format!("{detail}, but counted no tokens"), remedy);
    }
    Finding::ok(TOPIC, detail)
}

fn problem(topic: &str, failure: &Failure) -> Finding {
    let Failure { message, hint } = failure.clone().redacted();
    let remedy = hint.unwrap_or_else(|| "mend that, and run `doctor` again".into());
    Finding::problem(topic, text::plain(&message), remedy)
}
