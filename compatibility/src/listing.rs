//! A crate's public API as lines of text.

use std::{collections::BTreeSet, fs, path::Path};

use public_api::PublicItem;
use regex::Regex;
use rustdoc_types::{Attribute, Crate, Item, ItemEnum, StructKind};

use crate::Result;

/// Rewrites that hide what a caller cannot see: the private modules that define a type, and what `async_trait` writes.
const PLAINER: &[(&str, &str)] = &[
    (r"\b([A-Z][a-z]+)(core::)", "$1: $2"),
    (r"\b(?:core|alloc|std)::(?:[a-z_]\w*::)+", ""),
    (r"<(?:'life\d+, )*'async_trait>", ""),
    (r"'life\d+ ", ""),
    (r"^pub fn (.*) -> Pin<Box<\(dyn Future<Output = (.*)> \+ Send \+ 'async_trait\)>>.*", "pub async fn $1 -> $2"),
];

/// Implementations that are not promised, or that follow from another.
const UNPROMISED: &str =
    r"^impl(<.*?>)? (!|(Freeze|Unpin|UnsafeUnpin|UnwindSafe|RefUnwindSafe|StructuralPartialEq) for)";

pub(crate) fn of(package: &str, docs: &Path) -> Result<BTreeSet<String>> {
    let name = package.replace('-', "_");
    let json = docs.join(format!("{name}.json"));
    let krate: Crate = serde_json::from_slice(&fs::read(&json)?)
        .map_err(|cause| format!("cannot read {}, which takes rustdoc 1.95: {cause}", json.display()))?;
    let plainer = PLAINER.iter().map(|(from, to)| Ok((Regex::new(from)?, *to))).collect::<Result<Vec<_>>>()?;
    let (unpromised, path) = (Regex::new(UNPROMISED)?, Regex::new(r"\b(([a-z_]\w*)(?:::[a-z_]\w*)+)::([A-Z])")?);
    let api = public_api::Builder::from_rustdoc_json(&json).omit_blanket_impls(true).build()?;
    let modules: BTreeSet<String> =
        api.items().filter_map(|item| item.to_string().strip_prefix("pub mod ").map(str::to_owned)).collect();

    let mut facts = features(package)?;
    for public in api.items() {
        let Some(item) = krate.index.get(&public.id()).filter(|item| !implements_a_method(&krate, public, item)) else {
            continue;
        };
        let text =
            plainer.iter().fold(public.to_string(), |text, (from, to)| from.replace_all(&text, *to).into_owned());
        // Only this crate's public modules stay in a path, so that moving an item between private ones changes no line.
        let text = path.replace_all(&text, |found: &regex::Captures| {
            let prefix = if modules.contains(&found[1]) { &found[1] } else { &found[2] };
            format!("{prefix}::{}", &found[3])
        });
        let text = text.replace(&format!("{name}::"), "");
        if !unpromised.is_match(&text) {
            facts.extend(hidden_fact(item).map(|rest| format!("{text} {rest}")));
            facts.insert(text);
        }
    }
    Ok(facts)
}

fn features(package: &str) -> Result<BTreeSet<String>> {
    let manifest: toml::Table = fs::read_to_string(Path::new(package).join("Cargo.toml"))?.parse()?;
    let features = manifest.get("features").and_then(toml::Value::as_table).into_iter().flatten();
    let mut facts = BTreeSet::new();
    for (feature, enables) in features {
        let enables = enables.as_array().into_iter().flatten().filter_map(toml::Value::as_str);
        facts.extend(enables.filter(|one| !one.contains([':', '/'])).map(|one| format!("feature {feature} has {one}")));
        facts.insert(format!("feature {feature}"));
    }
    Ok(facts)
}

/// The line of a trait's implementation stands for its methods.
fn implements_a_method(krate: &Crate, public: &PublicItem, item: &Item) -> bool {
    let parent = public.parent_id().and_then(|parent| krate.index.get(&parent));
    matches!(item.inner, ItemEnum::Function(_))
        && parent.is_some_and(|parent| matches!(&parent.inner, ItemEnum::Impl(block) if block.trait_.is_some()))
}

/// What a program depends on, though the item's declaration does not show it.
fn hidden_fact(item: &Item) -> Option<&'static str> {
    match &item.inner {
        ItemEnum::Trait(declared) if declared.is_dyn_compatible => Some("can be dyn"),
        ItemEnum::Function(method) if !method.has_body => Some("has no default"),
        ItemEnum::Struct(declared) if !item.attrs.contains(&Attribute::NonExhaustive) => {
            let is_open =
                matches!(declared.kind, StructKind::Unit | StructKind::Plain { has_stripped_fields: false, .. });
            is_open.then_some("has no private field")
        }
        _ => None,
    }
}
