//! Sorts oci-client's errors by what can be done about them, and words them without secrets.

use std::error::Error;

use oci_client::errors::{OciDistributionError, OciErrorCode};

const LONGEST_MESSAGE: usize = 300;
const REDACTED: &str = "[redacted]";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Missing,
    /// 401. An expired token and a token service that is down look the same as a wrong password.
    Unauthorized,
    Denied,
    /// 429, 5xx, or a transfer that broke off.
    Transient,
    Unreachable,
    Permanent,
}

pub(super) struct Failure {
    pub kind: Kind,
    /// In the registry's words, so it goes through [`Failure::redacted`].
    message: String,
}

impl Failure {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// A failure on this machine, which no retry mends.
    pub fn local(error: impl Into<anyhow::Error>) -> Self {
        Self::new(Kind::Permanent, format!("{:#}", error.into()))
    }

    pub fn broken_transfer(error: &dyn Error) -> Self {
        Self::new(Kind::Transient, root_cause(error))
    }

    fn status(code: u16, body: &str) -> Self {
        let kind = match code {
            401 => Kind::Unauthorized,
            403 => Kind::Denied,
            404 => Kind::Missing,
            408 | 429 | 500.. => Kind::Transient,
            _ => Kind::Permanent,
        };
        Self::new(kind, format!("HTTP {code} {body}"))
    }

    /// One short line. Some registries and proxies echo the request's headers.
    pub fn redacted(&self, secrets: &[String]) -> String {
        let known = secrets.iter().filter(|secret| !secret.is_empty());
        let message =
            known.fold(self.message.clone(), |text, secret| text.replace(secret, REDACTED));
        let mut words: Vec<&str> = message.split_whitespace().collect();
        for index in 1..words.len() {
            if words[index - 1].ends_with("Bearer") || words[index - 1].ends_with("Basic") {
                words[index] = REDACTED;
            }
        }
        words
            .join(" ")
            .chars()
            .filter(|letter| !letter.is_control())
            .take(LONGEST_MESSAGE)
            .collect()
    }
}

/// URLs are left out: those of uploads and redirects carry signed state.
impl From<OciDistributionError> for Failure {
    fn from(error: OciDistributionError) -> Self {
        use OciDistributionError as E;
        match error {
            E::ServerError { code, message, .. } => Self::status(code, &message),
            E::UnauthorizedError { .. } => Self::status(401, ""),
            E::AuthenticationFailure(body) => {
                Self::new(Kind::Unauthorized, format!("no token was issued: {body}"))
            }
            E::RegistryError { envelope, .. } => match envelope.errors.first() {
                Some(first) => Self::new(kind_of(&first.code), &first.message),
                None => Self::new(Kind::Permanent, "the registry gave no reason"),
            },
            E::RequestError(error) => match error.status() {
                Some(status) => Self::status(status.as_u16(), ""),
                None if error.is_connect() => Self::new(Kind::Unreachable, root_cause(&error)),
                None => Self::broken_transfer(&error.without_url()),
            },
            other => Self::local(other),
        }
    }
}

/// oci-client keeps the error code of a 4xx answer, and drops its status.
fn kind_of(code: &OciErrorCode) -> Kind {
    use OciErrorCode as C;
    match code {
        C::BlobUnknown | C::ManifestUnknown | C::NameUnknown | C::NotFound => Kind::Missing,
        C::Unauthorized => Kind::Unauthorized,
        C::Denied => Kind::Denied,
        // A code outside the spec may stand for a 429.
        C::Toomanyrequests | C::Other(_) => Kind::Transient,
        _ => Kind::Permanent,
    }
}

fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
