//! `buffaly restore`.

use std::{
    io::{Cursor, Seek},
    path::Path,
};

use buffaly_core::{SessionId, SessionKey};
use indicatif::HumanBytes;
use tokio::io::{AsyncRead, AsyncReadExt, BufReader};

use crate::{
    failure::{Failure, Result},
    host, input, progress,
    settings::Settings,
    terminal::note,
};

/// How much is read to tell what kind of file it is.
const HEAD_BYTES: u64 = 4096;
/// UTF-16 is converted in memory.
const MAX_UTF16_BYTES: u64 = 1 << 30;

pub(super) type Input = Box<dyn AsyncRead + Unpin>;

pub(super) async fn run(settings: &Settings, file: &Path, key: Option<SessionKey>) -> Result<()> {
    let refused = |cause: String| Failure::Failed(format!("cannot restore from {}: {cause}", input::name(file)));
    let unreadable = |cause: std::io::Error| refused(cause.to_string());
    let opened = (!input::is_standard(file)).then(|| std::fs::File::open(file)).transpose().map_err(unreadable)?;
    let input: Input = match &opened {
        Some(opened) => Box::new(tokio::fs::File::from_std(opened.try_clone().map_err(unreadable)?)),
        None => Box::new(tokio::io::stdin()),
    };
    // A clone shares its file's position.
    let read = || {
        let mut opened = opened.as_ref()?;
        let (done, total) = (opened.stream_position().ok()?, opened.metadata().ok()?.len());
        Some(format!(": {} of {} read", HumanBytes(done), HumanBytes(total)))
    };
    let rename = |exported: SessionId| settings.session(key.unwrap_or(exported.key));
    let restore = async {
        let export = BufReader::new(recognise(input).await.map_err(refused)?);
        host::client(settings).await?.restore(export, rename).await.map_err(|error| refused(error.to_string()))
    };
    let session = progress::during(restore, || format!("Restoring{}", read().unwrap_or_default())).await?;
    let status = session.status().await?;
    note(&format!("Restored session {}, with {} entries.", session.id(), status.head));
    if let Some(halt) = status.halted {
        note(&format!(
            "It is halted: {}. To go on, run `{}`.",
            halt.message,
            crate::hint::command("resume", &[session.id().key.as_str()])
        ));
    }
    Ok(())
}

/// The input as UTF-8, if it begins as an export does.
pub(super) async fn recognise(mut input: Input) -> Result<Input, String> {
    let mut head = Vec::new();
    (&mut input).take(HEAD_BYTES).read_to_end(&mut head).await.map_err(|cause| cause.to_string())?;
    // Windows PowerShell's `>` writes UTF-16.
    if matches!(head[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) {
        (&mut input).take(MAX_UTF16_BYTES).read_to_end(&mut head).await.map_err(|cause| cause.to_string())?;
        if head.len() as u64 > MAX_UTF16_BYTES {
            return Err("it is over 1 GiB of UTF-16; save it as UTF-8".to_owned());
        }
        head = input::decode(head).map_err(|_| "it is UTF-16 that is damaged or cut short".to_owned())?.into_bytes();
    }
    let start = String::from_utf8_lossy(head.get(..HEAD_BYTES as usize).unwrap_or(&head));
    let fault = if start.contains("\"buffaly_session\"") || start.contains("\"buffaly_team\"") {
        return Ok(Box::new(Cursor::new(head).chain(input)));
    } else if start.trim().is_empty() {
        "it is empty"
    } else if start.contains("\"role\"") {
        "it looks like a chat log, not an export; `buffaly import SESSION FILE` reads those"
    } else {
        "it does not begin as a file from `buffaly export` does"
    };
    Err(fault.to_owned())
}
