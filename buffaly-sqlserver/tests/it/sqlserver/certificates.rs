//! Which certificates are trusted, and the advice when one is not, against a listener that does TDS 7's handshake.

use std::{fs, io::Read as _, sync::Arc};

use buffaly_core::{Error, ErrorKind};
use buffaly_sqlserver::SqlServerStore;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, date_time_ymd};
use rustls::{
    ServerConfig, ServerConnection, SignatureAlgorithm, SignatureScheme,
    crypto::CryptoProvider,
    pki_types::PrivateKeyDer,
    server::{ClientHello, ResolvesServerCert},
    sign::{CertifiedKey, Signer, SigningKey},
};
use tempfile::NamedTempFile;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
};

use super::support::{listen, packet};

/// A PRELOGIN reply from a server that encrypts.
const ENCRYPTION: [u8; 15] = [4, 1, 0, 15, 0, 0, 0, 0, 1, 0, 6, 0, 1, 0xff, 1];

#[allow(deprecated, reason = "a test needs no post-quantum key exchange")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

struct Identity {
    certificate: rcgen::Certificate,
    key: Arc<dyn SigningKey>,
    file: NamedTempFile,
}

impl Identity {
    fn new(certificate: rcgen::Certificate, key: &KeyPair) -> Self {
        let file = NamedTempFile::new().unwrap();
        fs::write(&file, certificate.pem()).unwrap();
        let key = provider().key_provider.load_private_key(PrivateKeyDer::Pkcs8(key.serialize_der().into())).unwrap();
        Self { certificate, key, file }
    }

    fn self_signed(parameters: &CertificateParams) -> Self {
        let key = KeyPair::generate().unwrap();
        Self::new(parameters.self_signed(&key).unwrap(), &key)
    }

    fn named(&self) -> String {
        format!("TrustServerCertificateCA={}", self.file.path().display())
    }
}

/// As Microsoft's `openssl req -x509 -subj /CN=…` makes it: an authority, with a common name and no alternative one.
fn recipe() -> CertificateParams {
    let mut parameters = CertificateParams::default();
    parameters.distinguished_name.push(DnType::CommonName, "mssql.example.com");
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    parameters
}

/// Gives something once a login has come. Like Windows, it hangs up without an alert if the handshake fails.
async fn serve(listener: TcpListener, mut tls: ServerConnection) -> Option<()> {
    let mut socket = listener.accept().await.ok()?.0;
    packet(&mut socket).await?;
    socket.write_all(&ENCRYPTION).await.ok()?;
    while tls.is_handshaking() {
        tls.read_tls(&mut &*packet(&mut socket).await?).ok()?;
        tls.process_new_packets().ok()?;
        let mut flight = Vec::new();
        while tls.wants_write() {
            tls.write_tls(&mut flight).ok()?;
        }
        let [high, low] = u16::try_from(8 + flight.len()).ok()?.to_be_bytes();
        socket.write_all(&[&[0x12, 1, high, low, 0, 0, 0, 0], &*flight].concat()).await.ok()?;
    }
    let mut kind = [0];
    while tls.reader().read_exact(&mut kind).is_err() {
        tls.read_tls(&mut &[socket.read_u8().await.ok()?][..]).ok()?;
        tls.process_new_packets().ok()?;
    }
    (kind == [0x10]).then_some(())
}

/// Shows a certificate that is signed with SHA-1 only to a client that lists that.
#[derive(Debug)]
struct Windows(Arc<CertifiedKey>);

impl ResolvesServerCert for Windows {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let is_sha_1 = self.0.key.algorithm() == Sha1.algorithm();
        (!is_sha_1 || hello.signature_schemes().contains(&Sha1.scheme())).then(|| self.0.clone())
    }
}

/// Succeeds if the store sent its login.
async fn meet(server: &Identity, settings: &str) -> Result<(), Error> {
    let key = CertifiedKey::new(vec![server.certificate.der().clone()], server.key.clone());
    let config = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions().unwrap();
    let config = config.with_no_client_auth().with_cert_resolver(Arc::new(Windows(Arc::new(key))));
    let (listener, port) = listen().await;
    let text = format!("Server=127.0.0.1,{port};User ID=ann;Password=secret;{settings}");
    let tls = ServerConnection::new(Arc::new(config)).unwrap();
    let (connected, login) = tokio::join!(SqlServerStore::connect(&text), serve(listener, tls));
    login.ok_or(connected.unwrap_err())
}

#[track_caller]
fn assert_refused(outcome: Result<(), Error>, advice: &str) {
    let error = outcome.unwrap_err();
    assert!(error.kind() == ErrorKind::Unauthorized && error.to_string().contains(advice), "{error}");
}

#[tokio::test]
async fn a_self_signed_certificate_is_trusted_by_naming_it() {
    let mut plain = recipe();
    plain.is_ca = IsCa::NoCa;
    for server in [recipe(), plain].iter().map(Identity::self_signed) {
        meet(&server, &server.named()).await.unwrap();
        assert_refused(meet(&server, "").await, "set `TrustServerCertificateCA` to");
    }
}

#[tokio::test]
async fn naming_a_certificate_trusts_neither_its_namesake_nor_a_server_without_its_key() {
    let (named, mut other) = (Identity::self_signed(&recipe()), Identity::self_signed(&recipe()));
    assert_refused(meet(&other, &named.named()).await, "has neither the server's certificate nor its issuer's");
    other.key = named.key;
    assert_refused(meet(&other, &other.named()).await, "BadSignature");
}

#[tokio::test]
async fn a_named_certificate_still_has_its_dates() {
    let (mut past, mut future) = (recipe(), recipe());
    (past.not_after, future.not_before) = (date_time_ymd(2001, 1, 1), date_time_ymd(3001, 1, 1));
    for server in [past, future].iter().map(Identity::self_signed) {
        assert_refused(meet(&server, &server.named()).await, "renew the certificate");
    }
}

#[tokio::test]
async fn what_a_named_issuer_has_signed_must_have_the_servers_name() {
    let (secret, key) = (KeyPair::generate().unwrap(), KeyPair::generate().unwrap());
    let issuer = Identity::new(recipe().self_signed(&secret).unwrap(), &secret);
    let parameters = CertificateParams::new(["db.example.com".to_owned()]).unwrap();
    let server = Identity::new(parameters.signed_by(&key, &Issuer::new(recipe(), secret)).unwrap(), &key);
    assert_refused(meet(&server, &issuer.named()).await, "give one in `HostNameInCertificate`");
    meet(&server, &format!("{};HostNameInCertificate=db.example.com", issuer.named())).await.unwrap();
}

/// Stands for the key of a certificate that is signed with SHA-1. It is the only RSA key here.
#[derive(Debug)]
struct Sha1;

impl SigningKey for Sha1 {
    fn choose_scheme(&self, _: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        Some(Box::new(Self))
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        SignatureAlgorithm::RSA
    }
}

impl Signer for Sha1 {
    fn sign(&self, _: &[u8]) -> Result<Vec<u8>, rustls::Error> {
        Ok(vec![1; 128])
    }

    fn scheme(&self) -> SignatureScheme {
        SignatureScheme::RSA_PKCS1_SHA1
    }
}

#[tokio::test]
async fn sha_1_is_accepted_only_where_nothing_is_checked() {
    let server = Identity { key: Arc::new(Sha1), ..Identity::self_signed(&recipe()) };
    for settings in ["TrustServerCertificate=true", "Encrypt=false"] {
        meet(&server, settings).await.unwrap();
    }
    for settings in ["", &server.named()] {
        let error = meet(&server, settings).await.unwrap_err().to_string();
        assert!(error.contains("hung up during the TLS handshake") && error.contains("SHA-1"), "{error}");
    }
}
