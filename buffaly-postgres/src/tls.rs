//! Gives `sslmode` and its companions the meanings that they have in libpq, with a safer default.

mod any_name;

use std::{
    env,
    fmt::Display,
    path::{Path, PathBuf},
    sync::Arc,
};

use any_name::{AnyName, public_key};
use buffaly_core::{Error, Result};
use rustls::{
    ClientConfig, RootCertStore,
    client::{WebPkiServerVerifier, danger::ServerCertVerifier},
    crypto::{self, CryptoProvider},
    pki_types::{PrivateKeyDer, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::settings::{Settings, invalid};

/// Takes the TLS settings, and reads the files that they name.
pub(crate) fn configure(settings: &mut Settings) -> Result<(SslMode, MakeRustlsConnect)> {
    let mode = settings.take("sslmode");
    // libpq's default would send the password in the clear to anyone who says that there is no TLS.
    let must_verify = mode.is_none() && !settings.is_local();
    let mut file = |key, usual| settings.take(key).map(PathBuf::from).or_else(|| usual_file(usual));
    let (roots, revoked) = (file("sslrootcert", "root.crt"), file("sslcrl", "root.crl"));
    let identity = (file("sslcert", "postgresql.crt"), file("sslkey", "postgresql.key"));
    let roots = roots.or_else(|| must_verify.then(|| "system".into()));
    let system = roots.as_deref() == Some(Path::new("system"));
    let mode = mode.as_deref().unwrap_or(if system || must_verify { "verify-full" } else { "prefer" });
    let (encryption, roots, identity) = match mode {
        _ if system && mode != "verify-full" => return Err(invalid("sslrootcert=system needs sslmode=verify-full")),
        "disable" => (SslMode::Disable, None, (None, None)),
        "allow" | "prefer" => (SslMode::Prefer, roots, identity),
        "verify-ca" | "verify-full" if roots.is_none() => {
            return Err(invalid(format!("sslmode={mode} needs sslrootcert, which is a PEM file or the word system")));
        }
        "require" | "verify-ca" | "verify-full" => (SslMode::Require, roots, identity),
        _ => return Err(invalid("sslmode must be disable, allow, prefer, require, verify-ca or verify-full")),
    };

    let provider = cryptography();
    let algorithms = provider.signature_verification_algorithms;
    let verifier = match roots.map(|roots| trusting(&roots, revoked.as_deref(), provider.clone())).transpose()? {
        Some(verifier) if mode == "verify-full" => verifier,
        chain => Arc::new(AnyName { chain, algorithms }),
    };
    let builder = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions();
    let builder = builder.map_err(|cause| invalid(cause.to_string()))?;
    let builder = builder.dangerous().with_custom_certificate_verifier(verifier);
    let mut config = match identity {
        (Some(certificate), Some(key)) => {
            builder.with_client_cert_resolver(Arc::new(client_certificate(&certificate, &key, &provider)?))
        }
        (Some(_), None) => return Err(invalid("sslcert needs sslkey")),
        (None, _) => builder.with_no_client_auth(),
    };
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok((encryption, MakeRustlsConnect::new(config)))
}

/// It is the server's to check, and so may be of any version.
fn client_certificate(certificate: &Path, key: &Path, provider: &CryptoProvider) -> Result<SingleCertAndKey> {
    let secret = PrivateKeyDer::from_pem_file(key).map_err(|cause| unusable(key, cause))?;
    let secret = provider.key_provider.load_private_key(secret).map_err(|cause| unusable(key, cause))?;
    let chain = read(certificate)?;
    let certified = chain.first().map(public_key).transpose().map_err(|cause| unusable(certificate, cause))?;
    if secret.public_key().is_some_and(|public| Some(public) != certified) {
        return Err(unusable(key, "it is not the key of sslcert"));
    }
    Ok(CertifiedKey::new(chain, secret).into())
}

/// The process-wide default is the host's to set, so it is used if present and never installed.
#[allow(deprecated, reason = "ring lacks post-quantum key exchange, which a host gets by installing a default")]
fn cryptography() -> Arc<CryptoProvider> {
    CryptoProvider::get_default().cloned().unwrap_or_else(|| Arc::new(crypto::ring::default_provider()))
}

/// A file that libpq uses without being told to.
fn usual_file(name: &str) -> Option<PathBuf> {
    let folder = if cfg!(windows) {
        Path::new(&env::var_os("APPDATA")?).join("postgresql")
    } else {
        env::home_dir()?.join(".postgresql")
    };
    Some(folder.join(name)).filter(|path| path.exists())
}

fn trusting(
    roots: &Path,
    revoked: Option<&Path>,
    provider: Arc<CryptoProvider>,
) -> Result<Arc<dyn ServerCertVerifier>> {
    if roots == Path::new("system") {
        if revoked.is_some() {
            return Err(invalid("sslcrl needs sslrootcert to be a file"));
        }
        return Ok(Arc::new(
            rustls_platform_verifier::Verifier::new(provider).map_err(|cause| unusable(roots, cause))?,
        ));
    }
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(read(roots)?);
    let lists = revoked.map(read).transpose()?.unwrap_or_default();
    let builder = WebPkiServerVerifier::builder_with_provider(store.into(), provider);
    Ok(builder.with_crls(lists).enforce_revocation_expiration().build().map_err(|cause| unusable(roots, cause))?)
}

fn read<T: PemObject>(path: &Path) -> Result<Vec<T>> {
    let items: Result<Vec<T>, _> = T::pem_file_iter(path).and_then(Iterator::collect);
    match items.map_err(|cause| unusable(path, cause))? {
        items if items.is_empty() => Err(unusable(path, "it has no PEM section of the right kind")),
        items => Ok(items),
    }
}

fn unusable(path: &Path, cause: impl Display) -> Error {
    invalid(format!("cannot load {}: {cause}", path.display()))
}
