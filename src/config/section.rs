//! Takes typed values out of the merged settings, and objects to whatever is left over.
//!
//! The `config` crate merges the sources, but its serde support is not used. Its errors repeat the value, which may be
//! a secret, it rounds `2.6` to a count of 3, and it cannot take a setting from `KEY_file`.

use anyhow::{Result, anyhow, bail};
use config::{Environment, File, FileFormat, Map, Value, ValueKind};
use settlewatch_core::domain::nearest;

pub struct Section {
    /// Empty, or ending in a dot.
    prefix: String,
    values: Map<String, Value>,
    known: Vec<&'static str>,
}

fn is_from_environment(value: &Value) -> bool {
    match &value.kind {
        ValueKind::Table(values) => !values.is_empty() && values.values().all(is_from_environment),
        _ => value.origin().is_some(),
    }
}

impl Section {
    pub fn root(toml: &str, variables: impl IntoIterator<Item = (String, String)>) -> Result<Self> {
        let environment =
            Environment::with_prefix("SETTLEWATCH").separator("__").source(Some(variables.into_iter().collect()));
        let merged = config::Config::builder()
            .add_source(File::from_str(toml, FileFormat::Toml))
            .add_source(environment)
            .build();
        let merged = merged.map_err(|error| {
            // The parser quotes the faulty line, which may hold a secret.
            let text = error.to_string();
            let is_quote = |line: &&str| {
                line.trim_start_matches([' ', '0', '1', '2', '3', '4', '5', '6', '7', '8', '9']).starts_with('|')
            };
            anyhow!("{}", text.lines().filter(|line| !is_quote(line)).collect::<Vec<_>>().join(": "))
        })?;
        Self::new(String::new(), merged.cache)
    }

    fn new(name: String, value: Value) -> Result<Self> {
        let values = match value.kind {
            ValueKind::Table(values) => values,
            ValueKind::Nil => Map::new(),
            _ => bail!("{name}: must be a section, such as [{name}]"),
        };
        Ok(Self { prefix: if name.is_empty() { name } else { name + "." }, values, known: Vec::new() })
    }

    fn take(&mut self, key: &'static str) -> Option<Value> {
        self.known.push(key);
        self.values.remove(key)
    }

    /// A key's value, or the text of the file that `KEY_file` names.
    fn take_value(&mut self, key: &'static str) -> Result<Option<Value>> {
        let (value, file_key) = (self.take(key), format!("{key}_file"));
        let Some(path) = self.values.remove(&file_key) else { return Ok(value) };
        // Only the environment's values have an origin, and it overrides the file in either form.
        let is_overridden = |one: &Value, other: &Value| one.origin().is_none() && other.origin().is_some();
        let value = value.filter(|value| !is_overridden(value, &path));
        if value.as_ref().is_some_and(|value| is_overridden(&path, value)) {
            return Ok(value);
        }
        if value.is_some_and(|value| !matches!(value.kind, ValueKind::Array(items) if items.is_empty())) {
            bail!("{}: is given beside {}{key}; keep one of them", self.name(&file_key, &path), self.prefix);
        }
        // The error leaves out the path, which may be the secret itself, put here by mistake.
        let text = self.read(&file_key, path, |path| {
            if path.is_empty() {
                return Err("is empty; give the path of a file".into());
            }
            let text = super::read_file(path.as_ref()).map_err(|cause| format!("its file cannot be read: {cause}"))?;
            if text.trim().is_empty() { Err("its file is empty".into()) } else { Ok(text) }
        });
        Ok(Some(text?.into()))
    }

    fn name(&self, key: &str, value: &Value) -> String {
        let source = if is_from_environment(value) { " (set in the environment)" } else { "" };
        format!("{}{key}{source}", self.prefix)
    }

    fn read<T>(&self, key: &str, value: Value, parse: impl Fn(&str) -> Result<T, String>) -> Result<T> {
        let name = self.name(key, &value);
        let text = value.into_string().map_err(|_| anyhow!("{name}: must be a single value"))?;
        parse(text.trim()).map_err(|cause| anyhow!("{name}: {cause}"))
    }

    /// For a fault that no single value shows.
    pub fn fault(&self, key: &str, cause: &str) -> anyhow::Error {
        anyhow!("{}{key}: {cause}", self.prefix)
    }

    pub fn optional<T>(&mut self, key: &'static str, parse: impl Fn(&str) -> Result<T, String>) -> Result<Option<T>> {
        self.take_value(key)?.map(|value| self.read(key, value, parse)).transpose()
    }

    pub fn required<T>(&mut self, key: &'static str, parse: impl Fn(&str) -> Result<T, String>) -> Result<T> {
        self.optional(key, parse)?.ok_or_else(|| anyhow!("{}{key}: is required", self.prefix))
    }

    pub fn value<T>(
        &mut self,
        key: &'static str,
        default: &str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Result<T> {
        let value = self.take_value(key)?.unwrap_or_else(|| default.into());
        self.read(key, value, parse)
    }

    /// An array, or one text with commas or line breaks, as the environment or a file gives it.
    pub fn list<T>(&mut self, key: &'static str, parse: impl Fn(&str) -> Result<T, String>) -> Result<Vec<T>> {
        let Some(value) = self.take_value(key)? else { return Ok(Vec::new()) };
        let origin = value.origin().map(str::to_owned);
        let items = match value.kind {
            ValueKind::Array(items) => items,
            ValueKind::String(text) => {
                let items = text.split([',', '\n', '\r']).filter(|item| !item.trim().is_empty());
                items.map(|item| Value::new(origin.as_ref(), item)).collect()
            }
            _ => bail!("{}{key}: must be a list of quoted values", self.prefix),
        };
        items.into_iter().zip(1..).map(|(item, number)| self.read(&format!("{key}[{number}]"), item, &parse)).collect()
    }

    pub fn section<T>(&mut self, key: &'static str, read: impl Fn(&mut Self) -> Result<T>) -> Result<T> {
        let value = self.take(key).unwrap_or_default();
        Self::new(format!("{}{key}", self.prefix), value)?.read_all(read)
    }

    /// An array of tables. A single table, which is all that the environment can give, is a list of one.
    pub fn sections<T>(&mut self, key: &'static str, read: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let items = match self.take(key) {
            Some(Value { kind: ValueKind::Array(items), .. }) => items,
            single => single.into_iter().collect(),
        };
        (items.into_iter().zip(1..))
            .map(|(item, number)| Self::new(format!("{}{key}[{number}]", self.prefix), item)?.read_all(&read))
            .collect()
    }

    fn read_all<T>(mut self, read: impl Fn(&mut Self) -> Result<T>) -> Result<T> {
        let value = read(&mut self)?;
        self.finish().map(|()| value)
    }

    /// Whether the variable names one of the sections read so far, with too few underscores to be read.
    pub fn is_near_miss(&self, variable: &str) -> bool {
        let section = variable.strip_prefix("SETTLEWATCH_").and_then(|rest| rest.split_once('_'));
        section.is_some_and(|(section, _)| self.known.iter().any(|known| known.eq_ignore_ascii_case(section)))
    }

    pub fn finish(self) -> Result<()> {
        let Some((unknown, value)) = self.values.iter().min_by_key(|(key, _)| *key) else { return Ok(()) };
        let prefix = &self.prefix;
        let hint = match nearest(unknown, self.known.iter().copied()) {
            Some(known) => format!("did you mean {prefix}{known}?"),
            None => format!("the keys here are {}", self.known.join(", ")),
        };
        bail!("{}: is not a known key; {hint}", self.name(&unknown.escape_debug().to_string(), value))
    }
}
