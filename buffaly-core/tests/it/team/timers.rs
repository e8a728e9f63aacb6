//! Sleeping, and recurring messages.

use std::time::Duration;

use buffaly_core::{Cron, ErrorKind, Message, MessageContext, SessionState, Timestamp, entry::Awaited};
use tokio::time::{Instant, sleep};

use super::*;

fn every_minute() -> Cron {
    Cron::new("* * * * *", "UTC").unwrap()
}

/// Sets a schedule, and waits until just after it has first fired.
async fn ticking(session: &Arc<dyn Session>, message: impl Into<Message>) {
    session.schedule("tick", every_minute(), message.into()).await.unwrap();
    until(session, 1, "schedule.fired").await;
    sleep(5 * SECOND).await;
}

#[test]
fn a_sleep_holds_nothing_survives_a_restart_and_ends_once() {
    simulate(async |world| {
        let first = world.start(lead(world)).await;
        let began = Instant::now();
        let receipt = submit(&first.session, play(json!([[["sleep", {"seconds": 600}]]]))).await;
        let status = until_state(&first.session, SessionState::Waiting).await;
        assert_eq!((status.parked[0].awaited, world.row().await.leased), (Some(Awaited::Time), false));
        first.crash();
        let workers = [world.start(lead(world)).await, world.start(lead(world)).await];
        assert_has(&workers[0].session.wait(&receipt).await.unwrap().text, "It is now 2");
        assert!((601..604).contains(&began.elapsed().as_secs()) && world.requests().len() == 2);
    });
}

#[test]
fn a_sleep_until_a_time_ends_then_or_when_a_message_comes() {
    simulate(async |world| {
        let Process { session, .. } = world.start(lead(world)).await;
        let until = |time: &str| play(json!([[["sleep", {"until": time}]]]));
        assert_has(&session.send(until("2001-01-01T09:00:00+01:00")).await.unwrap().text, "It is now");
        assert_has(&session.send(until("tomorrow")).await.unwrap().text, "not an RFC 3339 time");
        assert_has(&session.send(until("9000-01-01T00:00:00Z")).await.unwrap().text, "one sleep lasts at most");
        let tomorrow = Timestamp::from_unix_millis(Timestamp::now().unix_millis() + 86_400_000);
        for message in [Message::new("Wake up.").steer(), Message::new("Next.")] {
            submit(&session, until(&tomorrow.to_string())).await;
            assert_eq!(until_state(&session, SessionState::Waiting).await.parked[0].deadline, Some(tomorrow));
            session.send(message).await.unwrap();
            assert_has(&results(&session).await.pop().unwrap().text, "woken you early");
        }
    });
}

#[test]
fn a_schedule_fires_once_for_each_time_across_workers_and_holds_no_lease_between() {
    simulate(async |world| {
        let workers = [world.start(lead(world)).await, world.start(lead(world)).await, world.start(lead(world)).await];
        let Process { session, .. } = world.client().await;
        let message = || Message::new(play(json!([[work(json!({}))]]))).context(MessageContext::new().user("ann"));
        ticking(&session, message()).await;
        for worker in &workers {
            worker.session.schedule("tick", every_minute(), message()).await.unwrap();
            sleep(MINUTE).await;
        }
        assert_eq!((world.runs("work").len(), texts(&session, "schedule.set").await.len()), (4, 1));
        assert_eq!(
            (world.row().await.leased, world.runs("work")[3].scope().context().user.as_deref()),
            (false, Some("ann"))
        );
        assert_has(&dialogue(&world.last_request())[0], "[label: Schedule tick, due 2");

        session.unschedule("tick").await.unwrap();
        sleep(5 * MINUTE).await;
        assert_eq!(world.runs("work").len(), 4);
        assert_fails(session.unschedule("tick").await, ErrorKind::NotFound, "no schedule");
    });
}

#[test]
fn times_missed_with_no_worker_or_while_stopped_become_one_message() {
    simulate(async |world| {
        let first = world.start(lead(world)).await;
        ticking(&first.session, "Report.").await;
        first.crash();
        sleep(10 * MINUTE).await;
        let Process { session, .. } = world.start(lead(world)).await;
        sleep(5 * SECOND).await;
        session.stop().await.unwrap();
        sleep(10 * MINUTE).await;
        assert_eq!(session.status().await.unwrap().turns, 2);
        session.resume().await.unwrap();
        sleep(5 * SECOND).await;
        assert_eq!(session.status().await.unwrap().turns, 3);
    });
}

#[test]
fn a_slow_agents_queue_holds_one_message_of_a_schedule() {
    simulate(async |world| {
        let Process { session, .. } = world.start(lead(world)).await;
        ticking(&session, play(json!([[work(json!({"seconds": 500}))]]))).await;
        sleep(5 * MINUTE).await;
        assert_eq!((texts(&session, "schedule.fired").await.len(), session.status().await.unwrap().queued), (6, 1));
    });
}

#[test]
fn a_schedule_outlasts_a_process_that_only_reads_the_inbox_and_a_restore() {
    simulate(async |world| {
        let Process { session, runtime, .. } = world.client().await;
        session.schedule("tick", every_minute(), "Report.".into()).await.unwrap();
        session.layers().scratch().append("Note.", buffaly_core::Seq(0)).await.unwrap();
        let mut export = Vec::new();
        runtime.export(KEY, &mut export).await.unwrap();
        let copy = runtime.restore(&export[..], |_| "copy".try_into().unwrap()).await.unwrap();
        copy.resume().await.unwrap();
        let _worker = world.start(lead(world)).await;
        until(&session, 1, "turn.completed").await;
        until(&copy, 1, "turn.completed").await;
        assert_eq!(texts(&copy, "input").await, ["Report."]);
    });
}

#[test]
fn a_time_of_day_comes_once_on_the_days_when_the_clocks_change() {
    let times = |expression: &str, from: &str| {
        let (cron, from) =
            (Cron::new(expression, "Europe/Paris").unwrap(), Timestamp::try_from(from.to_owned()).unwrap());
        let times = std::iter::successors(cron.next_after(from), |time| cron.next_after(*time));
        times.take(3).map(|time| time.to_string()[5..16].to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(times("30 2 * * *", "2027-03-27T00:00:00Z"), ["03-27T01:30", "03-28T01:00", "03-29T00:30"]);
    assert_eq!(times("30 2 * * *", "2027-10-30T00:00:00Z"), ["10-30T00:30", "10-31T00:30", "11-01T01:30"]);
    assert_eq!(times("30 * * * *", "2027-10-31T00:00:00.5Z"), ["10-31T00:30", "10-31T01:30", "10-31T02:30"]);
    assert_eq!(times("0 9 * * mon-FRI", "2027-01-01T08:00:00Z"), ["01-04T08:00", "01-05T08:00", "01-06T08:00"]);
}

#[test]
fn a_bad_schedule_is_refused_with_its_cause() {
    simulate(async |world| {
        for expression in
            ["every day", "61 * * * *", "* * * * * *", "*/0 * * * *", "é * * * *", "1-99999999999999999999 * * * *"]
        {
            assert_fails(Cron::new(expression, "UTC"), ErrorKind::Invalid, "is not a cron expression");
        }
        assert_fails(Cron::new("@daily", "Mars/Olympus"), ErrorKind::Invalid, "is not a time zone");
        let Process { session, .. } = world.start(lead(world)).await;
        let never = Cron::new("0 0 30 2 *", "UTC").unwrap();
        assert_fails(session.schedule("x", never, "Hi.".into()).await, ErrorKind::Invalid, "never comes");
        assert_fails(session.schedule("x", every_minute(), " ".into()).await, ErrorKind::Invalid, "is empty");
        assert_fails(session.schedule("x]", every_minute(), "Hi.".into()).await, ErrorKind::Invalid, "contains one of");
        sleep(Duration::from_secs(90)).await;
        assert_eq!(session.status().await.unwrap().turns, 0);
    });
}

#[test]
fn redacting_a_scheduled_message_erases_every_firing_and_ends_the_schedule() {
    simulate(async |world| {
        let Process { session, .. } = world.start(lead(world)).await;
        ticking(&session, "Card 4111.").await;
        sleep(MINUTE).await;
        let fired = entries(&session).await.into_iter().find(|entry| entry.kind() == "input").unwrap();
        session.redact(buffaly_core::entry::Redaction::new(fired.seq, "Ann", "A card.")).await.unwrap();
        sleep(5 * MINUTE).await;
        assert!(!format!("{:?}", entries(&session).await).contains("Card 4111"));
        let status = session.status().await.unwrap();
        assert_eq!((status.turns, status.schedules.len()), (2, 0));
    });
}

#[test]
fn a_schedule_that_another_caller_removes_at_once_is_not_reported_as_refused() {
    simulate(async |world| {
        let Process { session, .. } = world.start(lead(world)).await;
        let (set, removed) = tokio::join!(session.schedule("x", every_minute(), "Hi.".into()), session.unschedule("x"));
        set.and(removed).unwrap();
        assert_eq!(kinds(&entries(&session).await)[1..], ["schedule.set", "schedule.removed"]);
    });
}

#[test]
fn a_schedule_that_a_wrong_clock_put_off_comes_back() {
    simulate(async |world| {
        let next_year = buffaly_core::testing::Clock::simulated_from("2099-01-01T00:00:00Z".parse().unwrap());
        let wrong = world.start_with(|builder| builder.serve(buffaly_core::Serve::Nothing).clock(next_year)).await;
        wrong.session.schedule("tick", every_minute(), "Report.".into()).await.unwrap();

        let Process { session, .. } = world.start(lead(world)).await;
        until(&session, 2, "schedule.fired").await;
        assert_eq!(texts(&session, "schedule.set").await.len(), 2);
    });
}
