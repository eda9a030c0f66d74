//! TLS settings for listeners and for outgoing connections, from PEM text.

use std::sync::{Arc, LazyLock};

use rustls::CertificateError;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WantsClientCert, WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    ClientConfig, ConfigBuilder, DigitallySignedStruct, Error, RootCertStore, ServerConfig, SignatureScheme,
};

use crate::config::{ClientTls, FileText, ListenerTls};

static PROVIDER: LazyLock<Arc<CryptoProvider>> =
    LazyLock::new(|| Arc::new(rustls::crypto::aws_lc_rs::default_provider()));

fn certificates(config_key: &str, pem: &FileText) -> Result<Vec<CertificateDer<'static>>, String> {
    let parsed: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.0.as_bytes()).collect();
    parsed
        .ok()
        .filter(|chain| !chain.is_empty())
        .ok_or_else(|| format!("`{config_key}` holds no PEM certificate"))
}

pub fn private_key(pem: &FileText) -> Result<PrivateKeyDer<'static>, String> {
    PrivateKeyDer::from_pem_slice(pem.0.as_bytes())
        .map_err(|_| "`key_file` holds no unencrypted PEM private key".into())
}

fn describe_key_mismatch(error: Error) -> String {
    format!("`cert_file` and `key_file` don't work together: {error}")
}

pub fn server(tls: &ListenerTls) -> Result<Arc<ServerConfig>, String> {
    let builder = ServerConfig::builder_with_provider(PROVIDER.clone()).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| error.to_string())?.with_no_client_auth();
    let chain = certificates("cert_file", &tls.cert_file)?;
    let mut config =
        builder.with_single_cert(chain, private_key(&tls.key_file)?).map_err(describe_key_mismatch)?;
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(config))
}

pub fn client(tls: &ClientTls) -> Result<ClientConfig, String> {
    let builder = client_builder(CertificateVerifier::of(tls.ca_file.as_ref())?)?;
    match (&tls.cert_file, &tls.key_file) {
        (None, None) => Ok(builder.with_no_client_auth()),
        (Some(chain), Some(key)) => builder
            .with_client_auth_cert(certificates("cert_file", chain)?, private_key(key)?)
            .map_err(describe_key_mismatch),
        _ => Err("give both `cert_file` and `key_file`, or neither".into()),
    }
}

/// Trusts the system's authorities as well as those in `ca_file`, and shows no client certificate.
pub fn client_also_trusting(ca_file: Option<&FileText>) -> Result<ClientConfig, String> {
    let verifier = CertificateVerifier::OrPlatform(Box::new(CertificateVerifier::of(ca_file)?));
    Ok(client_builder(verifier)?.with_no_client_auth())
}

fn client_builder(
    verifier: CertificateVerifier,
) -> Result<ConfigBuilder<ClientConfig, WantsClientCert>, String> {
    let builder = ClientConfig::builder_with_provider(PROVIDER.clone()).with_safe_default_protocol_versions();
    Ok(builder
        .map_err(|error| error.to_string())?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier)))
}

#[derive(Debug)]
enum CertificateVerifier {
    /// The platform's verifier, loaded at the first handshake: reading the system's certificates is slow, and a
    /// gateway with no HTTPS upstream must start on a machine that has none.
    Platform,
    /// Trusts only what a `ca_file` holds.
    CaFile { verifier: Arc<WebPkiServerVerifier>, certificates: Vec<CertificateDer<'static>> },
    /// Trusts what the inner verifier or the platform's does.
    OrPlatform(Box<CertificateVerifier>),
}

impl CertificateVerifier {
    fn of(ca_file: Option<&FileText>) -> Result<CertificateVerifier, String> {
        match ca_file {
            None => Ok(CertificateVerifier::Platform),
            Some(pem) => CertificateVerifier::trusting(certificates("ca_file", pem)?),
        }
    }

    fn trusting(certificates: Vec<CertificateDer<'static>>) -> Result<CertificateVerifier, String> {
        let mut roots = RootCertStore::empty();
        for certificate in &certificates {
            roots
                .add(certificate.clone())
                .map_err(|error| format!("`ca_file` holds a bad certificate: {error}"))?;
        }
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), PROVIDER.clone()).build();
        Ok(CertificateVerifier::CaFile {
            verifier: verifier.map_err(|error| error.to_string())?,
            certificates,
        })
    }
}

/// Takes another look at a server's certificate that is itself in `ca_file`. One from `openssl req -x509` is marked as
/// an authority, and often lists no names, and either makes WebPKI refuse it. Its dates were checked before those.
fn verify_pinned(
    certificate: &CertificateDer<'_>,
    name: &ServerName<'_>,
    refusal: Error,
) -> Result<ServerCertVerified, Error> {
    let name_check = match refusal {
        Error::InvalidCertificate(CertificateError::Other(cause))
            if matches!(cause.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity)) =>
        {
            verify_server_name(&ParsedCertificate::try_from(certificate)?, name)
        }
        other => Err(other),
    };
    match name_check {
        Err(Error::InvalidCertificate(CertificateError::NotValidForNameContext { presented, .. }))
            if presented.is_empty() => {}
        checked => checked?,
    }
    Ok(ServerCertVerified::assertion())
}

impl ServerCertVerifier for CertificateVerifier {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        static PLATFORM: LazyLock<Result<rustls_platform_verifier::Verifier, Error>> =
            LazyLock::new(|| rustls_platform_verifier::Verifier::new(PROVIDER.clone()));
        match self {
            CertificateVerifier::Platform => PLATFORM.as_ref().map_err(Clone::clone)?.verify_server_cert(
                end_entity,
                intermediates,
                name,
                ocsp,
                now,
            ),
            CertificateVerifier::OrPlatform(first) => {
                let verify = |verifier: &CertificateVerifier| {
                    verifier.verify_server_cert(end_entity, intermediates, name, ocsp, now)
                };
                verify(first).or_else(|_| verify(&CertificateVerifier::Platform))
            }
            CertificateVerifier::CaFile { verifier, certificates } => {
                match verifier.verify_server_cert(end_entity, intermediates, name, ocsp, now) {
                    Err(refusal) if certificates.contains(end_entity) => {
                        verify_pinned(end_entity, name, refusal)
                    }
                    verified => verified,
                }
            }
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &PROVIDER.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &PROVIDER.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        PROVIDER.signature_verification_algorithms.supported_schemes()
    }
}
