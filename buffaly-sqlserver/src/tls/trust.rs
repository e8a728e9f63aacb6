//! Which certificates are accepted.

use std::{path::Path, sync::Arc};

use buffaly_core::{Error, ErrorKind, Result};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        Resumption, WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::{CryptoProvider, ring},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
    version::{TLS12, TLS13},
};

use crate::settings::{Encrypt, Settings};

type Verifier = Result<Arc<dyn ServerCertVerifier>, Box<dyn std::error::Error>>;

pub(crate) fn config(settings: &Settings) -> Result<Arc<ClientConfig>> {
    let provider = cryptography();
    let unusable = |what: &str, cause: &dyn std::error::Error| {
        let advice = "name a PEM file of certificates in `TrustServerCertificateCA`";
        Error::new(ErrorKind::Invalid, format!("cannot use {what} to check SQL Server: {cause}; {advice}"))
    };
    let verifier = match &settings.issuers {
        Some(path) => issued_by(path, &provider).map_err(|cause| unusable(&path.display().to_string(), &*cause))?,
        None if settings.trust_any || settings.encrypt == Encrypt::Optional => Arc::new(Anyone(provider.clone())),
        None => system(&provider).map_err(|cause| unusable("the system's certificates", &*cause))?,
    };
    // A TLS 1.3 handshake does not fit inside TDS 7.
    let strict = settings.encrypt == Encrypt::Strict;
    let versions = if strict { vec![&TLS13, &TLS12] } else { vec![&TLS12] };
    let builder = ClientConfig::builder_with_provider(provider).with_protocol_versions(&versions);
    let builder = builder.map_err(|cause| unusable("TLS", &cause))?;
    let mut config = builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth();
    // A resumed handshake ends with the client's message, where servers expect to send the last one.
    config.resumption = Resumption::disabled();
    config.alpn_protocols.extend(strict.then(|| b"tds/8.0".to_vec()));
    Ok(Arc::new(config))
}

/// The process-wide default is the host's to set, so it is used if present and never installed.
#[allow(deprecated, reason = "ring lacks post-quantum key exchange, which a host gets by installing a default")]
fn cryptography() -> Arc<CryptoProvider> {
    CryptoProvider::get_default().cloned().unwrap_or_else(|| Arc::new(ring::default_provider()))
}

fn system(provider: &Arc<CryptoProvider>) -> Verifier {
    Ok(Arc::new(rustls_platform_verifier::Verifier::new(provider.clone())?))
}

fn issued_by(path: &Path, provider: &Arc<CryptoProvider>) -> Verifier {
    let certificates = CertificateDer::pem_file_iter(path)?.collect::<Result<Vec<_>, _>>()?;
    let mut roots = RootCertStore::empty();
    for certificate in &certificates {
        roots.add(certificate.clone())?;
    }
    let chains = WebPkiServerVerifier::builder_with_provider(Arc::new(roots), provider.clone()).build()?;
    Ok(Arc::new(Named { certificates, chains }))
}

/// Accepts what the certificates of a file have issued, and those certificates themselves.
///
/// A self-signed one, as `openssl req -x509` makes it, calls itself an authority and has no alternative name, and so
/// fails as a chain. A server that holds the key of the very certificate that was named needs neither issuer nor name.
#[derive(Debug)]
struct Named {
    certificates: Vec<CertificateDer<'static>>,
    chains: Arc<WebPkiServerVerifier>,
}

impl ServerCertVerifier for Named {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        use CertificateError::{Expired, ExpiredContext, NotValidYet, NotValidYetContext};
        match self.chains.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            // The dates are checked first, so no other complaint hides this one.
            untimely @ Err(rustls::Error::InvalidCertificate(
                Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. },
            )) => untimely,
            Err(_) if self.certificates.iter().any(|named| named[..] == certificate[..]) => {
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.chains.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.chains.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}

/// Checks nothing. A signature proves nothing when any key will do, and checking it would refuse the certificates
/// that some servers make for themselves.
#[derive(Debug)]
struct Anyone(Arc<CryptoProvider>);

impl ServerCertVerifier for Anyone {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    /// SQL Server 2016 signs its own certificate with SHA-1, and Windows hangs up on a client that does not list that.
    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        let mut schemes = self.0.signature_verification_algorithms.supported_schemes();
        schemes.push(SignatureScheme::RSA_PKCS1_SHA1);
        schemes
    }
}
