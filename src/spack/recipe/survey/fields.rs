//! Reads the `Key: value` lines of Python's `PKG-INFO` and of R's `DESCRIPTION`.

pub struct Fields(Vec<(String, String)>);

impl Fields {
    /// Reads up to the first empty line. An indented line continues the one before it.
    pub fn parse(text: &str) -> Self {
        let mut fields: Vec<(String, String)> = Vec::new();
        for line in text.trim_start().lines().take_while(|it| !it.is_empty()) {
            match (line.starts_with([' ', '\t']), fields.last_mut()) {
                (true, Some((_, value))) => value.extend([" ", line.trim()]),
                _ => fields.extend(
                    (line.split_once(':')).map(|(key, value)| (key.to_owned(), value.to_owned())),
                ),
            }
        }
        Self(fields)
    }

    /// The values of a key that may be repeated.
    pub fn all(&self, key: &'static str) -> impl Iterator<Item = &str> {
        let own = self.0.iter().filter(|it| it.0.eq_ignore_ascii_case(key));
        // Old versions of setuptools write this word for whatever they were not told.
        (own.map(|it| it.1.trim())).filter(|it| !it.is_empty() && *it != "UNKNOWN")
    }

    pub fn get(&self, key: &'static str) -> Option<String> {
        self.all(key).next().map(str::to_owned)
    }
}
