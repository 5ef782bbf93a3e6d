//! The server's certificate: `cert.pem` and `key.pem` in the working folder, which must be for
//! localhost too. If there is none, it signs one itself.

use std::fs::{self, File};
use std::io::Write;
use std::net::TcpStream;
use std::os::unix::fs::OpenOptionsExt;

use anyhow::Result;
use openssl::asn1::Asn1Time;
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::ssl::{SslConnector, SslMethod, SslStream};
use openssl::x509::{X509, X509Name};
use tiny_http::SslConfig;

const HOST: &str = "localhost";
const CERTIFICATE: &str = "cert.pem";
const KEY: &str = "key.pem";

pub fn identity() -> Result<SslConfig> {
    if !fs::exists(CERTIFICATE)? {
        sign_own()?;
    }
    Ok(SslConfig { certificate: fs::read(CERTIFICATE)?, private_key: fs::read(KEY)? })
}

/// Trusts the image's CA bundle, and the server's own certificate.
pub fn connect(port: u16) -> Result<SslStream<TcpStream>> {
    let mut connector = SslConnector::builder(SslMethod::tls_client())?;
    connector.set_ca_file(CERTIFICATE)?;
    Ok(connector.build().connect(HOST, TcpStream::connect(("127.0.0.1", port))?)?)
}

fn sign_own() -> Result<()> {
    let key = PKey::ec_gen("prime256v1")?;
    let mut name = X509Name::builder()?;
    name.append_entry_by_text("CN", HOST)?;
    let (name, mut certificate) = (name.build(), X509::builder()?);
    certificate.set_subject_name(&name)?;
    certificate.set_issuer_name(&name)?;
    certificate.set_not_before(&*Asn1Time::days_from_now(0)?)?;
    certificate.set_not_after(&*Asn1Time::days_from_now(365)?)?;
    certificate.set_pubkey(&key)?;
    certificate.sign(&key, MessageDigest::sha256())?;

    let mut private = File::options().write(true).create_new(true).mode(0o600).open(KEY)?;
    private.write_all(&key.private_key_to_pem_pkcs8()?)?;
    Ok(fs::write(CERTIFICATE, certificate.build().to_pem()?)?)
}
