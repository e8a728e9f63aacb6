//! What requests say about prompt caches, and what those save and cost.

use std::collections::HashSet;

use buffaly_core::{
    Runtime,
    model::{CacheLifetime, ModelReply, Prices, Usage},
    testing::Step,
};

use crate::support::*;

#[test]
fn a_cache_key_lasts_as_long_as_its_session_and_cannot_be_worked_out_from_its_name() {
    simulate(async |world| {
        let key_of = async |runtime: &Runtime, id: (&str, &str)| {
            runtime.session(id, "agent").await.unwrap().send("Hello.").await.unwrap();
            world.last_request().cache_key.unwrap()
        };
        let first = world.start(profile()).await.runtime;
        let own = key_of(&first, ("default", KEY)).await;
        first.shutdown().await;
        let Process { runtime, .. } = world.start(profile().instructions("Begin an epoch.")).await;
        assert_eq!(key_of(&runtime, ("default", KEY)).await, own);

        let others = [key_of(&runtime, ("acme", KEY)).await, key_of(&runtime, ("default", "other")).await];
        runtime.purge(("default", "other")).await.unwrap();
        let namesake = key_of(&runtime, ("default", "other")).await;

        let keys: HashSet<_> = others.into_iter().chain([own, namesake]).collect();
        assert_eq!(keys.len(), 4);
        assert!(keys.iter().all(|key| key.len() == 16 && key.bytes().all(|byte| byte.is_ascii_hexdigit())), "{keys:?}");
    });
}

#[test]
fn the_lifetime_reaches_the_provider_and_the_status_has_the_cached_share() {
    simulate(async |world| {
        let reply = |input, cached| {
            let mut reply = ModelReply::text("OK.");
            reply.usage = Usage::new(input, 1);
            reply.usage.cached_tokens = cached;
            Step::reply(reply)
        };
        world.script([reply(100, None), reply(300, Some(100))]);
        let Process { session, .. } = world.start(profile().cache_lifetime(CacheLifetime::Hour)).await;
        for share in [None, Some(0.25)] {
            session.send("Hello.").await.unwrap();
            assert_eq!(session.status().await.unwrap().cached_share, share);
        }
        assert_eq!(world.last_request().cache_lifetime, CacheLifetime::Hour);
    });
}

#[test]
fn what_is_kept_for_an_hour_costs_twice_the_price_of_input() {
    let (mut prices, mut usage) = (Prices::new(4.0, 20.0), Usage::new(3_000_000, 0));
    (prices.cache_write, usage.cache_write_tokens) = (Some(5.0), Some(2_000_000));
    for (for_an_hour, dollars) in [(0, 14.0), (1_000_000, 17.0), (u64::MAX, 20.0)] {
        usage.hour_cache_write_tokens = Some(for_an_hour);
        assert_eq!(prices.cost(usage), Some(dollars));
    }
}
