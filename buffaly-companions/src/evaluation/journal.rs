//! The trials that an evaluation has finished, as JSON Lines, so that a later run can go on from there.

use std::{
    collections::HashMap,
    io,
    path::{Path, PathBuf},
};

use buffaly_core::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::{fs, io::AsyncWriteExt};

#[derive(Serialize, Deserialize)]
struct Line {
    role: String,
    model: String,
    case: String,
    trial: Value,
}

pub(super) struct Journal {
    file: Option<(PathBuf, fs::File)>,
    role: String,
    model: String,
    trials: HashMap<String, Value>,
}

impl Journal {
    /// With no path, it keeps nothing.
    pub(super) async fn open(path: Option<&Path>, role: &str, model: &str) -> Result<Self> {
        let mut journal = Self { file: None, role: role.to_owned(), model: model.to_owned(), trials: HashMap::new() };
        let Some(path) = path else { return Ok(journal) };
        let failed = |cause| unusable(path, &cause);
        let mut file = fs::OpenOptions::new().create(true).append(true).open(path).await.map_err(failed)?;
        let text = String::from_utf8_lossy(&fs::read(path).await.map_err(failed)?).into_owned();
        const START: &str = r#"{"role":"#;
        if !text.lines().all(|line| line.starts_with(START) || START.starts_with(line)) {
            return Err(failed(io::Error::other("it holds something else; name a new file")));
        }
        // A run that was killed may have left half a line, whose case is played again.
        if !text.is_empty() && !text.ends_with('\n') {
            file.write_all(b"\n").await.map_err(failed)?;
        }
        let lines = text.lines().filter_map(|line| serde_json::from_str::<Line>(line).ok());
        let own = lines.filter(|line| line.role == role && line.model == model);
        journal.trials = own.map(|line| (line.case, line.trial)).collect();
        journal.file = Some((path.to_owned(), file));
        Ok(journal)
    }

    pub(super) fn trial<T: DeserializeOwned>(&self, case: &str) -> Option<T> {
        T::deserialize(self.trials.get(case)?).ok()
    }

    pub(super) async fn add(&mut self, case: &str, trial: &impl Serialize) -> Result<()> {
        let Some((path, file)) = &mut self.file else { return Ok(()) };
        let line = Line { role: self.role.clone(), model: self.model.clone(), case: case.into(), trial: json!(trial) };
        let write = async {
            file.write_all((serde_json::to_string(&line)? + "\n").as_bytes()).await?;
            file.flush().await
        };
        write.await.map_err(|cause| unusable(path, &cause))
    }
}

fn unusable(path: &Path, cause: &io::Error) -> Error {
    Error::new(ErrorKind::Other, format!("cannot keep trials in {}: {cause}", path.display()))
}
