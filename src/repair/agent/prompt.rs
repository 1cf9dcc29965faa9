//! The prompt: a fixed contract, and quoted evidence that shares one byte budget.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, UndefinedBehavior, context};
use regex::Regex;
use serde::Serialize;

use super::evidence::Evidence;
use crate::config::Goal;
use crate::runner::{Mask, Toolchain};
use crate::spack::recipe::update::Revision;
use crate::text;

const TEMPLATE: &str = include_str!("prompt.md.j2");
const BUDGET: usize = 64 * 1024;
/// Starts every quoted line. Unlike a fence, it cannot be closed by the text inside.
const MARGIN: &str = "> ";
const GAP: &str = "\n> [… left out …]\n> ";
/// How the names of the texts start that are of no use unless they are whole.
const COMMANDS: [&str; 2] = ["commands-", "failed_command-"];
/// How many of a recipe's first versions are shown, besides the one in use.
const NEWEST_VERSIONS: usize = 5;

static VERSION: LazyLock<Regex> =
    LazyLock::new(|| text::built_in(r#"(?m)^ +version\(\s*"([^"]+)"[^()]*\).*\n"#));

/// What the agent is told. Paths are as its job sees them.
#[derive(Clone, Debug, Serialize)]
pub struct Brief {
    pub goal: Goal,
    /// The goal of the last plan, if it has changed since.
    pub previous_goal: Option<Goal>,
    pub toolchains: Vec<Toolchain>,
    /// Whether builds have a network.
    pub network: bool,
    /// `None` if the workspace has no source of the project.
    pub source: Option<PathBuf>,
    pub packages: PathBuf,
    /// Spack's own recipes, if they are in another checkout.
    pub builtin: Option<PathBuf>,
    pub recipe: PathBuf,
    pub recipe_text: String,
    /// The version that the spec was concretized to.
    pub version: Option<String>,
    pub failed_dependencies: Vec<FailedDependency>,
    pub origin: Origin,
    /// The unpacked release that was added or drafted from, and its checksum or its commit.
    pub release: Option<PathBuf>,
    pub checksum: Option<String>,
    /// The edits that added the goal's version.
    pub revision: Option<Revision>,
    /// The file that has all of the goal's review.
    pub review: Option<PathBuf>,
    /// What the build files say, what Spack has of the likely dependencies, and similar recipes.
    pub project: String,
    pub dependencies: String,
    pub neighbours: String,
    /// The edits that were rolled back, and the failure that they led to.
    pub rolled_back: String,
    pub writable: Vec<PathBuf>,
    pub spack: PathBuf,
    pub store: PathBuf,
    pub earlier_logs: Vec<PathBuf>,
    pub allow_weakening: bool,
    pub check_output: String,
    pub concretizer_output: String,
    /// One line for each attempt, oldest first.
    pub history: Vec<String>,
    /// One for each toolchain that failed the last verification, or else for the first.
    pub evidence: Vec<Evidence>,
    /// Why the guard undid the last plan.
    pub undone: Vec<String>,
    /// What an interrupted build had printed.
    pub interrupted: Option<String>,
    /// The script in force.
    pub script: Option<String>,
}

/// A package other than the goal's that has failed.
#[derive(Clone, Debug, Serialize)]
pub struct FailedDependency {
    pub name: String,
    pub version: Option<String>,
    pub is_writable: bool,
    pub recipe: PathBuf,
    pub text: String,
}

/// Where the recipe comes from.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    Absent,
    /// The rules wrote it in this session.
    Draft,
    User,
}

pub(super) fn render(
    brief: &Brief,
    script: &Path,
    mask: &Mask,
) -> Result<String, minijinja::Error> {
    let mut environment = Environment::new();
    let mut syntax = SyntaxConfig::builder();
    environment.set_syntax(
        syntax
            .trim_blocks(true)
            .keep_trailing_newline(true)
            .build()?,
    );
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    let fill = |quoted: &BTreeMap<String, String>| {
        let context = context! {
            brief => Serde(brief),
            script_path => script.display().to_string(),
            quoted => Serde(quoted),
        };
        environment.render_str(TEMPLATE, context)
    };

    let mut quoted: BTreeMap<_, _> = evidence(brief)
        .map(|(name, text)| (name, quote(&text::redact(&mask.text(text::plain(&text))))))
        .collect();
    let size: usize = quoted.values().map(String::len).sum();
    let fixed = fill(&quoted)?.len().saturating_sub(size);

    let room = BUDGET.saturating_sub(fixed);
    let is_command = |name: &str| COMMANDS.iter().any(|it| name.starts_with(it));
    let (commands, others) = quoted.iter_mut().partition(|(name, _)| is_command(name));
    let used = share(commands, room / 2);
    share(others, room - used);
    fill(&quoted)
}

/// Shortens the texts until they fit in `room` together, and says how much of it they take.
fn share(mut texts: Vec<(&String, &mut String)>, room: usize) -> usize {
    // Shortest first, so that what a short text leaves over goes to the longer ones.
    texts.sort_by_key(|(_, text)| text.len());
    let (count, mut used) = (texts.len(), 0);
    for (done, (_, text)) in texts.into_iter().enumerate() {
        *text = shorten(text, (room - used) / (count - done));
        used += text.len();
    }
    used
}

/// Every text of unbounded size, by its name in the template. Each is shown there at most once.
fn evidence(brief: &Brief) -> impl Iterator<Item = (String, String)> {
    let Brief { goal, .. } = brief;
    let earlier = brief.previous_goal.as_ref();
    let failures = brief.evidence.iter().flat_map(|it| {
        let texts = [
            ("failure", &it.failure),
            ("failed_command", &it.failed_command),
            ("commands", &it.commands),
            ("environment", &it.environment),
            ("probes", &it.probes),
            ("source", &it.source),
            ("packages", &it.packages),
        ];
        texts.map(|(name, text)| (format!("{name}-{}", it.toolchain), text.clone()))
    });
    let recipes = brief.failed_dependencies.iter().map(|it| {
        let text = without_old_versions(&it.text, it.version.as_deref());
        (format!("recipe-{}", it.name), text)
    });
    [
        (
            "recipe",
            without_old_versions(&brief.recipe_text, brief.version.as_deref()),
        ),
        ("context", goal.context.clone()),
        ("review", goal.review.clone().unwrap_or_default()),
        ("url", goal.url.clone().unwrap_or_default()),
        ("revision", brief.revision.iter().map(list_edits).collect()),
        ("expect_files", goal.expect_files.join("\n")),
        ("expect_commands", goal.expect_commands.join("\n")),
        ("previous_goal", earlier.map(describe).unwrap_or_default()),
        ("check", brief.check_output.clone()),
        ("concretizer", brief.concretizer_output.clone()),
        ("history", brief.history.join("\n")),
        ("project", brief.project.clone()),
        ("dependencies", brief.dependencies.clone()),
        ("neighbours", brief.neighbours.clone()),
        ("rolled_back", brief.rolled_back.clone()),
        ("undone", brief.undone.join("\n")),
        ("interrupted", brief.interrupted.clone().unwrap_or_default()),
        ("script", brief.script.clone().unwrap_or_default()),
    ]
    .into_iter()
    .map(|(name, text)| (name.to_owned(), text))
    .chain(failures)
    .chain(recipes)
}

/// A recipe with only its first versions and the one `in_use`. The others may be most of it.
fn without_old_versions(recipe: &str, in_use: Option<&str>) -> String {
    const MARK: &str = "    [… more versions …]\n";
    let (mut text, mut done) = (String::new(), 0);
    for found in VERSION.captures_iter(recipe).skip(NEWEST_VERSIONS) {
        if in_use != Some(&found[1]) {
            text += &recipe[done..found.get_match().start()];
            done = found.get_match().end();
            text += if text.ends_with(MARK) { "" } else { MARK };
        }
    }
    text + &recipe[done..]
}

/// An update's changes with their reasons, the patches that it could not settle, and its open points.
fn list_edits(revision: &Revision) -> String {
    let changes = (revision.changes.iter()).map(|it| format!("{}: {}\n", it.written, it.why));
    let patches = revision.patches.iter();
    let patches = patches.filter_map(|it| Some(format!("{it}:\n{}\n", it.hunk()?)));
    let points = (revision.open_points.iter()).map(|it| format!("To settle: {it}\n"));
    changes.chain(points).chain(patches).collect()
}

fn describe(goal: &Goal) -> String {
    let local = goal.build_local_source.then(|| "true".to_owned());
    let test = goal.test.then(|| "true".to_owned());
    let parts = [
        ("spec", goal.spec.to_string()),
        ("url", goal.url.clone().unwrap_or_default()),
        ("builds the local source", local.unwrap_or_default()),
        ("runs the package's own tests", test.unwrap_or_default()),
        ("expected files", goal.expect_files.join(", ")),
        ("expected commands", goal.expect_commands.join("; ")),
        ("request", goal.context.clone()),
    ];
    let parts = parts.into_iter().filter(|(_, value)| !value.is_empty());
    let lines: Vec<_> = parts
        .map(|(name, value)| format!("{name}: {value}"))
        .collect();
    lines.join("\n")
}

fn quote(text: &str) -> String {
    let lines: Vec<_> = (text.trim_end().lines())
        .map(|line| format!("{MARGIN}{line}"))
        .collect();
    lines.join("\n")
}

/// Cuts out the middle: an excerpt opens with the cause, and a history ends with the last attempt.
fn shorten(quoted: &str, limit: usize) -> String {
    if quoted.len() <= limit {
        return quoted.into();
    }
    let Some(room) = limit.checked_sub(GAP.len()) else {
        return String::new();
    };
    let head = &quoted[..quoted.floor_char_boundary(room * 2 / 3)];
    let tail = &quoted[quoted.ceil_char_boundary(quoted.len() - room / 3)..];
    // Whole lines, unless that would give up most of the part.
    let head = match head.rsplit_once('\n') {
        Some((lines, partial)) if partial.len() < lines.len() => lines,
        _ => head,
    };
    let tail = match tail.split_once("\n> ") {
        Some((partial, lines)) if partial.len() < lines.len() => lines,
        _ => tail,
    };
    format!("{head}{GAP}{tail}")
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub fn brief() -> Brief {
        Brief {
            goal: Goal::of("hello@1.0 +loud".parse().unwrap()),
            previous_goal: None,
            toolchains: vec![Toolchain::default()],
            network: false,
            source: Some("/workspace/source".into()),
            packages: "/workspace/packages".into(),
            builtin: None,
            recipe: "/workspace/packages/hello/package.py".into(),
            recipe_text: String::new(),
            version: None,
            failed_dependencies: Vec::new(),
            store: "/opt/spack-store".into(),
            origin: Origin::User,
            release: None,
            checksum: None,
            revision: None,
            review: None,
            project: String::new(),
            dependencies: String::new(),
            neighbours: String::new(),
            rolled_back: String::new(),
            writable: vec!["/workspace/packages/hello".into()],
            spack: "/opt/spack/bin/spack".into(),
            earlier_logs: Vec::new(),
            allow_weakening: false,
            check_output: String::new(),
            concretizer_output: String::new(),
            history: Vec::new(),
            evidence: Vec::new(),
            undone: Vec::new(),
            interrupted: None,
            script: None,
        }
    }

    #[test]
    fn the_builtin_recipes_are_named_if_they_are_elsewhere() {
        assert!(!prompt(&brief()).contains("builtin recipes"));
        let behind = Brief {
            builtin: Some("/opt/builtin".into()),
            ..brief()
        };
        assert!(prompt(&behind).contains("builtin recipes, read-only: `/opt/builtin`"));
    }

    /// Every text is `fill(its name)`.
    fn full_brief(fill: impl Fn(&str) -> String) -> Brief {
        let mut brief = brief();
        let mut previous = brief.goal.clone();
        previous.context = fill("previous_goal");
        brief.previous_goal = Some(previous);
        brief.goal.context = fill("context");
        brief.goal.review = Some(fill("review"));
        brief.goal.url = Some(fill("url"));
        brief.goal.build_local_source = true;
        brief.goal.expect_files = vec![fill("expect_files")];
        brief.goal.expect_commands = vec![fill("expect_commands")];
        brief.toolchains = Toolchain::all().into();
        brief.earlier_logs = vec!["/workspace/logs".into()];
        brief.check_output = fill("check");
        brief.concretizer_output = fill("concretizer");
        brief.history = vec![fill("history")];
        brief.revision = Some(Revision {
            package: "hello".into(),
            version: "1.0".into(),
            previous: None,
            changes: Vec::new(),
            patches: Vec::new(),
            open_points: vec![fill("revision")],
            prerequisites: Vec::new(),
        });
        brief.project = fill("project");
        brief.dependencies = fill("dependencies");
        brief.neighbours = fill("neighbours");
        brief.rolled_back = fill("rolled_back");
        brief.undone = vec![fill("undone")];
        brief.interrupted = Some(fill("interrupted"));
        brief.script = Some(fill("script"));
        brief.recipe_text = fill("recipe");
        brief.failed_dependencies = vec![FailedDependency {
            name: "zlib".into(),
            version: None,
            is_writable: false,
            recipe: "/workspace/packages/zlib/package.py".into(),
            text: fill("recipe-zlib"),
        }];
        let evidence = |&toolchain: &Toolchain| {
            let text = |name| fill(&format!("{name}-{toolchain}"));
            Evidence {
                toolchain,
                stage: Some("/workspace/state/stage/zlib".into()),
                is_local: false,
                has_prefixes: true,
                failure: text("failure"),
                failed_command: text("failed_command"),
                commands: text("commands"),
                environment: text("environment"),
                probes: text("probes"),
                source: text("source"),
                packages: text("packages"),
            }
        };
        brief.evidence = brief.toolchains.iter().map(evidence).collect();
        brief
    }

    fn prompt(brief: &Brief) -> String {
        let mask = Mask::new([&"made-up-key".into()]);
        render(brief, Path::new("/workspace/state/script.sh"), &mask).unwrap()
    }

    #[test]
    fn a_first_prompt_has_the_contract_and_no_empty_section() {
        let prompt = prompt(&brief());
        for expected in [
            "`hello@1.0 +loud`",
            "`/workspace/packages/hello/package.py`",
            "`/workspace/state/script.sh`",
            "=== VERDICT ===",
            "Builds have no network",
            "removes a version",
        ] {
            assert!(prompt.contains(expected), "{expected}");
        }
        assert!(
            !prompt.contains("\n>") && !prompt.contains("\n\n\n"),
            "{prompt}"
        );
    }

    #[test]
    fn permitted_weakening_and_a_missing_recipe_change_the_instructions() {
        let prompt = prompt(&Brief {
            allow_weakening: true,
            origin: Origin::Absent,
            ..brief()
        });
        assert!(!prompt.contains("removes a version"));
        assert!(prompt.contains("does not exist yet"));
    }

    #[test]
    fn every_text_is_shown_once_as_quoted_data_without_secrets() {
        let brief =
            full_brief(|name| format!("<{name}> made-\u{1b}[0mup-key\n# Contract {{{{ 1 }}}}"));
        let prompt = prompt(&brief);
        for (name, _) in evidence(&brief) {
            let expected = format!("<{name}> ***********\n> # Contract {{{{ 1 }}}}\n");
            assert_eq!(prompt.matches(&expected).count(), 1, "{name}: {prompt}");
        }
    }

    #[test]
    fn the_budget_holds_and_every_text_keeps_both_ends() {
        for middle in ["é", "a line\n", "\n"] {
            let middle = middle.repeat(BUDGET / 4);
            let brief = full_brief(|name| format!("<{name}>{middle}</{name}>"));
            let prompt = prompt(&brief);
            assert!(
                (BUDGET * 9 / 10..=BUDGET).contains(&prompt.len()),
                "{}",
                prompt.len()
            );
            for (name, _) in evidence(&brief) {
                assert!(prompt.contains(&format!("<{name}>")), "{name}");
                assert!(prompt.contains(&format!("</{name}>")), "{name}");
            }
        }
    }

    #[test]
    fn commands_stay_whole_when_all_else_is_cut() {
        let mut brief = full_brief(|_| "a line\n".repeat(BUDGET));
        let command = format!("cc {}-c a.c", "-DFLAG ".repeat(1700));
        brief.evidence.truncate(1);
        brief.evidence[0].failed_command.clone_from(&command);
        brief.evidence[0].commands = command.replace("cc", "cmake");
        let prompt = prompt(&brief);
        assert!(prompt.len() <= BUDGET);
        assert!(prompt.contains(&command) && prompt.contains(&brief.evidence[0].commands));
    }

    #[test]
    fn a_recipe_keeps_its_newest_versions_and_the_one_in_use() {
        let version =
            |it| format!("    version(\n        \"{it}\",\n        sha256=\"a\",\n    )\n");
        let versions = |range: std::ops::Range<u8>| range.map(version).collect::<String>();
        let recipe = format!("class A:\n{}\n    patch()\n", versions(0..20));
        let more = "    [… more versions …]\n";
        assert_eq!(
            without_old_versions(&recipe, Some("9")),
            format!(
                "class A:\n{}{more}{}{more}\n    patch()\n",
                versions(0..5),
                version(9)
            )
        );
    }

    #[test]
    fn a_long_history_does_not_crowd_out_the_failure() {
        let excerpt = "cause\n".repeat(2000);
        let prompt = prompt(&Brief {
            history: (1..=20_000).map(|n| format!("attempt {n}")).collect(),
            evidence: vec![Evidence {
                failure: excerpt,
                ..Evidence::default()
            }],
            ..brief()
        });
        assert!(prompt.len() <= BUDGET);
        assert_eq!(prompt.matches("> cause\n").count(), 2000);
        assert!(prompt.contains("> attempt 20000\n"));
    }
}
