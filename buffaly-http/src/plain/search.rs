//! Searching the sessions within a caller's reach.

use axum::{Json, http::StatusCode};
use buffaly_core::{
    Seq, SessionId,
    entry::{Body, Origin},
    search::Kind,
};
use buffaly_semdb::Sessions;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    caller::Caller,
    error::{ApiError, Result},
    extract::Query,
    openapi::Routes,
};

const HITS: usize = 20;
/// What a transcript and a status show whole. Calls and results may hold what is for operators.
const USERS_KINDS: [Kind; 4] = [Kind::Message, Kind::Reply, Kind::Plan, Kind::Task];

pub(super) fn add_to(routes: &mut Routes) {
    routes.get("/search", search, "Gives the 20 best entries for a text").query::<Search>().gives::<Found>();
}

#[derive(Deserialize, JsonSchema)]
struct Search {
    text: String,
    /// The one session to search, in place of all within reach.
    session: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Found {
    /// Best first, each with `session`, `seq`, `at`, `kind` and `text`.
    hits: Vec<Value>,
    /// For operators: how the search fell short of a whole one.
    caveats: Vec<String>,
}

async fn search(caller: Caller, Query(Search { text, session }): Query<Search>) -> Result<Json<Found>> {
    let unset = || ApiError::new(StatusCode::NOT_FOUND, "this server has no search");
    let (semdb, access) = (caller.api.semdb.as_ref().ok_or_else(unset)?, &caller.access);
    let among = match session {
        Some(chat) => Sessions::one(caller.find(&chat).await?.id()),
        None => Sessions::prefixed(&access.tenant, &access.prefix),
    };
    let query = match caller.is_operator() {
        true => buffaly_semdb::Query::new(text).limit(HITS),
        // Some will be in children's sessions.
        false => buffaly_semdb::Query::new(text).kinds(USERS_KINDS).limit(HITS * 5),
    };
    let (found, mut hits) = (semdb.search(&among, &query).await?, Vec::new());
    for hit in &found.hits {
        if hits.len() < HITS
            && let Some(info) =
                caller.info(SessionId { tenant: access.tenant.clone(), key: hit.session.clone() }).await?
            && let Some(name) = caller.name_of(&info)
            && (caller.is_operator() || hit.kind != Kind::Message || is_a_persons(&caller, name, hit.seq).await?)
        {
            let mut shown = json!(hit);
            shown["session"] = name.into();
            hits.push(shown);
        }
    }
    let caveats = found.caveats.iter().filter(|_| caller.is_operator()).map(ToString::to_string).collect();
    Ok(Json(Found { hits, caveats }))
}

/// Other messages are instructions, guidance and children's answers.
async fn is_a_persons(caller: &Caller, chat: &str, entry: Seq) -> Result<bool> {
    Ok(match caller.find(chat).await?.timeline().page(entry, 1).await?.pop().map(|entry| entry.body) {
        Some(Body::Input(input) | Body::InputQueued(input)) => input.origin == Origin::User,
        body => matches!(body, Some(Body::Imported(_))),
    })
}
