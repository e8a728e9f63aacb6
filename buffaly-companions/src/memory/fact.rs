//! A plain fact, kept as an entity whose one phrase is the fact.

use std::hash::{DefaultHasher, Hash, Hasher};

use buffaly_core::Result;
use buffaly_protoscript::Prototype;
use serde_json::Value;

use super::graph::entity_in;

const PREFIX: &str = "Fact_";

/// The entity for a sentence, or the one that a text spells out in ProtoScript.
pub(super) fn entity_for(fact: &str) -> Result<Prototype> {
    let fact = fact.trim();
    if fact.starts_with("[SemanticEntity") || fact.starts_with("prototype ") && fact.ends_with('}') {
        return entity_in(fact);
    } else if !fact.contains(char::is_alphanumeric) {
        return Err(super::invalid("nothing changed: give the fact as a sentence"));
    }
    // Named by its text, a fact replaces no other, and is kept once however often it is given.
    let mut hasher = DefaultHasher::new();
    fact.hash(&mut hasher);
    entity_in(&format!(
        "[SemanticEntity({})] prototype {PREFIX}{:012x} {{ }}",
        Value::from(fact),
        hasher.finish() >> 16
    ))
}

pub(super) fn is_fact(prototype: &Prototype) -> bool {
    prototype.name().starts_with(PREFIX) && prototype.fields().is_empty()
}
