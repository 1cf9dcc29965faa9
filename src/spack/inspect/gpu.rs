//! What a verification says of a package for GPUs when it was given none.

use std::sync::LazyLock;

use regex::Regex;

use crate::diagnosis::Category;
use crate::spack::concretize::graph::{Graph, Node};
use crate::spack::phase::{Halt, Run};
use crate::spack::{Error, Phase};
use crate::text::{self, built_in};

/// What a GPU's run-time libraries say where there is no GPU, or no driver for one.
pub(super) static NO_GPU: LazyLock<Regex> = LazyLock::new(|| {
    built_in(concat!(
        r"(?im)^.*(driver version is insufficient|no (cuda|rocm)-capable device|found no nvidia driver",
        r"|(cuda|hip)_?error_?(no_?device|insufficient_?driver|stub_?library)|driver is a stub",
        r"|driver not loaded|lib(cuda|nvidia-\w+)\.so\S*: cannot open).*$",
    ))
});

/// Warns that a pass says nothing of the root's code for GPUs.
pub fn disclaim(run: &mut Run<'_>, graph: &Graph) {
    if is_lacking(run, graph, graph.root()) {
        run.warn(
            "nothing ran on a GPU, since the jobs were given none; --gpus gives them one".into(),
        );
    }
}

/// `halt`, or else the host's fault if a test or a command failed for want of a GPU.
///
/// An agent's script stays a failure, since the agent can write one that needs none.
pub fn excuse(run: &Run<'_>, graph: &Graph, halt: Halt) -> Halt {
    let Halt::Failed(failure) = &halt else {
        return halt;
    };
    let (phase, found) = (failure.phase, &failure.diagnosis);
    let is_trial = phase > Phase::Inspect || found.category == Category::Test;
    // A build's probes may complain of the driver and go on, so there only its cause counts.
    let complaint = (NO_GPU.find(&found.cause))
        .or_else(|| NO_GPU.find(&found.excerpt).filter(|_| is_trial))
        .filter(|_| phase != Phase::Inspect && is_lacking(run, graph, graph.root()));
    let Some(complaint) = complaint.map(|it| text::one_line(it.as_str(), 200)) else {
        return halt;
    };
    if phase == Phase::Script {
        let hint = "the script has no GPU, so it may run only what needs none";
        return halt.amended(|it| it.hint = Some(hint.into()));
    }
    let fault = format!("the {phase} phase needs a GPU, and was given none: {complaint}");
    let hint = "add --gpus auto on a host that has one, or leave out the tests that use it";
    Error::site(&fault, hint).into()
}

/// Whether a node is for GPUs, and the jobs have none.
pub(super) fn is_lacking(run: &Run<'_>, graph: &Graph, node: &Node) -> bool {
    let is_on = |variant: &str| node.variants.get(variant) == Some(&true);
    let is_toolkit = |node: &Node| ["cuda", "hip"].contains(&node.name.as_str());
    let is_for_gpus =
        is_on("cuda") || is_on("rocm") || graph.run_time_of(node).into_iter().any(is_toolkit);
    is_for_gpus && run.builder.gpus.is_empty()
}
