//! The ledger counts each charge once, and sums any range exactly. A store that has none passes these checks.

use std::collections::BTreeMap;

use futures::future::join_all;

use super::subject::*;
use crate::base::{ErrorKind, Seq, Tenant, Timestamp};
use crate::storage::{Charge, Commit, Counts, DaySplit, Labels, ReadCharges, SumUsage, Total};

const DAY: i64 = DaySplit::DAY;

/// Ends the check early if the store keeps no ledger.
macro_rules! require_ledger {
    ($store:ident) => {
        if $store.usage(SumUsage::new(None)).await.is_err_and(|error| error.kind() == ErrorKind::Incompatible) {
            return;
        }
    };
}

fn tenant(name: &str) -> Tenant {
    Tenant::new(name).unwrap()
}

/// A charge whose counts all differ, so that a misplaced column shows.
fn charge(payer: &str, at: i64, labels: [&str; 4]) -> Charge {
    let (labels, counts) = (labels.map(String::from), std::array::from_fn(|index| index as u64 + 1));
    Charge::new(tenant(payer), Timestamp::from_unix_millis(at), Labels::from_array(labels), Counts::from_array(counts))
}

fn plain(payer: &str, at: i64) -> Charge {
    charge(payer, at, ["team", "session", "user", "model"])
}

/// `grouping` has a bit for each label, from the team's up.
fn request(payer: Option<&str>, from: i64, until: i64, grouping: u64) -> SumUsage {
    let [by_team, by_session, by_user, by_model] = [1, 2, 4, 8].map(|bit| grouping & bit != 0);
    let (from, until) = (Timestamp::from_unix_millis(from), Timestamp::from_unix_millis(until));
    SumUsage { tenant: payer.map(tenant), from, until, by_team, by_session, by_user, by_model }
}

/// Compares the store's answer with a plain sum of the charges that it should have.
async fn assert_sums(store: &Subject, charges: &[Charge], request: SumUsage) {
    let mut sums = BTreeMap::<_, Counts>::new();
    for charge in charges.iter().filter(|charge| (request.from..request.until).contains(&charge.at)) {
        if request.tenant.as_ref().is_none_or(|tenant| *tenant == charge.tenant) {
            let asked = |wanted, label: &String| if wanted { label.clone() } else { String::new() };
            let labels = Labels {
                team: asked(request.by_team, &charge.labels.team),
                session: asked(request.by_session, &charge.labels.session),
                user: asked(request.by_user, &charge.labels.user),
                model: asked(request.by_model, &charge.labels.model),
            };
            *sums.entry((charge.tenant.clone(), labels)).or_default() += charge.counts;
        }
    }
    let expected: Vec<_> = sums.into_iter().map(|((tenant, labels), sum)| Total::new(tenant, labels, sum)).collect();
    let mut found = store.usage(request.clone()).await.unwrap();
    found.sort_by(|one, other| (&one.tenant, &one.labels).cmp(&(&other.tenant, &other.labels)));
    assert_eq!(found, expected, "for {request:?}");
}

async fn pages(store: &Subject, payer: &Tenant, limit: usize) -> Vec<Charge> {
    let mut found = Vec::<Charge>::new();
    loop {
        let after = found.last().map(|last| (last.at, last.id));
        let page = store.charges(ReadCharges { after, ..ReadCharges::new(payer.clone(), limit) }).await.unwrap();
        assert!(page.len() <= limit, "a page must keep to its limit");
        let is_last = page.len() < limit;
        found.extend(page);
        if is_last {
            return found;
        }
    }
}

/// The store has these charges and no others, by its sums of every level and by its pages.
async fn assert_holds(store: &Subject, charges: &[Charge]) {
    for grouping in [0, 12, 15] {
        assert_sums(store, charges, request(None, i64::MIN, i64::MAX, grouping)).await;
    }
    let mut payers = BTreeMap::from([(tenant("a"), Vec::new())]);
    for charge in charges {
        payers.entry(charge.tenant.clone()).or_default().push(charge.clone());
    }
    for (payer, mut expected) in payers {
        let mut found = pages(store, &payer, ALL).await;
        for list in [&mut found, &mut expected] {
            list.sort_by_key(|charge| charge.id);
        }
        assert_eq!(found, expected);
    }
}

pub(super) async fn sums_agree_with_adding_up_the_charges(store: Subject) {
    require_ledger!(store);
    let mut state = 0x5eed_u64;
    let mut below = move |bound: u64| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 24) % bound
    };
    let mut charges = Vec::new();
    for _ in 0..300 {
        let [payer, labels @ ..] = [(); 5].map(|()| below(3) as usize);
        let at = below(7 * DAY as u64) as i64 - 3 * DAY;
        let mut charge = charge(["a", "b", "c"][payer], at, labels.map(|label| ["", "x", "y"][label]));
        charge.counts = Counts::from_array([(); 10].map(|()| below(Counts::MOST)));
        charges.push(charge);
    }
    for some in charges.chunks(70) {
        store.add_charges(some.to_vec()).await.unwrap();
    }
    for round in 0..96 {
        let [one, other] = [(); 2].map(|()| charges[below(300) as usize].at.unix_millis() + below(2) as i64);
        let payer = [None, Some("a"), Some("b")][round as usize % 3];
        assert_sums(&store, &charges, request(payer, one.min(other), one.max(other), round % 16)).await;
    }
    assert_holds(&store, &charges).await;
}

pub(super) async fn a_range_is_exact_at_the_edges_of_days_before_and_after_1970(store: Subject) {
    require_ledger!(store);
    let times: Vec<_> = [-DAY, 0, DAY].into_iter().flat_map(|day| [day - 1, day, day + 1]).collect();
    let charges: Vec<_> = times.iter().chain(&[i64::MIN, i64::MAX]).map(|at| plain("a", *at)).collect();
    store.add_charges(charges.clone()).await.unwrap();
    let bounds = [&[i64::MIN, -DAY - 2][..], &times, &[DAY + 2, i64::MAX]].concat();
    for (index, from) in bounds.iter().enumerate() {
        for until in &bounds[index..] {
            assert_sums(&store, &charges, request(Some("a"), *from, *until, 0)).await;
            assert_sums(&store, &charges, request(None, *from, *until, 2)).await;
        }
    }
}

pub(super) async fn a_charge_of_nothing_has_a_total_and_no_charge_has_none(store: Subject) {
    require_ledger!(store);
    store.add_charges(Vec::new()).await.unwrap();
    assert_sums(&store, &[], SumUsage::new(Some(tenant("a")))).await;
    let charges = vec![Charge { counts: Counts::default(), ..charge("a", 5, [""; 4]) }];
    store.add_charges(charges.clone()).await.unwrap();
    assert_holds(&store, &charges).await;
}

pub(super) async fn a_repeat_has_the_same_tenant_time_and_id_and_changes_nothing(store: Subject) {
    require_ledger!(store);
    let first = plain("a", 5);
    let repeat = Charge { id: first.id, ..charge("a", 5, ["other"; 4]) };
    let (later, theirs) = (Charge { id: first.id, ..plain("a", 6) }, Charge { id: first.id, ..plain("b", 5) });
    store.add_charges(vec![first.clone(), first.clone()]).await.unwrap();
    store.add_charges(vec![repeat.clone(), later.clone(), theirs.clone()]).await.unwrap();
    let lease = store.leased("s", LONG).await;
    store.commit(Commit { charges: vec![repeat], ..Commit::new(&lease, Seq(0)) }).await.unwrap();
    assert_holds(&store, &[first, later, theirs]).await;
}

pub(super) async fn a_commit_charges_once_and_only_if_it_is_made(store: Subject) {
    require_ledger!(store);
    let lease = store.leased("s", LONG).await;
    let (mut head, mut charges) = (0, Vec::new());
    for count in [2, 100] {
        let new: Vec<_> = (0..count).map(|at| plain("a", at)).collect();
        assert_lease_lost(store.commit(Commit { charges: new.clone(), ..appending(&lease, head + 1, 1) }).await);
        assert_holds(&store, &charges).await;

        let commit = Commit { charges: new.clone(), ..appending(&lease, head, 1) };
        for retry in [commit.clone(), commit.clone(), Commit { charges: vec![plain("a", 0)], ..commit }] {
            store.commit(retry).await.unwrap();
        }
        charges.extend(new);
        head += 1;
        assert_holds(&store, &charges).await;
    }
}

pub(super) async fn a_charge_over_the_limits_is_refused_with_all_beside_it(store: Subject) {
    require_ledger!(store);
    let lease = store.leased("s", LONG).await;
    let costly = Charge { counts: Counts { microdollars: Counts::MOST + 1, ..Counts::default() }, ..plain("a", 0) };
    for wrong in [costly, charge("a", 0, ["", "", &"u".repeat(257), ""])] {
        let charges = vec![plain("a", 0), wrong];
        assert_eq!(store.add_charges(charges.clone()).await.unwrap_err().kind(), ErrorKind::Invalid);
        let commit = Commit { charges, ..appending(&lease, 0, 1) };
        assert_eq!(store.commit(commit).await.unwrap_err().kind(), ErrorKind::Invalid);
    }
    assert_eq!(store.records(&lease.session).await, []);
    assert_holds(&store, &[]).await;
}

pub(super) async fn racing_writers_count_each_charge_once(store: Subject) {
    require_ledger!(store);
    let new = |number: i64| charge("a", number % 2 * DAY, ["", "", "", ["x", "y", "z"][number as usize % 3]]);
    let shared: Vec<_> = (0..6).map(new).collect();
    let (mut charges, mut writers) = (shared.clone(), Vec::new());
    for writer in 0..6 {
        let lease = store.leased(&writer.to_string(), LONG).await;
        let (own, mut shared) = (Vec::from_iter((writer..writer + 20).map(new)), shared.clone());
        shared.rotate_left(writer as usize);
        charges.extend(own.clone());
        writers.push((lease, own, shared));
    }
    let races = writers.into_iter().map(|(lease, own, shared)| {
        store.race(async move |store| {
            store.add_charges(shared).await.unwrap();
            for pair in own.chunks(2) {
                store.commit(Commit { charges: pair.to_vec(), ..Commit::new(&lease, Seq(0)) }).await.unwrap();
            }
        })
    });
    join_all(races).await;
    assert_holds(&store, &charges).await;
}

pub(super) async fn tenants_and_labels_compare_as_bytes(store: Subject) {
    require_ledger!(store);
    let mut charges = Vec::from(LOOKALIKES.map(|payer| plain(payer, 5)));
    let awkward = ["", " ", "\0", "a\0", "a\0b", "\u{1}", "a\u{1}", "\u{1}0", "NULL", "'; -- \"{a,b}\\ $1 @P1 ?"];
    charges.extend(LOOKALIKES.into_iter().chain(awkward).map(|label| charge("a", 5, [label; 4])));
    for joint in ["", "\0", "\u{1}", "\n"] {
        charges.push(charge("a", 5, [&format!("a{joint}b"), "c", &format!("a{joint}b"), "c"]));
        charges.push(charge("a", 5, ["a", &format!("b{joint}c"), "a", &format!("b{joint}c")]));
    }
    for last in ["\0", "y"] {
        let longest = Labels::MAX_BYTES.map(|bytes| "\0".repeat(bytes - 1) + last);
        charges.push(charge(&"t".repeat(Tenant::MAX_BYTES), 5, longest.each_ref().map(String::as_str)));
    }
    store.add_charges(charges.clone()).await.unwrap();
    assert_holds(&store, &charges).await;
    for (until, grouping) in [6, DAY].into_iter().flat_map(|until| [1, 2, 4, 8].map(|label| (until, label))) {
        assert_sums(&store, &charges, request(Some("a"), 0, until, grouping)).await;
    }
}

pub(super) async fn pages_go_by_time_and_miss_none_of_one_millisecond(store: Subject) {
    require_ledger!(store);
    let times = [7, -DAY, 7, 7, 3 * DAY, 7, 0, 7, 7, -1, 7, 7];
    store.add_charges(times.iter().flat_map(|at| [plain("a", *at), plain("b", *at)]).collect()).await.unwrap();
    let all = pages(&store, &tenant("a"), usize::MAX).await;
    assert!(all.len() == times.len() && all.is_sorted_by_key(|charge| charge.at), "{all:?}");
    for limit in [1, 3, 5] {
        assert_eq!(pages(&store, &tenant("a"), limit).await, all);
    }
    assert_eq!(store.charges(ReadCharges::new(tenant("a"), 0)).await.unwrap(), []);
}

pub(super) async fn charges_outlive_their_session(store: Subject) {
    require_ledger!(store);
    let (lease, charges) = (store.leased("s", LONG).await, vec![charge("default", 5, ["s", "s", "", "model"])]);
    store.commit(Commit { charges: charges.clone(), ..appending(&lease, 0, 1) }).await.unwrap();
    store.purge(&lease.session).await.unwrap();
    store.wipe().await.unwrap();
    assert_holds(&store, &charges).await;
}

pub(super) async fn a_purge_of_charges_removes_one_tenant_whole(store: Subject) {
    require_ledger!(store);
    let kept = vec![plain("a ", 5), plain("A", 5), plain("ab", 5)];
    let doomed: Vec<_> = (-1050..1050).map(|day| plain("a", day * DAY + 5)).collect();
    store.add_charges([&kept[..], &doomed].concat()).await.unwrap();
    for payer in ["a", "missing"] {
        store.purge_charges(&tenant(payer)).await.unwrap();
    }
    assert_holds(&store, &kept).await;
    store.add_charges(doomed[..3].to_vec()).await.unwrap();
    assert_holds(&store, &[&kept[..], &doomed[..3]].concat()).await;
}
