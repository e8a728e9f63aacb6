//! What to do about a certificate that was refused.

use rustls::CertificateError::{self, *};

use crate::settings::Settings;

const NAME: &str = "connect by one of its subject alternative names, or give one in `HostNameInCertificate`; if it has \
                    none, put the certificate itself in the file of `TrustServerCertificateCA`";
const DATES: &str = "check this machine's clock, or renew the certificate";
const PURPOSE: &str = "give the server a certificate that is meant for server authentication";
const WEAK: &str = "give the server an X.509 version 3 certificate, signed with SHA-256 or better, with an RSA key of at \
                    least 2048 bits or an elliptic one; if it has one, check the file of `TrustServerCertificateCA`";
const NAME_A_FILE: &str = "if its certificate is private, set `TrustServerCertificateCA` to a PEM file of the issuer, or \
                           of the certificate itself if it is self-signed";
const OTHER_FILE: &str = "the file of `TrustServerCertificateCA` has neither the server's certificate nor its issuer's, \
                          so add one; a server that was given no certificate makes a new one each time it starts";

pub(crate) fn advice(refusal: &CertificateError, settings: &Settings) -> &'static str {
    match refusal {
        NotValidForName | NotValidForNameContext { .. } => NAME,
        Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. } => DATES,
        InvalidPurpose | InvalidPurposeContext { .. } => PURPOSE,
        // A key that is too short gives a bad signature too.
        BadSignature | BadEncoding => WEAK,
        UnsupportedSignatureAlgorithmContext { .. } | UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => WEAK,
        // rustls has no variant for this.
        Other(cause) if cause.to_string().contains("UnsupportedCertVersion") => WEAK,
        _ if settings.issuers.is_some() => OTHER_FILE,
        _ => NAME_A_FILE,
    }
}
