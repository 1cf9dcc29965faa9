//! A site's build cache, filled from the lab's own store.

use serde_json::json;

use crate::lab::{Lab, copy};

/// Verifies the goal, pushes its dependency `package` to a mirror, and gives the site that mirror.
pub fn serve_from_build_cache(lab: &mut Lab, package: &str) {
    let push = "spack buildcache push --unsigned --update-index $SPACK_AGENT_STATE/mirror";
    lab.set("goal.expect_commands", format!("{push} {package}"));
    lab.run().verified();
    lab.unset("goal.expect_commands");

    let mirror = lab.path("site/mirror");
    let mirrors = json!({"mirrors": {"lab": {"url": mirror, "signed": false}}});
    lab.write("site/mirrors.yaml", &mirrors.to_string());
    copy(&lab.path(".spack-agent/work/01/expect/mirror"), &mirror);
    lab.set("runner.spack_config", "site");
}
