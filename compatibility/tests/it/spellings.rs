//! How the variants that the samples lack are stored, and the sizes that stores are built for.

use std::fmt::Debug;

use buffaly_companions::{action, level2};
use buffaly_core::*;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

fn is_stored_as<T: Serialize + DeserializeOwned + PartialEq + Debug>(value: T, stored: Value) {
    assert_eq!(json!(value), stored);
    assert_eq!(serde_json::from_value::<T>(stored).unwrap(), value);
}

macro_rules! words {
    ($($kind:ty: $($variant:ident $word:literal),+;)+) => {
        $($(is_stored_as(<$kind>::$variant, json!($word));)+)+
    };
}

#[test]
fn each_plain_variant_keeps_its_word() {
    words! {
        Builtin: Artifacts "artifacts", Delegation "delegation", Files "files", Plan "plan",
            Practice "practice", Recovery "recovery", Results "results", Scratch "scratch", Sleep "sleep",
            Tasks "tasks";
        Delivery: Queue "queue", Steer "steer";
        ErrorKind: AnswerCutOff "answer_cut_off", CompactionStalled "compaction_stalled", Conflict "conflict",
            ContextOverflow "context_overflow", Corrupt "corrupt", Halted "halted", Incompatible "incompatible",
            Invalid "invalid", InvalidAnswer "invalid_answer", LeaseLost "lease_lost", NotFound "not_found",
            OpaqueRefused "opaque_refused", Other "other", OverBudget "over_budget", Protocol "protocol",
            QueueFull "queue_full", RateLimited "rate_limited", RepeatedCalls "repeated_calls",
            RepeatedCrashes "repeated_crashes", Stopped "stopped", StorageFull "storage_full",
            Timeout "timeout", TooManyRounds "too_many_rounds", TooMuchOutput "too_much_output",
            Unauthorized "unauthorized", Unavailable "unavailable", Withdrawn "withdrawn";
        Intervention: DiagnoseFirst "diagnose_first", PlanFirst "plan_first", RereadState "reread_state",
            ShowProof "show_proof";
        Relation: Bounded "bounded", Companion "companion", Other "other", Specialist "specialist";
        SessionState: Archived "archived", Halted "halted", Idle "idle", Other "other", Pending "pending",
            Running "running", Stopped "stopped", Stopping "stopping", Waiting "waiting";
        chat_log::Role: Assistant "assistant", System "system", Tool "tool", User "user";
        companion::Finding: Declined "declined", Failed "failed", Seen "seen";
        entry::Author: Agent "agent", Companion "companion", Host "host", Other "other", Tool "tool";
        entry::Awaited: Host "host", Session "session", Time "time";
        entry::CallStatus: Denied "denied", Failed "failed", Invalid "invalid", NotRun "not_run",
            Repeated "repeated", Succeeded "succeeded", TimedOut "timed_out", Unknown "unknown";
        entry::EpochReason: AttachmentsShed "attachments_shed", Compacted "compacted",
            EntryRemoved "entry_removed", Fallback "fallback", FallbackEnded "fallback_ended", First "first",
            ModelSelected "model_selected", OpaqueRefused "opaque_refused", Other "other",
            ProfileChanged "profile_changed";
        entry::Origin: Parent "parent", Runtime "runtime", User "user";
        entry::Outcome: Answered "answered", Killed "killed", Stopped "stopped";
        entry::ScratchMode: Append "append", Replace "replace";
        entry::Trigger: Other "other", Overflow "overflow", Requested "requested", Threshold "threshold";
        layers::StepStatus: Blocked "blocked", Doing "doing", Done "done", Skipped "skipped", Todo "todo";
        layers::TaskStatus: Blocked "blocked", Closed "closed", Open "open", Superseded "superseded";
        model::Effort: High "high", Low "low", Medium "medium", None "none";
        model::Finish: Complete "complete", Filtered "filtered", Interrupted "interrupted", Length "length",
            Other "other";
        model::ToolChoice: Auto "auto", None "none", Required "required";
        search::Kind: Artifact "artifact", Call "call", File "file", Message "message", Plan "plan",
            Reply "reply", Result "result", Scratch "scratch", Task "task";
        tool::Effect: Idempotent "idempotent", Once "once", ReadOnly "read_only";
        action::FailureClass: ExpectedRejection "expected_rejection",
            ImplementationFailure "implementation_failure", MalformedArguments "malformed_arguments",
            MissingOrchestration "missing_orchestration", Misuse "misuse",
            TransientInfrastructure "transient_infrastructure", Unknown "unknown", WrongRouting "wrong_routing";
        action::Verdict: Created "Created", NoChange "NoChange", NonBugFailure "NonBugFailure",
            Refined "Refined", SuspectedBug "SuspectedBug";
        level2::Drift: LostInCompaction "lost_in_compaction", MotionWithoutProgress "motion_without_progress",
            PrematureVictory "premature_victory", SkippedValidation "skipped_validation",
            UnfinishedCriteria "unfinished_criteria", WrongTarget "wrong_target";
    }
}

#[test]
fn each_variant_with_content_keeps_its_form() {
    is_stored_as(layers::Evidence::Commit("c0ffee1".into()), json!({"commit": "c0ffee1"}));
    is_stored_as(model::ToolChoice::Tool("look".into()), json!({"tool": "look"}));
    is_stored_as(entry::Origin::Intervention(Intervention::PlanFirst), json!({"intervention": "plan_first"}));
}

#[test]
fn a_failed_call_in_a_ledger_keeps_its_fields() {
    let stored = json!({"call": "5-0-0123456789abcdef", "tool": "look", "class": "misuse", "evidence": "No."});
    is_stored_as(serde_json::from_value::<action::FailedCall>(stored.clone()).unwrap(), stored);
}

#[test]
fn the_sizes_that_stores_are_built_for_stay() {
    let sizes = [store::MAX_ITEM_BYTES, Tenant::MAX_BYTES, SessionKey::MAX_BYTES, InputId::MAX_BYTES];
    assert_eq!(sizes, [32 << 20, 128, 512, 200]);
}
