//! `plan` and `scratch`. A command that adds something to a layer creates the session if need be.

use buffaly_core::{
    SessionKey,
    layers::{Layers, PlanChange, StepChange, StepStatus},
};

use crate::{
    args::{Layer, PlanEdit, ScratchEdit},
    failure::{Failure, Result},
    host, input,
    settings::Settings,
};

pub(super) async fn existing(settings: &Settings, key: &SessionKey) -> Result<Layers> {
    Ok(host::existing(settings, key.clone()).await?.layers())
}

pub(super) async fn created(settings: &Settings, key: &SessionKey) -> Result<Layers> {
    Ok(host::open(&host::client(settings).await?, settings, key.clone()).await?.layers())
}

/// Otherwise the current revision could pass for the one that was named.
async fn to_read(settings: &Settings, layer: &Layer) -> Result<Layers> {
    if layer.seen.if_revision.is_some() {
        return Err(Failure::usage("--if-revision guards an edit, and none is given"));
    }
    existing(settings, &layer.show.session).await
}

pub(super) async fn plan(settings: &Settings, layer: Layer, edit: PlanEdit) -> Result<()> {
    let is_edit = edit != PlanEdit::default();
    let plan =
        if is_edit { created(settings, &layer.show.session).await? } else { to_read(settings, &layer).await? }.plan();
    if is_edit {
        let (current, mut change) = (plan.read().await?, PlanChange::new());
        let steps = &current.value.steps;
        if let Some(id) = edit.done.iter().chain(&edit.remove).find(|id| !steps.iter().any(|step| step.id == **id)) {
            return Err(Failure::Failed(format!("the Plan has no step {id}")));
        }
        if !(edit.step.is_empty() && edit.done.is_empty() && edit.remove.is_empty()) {
            let kept = steps.iter().filter(|step| !edit.remove.contains(&step.id)).map(|step| {
                StepChange::keep(step.id).status(if edit.done.contains(&step.id) {
                    StepStatus::Done
                } else {
                    step.status
                })
            });
            change = change.steps(kept.chain(edit.step.into_iter().map(StepChange::new)));
        }
        (change.next, change.target, change.validation, change.stop) =
            (edit.next, edit.target, edit.validation, edit.stop);
        plan.write(change, layer.seen.or(current.revision)).await?;
    }
    layer.show.format().print(&plan.read().await?, |plan| plan.value.to_string())
}

pub(super) async fn scratch(
    settings: &Settings,
    layer: Layer,
    ScratchEdit { append, replace }: ScratchEdit,
) -> Result<()> {
    let is_append = append.is_some();
    let Some(text) = append.or(replace).map(input::text_or_input).transpose()? else {
        let notes = to_read(settings, &layer).await?.scratch().read().await?;
        return layer.show.format().print(&notes, |notes| notes.value.clone());
    };
    let scratch = created(settings, &layer.show.session).await?.scratch();
    let seen = layer.seen.or(scratch.read().await?.revision);
    if is_append { scratch.append(&text, seen).await } else { scratch.replace(&text, seen).await }?;
    layer.show.format().print_if_json(&scratch.read().await?)
}
