use buffaly_companions::{Memory, memory::Ontology};
use buffaly_core::{
    ErrorKind, Result, Session, Tenant, async_trait, entry::CallFinished, search::Embedder, testing::Step,
};
use serde_json::json;

use super::{DANA, entity, find, names, office, office_with};
use crate::{
    desk::results,
    office::{Office, assert_results},
};

async fn act(office: &Office, session: &dyn Session, steps: Vec<Step>) -> Vec<CallFinished> {
    let before = results(session).await.len();
    office.worker.add(steps);
    session.send("Go on.").await.unwrap();
    results(session).await.split_off(before)
}

fn remember(prototype: &str) -> Step {
    Step::call("remember", json!({"prototype": prototype}))
}

fn forget(name: &str) -> Step {
    Step::call("forget", json!({"name": name}))
}

#[tokio::test(start_paused = true)]
async fn an_agent_remembers_finds_updates_and_forgets_typed_entities() {
    let (office, ontology) = office().await;
    let billing = |fields| remember(&entity("Billing : Database", "invoice store", fields));
    let steps = vec![
        remember(DANA),
        remember(&entity("Database", "database", "int Port = 5432; Entity Owner;")),
        billing("Port = \"high\";"),
        billing("Owner = Nobody;"),
        billing("Aliases = [\"the ledger\"]; Owner = Dana;"),
        find("ledger"),
        find("Reyes"),
        remember(&entity("Database", "database", "int Owner;")),
        forget("Dana"),
        billing("Port = 6000;"),
        forget("Dana"),
        forget("Nobody"),
        find("Dana Reyes"),
    ];
    let expected = [
        "Remembered Dana",
        "Remembered Database",
        "!has the type int",
        "!no prototype `Nobody`",
        "Remembered Billing",
        "Owner = Dana; }\n// Inherits Port = 5432\n",
        "// Used by Billing",
        "!would break `Billing`",
        "!used by Billing",
        "Updated Billing",
        "Forgot Dana",
        "!no entity",
        "Nothing in memory",
    ];
    assert_results(&act(&office, &*office.session, steps).await, &expected);
    let file = ontology.render().await.unwrap();
    let parsed = buffaly_protoscript::parse(&file).unwrap();
    assert!(parsed.len() == 2 && parsed[0].source().contains("6000") && file.contains("by the agent"), "{file}");
}

#[tokio::test(start_paused = true)]
async fn memory_reaches_the_model_only_as_a_few_search_results() {
    let (office, ontology) = office().await;
    for number in 0..60 {
        ontology.remember(&entity(&format!("Rack{number}"), &format!("server rack {number}"), "")).await.unwrap();
    }
    let found = act(&office, &*office.session, vec![find("rack 37")]).await.remove(0).text;
    assert!(found.starts_with("[SemanticEntity(\"server rack 37\")]") && found.contains("others match"), "{found}");
    assert_eq!(found.matches("prototype").count(), 5);
    office.runtime.until_idle().await.unwrap();
    for model in ["worker", "critic"] {
        assert!(!format!("{:?}", office.requests(model)[0]).contains("Rack5"));
    }
}

/// Knows one pair of synonyms.
struct Thesaurus;

#[async_trait]
impl Embedder for Thesaurus {
    fn id(&self) -> &str {
        "thesaurus"
    }

    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>> {
        let is_money = |text: &String| text.contains("billing") || text.contains("invoices");
        Ok(texts.iter().map(|text| if is_money(text) { vec![1.0, 0.0] } else { vec![0.0, 1.0] }).collect())
    }
}

#[tokio::test(start_paused = true)]
async fn an_embedder_finds_by_meaning() {
    for (memory, expected) in [(Memory::new(), "Nothing in memory"), (Memory::new().embedder(Thesaurus), DANA)] {
        let (office, ontology) = office_with(memory).await;
        ontology.remember(DANA).await.unwrap();
        assert_results(&act(&office, &*office.session, vec![find("invoices")]).await, &[expected]);
    }
}

#[tokio::test(start_paused = true)]
async fn entities_stay_in_their_session_until_a_person_promotes_them() {
    let (office, ontology) = office().await;
    ontology.remember(DANA).await.unwrap();
    ontology.remember(&entity("Billing", "invoice store", "Owner = Dana;")).await.unwrap();
    let other = office.runtime.session("other", "ops").await.unwrap();
    assert_results(&act(&office, &*other, vec![find("Reyes")]).await, &["Nothing in memory"]);

    let promoted = Ontology::promoted(&office.runtime, &Tenant::default()).unwrap();
    assert!(ontology.promote(&["Billing"]).await.unwrap_err().to_string().contains("no prototype `Dana`"));
    assert_eq!(ontology.promote(&["Dana", "Nobody"]).await.unwrap_err().kind(), ErrorKind::NotFound);
    assert!(names(&promoted).await.is_empty());
    ontology.promote(&["Billing", "Dana"]).await.unwrap();
    let steps =
        vec![find("Reyes"), forget("Dana"), remember(&DANA.replace("owns", "left")), find("Reyes"), forget("Dana")];
    let expected = ["// Promoted", "!only a person", "Updated Dana for this session", "left billing", "remains"];
    assert_results(&act(&office, &*other, steps).await, &expected);
    ontology.remember(&DANA.replace("owns", "sold")).await.unwrap();
    assert_eq!(ontology.promote(&["Dana"]).await.unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(promoted.get("Dana").await.unwrap().source, DANA);
    ontology.promote_replacing(&["Dana"]).await.unwrap();
    assert!(promoted.get("Dana").await.unwrap().source.contains("sold"));

    let stranger = office.runtime.session(("elsewhere", "s"), "ops").await.unwrap();
    assert_results(&act(&office, &*stranger, vec![find("Reyes")]).await, &["Nothing in memory"]);
    assert!(promoted.forget("Dana").await.is_err());
    promoted.forget("Billing").await.unwrap();
    assert_eq!(names(&promoted).await, ["Dana"]);
}

#[tokio::test(start_paused = true)]
async fn secrets_are_refused_without_being_repeated_and_lookalikes_are_kept() {
    let (_office, ontology) = office().await;
    // Built from parts, so that no scanner takes this file for a leak.
    let tail = "a1b2c3d4e5f6g7h8i9j0";
    let notes = [
        format!("sk-proj-{tail}"),
        format!("ghp_{tail}"),
        format!("ghp\" + \"_{tail}"),
        format!("ghp\\u005f{tail}"),
        format!("AKIA{}", "X7".repeat(8)),
        format!("Bearer {tail}"),
        format!("eyJ{tail}.{tail}.x"),
        format!("-----BEGIN RSA {} KEY-----", "PRIVATE"),
        "postgres://app:swordfish@db/main".to_owned(),
        "the password for staging is hunter2".to_owned(),
        "DB_PASSWORD=hunter2".to_owned(),
        "DB_PASS=hunter2".to_owned(),
        "psql --password Hunter2x9".to_owned(),
        "q7Zk2LmX9vB4nR8tW3yH6cJ1pF5d".to_owned(),
    ];
    let fields = [
        "DbPass = \"hunter2!x\";",
        "AdminPassword = \"swordfish\";",
        "Pin = 4821;",
        "Login = {\"api_key\": \"swordfish\"};",
    ];
    for fields in notes.iter().map(|note| format!("Note = \"{note}\";")).chain(fields.map(str::to_owned)) {
        let error = ontology.remember(&entity("Db", "database", &fields)).await.expect_err(&fields).to_string();
        assert!(error.contains("no secrets"), "{fields}: {error}");
        assert!([tail, "swordfish", "hunter2"].iter().all(|secret| !error.contains(secret)));
    }
    assert!(names(&ontology).await.is_empty());
    for fields in [
        "PasswordLocation = \"the team's vault\"; Note = \"the password is rotated monthly\";",
        "ApiKey = \"$STRIPE_KEY_2\"; Url = \"postgres://app:$PASSWORD@db:5432/main\";",
        "Commit = \"9e4be20a1b2c3d4e5f60718293a4b5c6d7e8f901\"; Id = \"123e4567-e89b-12d3-a456-426614174000\";",
        "Class = \"AbstractOAuth2ClientFactoryBean\"; MaxTokens = 4096; Team = \"task-force-for-billing-systems\";",
        "Note = \"max token: 4096\"; FirstPass = \"lint\"; Bypass = \"proxy2\"; Login = \"--password $DB_1\";",
    ] {
        ontology.remember(&entity("Db", "database", fields)).await.expect(fields);
    }
}
