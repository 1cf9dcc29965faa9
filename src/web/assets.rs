//! The page's files, and the policy that keeps it from running or fetching anything else.

pub const STYLE: &str = concat!(
    include_str!("assets/theme.css"),
    include_str!("assets/layout.css"),
    include_str!("assets/parts.css"),
    include_str!("assets/listing.css"),
    include_str!("assets/chat.css"),
);

/// All scripts as one text, since a report has no server to import from.
pub const SCRIPT: &str = concat!(
    include_str!("assets/dom.js"),
    include_str!("assets/address.js"),
    include_str!("assets/api.js"),
    include_str!("assets/parts.js"),
    include_str!("assets/listing.js"),
    include_str!("assets/graph.js"),
    include_str!("assets/cells.js"),
    include_str!("assets/session.js"),
    include_str!("assets/verification.js"),
    include_str!("assets/proof.js"),
    include_str!("assets/campaign.js"),
    include_str!("assets/runs.js"),
    include_str!("assets/log.js"),
    include_str!("assets/reply.js"),
    include_str!("assets/chat.js"),
    include_str!("assets/screen.js"),
    include_str!("assets/app.js"),
);

/// The content security policy. It requires Trusted Types and allows none, so the browser refuses
/// to turn any string into markup.
pub const POLICY: &str = "default-src 'none'; img-src data:; base-uri 'none'; form-action 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

/// The page's HTML. `head` brings in the style and the script.
pub fn page(program: &str, head: &str) -> String {
    let page = include_str!("assets/index.html").replace("{program}", program);
    page.replace("<!-- head -->", head)
}
