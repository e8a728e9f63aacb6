//! The parts of a JSON Schema that shape a value as it is written.
//!
//! Other keywords, such as `pattern` and `minimum`, are left to the runtime's check of the whole value.

use std::{ops::RangeInclusive, ptr};

use serde_json::Value;

const TYPES: [&str; 6] = ["object", "array", "string", "number", "boolean", "null"];

#[derive(Clone, Copy)]
pub(super) struct Schema<'a> {
    /// What `$ref` points into.
    root: &'a Value,
    node: &'a Value,
}

/// One kind of value that a schema allows.
pub(super) enum Form<'a> {
    Exactly(String),
    Object(Schema<'a>),
    Array(Schema<'a>),
    String(Schema<'a>),
    Number,
    Integer,
}

impl<'a> Schema<'a> {
    pub(super) fn new(root: &'a Value) -> Self {
        Self { root, node: root }
    }

    /// A schema that is absent allows anything.
    pub(super) fn part(self, keyword: &str) -> Self {
        Self { node: &self.node[keyword], ..self }
    }

    pub(super) fn forms(self) -> Vec<Form<'a>> {
        let (mut forms, mut waiting, mut seen) = (Vec::new(), vec![self.node], Vec::new());
        while let Some(node) = waiting.pop() {
            // References can go in a circle.
            if node == false || seen.iter().any(|earlier| ptr::eq(*earlier, node)) {
                continue;
            }
            seen.push(node);
            let target = node["$ref"].as_str().and_then(|path| self.root.pointer(path.strip_prefix('#')?));
            // One part of an `allOf` allows at least what all of them do.
            let target = target.or(node["allOf"].get(0));
            let choices = node["anyOf"].as_array().or(node["oneOf"].as_array());
            let is_typed = node.get("type").or(node.get("properties")).is_some();
            if let Some(value) = node.get("const") {
                forms.push(Form::Exactly(value.to_string()));
            } else if let Some(values) = node["enum"].as_array() {
                forms.extend(values.iter().map(|value| Form::Exactly(value.to_string())));
            } else if !is_typed && (target.is_some() || choices.is_some()) {
                waiting.extend(target.map_or_else(|| choices.into_iter().flatten().collect(), |target| vec![target]));
            } else {
                Self { node, ..self }.add_types(&mut forms);
            }
        }
        forms
    }

    fn add_types(self, forms: &mut Vec<Form<'a>>) {
        let types = match &self.node["type"] {
            Value::String(one) => vec![one.as_str()],
            Value::Array(several) => several.iter().filter_map(Value::as_str).collect(),
            _ if self.node.get("properties").is_some() => vec!["object"],
            _ => TYPES.to_vec(),
        };
        for name in types {
            match name {
                "object" => forms.push(Form::Object(self)),
                "array" => forms.push(Form::Array(self)),
                "string" => forms.push(Form::String(self)),
                "number" => forms.push(Form::Number),
                "integer" => forms.push(Form::Integer),
                "boolean" => forms.extend(["true", "false"].map(|word| Form::Exactly(word.to_owned()))),
                "null" => forms.push(Form::Exactly("null".to_owned())),
                _ => {}
            }
        }
    }

    pub(super) fn required(self) -> impl Iterator<Item = &'a str> {
        self.node["required"].as_array().into_iter().flatten().filter_map(Value::as_str)
    }

    /// The members that the schema names.
    pub(super) fn members(self) -> Vec<(&'a str, Self)> {
        let described = self.node["properties"].as_object().into_iter().flatten().filter(|(_, node)| *node != false);
        let others = self.required().filter(|name| self.node["properties"].get(name).is_none());
        let described = described.map(|(name, node)| (name.as_str(), Self { node, ..self }));
        described.chain(others.map(|name| (name, self.part("additionalProperties")))).collect()
    }

    /// The schema of the values under keys that the model may choose, if it may.
    pub(super) fn free_members(self) -> Option<Self> {
        let values = self.part("additionalProperties");
        if values.node == false {
            return self.node.get("patternProperties").map(|_| Self::new(&Value::Null));
        }
        // An empty list of properties is how a tool says that it takes no arguments.
        (self.node.get("properties").is_none() || !values.node.is_null()).then_some(values)
    }

    pub(super) fn item(self, index: usize) -> Self {
        self.node["prefixItems"].get(index).map_or(self.part("items"), |node| Self { node, ..self })
    }

    pub(super) fn items(self) -> RangeInclusive<usize> {
        self.bounds("minItems", "maxItems")
    }

    pub(super) fn length(self) -> RangeInclusive<usize> {
        self.bounds("minLength", "maxLength")
    }

    fn bounds(self, least: &str, most: &str) -> RangeInclusive<usize> {
        let bound = |keyword: &str| self.node[keyword].as_u64().and_then(|bound| usize::try_from(bound).ok());
        bound(least).unwrap_or(0)..=bound(most).unwrap_or(usize::MAX)
    }
}
