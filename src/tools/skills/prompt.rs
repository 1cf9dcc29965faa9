//! What a model is told of `pkg-assistant`: the skills in its prompt, and the built-in guide.

use std::fmt::Write;

use serde_json::json;

use crate::harness::tool::Output;
use crate::skill::Catalog;
use crate::text::clip;

const GUIDE: &str = include_str!("guide.md");
const MANUALS: [&str; 2] = [
    include_str!("../../../docs/skills.md"),
    include_str!("../../../docs/assistant.md"),
];
const LONGEST_DESCRIPTION: usize = 1024;

/// Lists the skills by name and description, so that guidance costs tokens only where it is used.
pub fn skills(catalog: &Catalog) -> String {
    let mut text = include_str!("prompt.md").to_owned() + "\n";
    for name in catalog.names() {
        let description = catalog.load(name).map_or_else(
            |_| "broken; list_skills says why".into(),
            |skill| clip(&skill.description, LONGEST_DESCRIPTION),
        );
        let _ = writeln!(text, "- {name}: {description}");
    }
    text
}

/// The built-in skill. It carries the manual itself, so the two cannot disagree.
pub fn guide() -> Output {
    let version = env!("CARGO_PKG_VERSION");
    let data =
        json!({"name": "pkg-assistant", "version": version, "guidance": GUIDE, "manuals": MANUALS});
    Output::new(GUIDE, data)
}
