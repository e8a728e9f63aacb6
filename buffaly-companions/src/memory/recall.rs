//! Entities that come with a message which speaks of them.

use buffaly_actions::Matcher;
use buffaly_core::{
    Result, async_trait,
    context::{ContextItem, ContextRequest, ContextSource},
};

use super::{COLLECTION, Memory, Ontology, fact, graph::Node, search};

const MOST_RECALLED: usize = 4;

/// Adds the remembered entities that a message speaks of.
#[async_trait]
impl ContextSource for Memory {
    async fn gather(&self, request: &ContextRequest) -> Result<Vec<ContextItem>> {
        let scope = &request.scope;
        let graph =
            Ontology::within(scope, &scope.session().key, scope.layers().definitions(COLLECTION)).graph().await?;
        // Of equal matches the first wins, and that must be the newest.
        let mut nodes: Vec<_> = graph.nodes.values().collect();
        nodes.sort_by_key(|node| (node.is_shared, std::cmp::Reverse(node.entity.revision)));
        let texts: Vec<_> = nodes.iter().map(|node| search::texts(node)).collect();
        let mut mentioned = Matcher::mentioned_in(&request.message, &texts);
        // The newest may have overtaken those that fit better.
        if let Some(newest) = mentioned.iter().enumerate().min_by_key(|(_, index)| **index).map(|(place, _)| place) {
            mentioned[..=newest].rotate_right(1);
        }
        let mut items = Vec::new();
        for node in mentioned.into_iter().take(MOST_RECALLED).map(|index| nodes[index]) {
            let item = ContextItem::evidence("your memory", in_words(node));
            items.push(match node.is_shared {
                true => item,
                false => {
                    let written = scope.timeline().page(node.entity.revision, 1).await?;
                    written.iter().fold(item, |item, entry| item.at(entry.at)).copied_from(node.entity.revision)
                }
            });
        }
        Ok(items)
    }
}

/// A fact as it was given, and any other entity as its phrases and fields.
fn in_words(Node { entity, prototype, .. }: &Node) -> String {
    let phrases = entity.phrases.join(", ");
    if fact::is_fact(prototype) {
        return phrases;
    }
    let fields = prototype.fields().into_iter().filter(|field| !field.value.is_null() && field.name != "Aliases");
    let fields: Vec<_> = fields
        .map(|field| {
            format!("{} = {}", field.name, field.value.as_str().map_or_else(|| field.value.to_string(), str::to_owned))
        })
        .collect();
    format!("{} ({phrases}): {}", entity.name, fields.join("; "))
}
