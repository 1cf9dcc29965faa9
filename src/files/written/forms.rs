//! Reads settings into any type that derives `Deserialize`, in every form that has one meaning.
//!
//! Numbers and switches may be quoted, a choice may be in any letter case, and one item may stand
//! for a list. An error names the key, and repeats no value but a wrong choice, since a value may
//! be a pasted secret.

use std::fmt::Display;

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, Expected, IntoDeserializer, Unexpected, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

const NO_UNIT: &str = "write it with no unit, or leave the key out for the default";

pub fn read<T: DeserializeOwned>(value: Value) -> Result<T, Fault> {
    T::deserialize(Form::top(value, false))
}

/// [`read`], where blank text also stands for `None` and for an empty list.
pub fn read_blank_as_unset<T: DeserializeOwned>(value: Value) -> Result<T, Fault> {
    T::deserialize(Form::top(value, true))
}

/// The way to a value, by names and by positions in lists: `["goal", "expect_files", "1"]`.
pub type Key = Vec<String>;

/// A value with its key, so that a later check can say where it stands. The key is empty if the
/// file has no such value.
#[derive(Debug, Default, Deserialize)]
pub struct Keyed<T>(pub Key, pub T);

/// What is wrong with the value at a key.
#[derive(Debug, thiserror::Error)]
#[error("{problem}")]
pub struct Fault {
    pub key: Key,
    pub problem: Problem,
}

/// A kind of fault. Its message continues a sentence that begins with the key.
#[derive(Debug, thiserror::Error)]
pub enum Problem {
    /// The name that a table has, and those that it may have.
    #[error("has no key {0}")]
    UnknownKey(String, &'static [&'static str]),
    #[error("cannot be {:?}", .0.chars().take(64).collect::<String>())]
    UnknownChoice(String, Vec<&'static str>),
    #[error("must be a table")]
    NotTable,
    #[error("{fault}")]
    Value { fault: String, hint: String },
}

impl<T> Keyed<T> {
    pub fn fault(&self, fault: impl Into<String>, hint: impl Into<String>) -> Fault {
        Fault::new(fault, hint).at(self.0.clone())
    }
}

impl Fault {
    pub fn new(fault: impl Into<String>, hint: impl Into<String>) -> Self {
        let (fault, hint) = (fault.into(), hint.into());
        Problem::Value { fault, hint }.into()
    }

    /// Gives it a key, unless it has a more exact one.
    #[must_use]
    pub fn at(mut self, key: Key) -> Self {
        if self.key.is_empty() {
            self.key = key;
        }
        self
    }
}

impl From<Problem> for Fault {
    fn from(problem: Problem) -> Self {
        let key = Key::new();
        Self { key, problem }
    }
}

/// serde's own messages for these would quote the value.
impl de::Error for Fault {
    fn custom<T: Display>(reason: T) -> Self {
        Self::new(format!("is wrong: {reason}"), "correct the value")
    }

    fn invalid_type(_: Unexpected, expected: &dyn Expected) -> Self {
        Self::custom(format!("expected {expected}"))
    }

    fn invalid_value(found: Unexpected, expected: &dyn Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn missing_field(name: &'static str) -> Self {
        Self::new(format!("lacks the key {name}"), "add it")
    }

    fn unknown_field(name: &str, known: &'static [&'static str]) -> Self {
        Problem::UnknownKey(name.to_owned(), known).into()
    }
}

/// One value, which is read as the type that asks for it.
struct Form {
    key: Key,
    value: Value,
    blank_is_unset: bool,
}

impl Form {
    fn top(value: Value, blank_is_unset: bool) -> Self {
        Self {
            key: Key::new(),
            value,
            blank_is_unset,
        }
    }

    fn child(&self, step: String, value: &Value) -> Self {
        Self {
            key: [&self.key[..], &[step]].concat(),
            ..Self::top(value.clone(), self.blank_is_unset)
        }
    }

    fn is_unset(&self) -> bool {
        self.blank_is_unset && self.value.as_str().is_some_and(|it| it.trim().is_empty())
    }

    /// A number or a switch, as it would be written without quotes.
    fn word(&self) -> String {
        let quoted = self.value.as_str().map(|it| it.trim().to_lowercase());
        quoted.unwrap_or_else(|| self.value.to_string())
    }

    fn text(&self) -> Result<&str, Fault> {
        let (fault, hint) = match &self.value {
            Value::String(text) if text.contains('\0') => ("holds a NUL character", "remove it"),
            Value::String(text) => return Ok(text),
            Value::Array(_) => ("must be text, not a list", "remove the brackets"),
            _ => ("must be text", "put the value in \"quotes\""),
        };
        Err(Fault::new(fault, hint))
    }

    /// Puts this value's key on an error in reading it.
    fn visit<T>(self, read: impl FnOnce(Self) -> Result<T, Fault>) -> Result<T, Fault> {
        let key = self.key.clone();
        read(self).map_err(|fault| fault.at(key))
    }
}

impl IntoDeserializer<'_, Fault> for Form {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! read_as {
    ($general:ident: $($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
            self.$general(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for Form {
    type Error = Fault;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.visit(|it| it.value.deserialize_any(visitor).map_err(de::Error::custom))
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let wrong = |_| Fault::new("must be true or false", "write one of them, with no quotes");
        self.visit(|it| visitor.visit_bool(it.word().parse().map_err(wrong)?))
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let (word, wrong) = (self.word(), |_| {
            Fault::new("must be a whole number", NO_UNIT)
        });
        let digits = word.strip_suffix(".0").unwrap_or(&word);
        self.visit(|_| visitor.visit_i64(digits.parse().map_err(wrong)?))
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let wrong = |_| Fault::new("must be a number", NO_UNIT);
        self.visit(|it| visitor.visit_f64(it.word().parse().map_err(wrong)?))
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.visit(|it| visitor.visit_str(it.text()?))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        if self.is_unset() {
            return visitor.visit_none();
        }
        self.visit(|it| visitor.visit_some(it))
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let items = match &self.value {
            Value::Array(items) => (items.iter().enumerate())
                .map(|(index, item)| self.child(index.to_string(), item))
                .collect(),
            _ if self.is_unset() => Vec::new(),
            _ => vec![self],
        };
        visitor.visit_seq(SeqDeserializer::new(items.into_iter()))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.visit(|it| {
            let entries = it.value.as_object().ok_or(Problem::NotTable)?.iter();
            let entries =
                entries.map(|(name, value)| (name.clone(), it.child(name.clone(), value)));
            visitor.visit_map(MapDeserializer::new(entries))
        })
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        self.deserialize_map(visitor)
    }

    /// Reads a [`Keyed`]. No setting is a tuple, so nothing else asks for this.
    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, Fault> {
        let key = Self::top(self.key.clone().into(), false);
        self.visit(|it| visitor.visit_seq(SeqDeserializer::new([key, it].into_iter())))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        choices: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        self.visit(|it| {
            let word = it.text()?.trim();
            let found = choices.iter().find(|name| name.eq_ignore_ascii_case(word));
            let found = found.ok_or_else(|| Problem::UnknownChoice(word.into(), choices.into()))?;
            visitor.visit_enum((*found).into_deserializer())
        })
    }

    read_as!(deserialize_i64: deserialize_u16 deserialize_u32 deserialize_u64 deserialize_i32);
    read_as!(deserialize_str: deserialize_string);
    serde::forward_to_deserialize_any! {
        u8 i8 i16 f32 char bytes byte_buf unit unit_struct newtype_struct tuple identifier
        ignored_any
    }
}
