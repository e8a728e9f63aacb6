//! Opening, finding and listing sessions, and which runtime runs them.

use std::{sync::Arc, time::Duration};

use buffaly_core::{
    Builtin, ErrorKind, Profile, Serve, SessionState, Tenant,
    model::{ModelReply, Usage},
    testing::Step,
};
use futures::{TryStreamExt, future::try_join_all};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::support::*;

#[test]
fn a_turn_calls_a_tool_and_answers() {
    simulate(async |world| {
        world.script([Step::call("lookup", json!({"say": "In the depot."})), Step::say("It is in the depot.")]);
        let Process { session, .. } = world.start(profile().instructions("Help.").tool(world.tool("lookup"))).await;

        let answer = session.send("Where is it?").await.unwrap();

        assert_eq!(answer.to_string(), "It is in the depot.");
        assert_eq!(
            kinds(&session.timeline().turn(answer.turn).await.unwrap()),
            ["turn.started", "input", "reply", "call.started", "call.finished", "reply", "turn.completed"]
        );
        let request = world.last_request();
        assert_eq!((request.model.as_str(), &*request.instructions), ("any", "Help."));
        assert_eq!(dialogue(&request), ["user: Where is it?", "model: lookup()", "lookup: In the depot."]);
    });
}

#[test]
fn a_one_tool_turn_on_a_held_session_takes_four_commits() {
    simulate(async |world| {
        let Process { session, store, .. } = world.start(profile().tool(world.tool("lookup"))).await;
        session.send("Hello.").await.unwrap();
        world.script([Step::call("lookup", json!({})), Step::say("Found.")]);

        let before = store.writes();
        session.send("Look.").await.unwrap();

        assert_eq!(store.writes() - before, 4);
    });
}

#[test]
fn a_new_process_finds_a_session_as_it_was_left() {
    simulate(async |world| {
        let first = world.start(profile()).await;
        first.session.send("One.").await.unwrap();
        first.runtime.shutdown().await;

        let Process { session, .. } = world.start(profile()).await;
        session.send("Two.").await.unwrap();

        assert_eq!(dialogue(&world.last_request()), ["user: One.", "model: OK.", "user: Two."]);
        assert_eq!(session.status().await.unwrap().epoch, 1);
    });
}

#[test]
fn keys_in_any_script_name_separate_sessions() {
    simulate(async |world| {
        let Process { runtime, .. } = world.start(profile()).await;
        let mut keys = [KEY, "client b", "Client B ", "客户乙", "عميل", "../a/b", "é", "e\u{301}", "🦬", "'; --"];
        for key in keys {
            runtime.session(key, "agent").await.unwrap().send(key).await.unwrap();
            assert_eq!(dialogue(&world.last_request()), [format!("user: {key}")]);
        }

        let listed: Vec<_> = runtime.sessions(Tenant::default()).try_collect().await.unwrap();
        keys.sort_unstable();
        assert_eq!(listed.iter().map(|info| info.session.key.as_str()).collect::<Vec<_>>(), keys);
    });
}

#[test]
fn tenants_do_not_share_a_key() {
    simulate(async |world| {
        let Process { runtime, .. } = world.start(profile()).await;
        runtime.session(("north", "desk"), "agent").await.unwrap().send("North's.").await.unwrap();
        assert_fails(runtime.find(("south", "desk")).await, ErrorKind::NotFound, "south");

        runtime.session(("south", "desk"), "agent").await.unwrap().send("South's.").await.unwrap();

        assert_eq!(dialogue(&world.last_request()), ["user: South's."]);
        let listed: Vec<_> = runtime.sessions("north").try_collect().await.unwrap();
        assert_eq!(listed.len(), 1);
    });
}

#[test]
fn a_confined_runtime_neither_opens_nor_runs_other_tenants() {
    simulate(async |world| {
        let client = world.client().await;
        submit(&client.session, "Anyone?").await;
        let builder = world.builder(world.connect()).profile(profile());
        let north = builder.only_tenant(Tenant::new("north").unwrap()).start().await.unwrap();

        assert_fails(north.find(KEY).await, ErrorKind::Invalid, "confined");
        assert_fails(north.session(KEY, "agent").await, ErrorKind::Invalid, "confined");
        assert_fails(north.sessions(Tenant::default()).next().await.unwrap(), ErrorKind::Invalid, "confined");
        assert_fails(north.describe(&Tenant::default(), "scripted:any").await, ErrorKind::Invalid, "confined");
        north.session(("north", KEY), "agent").await.unwrap().send("Hello.").await.unwrap();
        north.until_idle().await.unwrap();
        assert_eq!(client.session.status().await.unwrap().state, SessionState::Pending);
    });
}

#[test]
fn a_session_keeps_its_profile() {
    simulate(async |world| {
        let other = Profile::new("other").model("scripted:any").hidden();
        let Process { runtime, .. } = world.start_with(|builder| builder.profile(profile()).profile(other)).await;

        assert_fails(runtime.session(KEY, "other").await, ErrorKind::Conflict, "\"agent\"");
        assert_fails(runtime.session("new", "missing").await, ErrorKind::NotFound, "\"missing\"");
        assert_eq!(runtime.find(KEY).await.unwrap().status().await.unwrap().profile, "agent");

        runtime.session("new", "other").await.unwrap();
        let listed: Vec<_> = runtime.sessions(Tenant::default()).try_collect().await.unwrap();
        let listed: Vec<_> = listed.iter().map(|info| (info.profile.as_str(), info.hidden, info.state)).collect();
        assert_eq!(listed, [("agent", false, SessionState::Idle), ("other", true, SessionState::Idle)]);
    });
}

#[test]
fn a_listing_goes_on_past_one_page() {
    simulate(async |world| {
        let Process { runtime, .. } = world.client().await;
        for number in 1..512 {
            runtime.session(format!("{number}"), "agent").await.unwrap();
        }
        let listed: Vec<_> = runtime.sessions(Tenant::default()).try_collect().await.unwrap();
        assert_eq!(listed.len(), 512);
    });
}

#[test]
fn a_worker_runs_only_the_sessions_that_it_serves() {
    simulate(async |world| {
        let client = world.client().await;
        let receipt = submit(&client.session, "Hello.").await;
        let stranger = world.builder(world.connect()).profile(Profile::new("other").model("scripted:any"));
        let stranger = stranger.start().await.unwrap();
        let modest = world.builder(world.connect()).profile(profile()).serve(Serve::Opened).start().await.unwrap();
        sleep(MINUTE).await;
        stranger.until_idle().await.unwrap();
        modest.until_idle().await.unwrap();
        assert!(world.requests().is_empty());

        modest.find(KEY).await.unwrap();

        assert_eq!(client.session.wait(&receipt).await.unwrap().text, "OK.");
    });
}

#[test]
fn a_dropped_session_is_served_until_its_turn_ends_and_is_then_forgotten() {
    simulate(async |world| {
        world.script([Step::call("sleep", json!({"seconds": 600})), Step::say("Rested."), Step::say("Again.")]);
        let client = world.client().await;
        let profile = profile().builtins(&[Builtin::Sleep]);
        let modest = world.builder(world.connect()).profile(profile).serve(Serve::Opened).start().await.unwrap();
        let receipt = submit(&modest.find(KEY).await.unwrap(), "Sleep.").await;
        assert_eq!(client.session.wait(&receipt).await.unwrap().text, "Rested.");

        sleep(MINUTE).await;
        let receipt = submit(&client.session, "Hello.").await;
        sleep(MINUTE).await;
        assert_eq!(world.requests().len(), 2);

        let (kept, dropped) = (modest.find(KEY).await.unwrap(), modest.find(KEY).await.unwrap());
        drop(dropped);
        assert_eq!(kept.wait(&receipt).await.unwrap().text, "Again.");
        world.script([Step::say("Still here.")]);
        sleep(MINUTE).await;
        assert_eq!(client.session.send("Hello.").await.unwrap().text, "Still here.");
    });
}

#[test]
fn a_runtime_with_many_sessions_open_runs_all_of_those_and_no_other() {
    simulate(async |world| {
        let client = world.client().await;
        submit(&client.session, "Hello.").await;
        let modest = world.builder(world.connect()).profile(profile()).serve(Serve::Opened).concurrency(8);
        let (modest, name) = (modest.start().await.unwrap(), client.session.status().await.unwrap().profile);
        let open = try_join_all((0..100).map(|number| modest.session(format!("s{number}"), &name))).await.unwrap();
        try_join_all(open.iter().map(|session| session.send("Hello."))).await.unwrap();
        modest.until_idle().await.unwrap();
        assert_eq!(world.requests().len(), 100);
    });
}

#[test]
fn no_more_sessions_run_at_once_than_the_concurrency() {
    simulate(async |world| {
        world.respond(|_| Step::say("OK.").after(10 * SECOND));
        let Process { runtime, .. } = world.start_with(|builder| builder.profile(profile()).concurrency(2)).await;
        for key in ["a", "b", "c", "d", "e"] {
            submit(&runtime.session(key, "agent").await.unwrap(), "Hello.").await;
        }

        sleep(5 * SECOND).await;
        assert_eq!(world.requests().len(), 2);
        runtime.until_idle().await.unwrap();
        assert_eq!(world.requests().len(), 5);
    });
}

#[test]
fn an_idle_session_is_let_go_and_costs_no_writes() {
    simulate(async |world| {
        let Process { session, store, runtime } = world.start(profile()).await;
        session.send("Hello.").await.unwrap();
        let answered = Instant::now();
        runtime.until_idle().await.unwrap();
        assert!(answered.elapsed() < Duration::from_millis(500));

        let writes = store.writes();
        sleep(MINUTE).await;
        assert_eq!((world.row().await.leased, store.writes()), (false, writes));
    });
}

#[test]
fn status_shows_state_queue_turn_and_usage() {
    simulate(async |world| {
        let mut reply = ModelReply::text("OK.");
        reply.usage = Usage::new(10, 2);
        world.respond(move |_| Step::reply(reply.clone()).after(10 * SECOND));
        let Process { session, .. } = world.client().await;
        let fresh = session.status().await.unwrap();
        assert_eq!((fresh.state, fresh.epoch, fresh.turns, fresh.latest_turn), (SessionState::Idle, 0, 0, None));

        submit(&session, "One.").await;
        let last = submit(&session, "Two.").await;
        let pending = session.status().await.unwrap();
        assert_eq!((pending.state, pending.queued), (SessionState::Pending, 2));

        let _worker = world.start(profile()).await;
        let running = until_state(&session, SessionState::Running).await;
        assert_eq!((running.queued, running.turns, running.latest_turn.unwrap().outcome), (1, 1, None));

        let answer = session.wait(&last).await.unwrap();
        let idle = session.status().await.unwrap();
        assert_eq!((idle.state, idle.queued, idle.turns, idle.usage), (SessionState::Idle, 0, 2, Usage::new(20, 4)));
        assert_eq!((idle.model.as_deref(), idle.head), (Some("scripted:any"), world.row().await.head));
        let turn = idle.latest_turn.unwrap();
        assert_eq!((turn.key, turn.rounds, turn.usage), (answer.turn, 1, Usage::new(10, 2)));
        assert_eq!(answer.usage, turn.usage);
    });
}

#[test]
fn new_and_loaded_sessions_share_one_list_of_tools() {
    simulate(async |world| {
        let first = world.start(profile().tool(world.tool("lookup"))).await;
        first.session.send("Hello.").await.unwrap();
        first.runtime.shutdown().await;

        let Process { runtime, session: loaded, .. } = world.start(profile().tool(world.tool("lookup"))).await;
        let new = runtime.session("Other", &loaded.status().await.unwrap().profile).await.unwrap();
        loaded.send("Hello.").await.unwrap();
        new.send("Hello.").await.unwrap();

        let requests = world.requests();
        assert!(!requests[1].tools.is_empty() && Arc::ptr_eq(&requests[1].tools, &requests[2].tools));
    });
}

#[test]
fn a_schedule_goes_on_firing_when_its_session_was_opened_and_dropped() {
    simulate(async |world| {
        let runtime = world.builder(world.connect()).profile(profile()).serve(Serve::Opened).start().await.unwrap();
        let each_minute = buffaly_core::Cron::new("* * * * *", "UTC").unwrap();
        runtime.session(KEY, "agent").await.unwrap().schedule("tick", each_minute, "Tick.".into()).await.unwrap();

        tokio::time::sleep(180 * SECOND).await;

        assert_eq!(texts(&world.client().await.session, "input").await.len(), 3);
    });
}
