//! Reading and editing the entities of a session or a tenant.

use buffaly_core::{Error, ErrorKind, Result, Runtime, Scope, Seq, Session, SessionKey, Tenant, layers::Definitions};
use buffaly_protoscript::Prototype;
use serde_json::json;

use super::{
    COLLECTION,
    entity::{Entity, Evidence, Stored},
    graph::{Graph, entity_in},
};

/// The entities of one session, or those that are promoted for a whole tenant.
///
/// A session's own can inherit from promoted ones and link to them, and hide any of the same name.
#[derive(Clone, Debug)]
pub struct Ontology {
    own: Definitions,
    /// For a session: its key, and what its tenant shares.
    session: Option<(SessionKey, Definitions)>,
}

impl Ontology {
    /// The name under which a session's [rendered](Self::render) entities are shown.
    pub const FILE: &str = "SessionMemory.pts";

    /// A session's entities.
    pub fn of(runtime: &Runtime, session: &dyn Session) -> Result<Self> {
        let promoted = runtime.promoted(&session.id().tenant, COLLECTION)?;
        Ok(Self { own: session.layers().definitions(COLLECTION), session: Some((session.id().key.clone(), promoted)) })
    }

    /// The entities that every session of a tenant finds.
    pub fn promoted(runtime: &Runtime, tenant: &Tenant) -> Result<Self> {
        Ok(Self { own: runtime.promoted(tenant, COLLECTION)?, session: None })
    }

    /// A tool's or a critic's view, in which the promoted are read-only.
    pub(super) fn within(scope: &Scope, key: &SessionKey, own: Definitions) -> Self {
        Self { own, session: Some((key.clone(), scope.promoted(COLLECTION))) }
    }

    /// Its own entities, in order of name.
    pub async fn list(&self) -> Result<Vec<Entity>> {
        Ok(Graph::read(&self.own).await?.nodes.into_values().map(|node| node.entity).collect())
    }

    /// The entity that a name stands for: its own, or else a promoted one.
    pub async fn get(&self, name: &str) -> Result<Entity> {
        Ok(self.graph().await?.get(name)?.entity.clone())
    }

    /// All its own entities as one ProtoScript source, each with its evidence.
    pub async fn render(&self) -> Result<String> {
        Ok(self.list().await?.iter().map(|entity| format!("{entity}\n")).collect::<Vec<_>>().join("\n"))
    }

    /// Writes one entity, in place of any of the same name, and gives it as it then stands.
    ///
    /// # Errors
    ///
    /// [`Invalid`](ErrorKind::Invalid) if the source is not one sound entity with a phrase, would break
    /// another, or seems to hold a secret. Nothing changes then.
    pub async fn remember(&self, source: &str) -> Result<Entity> {
        let prototype = entity_in(source)?;
        self.write(&self.graph().await?, &prototype, None).await?;
        self.get(prototype.name()).await
    }

    /// Removes one of its own entities, unless another needs it, and gives the revision of that. The earlier ones stay
    /// on the timeline.
    pub async fn forget(&self, name: &str) -> Result<Seq> {
        let (graph, promoted) = (self.graph().await?, self.shared().await?);
        let (known, current) = (graph.get(name).map(drop), self.own.read(name).await?);
        if current.value.is_none() {
            return known.and(Err(super::invalid(format!("{name} is promoted, so only a person can forget it"))));
        }
        graph.check_removal(name, promoted.nodes.get(name))?;
        self.own.remove(name, current.revision).await
    }

    /// Copies entities of the session to its tenant, without their evidence.
    ///
    /// Their bases and links must be promoted already, or be among them. It is a [`Conflict`](ErrorKind::Conflict)
    /// if the tenant has another entity of one of these names. If a check fails, none is copied.
    pub async fn promote(&self, names: &[impl AsRef<str>]) -> Result<()> {
        let (own, shared) = (Graph::read(&self.own).await?, self.shared().await?);
        for name in names.iter().map(AsRef::as_ref) {
            if let Some((old, _)) = shared
                .nodes
                .get(name)
                .zip(own.nodes.get(name))
                .filter(|(old, new)| old.entity.source != new.entity.source)
            {
                let message = format!(
                    "nothing was promoted, since it would replace the tenant's {name}, which is:\n{}",
                    old.entity.source
                );
                return Err(Error::new(ErrorKind::Conflict, message));
            }
        }
        self.promote_replacing(names).await
    }

    /// As [`promote`](Self::promote), but in place of any promoted entities of the same names.
    pub async fn promote_replacing(&self, names: &[impl AsRef<str>]) -> Result<()> {
        let (key, shared) = self.session.as_ref().ok_or_else(|| super::invalid("these entities are promoted"))?;
        let (own, before) = (Graph::read(&self.own).await?, Graph::read(shared).await?);
        let chosen = names.iter().map(|name| own.get(name.as_ref())).collect::<Result<Vec<_>>>()?;
        let mut after = Graph { nodes: before.nodes.clone() };
        after.nodes.extend(chosen.iter().map(|node| (node.entity.name.clone(), (*node).clone())));
        let (was, will_be) = (before.environment(), after.environment());
        for (name, node) in &after.nodes {
            let (found, is_chosen) =
                (will_be.check(&node.prototype).diagnostics, names.iter().any(|one| one.as_ref() == name));
            if found.has_errors() && (is_chosen || !was.check(&node.prototype).diagnostics.has_errors()) {
                let advice = "Promote an entity together with its base and its links.";
                let message = format!("nothing was promoted, since {name} would not hold there. {advice}\n{found}");
                return Err(super::invalid(message));
            }
        }
        for Entity { name, source, .. } in chosen.iter().map(|node| &node.entity) {
            if before.nodes.get(name).is_none_or(|node| node.entity.source != *source) {
                let stored = Stored { source: source.clone(), evidence: None, promoted_from: Some(key.clone()) };
                shared.write(name, json!(stored), shared.read(name).await?.revision).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn graph(&self) -> Result<Graph> {
        let mut graph = self.shared().await?;
        graph.nodes.extend(Graph::read(&self.own).await?.nodes);
        Ok(graph)
    }

    async fn shared(&self) -> Result<Graph> {
        let Some((_, promoted)) = &self.session else { return Ok(Graph::default()) };
        let mut graph = Graph::read(promoted).await?;
        graph.nodes.values_mut().for_each(|node| node.is_shared = true);
        Ok(graph)
    }

    /// Writes an entity that was judged against `graph`, and says what became of it.
    pub(super) async fn write(
        &self,
        graph: &Graph,
        prototype: &Prototype,
        evidence: Option<Evidence>,
    ) -> Result<String> {
        let (name, source) = (prototype.name(), prototype.source().to_owned());
        let old = graph.nodes.get(name);
        if old.is_some_and(|old| old.entity.source == source) {
            return Ok(format!("Memory has {name} so."));
        }
        graph.check(prototype)?;
        let seen = match old.filter(|old| !old.is_shared) {
            Some(own) => own.entity.revision,
            None => match self.own.read(name).await? {
                current if current.value.is_none() => current.revision,
                _ => {
                    return Err(Error::new(
                        ErrorKind::Conflict,
                        format!("{name} has just been written; read it first"),
                    ));
                }
            },
        };
        self.own.write(name, json!(Stored { source, evidence, promoted_from: None }), seen).await?;
        Ok(match old {
            None => format!("Remembered {name}."),
            Some(old) => format!("Updated {name} for this session. It was:\n{}", old.entity.source),
        })
    }

    /// As [`forget`](Self::forget), but safe to repeat.
    pub(super) async fn forget_again(&self, name: &str) -> Result<String> {
        let current = self.own.read(name).await?;
        if current.value.is_some() || current.revision.0 == 0 {
            self.forget(name).await?;
        }
        let remains = self.shared().await?.nodes.contains_key(name);
        Ok(format!("Forgot {name}.{}", if remains { " The promoted entity of that name remains." } else { "" }))
    }
}
