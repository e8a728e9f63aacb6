//! Where tenants' tokens are kept, apart from their sessions.

use std::{
    fs::{self, DirBuilder, File, OpenOptions},
    io::{self, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use buffaly_core::{Error, ErrorKind, Result, Secret, Tenant, async_trait};
use sha2::{Digest, Sha256};

/// Keeps one opaque text for each tenant and server. It holds tokens, so keep it like a password.
#[async_trait]
pub trait TokenStore: Send + Sync + 'static {
    /// What was last saved. It is asked before every request.
    async fn load(&self, key: &TokenKey) -> Result<Option<Secret>>;

    /// Replaces that, or with `None` removes it.
    async fn save(&self, key: &TokenKey, tokens: Option<Secret>) -> Result<()>;

    /// Keeps other processes from locking this key until the guard is dropped. A refresh token often works only once,
    /// so a store that processes share needs this.
    async fn lock(&self, _key: &TokenKey) -> Result<Box<dyn Send>> {
        Ok(Box::new(()))
    }
}

#[async_trait]
impl<T: TokenStore + ?Sized> TokenStore for Arc<T> {
    async fn load(&self, key: &TokenKey) -> Result<Option<Secret>> {
        T::load(self, key).await
    }

    async fn save(&self, key: &TokenKey, tokens: Option<Secret>) -> Result<()> {
        T::save(self, key, tokens).await
    }

    async fn lock(&self, key: &TokenKey) -> Result<Box<dyn Send>> {
        T::lock(self, key).await
    }
}

/// Whose tokens a [`TokenStore`] is asked about.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct TokenKey {
    /// Who signed in.
    pub tenant: Tenant,
    /// The server's name.
    pub server: String,
}

/// A [`TokenStore`] in a folder, with a file for each key that on Unix only its owner can read. Processes can share it.
#[derive(Clone, Debug)]
pub struct TokenFolder(PathBuf);

impl TokenFolder {
    /// The folder is made when it is first needed.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self(folder.into())
    }

    async fn on_file<T: Send + 'static>(
        &self,
        key: &TokenKey,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let name = Sha256::digest(format!("{:?} {:?}", key.tenant.as_str(), key.server));
        let file = self.0.join(format!("{name:x}.json"));
        let done = tokio::task::spawn_blocking(move || work(&file)).await.unwrap_or_else(|error| Err(error.into()));
        done.map_err(|error| {
            Error::new(ErrorKind::Unavailable, format!("the tokens in `{}` cannot be used: {error}", self.0.display()))
        })
    }
}

#[async_trait]
impl TokenStore for TokenFolder {
    async fn load(&self, key: &TokenKey) -> Result<Option<Secret>> {
        let bytes = self.on_file(key, |file| unless_missing(fs::read(file))).await?;
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned().into()))
    }

    async fn save(&self, key: &TokenKey, tokens: Option<Secret>) -> Result<()> {
        let save = move |file: &Path| {
            let Some(tokens) = tokens else { return unless_missing(fs::remove_file(file)).map(drop) };
            let draft = file.with_extension("new");
            let mut written = create(&draft)?;
            written.write_all(tokens.expose().as_bytes())?;
            written.sync_all()?;
            fs::rename(draft, file)
        };
        self.on_file(key, save).await
    }

    async fn lock(&self, key: &TokenKey) -> Result<Box<dyn Send>> {
        let lock = |file: &Path| create(&file.with_extension("lock")).and_then(|file| file.lock().map(|()| file));
        Ok(Box::new(self.on_file(key, lock).await?))
    }
}

fn unless_missing<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

fn create(file: &Path) -> io::Result<File> {
    let (mut folder, mut options) = (DirBuilder::new(), OpenOptions::new());
    #[cfg(unix)]
    {
        std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    }
    folder.recursive(true).create(file.parent().unwrap_or(file))?;
    options.write(true).create(true).truncate(true).open(file)
}
