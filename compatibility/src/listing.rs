//! A crate's public API as lines of text.

use std::{collections::BTreeSet, fs, path::Path};

use public_api::PublicItem;
use regex::Regex;
use rustdoc_types::{Attribute, Crate, GenericBound, Id, Item, ItemEnum, StructKind, Trait, VariantKind};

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
    let (unpromised, path) = (Regex::new(UNPROMISED)?, Regex::new(r"\b([a-z_]\w*)::(?:[a-z_]\w*::)+([A-Z])")?);

    let mut facts = features(package)?;
    for public in public_api::Builder::from_rustdoc_json(&json).omit_blanket_impls(true).build()?.items() {
        let Some(item) = krate.index.get(&public.id()).filter(|item| !implements_a_method(&krate, public, item)) else {
            continue;
        };
        let text =
            plainer.iter().fold(public.to_string(), |text, (from, to)| from.replace_all(&text, *to).into_owned());
        let text = path.replace_all(&text, |found: &regex::Captures| match &found[1] {
            own if own == name => found[0].to_owned(),
            other => format!("{other}::{}", &found[2]),
        });
        let text = text.replace(&format!("{name}::"), "");
        if !unpromised.is_match(&text) {
            facts.extend(whole(&krate, item).into_iter().map(|rest| format!("{text} {rest}")));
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

/// Facts about an item as a whole, which an addition to it can break.
fn whole(krate: &Crate, item: &Item) -> Vec<String> {
    let members = match &item.inner {
        _ if item.attrs.contains(&Attribute::NonExhaustive) => None,
        ItemEnum::Trait(declared) => return of_trait(krate, declared),
        ItemEnum::Enum(declared) => Some(&declared.variants),
        ItemEnum::Struct(declared) => match &declared.kind {
            StructKind::Plain { fields, has_stripped_fields: false } => Some(fields),
            StructKind::Unit => return vec!["has only {}".into()],
            _ => None,
        },
        ItemEnum::Variant(declared) => match &declared.kind {
            VariantKind::Struct { fields, .. } => Some(fields),
            _ => None,
        },
        _ => None,
    };
    members.map(|members| format!("has only {}", names(krate, members, |_| true))).into_iter().collect()
}

fn of_trait(krate: &Crate, declared: &Trait) -> Vec<String> {
    let is_seal = |bound: &GenericBound| matches!(bound, GenericBound::TraitBound { trait_, .. } if trait_.path.ends_with("Sealed"));
    let is_required = |member: &Item| !matches!(&member.inner, ItemEnum::Function(method) if method.has_body);
    let required = format!("requires only {}", names(krate, &declared.items, is_required));
    let required = (!declared.bounds.iter().any(is_seal)).then_some(required);
    required.into_iter().chain(declared.is_dyn_compatible.then(|| "can be dyn".into())).collect()
}

fn names(krate: &Crate, members: &[Id], is_wanted: impl Fn(&Item) -> bool) -> String {
    let members = members.iter().filter_map(|id| krate.index.get(id)).filter(|member| is_wanted(member));
    let names: BTreeSet<&str> = members.filter_map(|member| member.name.as_deref()).collect();
    format!("{{{}}}", Vec::from_iter(names).join(", "))
}
