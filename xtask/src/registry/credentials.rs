//! Finds the login that `docker login` or `podman login` stored for a repository.
//!
//! docker_credential decodes entries and talks to helpers. Which file and which entry is decided
//! here, because that crate knows only one file, and not Podman's logins for a namespace.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use docker_credential::{CredentialRetrievalError, DockerCredential};
use rustix::process::getuid;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::files;
use crate::support::hint::hinted;

/// It holds the text of a login file.
const GITLAB_VARIABLE: &str = "DOCKER_AUTH_CONFIG";
const DOCKER_HUB: &str = "docker.io";
/// The name under which Docker stores its login for Docker Hub.
const DOCKER_HUB_SERVER: &str = "https://index.docker.io/v1/";
/// What a helper prints, by the protocol, when it has no login for a server.
const HELPER_HAS_NONE: &str = "credentials not found";

/// Has no `Debug`, so that it cannot end up in a message.
pub(super) struct Login {
    pub secret: Secret,
    /// The file or helper that it came from.
    pub source: String,
}

pub(super) enum Secret {
    Password(String, String),
    /// Exchanged for a token through OAuth, and never sent as a password.
    IdentityToken(String),
    /// Sent to the registry as it is.
    RegistryToken(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AuthFile {
    auths: Option<BTreeMap<String, Entry>>,
    cred_helpers: Option<BTreeMap<String, String>>,
    creds_store: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    auth: String,
    username: String,
    password: String,
    identitytoken: String,
    registrytoken: String,
}

pub(super) fn find(registry: &str, repository: &str) -> Result<Option<Login>> {
    let registry = scope_of(registry);
    let login_in = |source: &str, bytes: Result<Vec<u8>>| {
        let login = bytes.and_then(|bytes| find_in(source, &bytes, registry, repository));
        login.with_context(|| format!("cannot get the login for {registry} from {source}"))
    };
    for path in auth_files(|name| env::var_os(name)).iter().filter(|path| path.is_file()) {
        if let Some(login) = login_in(&path.display().to_string(), files::read(path))? {
            return Ok(Some(login));
        }
    }
    // Last, since it often holds a login that can only pull the job's own image.
    login_in(GITLAB_VARIABLE, Ok(env::var_os(GITLAB_VARIABLE).unwrap_or_default().into_vec()))
}

impl Secret {
    pub fn text(&self) -> &str {
        let (Self::Password(_, text) | Self::IdentityToken(text) | Self::RegistryToken(text)) =
            self;
        text
    }
}

fn auth_files(environment: impl Fn(&str) -> Option<OsString>) -> Vec<PathBuf> {
    let variable = |name| environment(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let or_home = |name, folder| variable(name).or_else(|| Some(env::home_dir()?.join(folder)));
    let files = [
        variable("REGISTRY_AUTH_FILE"),
        or_home("DOCKER_CONFIG", ".docker").map(|folder| folder.join("config.json")),
        Some(match variable("XDG_RUNTIME_DIR") {
            Some(folder) => folder.join("containers/auth.json"),
            None => format!("/run/containers/{}/auth.json", getuid().as_raw()).into(),
        }),
        or_home("XDG_CONFIG_HOME", ".config").map(|folder| folder.join("containers/auth.json")),
    ];
    files.into_iter().flatten().collect()
}

fn find_in(source: &str, bytes: &[u8], registry: &str, repository: &str) -> Result<Option<Login>> {
    if bytes.trim_ascii().is_empty() {
        return Ok(None);
    }
    // serde's own message can quote a value, and so a password.
    let file: AuthFile = serde_json::from_slice(bytes).map_err(|error| {
        hinted(format!("it is malformed at line {}", error.line()), "repair it, or log in again")
    })?;
    let mut helpers = file.cred_helpers.into_iter().flatten();
    let own_helper = helpers.find(|(key, _)| scope_of(key) == registry).map(|(_, helper)| helper);
    if let Some(helper) = own_helper.or(file.creds_store).filter(|helper| !helper.is_empty())
        && let Some(login) = ask_helper(&helper, registry)?
    {
        return Ok(Some(login));
    }
    let entries = file.auths.unwrap_or_default();
    let Some(entry) = best_entry(&entries, &format!("{registry}/{repository}")) else {
        return Ok(None);
    };
    Ok(entry.secret()?.map(|secret| Login { secret, source: source.to_owned() }))
}

/// Podman also stores logins for a namespace or a repository. The narrowest counts.
fn best_entry<'a>(entries: &'a BTreeMap<String, Entry>, name: &str) -> Option<&'a Entry> {
    // Docker Hub's web login keeps its own two tokens under keys below the login's.
    let is_login = |key: &str| key.strip_prefix(DOCKER_HUB_SERVER).is_none_or(str::is_empty);
    let logins = entries.iter().filter(|(key, _)| is_login(key));
    let matching =
        logins.filter(|(key, _)| format!("{name}/").starts_with(&format!("{}/", scope_of(key))));
    let is_exact = |key: &str| key == server_of(scope_of(key));
    matching.max_by_key(|(key, _)| (scope_of(key).len(), is_exact(key))).map(|(_, entry)| entry)
}

/// The name that Docker itself stores a login under.
fn server_of(registry: &str) -> &str {
    if registry == DOCKER_HUB { DOCKER_HUB_SERVER } else { registry }
}

/// Older keys are URLs, whose path means nothing.
fn scope_of(key: &str) -> &str {
    let scope =
        key.split_once("://").map_or(key, |(_, rest)| rest.split('/').next().unwrap_or(rest));
    if ["index.docker.io", "registry-1.docker.io"].contains(&scope) { DOCKER_HUB } else { scope }
}

impl Entry {
    fn secret(&self) -> Result<Option<Secret>> {
        if !self.registrytoken.is_empty() {
            return Ok(Some(Secret::RegistryToken(self.registrytoken.clone())));
        }
        let entry = match self {
            Self { identitytoken: token, .. } if !token.is_empty() => {
                json!({ "identitytoken": token })
            }
            Self { auth, .. } if !auth.is_empty() => json!({ "auth": auth }),
            Self { username, password, .. } => {
                json!({ "username": username, "password": password })
            }
        };
        let Ok(secret) = retrieve(json!({ "auths": { "server": entry } }), "server") else {
            bail!(hinted("its `auth` is not USER:PASSWORD in base64", "log in again"));
        };
        Ok(secret)
    }
}

/// Nothing that the helper prints is shown, because it may hold the secret.
fn ask_helper(helper: &str, registry: &str) -> Result<Option<Login>> {
    let (program, server) = (format!("docker-credential-{helper}"), server_of(registry));
    match retrieve(json!({ "credsStore": helper }), server) {
        Ok(secret) => Ok(secret.map(|secret| Login { secret, source: program })),
        Err(CredentialRetrievalError::HelperFailure { stdout, .. })
            if stdout.contains(HELPER_HAS_NONE) =>
        {
            Ok(None)
        }
        Err(CredentialRetrievalError::HelperCommunicationError) => bail!(hinted(
            format!("cannot run {program}"),
            format!("put it on PATH, or take `{helper}` out of that file"),
        )),
        Err(_) => bail!(hinted(
            format!("{program} gave no login"),
            format!("`echo {server} | {program} get` shows why")
        )),
    }
}

fn retrieve(config: Value, server: &str) -> Result<Option<Secret>, CredentialRetrievalError> {
    let found =
        docker_credential::get_credential_from_reader(config.to_string().as_bytes(), server);
    let secret = match found? {
        DockerCredential::IdentityToken(token) => Secret::IdentityToken(token),
        DockerCredential::UsernamePassword(user, password) => Secret::Password(user, password),
    };
    Ok((!secret.text().is_empty()).then_some(secret))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn user_for(keys: &[&str], name: &str) -> Option<String> {
        let entry =
            |key: &&str| (key.to_string(), Entry { username: key.to_string(), ..Entry::default() });
        best_entry(&keys.iter().map(entry).collect(), name).map(|entry| entry.username.clone())
    }

    #[test]
    fn the_narrowest_login_is_used() {
        let keys = ["example.org", "example.org/team", "example.org/team/application"];
        assert_eq!(user_for(&keys, "example.org/team/app").unwrap(), "example.org/team");
        assert_eq!(user_for(&keys, "example.org/other/app").unwrap(), "example.org");
    }

    #[test]
    fn a_login_is_not_sent_to_another_host_or_port() {
        assert_eq!(user_for(&["example.org"], "example.org.test/app"), None);
        assert_eq!(user_for(&["example.org"], "example.org:5000/app"), None);
    }

    #[test]
    fn docker_hubs_web_login_is_not_mistaken_for_its_tokens() {
        let tokens = ["access-token", "refresh-token"].map(|it| format!("{DOCKER_HUB_SERVER}{it}"));
        let keys = [DOCKER_HUB_SERVER, &tokens[0], &tokens[1], "https://registry-1.docker.io"];
        assert_eq!(user_for(&keys, "docker.io/team/app").unwrap(), DOCKER_HUB_SERVER);
        assert_eq!(user_for(&keys[1..3], "docker.io/team/app"), None);
    }

    #[test]
    fn podmans_file_is_found_without_a_runtime_folder() {
        let file = PathBuf::from(format!("/run/containers/{}/auth.json", getuid().as_raw()));
        assert!(auth_files(|_| None).contains(&file));
        assert!(!auth_files(|_| Some("/elsewhere".into())).contains(&file));
    }

    #[test]
    fn a_key_may_be_a_url() {
        assert!(user_for(&[DOCKER_HUB_SERVER], "docker.io/team/app").is_some());
        assert!(user_for(&["https://example.org/v2/"], "example.org/app").is_some());
    }
}
