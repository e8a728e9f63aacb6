//! Several workers on one store: pools, fairness, hints and relayed text.

use buffaly_core::{
    ErrorKind, Event, Packets, Relay, Result, Seq, Serve, SessionId, SessionState, async_trait,
    entry::Body,
    model::{Delta, ModelMessage},
    store::{
        Bytes, Changes, Claim, Commit, Enqueue, Enqueued, Lease, List, Mail, MemoryStore, Read, ReadInbox, Record,
        Renew, Renewal, SessionRow, Store,
    },
    testing::Step,
};
use futures::{StreamExt, stream};
use tokio::{sync::broadcast, time::timeout};

use crate::support::*;

fn receive<T: Clone + Send + 'static>(channel: &broadcast::Sender<T>) -> stream::BoxStream<'static, T> {
    stream::unfold(channel.subscribe(), |mut heard| async { Some((heard.recv().await.ok()?, heard)) }).boxed()
}

#[test]
fn a_session_in_a_pool_waits_for_a_worker_of_that_pool() {
    simulate(async |world| {
        world.respond(|_| Step::say("Done."));
        let anywhere = world.start(profile()).await;
        let session = anywhere.runtime.in_pool("lab").unwrap().session("Microscope", "agent").await.unwrap();
        let receipt = submit(&session, "Look.").await;
        anywhere.runtime.until_idle().await.unwrap();
        let status = session.status().await.unwrap();
        assert_eq!(
            (status.state, status.pool.as_deref(), world.requests().len()),
            (SessionState::Pending, Some("lab"), 0)
        );

        anywhere.runtime.shutdown().await;
        let lab = world.start_with(|builder| builder.profile(profile()).pool("lab")).await;

        assert_eq!(lab.runtime.find("Microscope").await.unwrap().wait(&receipt).await.unwrap().text, "Done.");
        assert_eq!(lab.session.send("And one of no pool?").await.unwrap().text, "Done.");
        assert_eq!(lab.runtime.in_pool(" ").unwrap_err().kind(), ErrorKind::Invalid);
    });
}

#[test]
fn a_restored_session_keeps_its_pool() {
    simulate(async |world| {
        let runtime = world.client().await.runtime;
        runtime.in_pool("lab").unwrap().session("Microscope", "agent").await.unwrap();
        let mut export = Vec::new();
        runtime.export("Microscope", &mut export).await.unwrap();

        let copy = runtime.restore(&export[..], |_| SessionId::new("default", "Copy").unwrap()).await.unwrap();

        assert_eq!(copy.status().await.unwrap().pool.as_deref(), Some("lab"));
    });
}

#[test]
fn a_long_queue_does_not_starve_another_session() {
    simulate(async |world| {
        world.respond(|_| Step::say("Done.").after(SECOND));
        let Process { runtime, session: busy, .. } =
            world.start_with(|builder| builder.profile(profile()).concurrency(1)).await;
        for number in 0..10 {
            submit(&busy, &format!("Busy {number}.")).await;
        }
        let other = runtime.session("Other", "agent").await.unwrap();
        submit(&other, "Me too.").await;

        runtime.until_idle().await.unwrap();

        let requests = world.requests();
        let place = requests.iter().position(|request| request.messages.last() == Some(&ModelMessage::user("Me too.")));
        assert!(place.is_some_and(|place| place <= 3), "it came at {place:?}");
        assert_eq!(requests.len(), 11);
    });
}

pub(crate) struct Loudspeaker(pub(crate) broadcast::Sender<String>);

impl Relay for Loudspeaker {
    fn publish(&self, packet: String) {
        self.0.send(packet).unwrap();
    }

    fn subscribe(&self) -> Packets {
        receive(&self.0)
    }
}

#[test]
fn a_relay_brings_streamed_text_to_other_processes_once_and_after_its_input() {
    simulate(async |world| {
        world.script([Step::hang().streaming("One two three")]);
        let channel = broadcast::Sender::new(64);
        let worker = world.start_with(|builder| builder.profile(profile()).relay(Loudspeaker(channel.clone()))).await;
        let client =
            world.start_with(|builder| builder.serve(Serve::Nothing).relay(Loudspeaker(channel.clone()))).await;
        let streams = [&worker, &client].map(|process| process.session.events(Seq::FIRST));
        channel.send("not a packet".into()).unwrap();
        submit(&client.session, "Count.").await;

        for mut events in streams {
            let mut heard = String::new();
            while let Ok(event) = timeout(SECOND, events.next()).await {
                match event.unwrap().unwrap() {
                    Event::Entry { entry, .. } if matches!(entry.body, Body::Input(_)) => heard.push_str("> "),
                    Event::Delta { delta: Delta::Text(text), .. } => heard.push_str(&text),
                    _ => {}
                }
            }
            assert_eq!(heard, "> One two three");
        }
        client.session.stop().await.unwrap();
    });
}

/// A store that hints at every piece of mail, and cannot say that nothing has changed.
#[derive(Clone)]
pub(crate) struct Hinting(pub(crate) MemoryStore, pub(crate) broadcast::Sender<SessionId>);

#[async_trait]
impl Store for Hinting {
    async fn enqueue(&self, request: Enqueue) -> Result<Enqueued> {
        let session = request.session.clone();
        self.0.enqueue(request).await.inspect(|_| _ = self.1.send(session))
    }
    async fn claim(&self, request: Claim) -> Result<Vec<Lease>> {
        self.0.claim(request).await
    }
    async fn renew(&self, request: Renew) -> Result<Vec<Renewal>> {
        self.0.renew(request).await
    }
    async fn inbox(&self, request: ReadInbox) -> Result<Vec<Mail>> {
        self.0.inbox(request).await
    }
    async fn commit(&self, request: Commit) -> Result<()> {
        self.0.commit(request).await
    }
    async fn read(&self, request: Read) -> Result<Vec<Record>> {
        self.0.read(request).await
    }
    async fn get(&self, session: &SessionId, name: &str) -> Result<Option<Bytes>> {
        self.0.get(session, name).await
    }
    async fn list(&self, request: List) -> Result<Vec<SessionRow>> {
        self.0.list(request).await
    }
    async fn purge(&self, session: &SessionId) -> Result<()> {
        self.0.purge(session).await
    }
    fn changes(&self) -> Option<Changes> {
        Some(receive(&self.1))
    }
}

#[test]
fn a_hint_starts_and_stops_a_turn_long_before_the_next_poll() {
    simulate(async |world| {
        world.script([Step::hang()]);
        let store = Hinting(world.store.clone(), broadcast::Sender::new(64));
        let slow = world.builder(store.clone()).profile(profile()).poll_interval(100 * SECOND).lease(300 * SECOND);
        let _worker = slow.start().await.unwrap();
        let client = world.builder(store).serve(Serve::Nothing).start().await.unwrap();
        tick().await;

        let session = client.session(KEY, "agent").await.unwrap();
        submit(&session, "Go.").await;

        timeout(SECOND, until(&session, 1, "input")).await.unwrap();
        timeout(SECOND, session.stop()).await.unwrap().unwrap();
        assert_eq!(session.status().await.unwrap().state, SessionState::Stopped);
    });
}
