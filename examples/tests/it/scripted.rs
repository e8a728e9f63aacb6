//! The examples on their scripts.

/// Runs an example, checks that it prints these in order, and gives all that it printed.
async fn assert_prints(program: &str, parts: &[&str]) -> String {
    assert_output(crate::example(program).output().await.unwrap(), parts)
}

fn assert_output(output: std::process::Output, parts: &[&str]) -> String {
    let printed = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{printed}{}", String::from_utf8_lossy(&output.stderr));
    ["The model is scripted"].iter().chain(parts).fold(&*printed, |rest, part| match rest.split_once(part) {
        Some((_, rest)) => rest,
        None => panic!("{part:?} is not in its place in:\n{printed}"),
    });
    printed
}

#[tokio::test]
async fn the_tour_survives_a_kill_compacts_recalls_is_nudged_and_learns() {
    let story = [
        "migrate_database",
        "SIGKILL",
        "The last worker died",
        "This needs approval",
        "it worked.\n",
        "Calls of unknown outcome: 1. Times that the migration ran: 1.",
        "Compacted up to entry",
        "- [todo] 2. Read the logs",
        "kept word for word: 4 of 4.",
        "It is no longer in the context.",
        "search_history",
        "the answer has it.",
        "All tests pass.",
        "Level 2",
        "Nudges: 1. The last run of the tests: 22 passed; 0 failed.",
        "prototype ToShipService",
        "search is healthy.",
        "Actions learned: 1. Calls made by an action, with no model between them: 3.",
    ];
    let printed = assert_prints(env!("CARGO_BIN_EXE_tour"), &story).await;
    assert!(!printed.contains("did not fill") && !printed.contains("no more lines"), "{printed}");
    assert!(!printed.contains('\x1b'), "colour is only for a terminal");
}

#[tokio::test]
async fn the_report_covers_a_dozen_clients_and_nobody_else() {
    let printed = assert_prints(env!("CARGO_BIN_EXE_report"), &[]).await;
    let line = |n| format!("client-{n:02}: Saved invoice-1{n:02}.txt. Closed a task. Invoice 1{n:02} is sent.\n");
    assert!(printed.ends_with(&format!(" pages:\n{}", (1..=12).map(line).collect::<String>())), "{printed}");
}

#[tokio::test]
async fn a_refund_is_requested_once_across_two_restarts() {
    let printed = assert_prints(env!("CARGO_BIN_EXE_refund"), &[]).await;
    assert_eq!(printed.matches("Asking the bank").count(), 1, "{printed}");
    assert!(printed.ends_with("The bank says: refund settled\n"), "{printed}");
}

#[tokio::test]
async fn three_children_each_deliver_their_part() {
    let taken = "taken up: true";
    assert_prints(
        env!("CARGO_BIN_EXE_children"),
        &[taken, taken, taken, "Lyon has 12.", "Oslo has 0.", "Porto has 31."],
    )
    .await;
}

#[tokio::test]
async fn the_watcher_catches_a_false_claim_and_the_worker_mends_the_test() {
    let story = ["1 failed", "All tests pass.", "[Level 2] You say", "22 passed", "1 of 2 (50%)", "1 of 1 (100%)"];
    assert_prints(env!("CARGO_BIN_EXE_watcher"), &story).await;
}

#[tokio::test]
async fn a_hosts_critic_sends_a_long_answer_back() {
    let story = ["[Length] Say that again", "Boil half water", "Ledger: too long", "Ledger: fits"];
    assert_prints(env!("CARGO_BIN_EXE_critic"), &story).await;
}

#[tokio::test]
async fn five_calls_are_learned_and_take_one_after_a_restart() {
    let story = [
        "Before: calls by the model: 5; calls inside actions: 0",
        "against 5 recorded calls",
        "Restarting.",
        "After: calls by the model: 1; calls inside actions: 5",
    ];
    assert_prints(env!("CARGO_BIN_EXE_learning"), &story).await;
}

const SUPPORT_DESK: [&str; 17] = [
    "ann@acme: Refund order 7.\n  Order 7 is refunded.",
    "gus@globex: Refund order 7.\n  Error: not run, and never started: there is no tool named refund",
    "Order 7 is in Lyon.\nEpochs of Ann's chat: 2",
    "the settings of the tenant \"globex\" cannot be used",
    "no tool \"refnud\"",
    "bob@acme: Where is order 7?\n  Order 7 is in Lyon.",
    "Once mended: Order 7 is refunded.",
    "Dismissed user:gus:help/billing.",
    "acme \"ann\": ",
    "acme \"bob\": ",
    "globex \"gus\": ",
    "(over_budget)",
    "POST /api/ai-sdk\ninvoke_agent desk\n",
    "invoke_agent billing\n",
    "execute_tool refund\n",
    "track",
    "acme: 4 files exported, 0 requests left on record",
];

#[tokio::test]
async fn two_customers_have_their_own_agents_bills_traces_and_tests() {
    assert_prints(env!("CARGO_BIN_EXE_support-desk"), &SUPPORT_DESK).await;
}

mod postgres {
    #[tokio::test]
    #[ignore = "needs a PostgreSQL server in BUFFALY_TEST_POSTGRES"]
    async fn the_support_desk_runs_on_postgres() {
        let url = std::env::var("BUFFALY_TEST_POSTGRES").unwrap();
        let url = format!("{url}{}schema=desk_{}", if url.contains('?') { '&' } else { '?' }, std::process::id());
        let output = crate::example(env!("CARGO_BIN_EXE_support-desk")).env("DESK_POSTGRES", url).output().await;
        super::assert_output(output.unwrap(), &super::SUPPORT_DESK);
    }
}
