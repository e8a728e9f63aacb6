//! Entities that code makes of a critic's facts, and the evaluation of that.

use buffaly_companions::Memory;
use buffaly_core::testing::{ScriptedProvider, Step};
use serde_json::{Value, json};

use super::{DANA, names, office};

fn fact(evidence: &str, name: &str, property: &str, value: &str) -> Value {
    json!({"evidence": evidence, "name": name, "property": property, "value": value})
}

fn findings(facts: &[Value], gone: &[Value]) -> Step {
    Step::say(json!({"check": "As the turn says.", "facts": facts, "gone": gone}).to_string())
}

#[tokio::test(start_paused = true)]
async fn one_answer_writes_entities_with_links_and_aliases_and_drops_what_has_no_evidence() {
    let (office, ontology) = office().await;
    ontology.remember(DANA).await.unwrap();
    let said = "Dana Reyes owns the \"billing\" database, which we call the ledger.";
    let facts = [
        fact(said, "billing database", "owner", "Dana Reyes"),
        fact("we call the ledger", "the billing database", "alias", "ledger"),
        fact("Lee runs the payroll", "Lee", "role", "payroll"),
    ];
    office.turn(said, vec![], vec![findings(&facts, &[])]).await;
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
    let gone = ["orders database", "Dana Reyes"].map(|name| json!({"evidence": said, "name": name}));
    office.turn(said, vec![], vec![findings(&[fact(said, "Orders Database", "port", "6543")], &gone)]).await;
    assert_eq!(ontology.get("Db").await.unwrap().source, old.replace("5432", "6543"));
    assert_eq!(names(&ontology).await, ["Db"]);
}

#[tokio::test(start_paused = true)]
async fn the_evaluation_counts_what_entities_hold_and_not_their_evidence() {
    let provider = ScriptedProvider::from_fn(|request| {
        let digest = request.messages[0].text();
        let said = digest.split('"').nth(1).unwrap();
        findings(&[fact(said, "user", "said", if said.contains("pnpm") { "pnpm" } else { "something" })], &[])
    });
    let critic = Memory::new().critic().model("scripted:critic");
    let score = critic.evaluate(|runtime| runtime.provider(provider.clone()), |_, _| {}).await.unwrap();
    assert_eq!(
        [score.learned, score.needless, score.failed].map(|share| (share.count, share.of)),
        [(1, 9), (7, 7), (0, 16)]
    );
}
