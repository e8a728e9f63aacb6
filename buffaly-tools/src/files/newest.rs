//! The files under a path that changed last, for recovery.

use std::{
    cmp::Reverse,
    io,
    ops::ControlFlow,
    time::{Duration, Instant, SystemTime},
};

use buffaly_core::{Timestamp, tool::ToolError};

use super::{note, walk::Walk};
use crate::{
    confine::{Place, Scope},
    line::one_line,
};

const MOST_SHOWN: usize = 20;
const MOST_SEEN: usize = 100_000;
const LONGEST_WALK: Duration = Duration::from_secs(5);
const LONGEST_NAME: usize = 200;

pub(crate) fn newest(scope: &Scope, start: &Place) -> Result<String, ToolError> {
    let mut walk = Walk::all(scope, start);
    let (mut files, mut stopped, began) = (Vec::new(), false, Instant::now());
    let walked = walk.run(|place, kind| {
        if !kind.is_dir()
            && let Ok(metadata) = scope.metadata(&place)
        {
            let size = if kind.is_symlink() { "link".into() } else { format!("{} bytes", metadata.len()) };
            files.push((Reverse(metadata.modified().ok().map(|time| time.into_std())), place, size));
        }
        stopped = files.len() == MOST_SEEN || began.elapsed() > LONGEST_WALK;
        if stopped { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    match walked {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok("It does not exist.".into()),
        walked => walked.map_err(|error| start.failure("list", &error))?,
    }

    files.sort();
    let mut output = String::from(if files.is_empty() { "It holds no files.\n" } else { "Newest first:\n" });
    for (Reverse(modified), place, size) in files.iter().take(MOST_SHOWN) {
        let modified = modified.map_or("time unknown".into(), |time| timestamp(time).to_string());
        output.push_str(&format!("{modified} {} ({size})\n", one_line(&place.to_string(), LONGEST_NAME)));
    }
    if files.len() > MOST_SHOWN {
        note(&mut output, format!("Older files left out: {}.", files.len() - MOST_SHOWN));
    }
    if stopped {
        note(&mut output, format!("Stopped after {} files, so newer ones may lie deeper.", files.len()));
    }
    walk.report(&mut output);
    Ok(output)
}

fn timestamp(time: SystemTime) -> Timestamp {
    let millis = |span: Duration| i64::try_from(span.as_millis()).unwrap_or(i64::MAX);
    let since_1970 = time.duration_since(SystemTime::UNIX_EPOCH);
    Timestamp::from_unix_millis(since_1970.map_or_else(|earlier| -millis(earlier.duration()), millis))
}
