//! A skill's files, parsed and checked against one another, so that nothing later checks again.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::catalog::{Files, Origin};
use super::error::{Error, Result};
use super::log::Patterns;
use super::manifest::{self, Manifest};
use super::rules::Rules;
use super::template::{self, CONFIG_VARIABLES, ENV_VARIABLES, FILE_VARIABLES, Formula};
use super::{Device, Field, edit, events, yaml};
use crate::files::{self, At, Cache, Digest, written};
use crate::git::upstream;

pub(super) const TEMPLATE: &str = "templates/config.yaml.j2";
const MANIFEST: &str = "skill.yaml";
const GUIDE: &str = "SKILL.md";
const PATTERNS: &str = "log_patterns.yaml";
const RULES: &str = "retry_rules.yaml";
const MOST_PATTERNS: usize = 200;

pub struct Skill {
    pub manifest: Manifest,
    pub description: String,
    /// `SKILL.md`, without its front matter.
    pub guidance: String,
    pub rules: Rules,
    pub origin: Origin,
    pub digest: Digest,
    pub(super) patterns: std::sync::Arc<Patterns>,
    pub(super) formulas: Formulas,
    files: Files,
}

pub(super) struct Formulas {
    pub host_memory: Formula,
    pub gpu_memory: Option<Formula>,
    pub seconds: Formula,
}

#[derive(Deserialize)]
struct FrontMatter {
    name: String,
    description: String,
}

/// Collects problems, so that an author sees them all at once.
struct Review<'a> {
    files: &'a Files,
    problems: Vec<String>,
}

impl Skill {
    /// What a person or an agent needs to know to use it.
    pub fn described(&self) -> serde_json::Value {
        serde_json::json!({
            "name": self.name(),
            "description": self.description,
            "origin": self.origin,
            "guidance": self.guidance,
            "allowed_fields": self.manifest.allowed_fields,
            "command": self.manifest.command,
            "estimation": self.manifest.estimation,
        })
    }

    pub(super) fn parse(name: &str, origin: Origin, mut files: Files) -> Result<Self> {
        for (name, bytes) in &mut files {
            if let Some(text) = as_on_unix(name, bytes) {
                *bytes = text.into_bytes();
            }
        }
        let mut review = Review {
            files: &files,
            problems: Vec::new(),
        };
        let guide = review.guide(name);
        let manifest = review.manifest(name);
        let patterns = review.patterns();
        let rules = review.rules();
        if let Some(source) = review.text(TEMPLATE) {
            review.keep(TEMPLATE, template::check(source, CONFIG_VARIABLES));
        }
        let formulas = manifest
            .as_ref()
            .and_then(|manifest| review.formulas(manifest));
        if let (Some(manifest), Some(patterns), Some(rules)) = (&manifest, &patterns, &rules) {
            review.agreement(manifest, patterns, rules);
        }
        let problems = review.problems;
        match (guide, manifest, patterns, rules, formulas) {
            (
                Some((description, guidance)),
                Some(manifest),
                Some(patterns),
                Some(rules),
                Some(formulas),
            ) if problems.is_empty() => {
                // Better advice changes no result.
                let parts = files.iter().filter(|(name, _)| *name != GUIDE);
                let digest = Digest::of(parts.flat_map(|(name, bytes)| [name.as_bytes(), bytes]));
                let patterns = patterns.into();
                Ok(Self {
                    manifest,
                    description,
                    guidance,
                    rules,
                    origin,
                    digest,
                    patterns,
                    formulas,
                    files,
                })
            }
            _ => Err(Error::Broken {
                skill: format!("{name} ({origin})"),
                problems,
            }),
        }
    }

    /// The digest of what decides a shard's part: all but the guide and, if no other script or
    /// command names it, the merger. So a merger can be mended without running the shards again.
    pub(super) fn shard_digest(&self) -> Digest {
        let merger = self.manifest.output.helper.as_deref().unwrap_or(GUIDE);
        let others =
            || (self.files.iter()).filter(|(name, _)| ![GUIDE, merger].contains(&&***name));
        let stem = Path::new(merger).file_stem().unwrap_or_default();
        let names_it = |text: &[u8]| memchr::memmem::find(text, stem.as_encoded_bytes()).is_some();
        let is_shared = self.text(MANIFEST).matches(merger).count() > 1
            || others().any(|(name, bytes)| name != MANIFEST && names_it(bytes));
        if is_shared {
            return self.digest;
        }
        Digest::of(others().flat_map(|(name, bytes)| [name.as_bytes(), bytes]))
    }

    pub fn name(&self) -> &str {
        &self.manifest.name
    }

    pub(super) fn text(&self, file: &str) -> &str {
        str::from_utf8(self.files.get(file).map_or(&[], Vec::as_slice)).unwrap_or_default()
    }

    pub(super) fn containerfile(&self, device: Device) -> &str {
        let images = &self.manifest.images;
        self.text(
            images
                .gpu
                .as_ref()
                .filter(|_| device == Device::Gpu)
                .unwrap_or(&images.cpu),
        )
    }

    /// A fault that shows only with real values.
    pub(super) fn broken(&self, place: &str, problem: &str) -> Error {
        let skill = format!("{} ({})", self.name(), self.origin);
        Error::Broken {
            skill,
            problems: vec![format!("{place}: {problem}")],
        }
    }

    pub(super) fn lacks(&self, what: &'static str, remedy: &'static str) -> Error {
        Error::Lacks {
            skill: self.name().to_owned(),
            what,
            remedy,
        }
    }

    /// A copy in the cache for jobs to mount, which no edit of the skill disturbs.
    pub(super) fn unpack(&self, cache: &Cache) -> Result<PathBuf> {
        let dir = cache.join(format!("skills/{}-{}", self.name(), self.digest.short()));
        for (name, bytes) in &self.files {
            let path = dir.join(name);
            if !fs::read(&path).is_ok_and(|found| found == *bytes) {
                files::write(&path, bytes)?;
                fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).at("write", &path)?;
            }
        }
        Ok(dir)
    }
}

/// A definition or a script, so that the editor that saved it changes neither its effect nor the
/// skill's digest. Data is left as it is.
fn as_on_unix(name: &str, bytes: &[u8]) -> Option<String> {
    let text = written::unix(&written::decode(bytes).ok()?);
    let extension = Path::new(name).extension().unwrap_or_default();
    let is_source = [MANIFEST, GUIDE, PATTERNS, RULES, TEMPLATE].contains(&name)
        || extension == "py"
        || extension == "sh"
        || name.contains("Containerfile")
        || name.contains("Dockerfile")
        || text.starts_with("#!");
    is_source.then_some(text)
}

impl<'a> Review<'a> {
    fn keep<T>(&mut self, place: &str, result: std::result::Result<T, impl ToString>) -> Option<T> {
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
        let line = self.files.get(file).and_then(|bytes| {
            edit::line(
                str::from_utf8(bytes).ok()?,
                field.parse::<Field>().ok()?.steps(),
            )
        });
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
        // Before the keys are read, since a later version may have others.
        let version = self
            .keep(MANIFEST, yaml::mapping(text))?
            .get("schema_version")
            .and_then(|version| u64::try_from(events::whole(version)?).ok());
        let known = (version == Some(manifest::VERSION)).then_some(());
        self.keep(
            MANIFEST,
            known.ok_or("this program reads only `schema_version: 1`"),
        )?;
        let mut manifest: Manifest = self.keep(MANIFEST, yaml::parse(text))?;
        for value in manifest.estimation.parameters.values_mut() {
            *value = yaml::unquoted(value);
        }
        let Manifest {
            images,
            output,
            config,
            estimation,
            ..
        } = &manifest;

        let mut require = |holds: bool, problem: &str| {
            if !holds {
                let field = edit::named_in(problem).map(String::from);
                let place = self.place(MANIFEST, &field.unwrap_or_default());
                self.require(holds, &place, problem);
            }
        };
        require(
            manifest.name == name,
            &format!("its `name` is not the directory's, {name}"),
        );
        require(
            manifest::is_name(name),
            "a name has only a-z, 0-9, `-` and `_`, and begins with a letter",
        );
        require(!manifest.command.is_empty(), "`command` is empty");
        require(
            Path::new(&output.name).file_name() == Some(output.name.as_ref()),
            "`output.name` is not a plain file name",
        );
        require(
            images.gpu.is_some() || !manifest.needs_gpu,
            "`needs_gpu` needs `images.gpu`",
        );
        require(
            images.gpu.is_none() || estimation.gpu_memory_mib.is_some(),
            "`images.gpu` needs `estimation.gpu_memory_mib`",
        );
        require(
            config.batch.is_some() != estimation.batch_sizes.is_empty(),
            "`config.batch_field` and `estimation.batch_sizes` need each other",
        );
        require(
            estimation.batch_sizes.len() <= 64,
            "there are more than 64 `estimation.batch_sizes`",
        );
        require(
            (0.0..f64::INFINITY).contains(&estimation.startup_seconds),
            "`estimation.startup_seconds` is not an amount of time",
        );
        require(
            config.batch.iter().all(|field| manifest.allows(field)),
            "`config.batch_field` is not in `allowed_fields`",
        );
        for field in config.paths.iter().chain([&config.events]) {
            let overlaps = manifest
                .allowed_fields
                .iter()
                .any(|allowed| allowed.covers(field) || field.covers(allowed));
            require(
                !overlaps,
                &format!("`{field}` says what is run, so it cannot be in `allowed_fields`"),
            );
        }
        if let Some(source) = &manifest.upstream {
            require(
                upstream::is_reference(&source.pin),
                "`upstream.pin` is not a commit hash or a tag",
            );
        }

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
