//! Reads `Cargo.toml`. Cargo fetches crates itself, so a recipe needs only the compiler's version.

use toml::Value;

use super::{Bounds, Survey, Tree, at};

/// Each edition of the language, and the first compiler that knows it.
const EDITIONS: [(&str, &str); 3] = [("2018", "1.31"), ("2021", "1.56"), ("2024", "1.85")];

pub fn read(tree: &Tree, survey: &mut Survey) {
    let Ok(file) = tree.text(&survey.file).parse().map(Value::Table) else {
        let note = format!("{} is not valid TOML", survey.file);
        return survey.unread.push(note);
    };
    let text = |key: &str| {
        let tables = ["package", "workspace.package"].into_iter();
        let mut values = tables.filter_map(|table| at(&file, table)?.get(key)?.as_str());
        values.next().map(str::to_owned)
    };
    survey.name = text("name");
    survey.version = text("version");
    survey.description = text("description");
    survey.homepage = text("homepage").or_else(|| text("repository"));
    survey.licence = text("license");
    let edition = text("edition");
    let first = EDITIONS.iter().find(|it| Some(it.0) == edition.as_deref());
    let floor = text("rust-version").or(first.map(|it| it.1.to_owned()));
    (survey.tools).push(("rust", Bounds::at_least(&floor.unwrap_or_default())));
}
