//! A host of `buffaly-http`: one page on which to talk to agents, watch them and rein them in.
//!
//! `cargo run -p examples --bin web-console`, on the model in `BUFFALY_MODEL` or else a scripted one. Open the link
//! that it prints. `examples/README.md` has its settings and routes.

mod agent;
#[path = "../model/mod.rs"]
mod model;
mod script;

use std::{env, error::Error, path::PathBuf, process::ExitCode, sync::Arc};

use buffaly_core::{Tenant, testing::ScriptedProvider};
use buffaly_http::{Access, Api, Console};
use buffaly_semdb::{SemDb, SqliteIndex};
use buffaly_sqlite::SqliteStore;
use model::Model;

#[tokio::main]
async fn main() -> ExitCode {
    serve().await.inspect_err(|error| eprintln!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

async fn serve() -> Result<(), Box<dyn Error>> {
    let model = Model::choose(ScriptedProvider::from_fn(script::reply).keeping(0))?;
    let address = env::var("CONSOLE_ADDRESS").unwrap_or_else(|_| "127.0.0.1:7878".to_owned());
    let (origin, token) = (env::var("CONSOLE_ORIGIN").ok(), env::var("CONSOLE_TOKEN").ok());
    let console = Console::bind(&address, origin.as_deref(), token.as_deref())
        .await
        .map_err(|error| format!("{error}. Check CONSOLE_ADDRESS, CONSOLE_ORIGIN and CONSOLE_TOKEN."))?
        .suggesting(script::SUGGESTIONS);

    let folder = PathBuf::from(env::var_os("CONSOLE_DATA").unwrap_or_else(|| ".buffaly/console".into()));
    let store = Arc::new(SqliteStore::open(folder.join("agents.db")).await?);
    let semdb = SemDb::builder(store.clone(), SqliteIndex::new(folder.join("search.db"))).start();
    let runtime = model.runtime(store).profile(agent::profile(&model.name, &semdb)).start().await?;

    // Your application would take the tenant and the user from its sign-in.
    let operator = Access::operator(Tenant::default(), "console")?;
    let api = Api::new(runtime.clone(), agent::PROFILE, console.admit(operator)).search(semdb);
    println!("{model}\nOpen {}", console.link());

    // The runtime goes first: that ends the event streams, which the server would wait for.
    let shutdown = async move {
        let _ = tokio::signal::ctrl_c().await;
        println!("Letting running calls finish, for up to 30 seconds.");
        runtime.shutdown().await;
    };
    console.serve(api, shutdown).await;
    Ok(())
}
