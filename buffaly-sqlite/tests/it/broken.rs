//! The conformance suite catches stores that are wrong in one way each.

use std::{collections::HashMap, panic::catch_unwind, sync::Mutex, time::Duration};

use buffaly_core::{
    Error, ErrorKind, Result, Seq, SessionId, Tenant, Timestamp, async_trait,
    store::{
        Bytes, Charge, ChargeId, Claim, Commit, CommitId, Enqueue, Enqueued, Lease, LeaseToken, List, Mail,
        MemoryStore, Read, ReadCharges, ReadInbox, Record, Renew, Renewal, SessionRow, Store, SumUsage, Then, Total,
    },
    testing::conformance,
};

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    None,
    IgnoresTokens,
    IgnoresNewPools,
    ForgetsCommitIds,
    WritesValuesFirst,
    ExtendsOnCommit,
    ClaimsAnyTenant,
    TruncatesDurations,
    TrimsMailKeys,
    FoldsSessionKeys,
    DropsNul,
    NarrowsSeq,
    IgnoresMaxBytes,
    PurgesNothing,
    ListsIdleAsActive,
    ChargesFirst,
    ForgetsChargeIds,
    TrimsLabels,
    IncludesTheEnd,
    PurgesNoCharges,
    HasNoLedger,
}

struct Broken {
    inner: MemoryStore,
    flaw: Flaw,
    tokens: Mutex<HashMap<SessionId, LeaseToken>>,
}

#[async_trait]
impl Store for Broken {
    async fn enqueue(&self, mut request: Enqueue) -> Result<Enqueued> {
        match self.flaw {
            Flaw::TrimsMailKeys => request.key = request.key.trim_end().into(),
            Flaw::FoldsSessionKeys => request.session.key = request.session.key.as_str().to_lowercase().parse()?,
            _ => {}
        }
        self.inner.enqueue(request).await
    }

    async fn claim(&self, mut request: Claim) -> Result<Vec<Lease>> {
        match self.flaw {
            Flaw::ClaimsAnyTenant => request.tenant = None,
            Flaw::TruncatesDurations => {
                request.duration = Duration::from_millis((request.duration.as_millis() as u32).into());
            }
            _ => {}
        }
        let leases = self.inner.claim(request).await?;
        self.tokens.lock().unwrap().extend(leases.iter().map(|lease| (lease.session.clone(), lease.token)));
        Ok(leases)
    }

    async fn renew(&self, request: Renew) -> Result<Vec<Renewal>> {
        self.inner.renew(request).await
    }

    async fn inbox(&self, request: ReadInbox) -> Result<Vec<Mail>> {
        self.inner.inbox(request).await
    }

    async fn commit(&self, mut request: Commit) -> Result<()> {
        let latest = self.tokens.lock().unwrap().get(&request.session).copied().unwrap_or(request.token);
        match self.flaw {
            Flaw::IgnoresTokens => request.token = latest,
            Flaw::ChargesFirst => self.inner.add_charges(std::mem::take(&mut request.charges)).await?,
            Flaw::IgnoresNewPools => request.pool = None,
            Flaw::ForgetsCommitIds => request.id = CommitId::random(),
            Flaw::DropsNul => request.append.iter_mut().for_each(|it| it.body = it.body.replace("\\u0000", "")),
            Flaw::ExtendsOnCommit if request.then == Then::Keep => {
                let lease = (request.session.clone(), request.token);
                self.inner.renew(Renew::new(vec![lease], Duration::from_secs(30))).await?;
            }
            Flaw::WritesValuesFirst if !request.values.is_empty() => {
                let row = self.inner.list(List::one(request.session.clone())).await?.remove(0);
                let mut values = Commit::new(&Lease::new(row.session, row.incarnation, latest, row.head), row.head);
                values.values = std::mem::take(&mut request.values);
                self.inner.commit(values).await?;
            }
            _ => {}
        }
        self.inner.commit(request).await
    }

    async fn read(&self, mut request: Read) -> Result<Vec<Record>> {
        match self.flaw {
            Flaw::NarrowsSeq => request.from = Seq(request.from.0.cast_signed().max(0).cast_unsigned()),
            Flaw::IgnoresMaxBytes => request.max_bytes = usize::MAX,
            _ => {}
        }
        self.inner.read(request).await
    }

    async fn get(&self, session: &SessionId, name: &str) -> Result<Option<Bytes>> {
        self.inner.get(session, name).await
    }

    async fn list(&self, mut request: List) -> Result<Vec<SessionRow>> {
        request.active &= self.flaw != Flaw::ListsIdleAsActive;
        self.inner.list(request).await
    }

    async fn purge(&self, session: &SessionId) -> Result<()> {
        if self.flaw == Flaw::PurgesNothing { Ok(()) } else { self.inner.purge(session).await }
    }

    async fn add_charges(&self, mut charges: Vec<Charge>) -> Result<()> {
        for charge in &mut charges {
            match self.flaw {
                Flaw::ForgetsChargeIds => charge.id = ChargeId::random(),
                Flaw::TrimsLabels => charge.labels.user = charge.labels.user.trim_end().into(),
                Flaw::HasNoLedger => return Ok(()),
                _ => {}
            }
        }
        self.inner.add_charges(charges).await
    }

    async fn usage(&self, mut request: SumUsage) -> Result<Vec<Total>> {
        match self.flaw {
            Flaw::IncludesTheEnd => request.until = Timestamp::from_unix_millis(request.until.unix_millis() + 1),
            Flaw::HasNoLedger => return Err(Error::new(ErrorKind::Incompatible, "no ledger")),
            _ => {}
        }
        self.inner.usage(request).await
    }

    async fn charges(&self, request: ReadCharges) -> Result<Vec<Charge>> {
        self.inner.charges(request).await
    }

    async fn purge_charges(&self, tenant: &Tenant) -> Result<()> {
        if self.flaw == Flaw::PurgesNoCharges { Ok(()) } else { self.inner.purge_charges(tenant).await }
    }
}

fn passes(check: &str, flaw: Flaw) -> bool {
    let store = async move {
        // A check that waits in vain then fails at once.
        tokio::time::pause();
        Broken { inner: MemoryStore::new(), flaw, tokens: Mutex::default() }
    };
    catch_unwind(std::panic::AssertUnwindSafe(|| conformance::run(check, store))).is_ok()
}

macro_rules! caught {
    ($($test:ident: $flaw:ident by $check:literal,)*) => {$(
        #[test]
        fn $test() {
            assert!(passes($check, Flaw::None), "the check fails without the flaw");
            assert!(!passes($check, Flaw::$flaw), "the check misses the flaw");
        }
    )*};
}

caught! {
    a_store_without_fencing_fails: IgnoresTokens by "leases::a_token_is_stale_once_the_session_is_claimed_again",
    a_store_that_never_moves_a_session_fails: IgnoresNewPools by "claims::a_commit_moves_a_session_to_another_pool",
    a_store_that_refuses_retries_fails: ForgetsCommitIds by "atomicity::a_retried_commit_succeeds_and_changes_nothing",
    a_store_that_commits_in_parts_fails: WritesValuesFirst by "atomicity::a_refused_commit_changes_nothing",
    a_store_whose_commits_renew_fails: ExtendsOnCommit by "leases::a_commit_does_not_extend_its_lease",
    a_store_that_claims_across_tenants_fails: ClaimsAnyTenant by "tenants::claims_and_lists_keep_to_their_tenant",
    a_store_with_32_bit_durations_fails: TruncatesDurations by "claims::huge_durations_do_not_overflow",
    a_store_that_ignores_trailing_spaces_fails: TrimsMailKeys by "inbox::keys_compare_as_bytes",
    a_store_that_ignores_case_fails: FoldsSessionKeys by "tenants::keys_that_look_alike_are_apart",
    a_store_that_cleans_bodies_fails: DropsNul by "reading::bodies_come_back_exactly",
    a_store_with_signed_positions_fails: NarrowsSeq by "reading::a_read_starts_at_any_number",
    a_store_with_unbounded_reads_fails: IgnoresMaxBytes by "reading::a_read_keeps_to_its_bytes_but_gives_the_first_record",
    a_store_that_does_not_purge_fails: PurgesNothing by "purge::a_session_made_again_starts_afresh",
    a_store_that_lists_idle_sessions_as_active_fails: ListsIdleAsActive by "listing::active_means_due_or_leased",
    a_store_that_charges_before_it_commits_fails: ChargesFirst by "ledger::a_commit_charges_once_and_only_if_it_is_made",
    a_store_that_counts_repeats_fails: ForgetsChargeIds by "ledger::racing_writers_count_each_charge_once",
    a_store_that_trims_labels_fails: TrimsLabels by "ledger::tenants_and_labels_compare_as_bytes",
    a_store_whose_ranges_include_their_end_fails: IncludesTheEnd by "ledger::sums_agree_with_adding_up_the_charges",
    a_store_that_keeps_purged_charges_fails: PurgesNoCharges by "ledger::a_purge_of_charges_removes_one_tenant_whole",
}

#[test]
fn a_store_without_a_ledger_passes() {
    assert!(passes("ledger::sums_agree_with_adding_up_the_charges", Flaw::HasNoLedger));
}
