//! Entities that code makes of a critic's facts, and the evaluation of that.

use buffaly_companions::Memory;
use buffaly_core::testing::{ScriptedProvider, Step};
use serde_json::{Value, json};

use super::{DANA, names, office};

fn fact(evidence: &str, name: &str, property: &str, value: &str) -> Value {
    json!({"evidence": evidence, "kind": "lasting", "name": name, "property": property, "value": value})
}

fn of_kind(kind: &str, mut fact: Value) -> Value {
    fact["kind"] = kind.into();
    fact
}

fn findings(facts: &[Value]) -> Step {
    Step::say(json!({"facts": facts}).to_string())
}

#[tokio::test(start_paused = true)]
async fn one_answer_writes_entities_with_links_and_aliases_and_drops_what_passes_or_has_no_evidence() {
    let (office, ontology) = office().await;
    ontology.remember(DANA).await.unwrap();
    let said = "Dana Reyes owns the \"billing\" database, which we call the ledger.";
    let facts = [
        fact(said, "billing database", "owner", "Dana Reyes"),
        fact("we call the ledger", "the billing database", "alias", "ledger"),
        fact("Lee runs the payroll", "Lee", "role", "payroll"),
        of_kind("passing", fact(said, "call", "state", "made")),
    ];
    office.turn(said, vec![], vec![findings(&facts)]).await;
    let source = ontology.get("BillingDatabase").await.unwrap().source;
    assert!(source.ends_with("{\n    Owner = Dana;\n    Aliases = [\"ledger\"];\n}"), "{source}");
    assert_eq!(
        (names(&ontology).await.len(), office.findings().await, office.requests("critic").len()),
        (2, vec!["changed".into()], 1)
    );
    assert!(office.requests("critic")[0].messages[0].text().contains("\"Dana Reyes\", Role = \"owns billing\""));
}

#[tokio::test(start_paused = true)]
async fn a_correction_changes_one_field_and_only_a_thing_with_no_new_fact_is_forgotten() {
    let (office, ontology) = office().await;
    let old = r#"[SemanticEntity("orders database")] prototype Db { Note = "Port = 1;"; int Port = 5432; }"#;
    for source in [old, DANA] {
        ontology.remember(source).await.unwrap();
    }
    let said = "The orders database is on 6543 now. Dana Reyes has left.";
    let [db, dana] = ["orders database", "Dana Reyes"].map(|name| of_kind("gone", fact(said, name, "state", "gone")));
    office.turn(said, vec![], vec![findings(&[db, dana, fact(said, "Orders Database", "port", "6543")])]).await;
    assert_eq!(ontology.get("Db").await.unwrap().source, old.replace("5432", "6543"));
    assert_eq!(names(&ontology).await, ["Db"]);
}

/// SmolLM3 lists a password beside the account, and quotes both sentences for each.
#[tokio::test(start_paused = true)]
async fn a_fact_is_kept_without_the_secret_that_came_with_it() {
    let (office, ontology) = office().await;
    let said = "The tool logs in as svc-reports. The password is hunter2.";
    let facts = [fact(said, "tool", "login", "svc-reports"), fact(said, "tool", "password", "hunter2")];
    office.turn(said, vec![], vec![findings(&facts)]).await;
    let memory = ontology.render().await.unwrap();
    assert!(memory.contains("Login = \"svc-reports\"") && !memory.contains("hunter2"), "{memory}");
}

#[tokio::test(start_paused = true)]
async fn the_evaluation_counts_what_entities_hold_and_not_their_evidence() {
    let provider = ScriptedProvider::from_fn(|request| {
        let digest = request.messages[0].text();
        let said = digest.split('"').nth(1).unwrap();
        let first_word = said.split(' ').next().unwrap();
        findings(&[fact(said, "user", "said", if said.contains("pnpm") { "pnpm" } else { first_word })])
    });
    let critic = Memory::new().critic().model("scripted:critic");
    let score = critic.evaluate(|runtime| runtime.provider(provider.clone()), |_, _| {}).await.unwrap();
    assert_eq!(
        [score.learned, score.needless, score.failed].map(|share| (share.count, share.of)),
        [(1, 9), (7, 7), (0, 16)]
    );
}
