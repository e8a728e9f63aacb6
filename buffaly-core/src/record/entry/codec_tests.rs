//! Every kind of entry comes back from the store as it went in, and a damaged one is an error.
//!
//! `codec_samples.txt` has the stored form of each kind, with all its fields. The words `TEXT`, `JSON` and `COUNT`
//! in it stand for generated values.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::{collections::BTreeSet, time::Duration};

use futures::FutureExt;
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::strategy::Union;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::{Body, Entry, codec};
use crate::base::{ErrorKind, Result, Seq, SessionId, Timestamp, TurnKey};
use crate::storage::{Claim, Commit, Enqueue, MemoryStore, NewSession, Record, Store};

/// The lengths at which the codec acts: a shared text's preview and threshold, and then any other's.
const EDGES: &[usize] = &[80, 512, 1 << 10, 64 << 10];
const KEYS: &[&str] = &["$values", "", "0", "-", "a/b", "a~1b", "~", "~0", "text", "type", "\0", "é😀"];

fn samples() -> impl Iterator<Item = (&'static str, Value)> {
    let lines = include_str!("codec_samples.txt").lines().map(|line| line.split_once(' ').unwrap());
    lines.map(|(kind, fields)| (kind, serde_json::from_str(fields).unwrap()))
}

/// Short text of any characters, or long text with one of several bytes at or across an edge.
fn text() -> impl Strategy<Value = String> {
    let long = (select(EDGES), 0..6_usize, select(&["\0", "\"", "é", "😀"][..]), 0..3_usize)
        .prop_map(|(edge, short, last, count)| "a".repeat(edge - short) + &last.repeat(count));
    prop_oneof![
        4 => vec(any::<char>(), 0..8).prop_map(String::from_iter),
        1 => Just(format!(r#"{{"$values":{{"/text":"sha256/{:064}"}}}}"#, 0)),
        3 => long,
        1 => (0..4_usize).prop_map(|shift| "a".repeat(shift) + &"😀".repeat(16 << 10)),
    ]
}

fn count() -> impl Strategy<Value = u64> {
    prop_oneof![any::<u64>(), select(&[0, (1 << 53) + 1, 1 << 63, u64::MAX][..])]
}

fn value() -> impl Strategy<Value = Value> {
    let floats = [-0.0, 1.0, 5e-324, 1e19, f64::MAX].map(Value::from);
    let leaf = prop_oneof![
        select([&floats[..], &[Value::Null, true.into(), i64::MIN.into()]].concat()),
        any::<f64>().prop_map(Value::from),
        count().prop_map(Value::from),
        text().prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 6, 3, |inner| prop_oneof![vec(inner.clone(), 0..3).prop_map(Value::from), object(inner)])
}

fn object(values: impl Strategy<Value = Value>) -> impl Strategy<Value = Value> {
    btree_map(select(KEYS), values, 1..4).prop_map(|fields| json!(fields))
}

/// A sample with its stand-ins replaced.
fn filled(sample: &Value) -> BoxedStrategy<Value> {
    match sample {
        Value::String(word) if word == "TEXT" => text().prop_map(Value::from).boxed(),
        Value::String(word) if word == "COUNT" => count().prop_map(Value::from).boxed(),
        Value::String(word) if word == "JSON" => object(value()).boxed(),
        Value::Array(items) => Vec::from_iter(items.iter().map(filled)).prop_map(Value::from).boxed(),
        Value::Object(fields) => {
            let fields = fields.iter().map(|(key, field)| (Just(key.clone()), filled(field)));
            Vec::from_iter(fields).prop_map(Value::from_iter).boxed()
        }
        other => Just(other.clone()).boxed(),
    }
}

fn any_kind() -> impl Strategy<Value = (&'static str, Value)> {
    Union::new(samples().map(|(kind, sample)| (Just(kind), filled(&sample))))
}

fn entry(kind: &str, fields: &Value) -> Entry {
    let body = Body::from_json(kind, &fields.to_string()).unwrap();
    Entry { seq: Seq(7), turn: Some(TurnKey(Seq(2))), at: Timestamp::from_unix_millis(1), body }
}

fn encode(entry: &Entry) -> (Record, codec::Values) {
    let mut values = Vec::new();
    (codec::encode(entry, &mut values), values)
}

/// Reads a record in a store that has these values.
fn decode(record: Record, values: codec::Values) -> Result<Entry> {
    let (store, session) = (MemoryStore::new(), SessionId::try_from("s").unwrap());
    let reading = async {
        let create = Some(NewSession::new("p", "{}"));
        store.enqueue(Enqueue { create, ..Enqueue::new(session.clone(), "create", "{}") }).await.unwrap();
        let lease = store.claim(Claim::new(vec!["p".into()], Duration::from_secs(60), 1)).await.unwrap().remove(0);
        store.commit(Commit { values, ..Commit::new(&lease, lease.head) }).await.unwrap();
        codec::decode(&store, &session, record).await
    };
    reading.now_or_never().unwrap()
}

fn longest_text(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(longest_text).max().unwrap_or(0),
        Value::Object(fields) => fields.values().map(longest_text).max().unwrap_or(0),
        _ => 0,
    }
}

/// The same cases in every run.
fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

#[test]
fn every_kind_has_a_sample() {
    assert_eq!(samples().map(|(kind, _)| kind).collect::<BTreeSet<_>>(), Body::KINDS.iter().copied().collect());
}

#[test]
fn every_kind_reads_back_as_it_was_written_and_keeps_no_long_text_in_its_body() {
    for (kind, sample) in samples() {
        let cases = if sample.to_string().contains("JSON") { 24 } else { 6 };
        proptest!(seeded(cases), |(fields in filled(&sample))| {
            let entry = entry(kind, &fields);
            let (record, values) = encode(&entry);
            let stored: Value = serde_json::from_str(&record.body)?;
            prop_assert!(longest_text(&stored) <= 64 << 10, "{kind} keeps a long text");
            prop_assert_eq!(stored.get("$values").is_some(), !values.is_empty());
            let read = decode(record, values)?;
            // As text, so that the sign of a zero counts too.
            prop_assert_eq!(serde_json::from_str::<Value>(&read.body.to_json())?.to_string(), fields.to_string());
            prop_assert_eq!(read, entry);
        });
    }
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn an_unknown_kind_keeps_its_fields(fields in object(value())) {
        let fields = json!({"newer": fields});
        let (record, values) = encode(&entry("newer.kind", &fields));
        let read = decode(record, values)?;
        prop_assert!(matches!(read.body, Body::Unknown(read) if read.kind == "newer.kind" && read.fields == fields));
    }

    #[test]
    fn an_unknown_field_is_passed_over((kind, fields) in any_kind(), more in value()) {
        let mut newer = fields.clone();
        newer["newer"] = more;
        // A newer writer moves the long texts of its own fields too.
        let (record, values) = encode(&entry("newer.kind", &newer));
        prop_assert_eq!(decode(Record { kind: kind.into(), ..record }, values)?, entry(kind, &fields));
    }

    #[test]
    fn a_body_that_is_cut_short_is_reported_as_damage((kind, fields) in any_kind(), at: Index) {
        let (mut record, values) = encode(&entry(kind, &fields));
        record.body = crate::base::text::head(&record.body, at.index(record.body.len())).to_owned();
        let error = decode(record, values).unwrap_err();
        prop_assert!(error.kind() == ErrorKind::Corrupt && error.to_string().contains("entry 7"), "{error}");
    }

    #[test]
    fn a_body_with_a_wrong_character_is_reported_as_damage_or_is_still_an_entry(
        (kind, fields) in any_kind(),
        at in 0..400_usize,
        wrong in prop_oneof![select(&['"', '{', '}', '[', ',', '\\', '-', '9', '~'][..]), any::<char>()],
    ) {
        let (mut record, values) = encode(&entry(kind, &fields));
        let at = at % record.body.chars().count();
        record.body = record.body.chars().enumerate().map(|(index, c)| if index == at { wrong } else { c }).collect();
        match decode(record, values) {
            Err(error) => prop_assert_eq!(error.kind(), ErrorKind::Corrupt),
            Ok(read) => {
                let (record, values) = encode(&read);
                prop_assert_eq!(decode(record, values)?, read);
            }
        }
    }

    #[test]
    fn a_preview_never_passes_for_a_text_whose_value_or_place_is_lost(end in text(), fault in 0..3) {
        let (mut record, mut values) = encode(&entry("notice", &json!({"text": "a".repeat(64 << 10) + "b" + &end})));
        match fault {
            0 => values.clear(),
            1 => values[0].1 = Some(vec![0xff].into()),
            _ => record.body = record.body.replacen("/text", "/test", 1),
        }
        prop_assert_eq!(decode(record, values).err().map(|error| error.kind()), Some(ErrorKind::Corrupt));
    }
}
