//! A file as a commit has it.

use std::path::{Component, Path};

use buffaly_core::{Error, ErrorKind, Result, secrets::holds_a_private_key};

use crate::{
    Workspace,
    files::{note, text},
    line::one_line,
};

impl Workspace {
    pub(super) async fn show_file(&self, hash: &str, path: &str) -> Result<String> {
        let hash = self.require_commit(hash).await?;
        let refuse = |kind, why: &str| Error::new(kind, format!("cannot read `{}`: {why}.", one_line(path, 200)));
        let withheld = || refuse(ErrorKind::Invalid, "it is protected or may hold credentials. Judge without it");
        let name = plain(path).ok_or_else(|| refuse(ErrorKind::Invalid, "give its path within the workspace"))?;
        if self.sort_out([name.clone()].into()).await?.1.is_empty() {
            return Err(withheld());
        }
        let run = async |arguments: &[&str]| {
            self.git().run(arguments).await.map_err(|failure| self.failed("read a file of a commit", failure))
        };
        // Git takes the path from the workspace's folder, and follows no link in it.
        let entry = run(&["ls-tree", "-z", &hash, "--", &name]).await?;
        let entry = String::from_utf8_lossy(&entry.bytes);
        let [_, "blob", id] = entry.split([' ', '\t']).take(3).collect::<Vec<_>>()[..] else {
            return Err(refuse(ErrorKind::NotFound, "the commit has no such file. Leave out a patch's a/ or b/"));
        };
        let blob = run(&["cat-file", "blob", id]).await?;
        let mut text = text::readable(&blob.bytes).map_err(|_| refuse(ErrorKind::Invalid, "it is not text"))?;
        if holds_a_private_key(text.as_bytes()) {
            return Err(withheld());
        }
        if blob.is_cut {
            // Half a secret would not be recognised.
            text.truncate(text.rfind(char::is_whitespace).unwrap_or(0));
            note(&mut text, "The rest of the file is left out: it is over 1 MiB.");
        }
        Ok(text)
    }
}

/// A relative path as plain names with `/` between them.
fn plain(path: &str) -> Option<String> {
    let names = Path::new(path).components().filter(|part| *part != Component::CurDir).map(|part| match part {
        Component::Normal(name) => name.to_str(),
        _ => None,
    });
    Some(names.collect::<Option<Vec<_>>>()?.join("/")).filter(|path| !path.is_empty() && !path.contains('\0'))
}
