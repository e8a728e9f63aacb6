//! Certificates of X.509 version 1, which `openssl x509 -req` made until version 3.2, against a listener's handshake.

use std::{fs, sync::Arc};

use buffaly_core::{Error, ErrorKind};
use buffaly_postgres::PostgresStore;
use rcgen::{CertificateParams, KeyPair};
use rustls::{
    ServerConfig, SupportedProtocolVersion,
    pki_types::PrivateKeyDer,
    sign::{CertifiedKey, SingleCertAndKey},
    version::{TLS12, TLS13},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
};
use x509_cert::{
    Certificate, Version,
    der::{Decode, Encode},
};

/// The change spoils its issuer's signature, which no test here gets as far as checking.
fn version_1(key: &KeyPair) -> Vec<u8> {
    let mut certificate = Certificate::from_der(CertificateParams::default().self_signed(key).unwrap().der()).unwrap();
    (certificate.tbs_certificate.version, certificate.tbs_certificate.extensions) = (Version::V1, None);
    certificate.to_der().unwrap()
}

fn file(text: String) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    file
}

fn certificate_file(key: &KeyPair) -> tempfile::NamedTempFile {
    file(pem::encode(&pem::Pem::new("CERTIFICATE", version_1(key))))
}

/// Connects to a server that shows one key and signs with another. Says whether the login began, before it hung up.
async fn meet(
    settings: &str,
    [shown, held]: [&KeyPair; 2],
    version: &'static SupportedProtocolVersion,
) -> (bool, Error) {
    #[allow(deprecated, reason = "a test needs no post-quantum key exchange")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let key = provider.key_provider.load_private_key(PrivateKeyDer::Pkcs8(held.serialize_der().into())).unwrap();
    let identity = SingleCertAndKey::from(CertifiedKey::new(vec![version_1(shown).into()], key));
    let config = ServerConfig::builder_with_provider(provider).with_protocol_versions(&[version]).unwrap();
    let config = Arc::new(config.with_no_client_auth().with_cert_resolver(Arc::new(identity)));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let text = format!("host=127.0.0.1 port={} user=me {settings}", listener.local_addr().unwrap().port());
    let (began, mut has_begun) = tokio::sync::oneshot::channel();
    tokio::spawn(async move {
        let mut socket = listener.accept().await?.0;
        socket.read_exact(&mut [0; 8]).await?;
        socket.write_all(b"S").await?;
        let mut socket = tokio_rustls::TlsAcceptor::from(config).accept(socket).await?;
        socket.read_u32().await.map(|_| began.send(()))
    });
    let error = PostgresStore::connect(&text).await.unwrap_err();
    (has_begun.try_recv().is_ok(), error)
}

#[tokio::test]
async fn the_servers_is_accepted_where_nothing_is_checked_but_only_from_the_holder_of_its_key() {
    let (key, other) = (KeyPair::generate().unwrap(), KeyPair::generate().unwrap());
    for version in [&TLS12, &TLS13] {
        for settings in ["", "sslmode=allow", "sslmode=prefer", "sslmode=require"] {
            let (began, error) = meet(settings, [&key, &key], version).await;
            assert!(began, "{settings}: {error}");
            let (began, error) = meet(settings, [&key, &other], version).await;
            assert_eq!((began, error.kind()), (false, ErrorKind::Unauthorized), "{settings}: {error}");
        }
    }
}

#[tokio::test]
async fn the_servers_is_refused_with_the_reason_where_it_would_have_to_be_checked() {
    let key = KeyPair::generate().unwrap();
    let roots = certificate_file(&key);
    for mode in ["require", "verify-ca", "verify-full"] {
        let settings = format!("sslmode={mode} sslrootcert='{}'", roots.path().display());
        let (began, error) = meet(&settings, [&key, &key], &TLS13).await;
        assert_eq!((began, error.kind()), (false, ErrorKind::Unauthorized));
        assert!(error.to_string().contains("X.509 version 3"), "{error}");
    }
}

#[tokio::test]
async fn the_clients_is_loaded_with_its_own_key_alone() {
    let (key, other) = (KeyPair::generate().unwrap(), KeyPair::generate().unwrap());
    let certificate = certificate_file(&key);
    for (secret, expected) in [(&key, (true, ErrorKind::Unavailable)), (&other, (false, ErrorKind::Invalid))] {
        let secret = file(secret.serialize_pem());
        let settings = format!("sslcert='{}' sslkey='{}'", certificate.path().display(), secret.path().display());
        let (began, error) = meet(&settings, [&key, &key], &TLS13).await;
        assert_eq!((began, error.kind()), expected, "{error}");
    }
}
