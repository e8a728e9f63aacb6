//! Profiles that change while the runtime runs, and sessions that move to another.

use std::{collections::HashMap, sync::Mutex};

use buffaly_core::{
    Error, ErrorKind, Limits, Message, Rules, SessionId, SessionState,
    chat::{End, Update},
    entry::EpochReason,
};

use super::*;

type Change = Arc<dyn Fn(Profile) -> Result<Profile> + Send + Sync>;

/// What each tenant has set.
#[derive(Clone, Default)]
struct Settings(Arc<Mutex<HashMap<String, Change>>>);

impl Settings {
    fn set(&self, tenant: &str, change: impl Fn(Profile) -> Result<Profile> + Send + Sync + 'static) {
        self.0.lock().unwrap().insert(tenant.into(), Arc::new(change));
    }

    async fn start(&self, world: &World, lead: Profile) -> Process {
        let settings = self.clone();
        let customize = move |root: SessionId, profile| {
            assert!(!root.key.as_str().contains(['/', '-']), "{root} is no root");
            let change = settings.0.lock().unwrap().get(root.tenant.as_str()).cloned();
            async move { if let Some(change) = change { change(profile) } else { Ok(profile) } }
        };
        let lead = lead.specialist("db", "Knows the schema.");
        world.start_with(|builder| builder.profile(lead).profile(db(world)).customize(customize)).await
    }
}

#[test]
fn a_change_begins_an_epoch_at_the_next_turn_of_that_tenant_alone() {
    simulate(async |world| {
        let (settings, webhook) = (Settings::default(), world.tool("webhook"));
        let Process { session, runtime, .. } = settings.start(world, lead(world).instructions("Help.")).await;
        let other = runtime.session(("other", KEY), "agent").await.unwrap();
        session.send("One.").await.unwrap();
        session.send("Two.").await.unwrap();
        assert!(!kinds(&entries(&session).await)[5..].contains(&"input.queued"), "a prompt function costs no commit");

        settings.set("default", move |profile| {
            Ok(profile.more_instructions("Be brief.").model("scripted:own").without_tool("work").tool(webhook.clone()))
        });
        let answer = session.send(play(json!([[["webhook", {"say": "hooked"}], work(json!({}))]]))).await.unwrap();

        assert_has(&answer.text, "hooked | Error");
        assert_lacks(answer.text.split("Your tools are").nth(1).unwrap(), "work");
        assert_eq!(epoch_reasons(&session).await, [EpochReason::First, EpochReason::ProfileChanged]);
        let epoch = epochs(&session).await.pop().unwrap();
        assert_eq!((&*epoch.instructions, epoch.model.as_str()), ("Help.\n\nBe brief.", "scripted:own"));
        assert!(session.tools().await.unwrap().iter().any(|tool| tool.name() == "webhook"));
        assert_eq!(other.send(play(json!([[work(json!({}))]]))).await.unwrap().text, "done");
        assert_eq!(&*world.last_request().instructions, "Help.");
    });
}

#[test]
fn settings_reach_children_specialists_and_companions() {
    simulate(async |world| {
        let settings = Settings::default();
        settings.set("default", |profile| {
            let policy = if profile.name() == "agent" { Rules::new().deny("work") } else { Rules::new() };
            Ok(profile.model("scripted:own").more_instructions("In French.").policy(policy))
        });
        let lead = lead(world).companion(always(Handling::ask("Look.")));
        let Process { session, runtime, .. } = settings.start(world, lead).await;
        let working = json!([[work(json!({}))]]);

        session.send(play(json!([[delegate("a", working.clone()), ask_db(&play(working), true)]]))).await.unwrap();
        runtime.until_idle().await.unwrap();

        let requests = world.requests();
        assert!(requests.iter().all(|request| request.model == "own") && world.runs("work").is_empty());
        let (watchers, others): (Vec<_>, _) = requests.iter().partition(|request| said(request).contains("Look."));
        assert_eq!((watchers.len(), others.len()), (1, 6));
        assert!(others.iter().all(|request| request.instructions.contains("In French.")));
    });
}

#[test]
fn bad_settings_name_the_tenant_and_the_cause_and_the_message_waits_for_good_ones() {
    type Fault = fn(Profile) -> Result<Profile>;
    let faults: [(Fault, _, _); 5] = [
        (|profile| Ok(profile.without_tool("wrok")), ErrorKind::Invalid, "no tool \"wrok\""),
        (|profile| Ok(profile.model("nobody:big")), ErrorKind::Invalid, "no provider \"nobody\""),
        (|profile| Ok(profile.specialist("lawyer", "Sues.")), ErrorKind::Invalid, "\"lawyer\""),
        (|profile| Ok(profile.companion(always(Handling::ask("Hm.")))), ErrorKind::NotFound, "no companion"),
        (|_| panic!("no row"), ErrorKind::Other, "no row"),
    ];
    for (fault, kind, cause) in faults {
        simulate(async move |world| {
            let settings = Settings::default();
            let Process { session, runtime, .. } = settings.start(world, lead(world)).await;
            let broken = runtime.session(("acme", KEY), "agent").await.unwrap();
            settings.set("acme", fault);

            let first = submit(&broken, "One.").await;
            assert_fails(broken.wait(&first).await, kind, cause);
            let second = submit(&broken, "Two.").await;
            let mut updates = broken.follow(&second).await.unwrap();
            let failure = loop {
                if let Update::End(End::Failed { failure }) = updates.next().await.unwrap().unwrap() {
                    break failure;
                }
            };
            assert_has(&failure.message, "the tenant \"acme\"");
            assert_eq!(broken.status().await.unwrap().profile_failure, Some(failure));
            assert_eq!(session.send("Hello.").await.unwrap().text, "OK.");

            settings.set("acme", Ok);
            broken.resume().await.unwrap();
            for receipt in [first, second] {
                assert_eq!(broken.wait(&receipt).await.unwrap().text, "OK.");
            }
            assert_eq!(broken.status().await.unwrap().profile_failure, None);
        });
    }
}

#[test]
fn an_outage_holds_an_approved_call_without_a_lease_or_an_entry_for_each_attempt() {
    simulate(async |world| {
        let (settings, webhook) = (Settings::default(), world.tool("webhook").needs_approval());
        let own = move |profile: Profile| Ok(profile.tool(webhook.clone()));
        settings.set("default", own.clone());
        let Process { session, .. } = settings.start(world, lead(world)).await;
        let receipt = submit(&session, play(json!([[["webhook", {}]]]))).await;
        let call = session.next_approval().await.unwrap();

        let attempts = std::sync::atomic::AtomicU32::new(0);
        settings.set("default", move |_| {
            let attempt = attempts.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
            assert!(attempt < 30, "it is asked too often");
            Err(Error::new(ErrorKind::Unavailable, format!("attempt {attempt} failed")))
        });
        session.approve(call.id).await.unwrap();
        tokio::time::sleep(10 * MINUTE).await;
        assert!(!world.row().await.leased && world.runs("webhook").is_empty());
        settings.set("default", own);

        assert_eq!(session.wait(&receipt).await.unwrap().text, "done");
        // One before the decision was read, and one since.
        assert_eq!((texts(&session, "profile.failed").await.len(), world.runs("webhook").len()), (2, 1));
    });
}

#[test]
fn kill_ends_a_turn_while_the_function_hangs() {
    simulate(async |world| {
        let first = world.start(lead(world)).await;
        let receipt = submit(&first.session, play(json!([[["pay", {}]]]))).await;
        let call = first.session.next_approval().await.unwrap();
        first.runtime.shutdown().await;
        let hanging = |_, _| std::future::pending();
        let Process { session, .. } = world.start_with(|builder| builder.profile(lead(world)).customize(hanging)).await;
        let began = tokio::time::Instant::now();

        session.approve(call.id).await.unwrap();
        session.kill().await.unwrap();

        assert_fails(session.wait(&receipt).await, ErrorKind::Halted, "killed");
        assert!(began.elapsed() < 10 * SECOND && world.runs("pay").is_empty());
    });
}

#[test]
fn a_tenants_own_limit_bounds_its_queue() {
    simulate(async |world| {
        let settings = Settings::default();
        settings.set("default", |profile| {
            let mut limits = Limits::default();
            limits.queued = 1;
            Ok(profile.limits(limits))
        });
        let Process { session, .. } = settings.start(world, lead(world)).await;
        submit(&session, play(json!([[["pay", {}]]]))).await;
        until_state(&session, SessionState::Waiting).await;
        submit(&session, Message::new("One.").key("1")).await;
        assert_fails(session.submit(Message::new("Two.").key("2")).await, ErrorKind::QueueFull, "at 1 messages");
    });
}

#[test]
fn a_moved_session_keeps_its_history_and_its_team_obeys_the_new_profile() {
    simulate(async |world| {
        let watched = |profile: Profile| profile.specialist("db", "Knows.").companion(always(Handling::ask("Look.")));
        let strict = Profile::new("strict").model("scripted:strict").without_times().policy(Rules::new().deny("work"));
        let Process { session, runtime, .. } = world
            .start_with(|builder| builder.profile(watched(lead(world))).profile(watched(strict)).profile(db(world)))
            .await;
        let asking = play(json!([[ask_db(&play(json!([[work(json!({}))]])), true)]]));
        let receipt = submit(&session, asking.as_str()).await;
        until(&session, 1, "turn.started").await;
        assert_fails(session.move_to("strict").await, ErrorKind::Conflict, "middle of a turn");
        let before = session.wait(&receipt).await.unwrap();
        assert_fails(session.move_to("nobody").await, ErrorKind::NotFound, "no profile");
        assert_fails(child(&runtime, &session, 0).await.move_to("strict").await, ErrorKind::Invalid, "works for");

        session.move_to("strict").await.unwrap();
        assert_has(&session.send(asking.as_str()).await.unwrap().text, "policy denies");
        runtime.until_idle().await.unwrap();

        assert_eq!((world.last_request().model.as_str(), world.runs("work").len()), ("strict", 1));
        assert_eq!((findings(&runtime).await.len(), session.status().await.unwrap().turns), (2, 2));
        runtime.session(KEY, "strict").await.unwrap();
        let fork = runtime.fork(KEY, before.turn, "fork").await.unwrap();
        assert_eq!(fork.send(play(json!([[work(json!({}))]]))).await.unwrap().text, "done");
    });
}

#[test]
fn bad_settings_of_a_specialist_fail_its_parents_call_with_the_cause() {
    simulate(async |world| {
        let settings = Settings::default();
        settings
            .set("default", |profile| Ok(if profile.name() == "db" { profile.without_tool("wrok") } else { profile }));
        let Process { session, .. } = settings.start(world, lead(world)).await;
        let asking = play(json!([[ask_db("Hi.", true)]]));

        assert_has(&session.send(asking.as_str()).await.unwrap().text, "no tool \"wrok\"");

        settings.set("default", Ok);
        assert_eq!(session.send(asking.as_str()).await.unwrap().text, "OK.");
    });
}

#[test]
fn a_tenants_own_limit_cuts_a_result_that_comes_by_mail() {
    simulate(async |world| {
        let settings = Settings::default();
        settings.set("default", |profile| {
            let mut limits = Limits::default();
            limits.result_bytes = 2000;
            Ok(profile.limits(limits))
        });
        let Process { session, .. } = settings.start(world, lead(world)).await;
        let receipt = submit(&session, play(json!([[work(json!({"park": true}))]]))).await;
        let call = until_state(&session, SessionState::Waiting).await.parked[0].id;
        session.complete(call, Ok(numbers(5000))).await.unwrap();
        assert!(session.wait(&receipt).await.unwrap().text.len() <= 2000);
    });
}
