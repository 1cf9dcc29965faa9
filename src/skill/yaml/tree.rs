//! A YAML document as a tree whose values know where they are written.

use std::fmt;
use std::ops::Range;

use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_saphyr::{Location, Spanned};

pub type Node = Spanned<Shape>;
pub type Entry = (Spanned<String>, Node);

pub enum Shape {
    Scalar(Value),
    List(Vec<Node>),
    Mapping(Vec<Entry>),
}

pub fn bytes(place: Location) -> Option<Range<usize>> {
    let start = usize::try_from(place.span().byte_offset()?).ok()?;
    Some(start..start + usize::try_from(place.span().byte_len()?).ok()?)
}

/// A node's value as Python reads it: `no` is false, but `n` and `y` are letters.
pub fn value(node: &Node, text: &str) -> Value {
    match &node.value {
        Shape::Scalar(value) => match bytes(node.defined).and_then(|range| text.get(range)) {
            Some(letter) if value.is_boolean() && letter.len() == 1 => letter.into(),
            _ => value.clone(),
        },
        Shape::List(items) => items.iter().map(|item| value(item, text)).collect(),
        Shape::Mapping(entries) => (entries.iter())
            .map(|(key, item)| (&key.value, value(item, text)))
            .collect(),
    }
}

impl<'de> Deserialize<'de> for Shape {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(AnyShape)
    }
}

struct AnyShape;

macro_rules! scalars {
    ($($method:ident: $kind:ty),*) => {$(
        fn $method<E>(self, value: $kind) -> Result<Shape, E> {
            Ok(Shape::Scalar(value.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for AnyShape {
    type Value = Shape;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("text, a number, a list or a mapping")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Shape, E> {
        Ok(Shape::Scalar(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Shape, A::Error> {
        let items = std::iter::from_fn(|| items.next_element().transpose());
        items.collect::<Result<_, _>>().map(Shape::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Shape, A::Error> {
        let entries = std::iter::from_fn(|| entries.next_entry().transpose());
        entries.collect::<Result<_, _>>().map(Shape::Mapping)
    }
}
