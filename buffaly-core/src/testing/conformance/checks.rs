//! The one list of checks. A check that is left out of it is dead code, which the compiler reports.

/// Expands the list as `tests` for a store, or as the `table` that those tests run.
#[doc(hidden)]
#[macro_export]
macro_rules! __store_checks {
    (@test [$($attribute:tt)*] $group:ident $check:ident) => {
        #[test]
        $($attribute)*
        fn $check() {
            super::super::run_conformance_check(concat!(stringify!($group), "::", stringify!($check)));
        }
    };
    (@tests $attributes:tt $($group:ident { $($check:ident)* })*) => {
        $(mod $group { $($crate::__store_checks!(@test $attributes $group $check);)* })*
    };
    (@table [] $($group:ident { $($check:ident)* })*) => {
        &[$($((concat!(stringify!($group), "::", stringify!($check)), |store| Box::pin($group::$check(store))),)*)*]
    };
    ($form:ident $attributes:tt) => {
        $crate::__store_checks! { @$form $attributes
            atomicity {
                a_commit_makes_every_change
                an_empty_commit_changes_nothing
                a_refused_commit_changes_nothing
                misnumbered_records_are_refused
                a_retried_commit_succeeds_and_changes_nothing
                a_retried_release_succeeds_and_leaves_the_next_lease_alone
                only_the_latest_commit_of_the_same_session_counts_as_a_retry
                of_racing_commits_at_one_head_one_wins
                a_commit_that_races_its_own_retries_is_made_once
                a_reader_never_sees_part_of_a_commit
                a_dropped_commit_is_made_whole_or_not_at_all_and_can_be_retried
                the_store_is_usable_after_any_call_is_dropped
            }
            claims {
                a_lease_describes_its_session
                a_wait_for_a_change_ends_at_every_kind_of_change
                a_live_lease_keeps_other_claims_out_even_with_mail
                of_racing_claims_one_gets_each_session
                of_racing_claims_by_name_one_wins
                those_due_the_longest_go_first
                a_claim_takes_up_to_its_limit
                a_claim_takes_only_its_pools
                a_commit_moves_a_session_to_another_pool
                a_session_that_changes_pool_keeps_its_lease_and_its_mail
                a_claim_passes_over_sessions_that_need_a_newer_reader
                a_claim_by_name_takes_that_session_alone
                a_released_session_is_due_only_when_it_has_mail
                a_session_is_due_at_its_wake_time_and_not_before
                mail_wakes_a_session_before_its_wake_time
                a_release_replaces_the_wake_time
                huge_durations_do_not_overflow
            }
            leases {
                a_lease_that_ran_out_is_taken_over_as_abandoned
                a_token_is_stale_once_the_session_is_claimed_again
                a_token_is_stale_once_released
                a_token_is_good_only_for_the_sessions_of_its_claim
                releasing_one_session_keeps_the_others_of_its_claim
                a_commit_needs_the_exact_head
                a_lease_that_ran_out_is_valid_until_it_is_taken_over
                a_renewal_extends_a_lease_by_its_duration
                a_renewal_with_a_stale_token_extends_nothing
                a_commit_does_not_extend_its_lease
                a_renewal_answers_for_each_lease_in_order
                a_renewal_reports_mail_until_it_is_consumed
                a_commit_that_races_a_takeover_is_seen_by_it_or_refused
                a_renewal_and_a_takeover_that_race_do_not_both_win
            }
            inbox {
                mail_to_a_missing_session_is_not_found
                create_is_ignored_when_the_session_exists
                mail_comes_in_order_of_arrival_and_in_pages
                positions_keep_rising_after_the_inbox_is_emptied
                a_commit_consumes_the_mail_that_it_names
                a_repeated_key_changes_nothing
                a_key_stays_used_after_its_mail_is_consumed
                a_consumed_key_that_was_never_sent_is_remembered
                keys_compare_as_bytes
                bodies_come_back_exactly_up_to_the_largest_size
                racing_senders_create_one_session_and_each_key_is_accepted_once
                reading_on_from_a_position_misses_no_racing_mail
                mail_that_races_a_release_leaves_the_session_due
                mail_that_races_the_consumption_of_its_key_is_not_left_pending
            }
            reading {
                a_missing_session_reads_as_nothing
                every_column_comes_back_and_time_orders_nothing
                bodies_come_back_exactly
                the_largest_body_comes_back
                one_commit_takes_thousands_of_changes
                a_read_starts_at_any_number
                a_read_keeps_to_its_limit
                a_read_keeps_to_its_bytes_but_gives_the_first_record
            }
            values {
                a_value_is_written_replaced_and_deleted
                the_values_of_a_commit_apply_in_order
                names_compare_as_bytes
                any_bytes_come_back_up_to_the_largest_size
                redaction_replaces_bodies_and_nothing_else
                redaction_ignores_positions_without_a_record
            }
            listing {
                a_row_follows_its_session
                summaries_come_back_exactly
                the_reader_version_only_rises
                pages_go_by_tenant_and_then_key_as_bytes
                a_row_must_pass_every_filter
                active_means_due_or_leased
            }
            purge {
                a_purge_removes_one_session_whole
                a_purged_session_is_never_due
                a_session_made_again_starts_afresh
                a_purge_ends_the_lease_and_forgets_the_latest_commit
                writes_that_race_a_purge_leave_nothing
            }
            ledger {
                sums_agree_with_adding_up_the_charges
                a_range_is_exact_at_the_edges_of_days_before_and_after_1970
                a_charge_of_nothing_has_a_total_and_no_charge_has_none
                a_repeat_has_the_same_tenant_time_and_id_and_changes_nothing
                a_commit_charges_once_and_only_if_it_is_made
                a_charge_over_the_limits_is_refused_with_all_beside_it
                racing_writers_count_each_charge_once
                tenants_and_labels_compare_as_bytes
                pages_go_by_time_and_miss_none_of_one_millisecond
                charges_outlive_their_session
                a_purge_of_charges_removes_one_tenant_whole
            }
            tenants {
                keys_that_look_alike_are_apart
                tenants_that_look_alike_are_apart
                a_tenant_and_a_key_do_not_run_together
                the_longest_names_are_apart
                claims_and_lists_keep_to_their_tenant
                a_lease_does_not_reach_another_tenant
            }
        }
    };
}
