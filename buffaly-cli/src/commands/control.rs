//! Commands that steer a session from outside, whichever process runs it.

use buffaly_core::{Decision, Session, SessionState, Status};

use crate::{args::Decide, failure::Result, follow, hint, host, settings::Settings, terminal::note};

pub(super) enum Control {
    Stop,
    Kill,
    Resume,
    Archive,
}

pub(super) async fn run(session: &dyn Session, control: Control) -> Result<()> {
    let mut done = match control {
        Control::Stop => session.stop(),
        Control::Kill => session.kill(),
        Control::Resume => session.resume(),
        Control::Archive => session.archive(),
    };
    match tokio::time::timeout(std::time::Duration::from_secs(2), &mut done).await {
        Ok(done) => done?,
        Err(_) => {
            note("The worker that holds the session does not answer. Waiting for it, or for its lease to end.");
            done.await?;
        }
    }
    say_what_follows(session).await
}

pub(super) async fn decide(
    settings: &Settings,
    Decide { session, id, reason }: Decide,
    decision: Decision,
) -> Result<()> {
    let session = host::existing(settings, session).await?;
    let waiting = session.status().await?.approvals;
    session.decide(id, reason.into_iter().fold(decision, Decision::because)).await?;
    let status = session.status().await?;
    if let Some(standing) = status.standing.iter().find(|standing| standing.id == id) {
        note(&follow::granted(id, &standing.covers, &status.session.key));
    }
    match waiting.iter().find(|call| call.id == id && call.session != session.id().key) {
        Some(call) => say_what_follows(&*host::existing(settings, call.session.clone()).await?).await?,
        None => say_what_follows(&*session).await?,
    }
    let others = status.approvals.iter().filter(|call| call.id != id).count();
    if others > 0 {
        note(&format!(
            "Calls that still wait: {others}. See `{}`.",
            hint::command("status", &[session.id().key.as_str()])
        ));
    }
    Ok(())
}

pub(super) async fn say_what_follows(session: &dyn Session) -> Result<()> {
    let (Status { state, pool, .. }, id) = (session.status().await?, session.id());
    let advice = match state {
        SessionState::Pending => {
            format!(" A running worker takes it up; if there is none, run `{}`.", hint::work(pool.as_deref()))
        }
        SessionState::Stopping | SessionState::Stopped => " Send it a correction, or resume it.".to_owned(),
        SessionState::Halted | SessionState::Archived => {
            format!(" To go on, run `{}`.", hint::command("resume", &[id.key.as_str()]))
        }
        _ => String::new(),
    };
    note(&format!("Session {id} is {state}.{advice}"));
    Ok(())
}
