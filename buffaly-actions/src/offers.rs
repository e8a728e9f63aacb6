//! Skills and learned actions that come with a message which speaks of them.

use buffaly_core::{
    Result, async_trait,
    context::{ContextItem, ContextRequest, ContextSource},
    model::ToolDefinition,
};

use crate::{Discovery, Hit, Kind, Matcher, matcher::head};

const MOST_OFFERED: usize = 3;

/// Offers the skills and learned actions that a message calls for, so that the model need not search.
#[async_trait]
impl ContextSource for Discovery {
    async fn gather(&self, request: &ContextRequest) -> Result<Vec<ContextItem>> {
        let actions = self.of_scope(&request.scope);
        let mut entries = actions.catalogue().await?.entries();
        entries.retain(|hit| hit.kind != Kind::Tool);
        let texts: Vec<_> = entries.iter().map(Hit::texts).collect();
        let mut items = Vec::new();
        for index in Matcher::mentioned_in(&request.message, &texts).into_iter().take(MOST_OFFERED) {
            let hit = &entries[index];
            let offer =
                ContextItem::action(&ToolDefinition::new(&hit.name, head(&hit.about()), hit.parameters.clone()));
            items.push(match hit.kind {
                Kind::Local => offer.copied_from(actions.own(&hit.name).await?.revision),
                _ => offer,
            });
        }
        Ok(items)
    }
}
