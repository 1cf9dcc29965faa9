//! What makes the harness `pkg-assistant`: the skills in its prompt, and the skill that explains
//! it.

use std::fmt::Write;
use std::sync::Arc;

use serde_json::json;

use super::Skills;
use crate::harness::tool::Output;
use crate::harness::{Catalogue, NoSettings, Offer, Prompt};
use crate::skill::Catalog;
use crate::text::clip;

const GUIDE: &str = include_str!("guide.md");
const MANUALS: [&str; 2] = [
    include_str!("../../docs/skills.md"),
    include_str!("../../docs/assistant.md"),
];
const LONGEST_DESCRIPTION: usize = 1024;

impl Skills {
    /// All that `chat` and `ask` can mount.
    pub fn catalogue(self: &Arc<Self>) -> Catalogue {
        let skills = Arc::clone(self);
        let prompt = Offer::new("skill-prompt", move |_: NoSettings, scope| {
            let text = front_matter(&skills.catalog()?);
            scope.get::<Prompt>()?.add(scope, "Skills", &text);
            Ok(())
        });
        let mut catalogue = Catalogue::standard();
        catalogue.add(self.offer());
        catalogue.add(prompt.inject::<Prompt>());
        catalogue
    }
}

/// Names and descriptions only, so that a skill's guidance costs tokens only where it is used.
fn front_matter(catalog: &Catalog) -> String {
    let mut text = include_str!("skills.md").to_owned() + "\n";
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
pub(super) fn guide() -> Output {
    let version = env!("CARGO_PKG_VERSION");
    let data =
        json!({"name": "pkg-assistant", "version": version, "guidance": GUIDE, "manuals": MANUALS});
    Output::new(GUIDE, data)
}
