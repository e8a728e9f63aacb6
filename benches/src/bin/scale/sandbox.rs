//! What the sandbox adds to a command, in workspaces of several sizes.

use std::{
    fs,
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use benches::Outcome;
use buffaly_core::tool::{FnTool, Tool, ToolCall};
use buffaly_tools::{Sandbox, Workspace};
use serde_json::json;

const RUNS: usize = 51;
const FILES_A_FOLDER: usize = 15;

pub(crate) async fn run() -> Outcome {
    let most = crate::number("--files", 100_000)?;
    for files in [most / 1000, most / 10, most] {
        let folder = tempfile::tempdir()?;
        fill(folder.path(), files)?;
        // A folder that has just changed is listed again each time.
        tokio::time::sleep(Duration::from_secs(3)).await;
        let workspace = Workspace::open(folder.path())?;
        let (plain, confined) = (workspace.run_command(), workspace.sandbox(Sandbox::new()).run_command());
        let (first, mut times) = (time(&confined).await?, [Vec::new(), Vec::new()]);
        for _ in 0..RUNS {
            times[0].push(time(&plain).await?);
            times[1].push(time(&confined).await?);
        }
        let [plain, confined] = times.map(|mut times| *times.select_nth_unstable(RUNS / 2).1);
        let added = confined.saturating_sub(plain);
        println!(
            "{files} files: {plain:.1?} plain, {confined:.1?} confined, {added:.1?} added; the first took {first:.1?}"
        );
    }
    Ok(())
}

/// A repository with a file of each guarded kind.
fn fill(root: &Path, files: usize) -> Outcome {
    for file in 0..files {
        let folder = root.join(format!("part-{}/module-{}", file / 1000, file / FILES_A_FOLDER));
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(format!("file-{file}.rs")), "")?;
    }
    let script = "git init -q && touch buffaly.toml AGENTS.md && git add -A && touch .env";
    if !Command::new("sh").args(["-c", script]).current_dir(root).status()?.success() {
        return Err("cannot make the repository".into());
    }
    Ok(())
}

async fn time(tool: &FnTool) -> Outcome<Duration> {
    let (call, began) = (ToolCall::for_test(json!({"command": "true"})), Instant::now());
    tool.call(call).await.map_err(|error| error.to_string())?;
    Ok(began.elapsed())
}
