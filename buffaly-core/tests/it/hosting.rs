//! What hosts plug in: context, hooks, request options and credentials.

use std::{
    sync::{Arc, Mutex},
    time::{SystemTime, UNIX_EPOCH},
};

use buffaly_core::{
    CredentialRequest, Credentials, Error, ErrorKind, Hook, Message, MessageContext, NextModel, NextTool, Result,
    Ruling, Scope, Secret, Timestamp, async_trait,
    compaction::Handoff,
    entry::CallStatus,
    model::{ModelReply, ModelRequest, RequestOptions, ToolChoice},
    testing::Step,
    tool::{ToolCall, ToolError, ToolOutput},
};
use serde_json::json;

use crate::support::*;

#[test]
fn tools_and_policy_read_a_messages_context_after_a_restart() {
    simulate(async |world| {
        let context = MessageContext::new().user("u-19").trace_parent("00-ab-cd-01").with("channel", "email");
        let (client, helper) = (world.client().await, MessageContext::new().user("u-20"));
        let receipt = submit(&client.session, Message::new("Refund.").context(context.clone())).await;
        submit(&client.session, Message::new("Today.").steer().context(helper.clone())).await;
        world.script([Step::hang(), Step::call("refund", json!({})), Step::say("Refunded.")]);
        let only_19 = |call: &ToolCall| match call.scope().context().user.as_deref() {
            Some("u-19") => Ruling::Approve,
            _ => Ruling::Deny("unknown user".into()),
        };
        let profile = profile().tool(world.tool("refund")).policy(only_19);
        let first = world.start(profile.clone()).await;
        tick().await;
        first.crash();

        let answer = world.start(profile).await.session.wait(&receipt).await.unwrap();

        let call = world.runs("refund").remove(0);
        let scope = call.scope();
        assert_eq!((scope.context(), scope.steering()), (&context, &[helper][..]));
        assert_eq!((scope.session(), scope.profile(), scope.turn()), (client.session.id(), "agent", answer.turn));
        assert!(!format!("{:?}", world.requests()).contains("u-19"));
    });
}

/// Wraps each result and answer in its name, and signs each request.
struct Wrapping(&'static str);

#[async_trait]
impl Hook for Wrapping {
    async fn around_model(&self, _: &Scope, mut request: ModelRequest, next: NextModel<'_>) -> Result<ModelReply> {
        request.options = request.options.extra("innermost", self.0);
        let mut reply = next.run(request).await?;
        reply.blocks.push(buffaly_core::model::Block::text(format!(" {}", self.0)));
        Ok(reply)
    }

    async fn around_tool(&self, _: &ToolCall, next: NextTool<'_>) -> Result<ToolOutput, ToolError> {
        Ok(ToolOutput::text(format!("{}({})", self.0, next.run().await?.as_text().unwrap())))
    }
}

#[test]
fn hooks_nest_in_order_and_what_they_return_is_stored() {
    simulate(async |world| {
        world.script([Step::call("work", json!({})), Step::say("Done.")]);
        let profile = profile().tool(world.tool("work")).hook(Wrapping("c"));
        let Process { session, .. } =
            world.start_with(|builder| builder.profile(profile).hook(Wrapping("a")).hook(Wrapping("b"))).await;

        assert_eq!(session.send("Work.").await.unwrap().text, "Done. c b a");
        assert_eq!(results(&session).await[0].text, "a(b(c(done)))");
        assert_eq!(world.last_request().options.extra["innermost"], "c");
    });
}

struct Guard;

#[async_trait]
impl Hook for Guard {
    async fn around_model(&self, _: &Scope, request: ModelRequest, next: NextModel<'_>) -> Result<ModelReply> {
        match dialogue(&request).pop().unwrap().as_str() {
            "user: Refuse." => Err(Error::new(ErrorKind::Invalid, "the guard refuses")),
            "user: Panic." => panic!("the guard is broken"),
            _ => next.run(request).await,
        }
    }

    async fn around_tool(&self, _: &ToolCall, _: NextTool<'_>) -> Result<ToolOutput, ToolError> {
        std::future::pending().await
    }
}

#[test]
fn a_hook_that_fails_panics_or_hangs_harms_only_its_request_or_call() {
    simulate(async |world| {
        world.script([Step::call("work", json!({})), Step::say("Late.")]);
        let Process { session, .. } = world.start(profile().tool(world.tool("work")).hook(Guard)).await;

        assert_fails(session.send("Refuse.").await, ErrorKind::Invalid, "the guard refuses");
        assert_fails(session.send("Panic.").await, ErrorKind::Other, "the guard is broken");
        session.send("Work.").await.unwrap();
        assert_eq!((statuses(&session).await, world.runs("work").len()), (vec![CallStatus::TimedOut], 0));
    });
}

#[test]
fn a_messages_options_override_the_profiles_for_its_turn() {
    simulate(async |world| {
        world.script([Step::call("work", json!({})), Step::say("One."), Step::say("Two.")]);
        let usual = RequestOptions::new().temperature(0.1).max_output_tokens(100).extra("seed", 1);
        let profile = profile().tool(world.tool("work")).options(usual.clone()).context_tokens(8192);
        let Process { session, .. } = world.start(profile).await;
        let special = RequestOptions::new().temperature(0.9).tool_choice(ToolChoice::Required).extra("top_k", 5);
        session.send(Message::new("One.").options(special)).await.unwrap();
        session.send("Two.").await.unwrap();

        let merged = usual.clone().temperature(0.9).extra("top_k", 5);
        let sent: Vec<_> = world.requests().into_iter().map(|request| request.options).collect();
        assert_eq!(sent, [merged.clone().tool_choice(ToolChoice::Required), merged, usual]);
        assert_eq!(world.last_request().context_tokens, Some(8192));
    });
}

/// Gives a new key each time, and none to the tenant `broke`.
#[derive(Default)]
struct Vault(Arc<Mutex<u32>>);

#[async_trait]
impl Credentials for Vault {
    async fn resolve(&self, request: &CredentialRequest) -> Result<Option<Secret>> {
        let CredentialRequest { tenant, service, .. } = request;
        if tenant.as_str() == "broke" {
            return Err(Error::new(ErrorKind::Unauthorized, "this tenant has no key"));
        }
        let mut issued = self.0.lock().unwrap();
        *issued += 1;
        Ok(Some(format!("sesame/{tenant}/{service}/{issued}").into()))
    }
}

#[test]
fn credentials_are_resolved_for_each_use_and_never_stored() {
    simulate(async |world| {
        world.script([Step::call("work", json!({})), Step::say("Done.")]);
        let profile = profile().tool(world.tool("work"));
        let Process { runtime, .. } =
            world.start_with(|builder| builder.profile(profile).credentials(Vault::default())).await;
        runtime.session(("north", "desk"), "agent").await.unwrap().send("Work.").await.unwrap();

        let keys: Vec<_> = world.requests().into_iter().map(|request| request.credential.unwrap()).collect();
        // The first key went to asking the provider about the model.
        assert_eq!(keys, ["sesame/north/scripted/2", "sesame/north/scripted/3"].map(Secret::from));
        let for_a_tool = world.runs("work")[0].scope().credential("crm").await.unwrap().unwrap();
        assert_eq!(for_a_tool.expose(), "sesame/north/crm/4");
        assert!(!format!("{:?} {:?}", world.store, world.requests()).contains("sesame"));

        let broke = runtime.session(("broke", "desk"), "agent").await.unwrap();
        assert_fails(broke.send("Work.").await, ErrorKind::Unauthorized, "no key");
        assert_eq!(world.requests().len(), 2);
    });
}

#[test]
fn a_session_is_found_by_its_id_or_its_typed_key() {
    simulate(async |world| {
        let Process { session, runtime, .. } = world.start(profile()).await;
        let north = runtime.session(("north", KEY), "agent").await.unwrap();
        let (home, away) = (session.id(), north.id());

        assert_eq!(runtime.find(&away.key).await.unwrap().id(), home);
        assert_eq!(runtime.find(away).await.unwrap().id(), away);
        assert_eq!(runtime.find((&away.tenant, &home.key)).await.unwrap().id(), away);
        assert_eq!(runtime.find(away.beside(&home.key)).await.unwrap().id(), away);
    });
}

#[test]
fn events_answers_and_calls_serialise_for_a_web_host() {
    simulate(async |world| {
        world.script([Step::call("work", json!({"n": 1})), Step::say("Done.")]);
        let Process { session, runtime, .. } = world.start(profile().tool(world.tool("work"))).await;
        let mut events = runtime.events();
        let answer = session.send("Work.").await.unwrap();
        runtime.shutdown().await;
        let mut sent = Vec::new();
        while let Some(event) = events.next().await {
            sent.push(json!(event.unwrap()));
        }

        let id = json!({"tenant": "default", "key": KEY});
        let delta =
            json!({"session": id, "turn": answer.turn, "attempt": 7, "position": 0, "delta": {"text": "Done."}});
        assert!(sent.contains(&delta), "{sent:?}");
        assert_eq!(sent.pop().unwrap(), json!({"session": id, "entry": entries(&session).await.pop()}));
        assert_eq!(json!(answer), json!({"text": "Done.", "finish": "complete", "turn": answer.turn, "usage": {}}));
        let call = json!(session.timeline().call(world.runs("work")[0].id()).await.unwrap());
        assert_eq!((&call["request"]["arguments"], &call["result"]["text"]), (&json!({"n": 1}), &json!("done")));
    });
}

#[test]
fn a_timestamp_converts_to_and_from_system_time() {
    for (text, time) in
        [("1970-01-01T01:01:00+01:00", UNIX_EPOCH + MINUTE), ("1969-12-31T23:59:00Z", UNIX_EPOCH - MINUTE)]
    {
        let parsed: Timestamp = text.parse().unwrap();
        assert_eq!((Timestamp::from(time), SystemTime::from(parsed)), (parsed, time));
    }
    assert_fails("noon".parse::<Timestamp>(), ErrorKind::Invalid, "RFC 3339");
}

#[test]
fn of_two_denials_the_first_gives_the_reason() {
    simulate(async |world| {
        world.script([Step::call("work", json!({})), Step::say("Done.")]);
        let rulings = [Ruling::Ask("z".into()), Ruling::Deny("closed".into()), Ruling::Deny("too late".into())];
        let profile = rulings.into_iter().fold(profile().tool(world.tool("work")), |profile, ruling| {
            profile.policy(move |_: &ToolCall| ruling.clone())
        });
        let Process { session, .. } = world.start(profile).await;
        session.send("Work.").await.unwrap();
        assert_has(&results(&session).await[0].text, "closed");
    });
}

#[test]
fn a_summary_gets_the_profiles_vendor_fields_only_on_its_provider_and_never_a_turns() {
    for (model, expected) in [("scripted:small", json!({"route": "eu"})), ("other:small", json!({}))] {
        simulate(async move |world| {
            let profile = profile().options(RequestOptions::new().extra("route", "eu"));
            let (profile, other) =
                (profile.compactor(Handoff::new().model(model)), world.other_provider(Default::default()));
            let Process { session, .. } = world.start_with(|builder| builder.profile(profile).provider(other)).await;
            session.send(filler(2000)).await.unwrap();
            world.script([Step::fail(overflow()), Step::say(NOTE), Step::say("OK.")]);
            session.send(Message::new("Two.").options(RequestOptions::new().extra("seed", 7))).await.unwrap();

            assert_eq!(json!(world.summary_requests()[0].options.extra), expected);
        });
    }
}

struct NoKeys {
    lends: bool,
}

#[async_trait]
impl Credentials for NoKeys {
    async fn resolve(&self, _: &CredentialRequest) -> Result<Option<Secret>> {
        Ok(None)
    }

    fn may_use_host_key(&self, _: &CredentialRequest) -> bool {
        self.lends
    }
}

#[test]
fn a_tenant_without_a_key_gets_the_hosts_only_if_the_host_says_so() {
    simulate(async |world| {
        let start =
            async |lends| world.start_with(|builder| builder.profile(profile()).credentials(NoKeys { lends })).await;
        let strict = start(false).await;
        assert_fails(strict.session.send("Hello.").await, ErrorKind::Unauthorized, "has no key for the provider");
        assert_eq!(world.requests().len(), 0);
        strict.runtime.shutdown().await;
        assert_eq!(start(true).await.session.send("Hello.").await.unwrap().text, "OK.");
    });
}
