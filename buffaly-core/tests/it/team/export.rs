//! An export holds a whole team.

use buffaly_core::{
    Serve, SessionState,
    store::MemoryStore,
    testing::{Fault, FaultyStore},
};

use super::*;

async fn export(runtime: &Runtime) -> Vec<u8> {
    let mut export = Vec::new();
    runtime.export(KEY, &mut export).await.unwrap();
    export
}

fn watched(world: &World) -> Profile {
    lead(world).companion(always(Handling::record(Review::new("fine")))).specialist("db", "Knows.")
}

#[test]
fn a_team_that_is_restored_under_another_key_is_a_team_of_its_own() {
    simulate(async |world| {
        let Process { session, runtime, .. } =
            world.start_with(|builder| builder.profile(watched(world)).profile(db(world))).await;
        session.send(play(json!([[ask_db("Remember 7.", true)]]))).await.unwrap();
        runtime.until_idle().await.unwrap();

        let copy = runtime.restore(&export(&runtime).await[..], |_| "Other".try_into().unwrap()).await.unwrap();
        runtime.purge(KEY).await.unwrap();
        copy.send(play(json!([[ask_db("What number?", true)]]))).await.unwrap();
        runtime.until_idle().await.unwrap();

        assert_eq!(keys(&runtime).await, ["Other", "Other-watch", "Other/db"]);
        let request = world.requests().into_iter().rfind(|request| request.model == "db").unwrap();
        assert_has(&dialogue(&request)[0], "Remember 7.");
        assert_eq!(copy.companion("watch").await.unwrap().timeline().ledger().await.unwrap().len(), 2);
    });
}

#[test]
fn one_approval_gives_one_effect_until_a_person_resumes_the_copy() {
    simulate(async |world| {
        let first = world.start(lead(world)).await;
        submit(&first.session, play(json!([[delegate("a", json!([[["pay", {}]]]))]]))).await;
        let call = first.session.next_approval().await.unwrap();
        first.runtime.shutdown().await;
        first.session.approve(call.id).await.unwrap();

        let exported = export(&first.runtime).await;
        let Process { runtime, .. } = world.start(lead(world)).await;
        let copy = runtime.restore(&exported[..], |_| "Other".try_into().unwrap()).await.unwrap();
        runtime.until_idle().await.unwrap();
        assert_eq!((copy.status().await.unwrap().state, world.runs("pay").len()), (SessionState::Halted, 1));

        copy.resume().await.unwrap();
        runtime.until_idle().await.unwrap();
        assert_eq!((copy.status().await.unwrap().state, world.runs("pay").len()), (SessionState::Idle, 2));
    });
}

#[test]
fn mail_that_was_under_way_at_any_write_arrives_once() {
    for write in 3..=30 {
        simulate(async move |world| {
            let start =
                |builder: buffaly_core::RuntimeBuilder| builder.profile(watched(world)).profile(db(world)).start();
            let (doomed, client) = (FaultyStore::new(world.store.clone()), world.client().await);
            submit(&client.session, play(json!([[ask_db("Hi.", true)]]))).await;
            doomed.inject(write, Fault::CrashAfter);
            let _first = start(world.builder(doomed.clone())).await.unwrap();
            tokio::time::sleep(MINUTE).await;
            let exported =
                export(&world.builder(world.store.clone()).serve(Serve::Nothing).start().await.unwrap()).await;

            let model = buffaly_core::testing::ScriptedProvider::from_fn(obedient);
            let runtime = start(Runtime::builder(MemoryStore::new()).provider(model)).await.unwrap();
            let copy = runtime.restore(&exported[..], |same| same).await.unwrap();
            copy.resume().await.unwrap();
            runtime.until_idle().await.unwrap();

            let db = runtime.find("Client B/db").await.unwrap();
            let counts = [
                texts(&db, "input").await.len(),
                texts(&copy, "child.answered").await.len(),
                findings(&runtime).await.len(),
            ];
            assert_eq!(counts, [1; 3], "after write {write}");
        });
    }
}
