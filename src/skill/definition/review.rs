//! Parses a skill's files, and collects all their problems, so that an author sees them at once.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Files, Formulas, GUIDE, MANIFEST, Origin, PATTERNS, RULES, Skill, TEMPLATE};
use crate::files::{Digest, written};
use crate::skill::log::Patterns;
use crate::skill::manifest::{self, Manifest};
use crate::skill::rules::Rules;
use crate::skill::template::{self, CONFIG_VARIABLES, ENV_VARIABLES, FILE_VARIABLES, Formula};
use crate::skill::yaml::{self, edit};
use crate::skill::{Field, events};

const MOST_PATTERNS: usize = 200;

#[derive(Deserialize)]
struct FrontMatter {
    name: String,
    description: String,
}

struct Review<'a> {
    files: &'a Files,
    problems: Vec<String>,
}

/// The skill that the files define, or all that is wrong with them.
pub fn skill(name: &str, origin: Origin, files: Files) -> Result<Skill, Vec<String>> {
    let mut review = Review {
        files: &files,
        problems: Vec::new(),
    };
    let (guide, manifest) = (review.guide(name), review.manifest(name));
    let (patterns, rules) = (review.patterns(), review.rules());
    if let Some(source) = review.text(TEMPLATE) {
        review.keep(TEMPLATE, template::check(source, CONFIG_VARIABLES));
    }
    let formulas = manifest.as_ref().and_then(|it| review.formulas(it));
    let (Some(manifest), Some(patterns), Some(rules)) = (manifest, patterns, rules) else {
        return Err(review.problems);
    };
    review.agreement(&manifest, &patterns, &rules);
    let rest = guide.zip(formulas).filter(|_| review.problems.is_empty());
    let ((description, guidance), formulas) = rest.ok_or(review.problems)?;
    // The guide is left out, since better advice changes no result.
    let parts = files.iter().filter(|(name, _)| *name != GUIDE);
    Ok(Skill {
        manifest,
        description,
        guidance,
        rules,
        origin,
        digest: Digest::of(parts.flat_map(|(name, bytes)| [name.as_bytes(), bytes])),
        patterns: patterns.into(),
        formulas,
        files,
    })
}

impl<'a> Review<'a> {
    /// The value, or else `None` and a noted problem.
    fn keep<T>(&mut self, place: &str, result: Result<T, impl ToString>) -> Option<T> {
        result
            .map_err(|problem| self.require(false, place, &problem.to_string()))
            .ok()
    }

    fn require(&mut self, holds: bool, place: &str, problem: &str) {
        if !holds {
            self.problems.push(format!("{place}: {problem}"));
        }
    }

    fn text(&mut self, file: &str) -> Option<&'a str> {
        let bytes = self.keep(
            file,
            self.files.get(file).ok_or("the skill has no such file"),
        )?;
        self.keep(file, written::decode(bytes))?;
        self.keep(file, str::from_utf8(bytes))
    }

    /// `file:line`, for a field of a file that has been parsed.
    fn place(&self, file: &str, field: &str) -> String {
        let text = self.files.get(file).and_then(|it| str::from_utf8(it).ok());
        let both = text.zip(field.parse::<Field>().ok());
        let line = both.and_then(|(text, field)| edit::line(text, field.steps()));
        line.map_or(file.to_owned(), |line| format!("{file}:{line}"))
    }

    fn patterns(&mut self) -> Option<Patterns> {
        let entries: Vec<_> = self.optional(PATTERNS)?;
        if entries.len() > MOST_PATTERNS {
            let problem = format!("it has more than {MOST_PATTERNS} patterns");
            return self.keep(PATTERNS, Err(problem));
        }
        let patterns = Patterns::new(entries).map_err(|error| {
            let cause = std::error::Error::source(&error).map(ToString::to_string);
            match cause.as_ref().and_then(|cause| cause.lines().last()) {
                Some(cause) => format!("{error}: {cause}"),
                None => error.to_string(),
            }
        });
        self.keep(PATTERNS, patterns)
    }

    fn rules(&mut self) -> Option<Rules> {
        let mut rules = Rules::new();
        for (class, own) in self.optional::<Rules>(RULES)? {
            rules.entry(class.to_lowercase()).or_default().extend(own);
        }
        Some(rules)
    }

    fn optional<T: DeserializeOwned + Default>(&mut self, file: &str) -> Option<T> {
        if !self.files.contains_key(file) {
            return Some(T::default());
        }
        let parsed = yaml::parse::<Option<T>>(self.text(file)?);
        self.keep(file, parsed.map(Option::unwrap_or_default))
    }

    fn guide(&mut self, name: &str) -> Option<(String, String)> {
        let text = self.text(GUIDE)?;
        let parts = text
            .trim_start()
            .strip_prefix("---")
            .and_then(|rest| rest.split_once("\n---"));
        let missing = "it does not begin with `name` and `description` between two `---` lines";
        let (front, guidance) = self.keep(GUIDE, parts.ok_or(missing))?;
        let front: FrontMatter = self.keep(GUIDE, yaml::parse(front))?;
        self.require(
            front.name == name,
            GUIDE,
            &format!("its name is not the directory's, {name}"),
        );
        Some((
            crate::text::one_line(&front.description, 1024),
            guidance.trim().to_owned(),
        ))
    }

    fn manifest(&mut self, name: &str) -> Option<Manifest> {
        let text = self.text(MANIFEST)?;
        let parsed = yaml::parse::<Manifest>(text);
        // A later version may have other keys, and then that is the problem to name.
        let version = match &parsed {
            Ok(manifest) => Some(manifest.schema_version),
            Err(_) => (self.keep(MANIFEST, yaml::mapping(text))?)
                .and_then(|keys| events::whole(keys.get("schema_version")?)?.try_into().ok()),
        };
        if version != Some(manifest::VERSION) {
            return self.keep(MANIFEST, Err("this program reads only `schema_version: 1`"));
        }
        let mut manifest = self.keep(MANIFEST, parsed)?;
        for value in manifest.estimation.parameters.values_mut() {
            *value = yaml::unquoted(value);
        }
        for problem in manifest.problems(name) {
            let field = edit::named_in(&problem).map(String::from);
            self.require(
                false,
                &self.place(MANIFEST, &field.unwrap_or_default()),
                &problem,
            );
        }
        let (images, output) = (&manifest.images, &manifest.output);
        let helpers = [
            Some(&manifest.input),
            manifest.completion.as_ref(),
            manifest.sample.as_ref(),
        ];
        let helpers = helpers.into_iter().flatten().map(|helper| &helper.helper);
        for file in helpers
            .chain(&output.helper)
            .chain([&images.cpu])
            .chain(&images.gpu)
        {
            self.text(file);
        }
        self.command(&manifest);
        Some(manifest)
    }

    fn command(&mut self, manifest: &Manifest) {
        let mut known = ENV_VARIABLES.to_vec();
        known.retain(|name| *name != "upstream" || manifest.upstream.is_some());
        let [env, command] = ["env", "command"].map(|key| self.place(MANIFEST, key));
        for (name, source) in &manifest.env {
            let place = format!("{env}: env.{name}");
            self.require(
                !name.is_empty() && !name.contains(['=', '\0']),
                &place,
                "no variable can have this name",
            );
            self.keep(&place, template::check(source, &known));
        }
        known.extend(FILE_VARIABLES);
        for word in &manifest.command {
            self.keep(
                &format!("{command}: command"),
                template::check(word, &known),
            );
            if let Some(file) = word
                .strip_prefix("{{ skill }}/")
                .filter(|file| !file.contains('{'))
            {
                let is_there = self
                    .files
                    .keys()
                    .any(|name| Path::new(name).starts_with(file));
                self.require(is_there, file, "the skill has no such file");
            }
        }
    }

    fn formulas(&mut self, manifest: &Manifest) -> Option<Formulas> {
        let estimation = &manifest.estimation;
        let parameters: Vec<_> = BTreeMap::keys(&estimation.parameters)
            .map(String::as_str)
            .collect();
        let mut compile = |key: &str, formula: &manifest::Formula| {
            let place = self.place(MANIFEST, &format!("estimation.{key}"));
            self.keep(
                &format!("{place}: {key}"),
                Formula::compile(formula.text(), &parameters),
            )
        };
        let host_memory = compile("host_memory_mib", &estimation.host_memory_mib);
        let gpu_memory = estimation
            .gpu_memory_mib
            .as_ref()
            .and_then(|formula| compile("gpu_memory_mib", formula));
        let seconds = compile("seconds", &estimation.seconds)?;
        Some(Formulas {
            host_memory: host_memory?,
            gpu_memory,
            seconds,
        })
    }

    /// Checks the files against one another.
    fn agreement(&mut self, manifest: &Manifest, patterns: &Patterns, rules: &Rules) {
        self.require(
            manifest.completion.is_some() || patterns.marks_events(),
            MANIFEST,
            "nothing says which events are complete: add `completion`, or a log pattern that captures `event_id`",
        );
        for (class, rules) in rules {
            self.require(
                patterns.has_class(class),
                RULES,
                &format!("no log pattern has the class `{class}`"),
            );
            for rule in rules {
                let place = format!("{RULES}: {class}: {}", rule.field);
                self.keep(&place, rule.check());
                self.require(
                    manifest.allows(&rule.field),
                    &place,
                    "it is not in `allowed_fields`",
                );
            }
        }
    }
}
