//! Logins as Docker and Podman store them, against basic and token authentication.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::fixture::{FRONT, PROVENANCE, Stage, repository};
use crate::front::Reply;
use crate::support::Run;

const DOCKER_FILE: &str = "home/docker/config.json";
const PASSWORD: &str = "right:secret";
const WRONG_PASSWORD: &str = "wrong-secret";
const TOKEN: &str = "issued-secret";
/// A token expires after this many requests, which is well inside one push.
const TOKEN_LIFE: usize = 40;

fn encoded(password: &str) -> String {
    BASE64_STANDARD.encode(format!("releaser:{password}"))
}

fn log_in(stage: &Stage, file: &str, key: &str, password: &str) {
    stage
        .workspace
        .write(file, json!({ "auths": { key: { "auth": encoded(password) } } }).to_string());
}

/// Like a careless server, it quotes what it was sent.
fn challenge(scheme: String, sent: &str) -> Reply {
    let decoded = BASE64_STANDARD.decode(sent.trim_start_matches("Basic ")).unwrap_or_default();
    let body = format!("not accepted: {sent} {}", String::from_utf8_lossy(&decoded));
    Reply::Answer(401, Some(format!("WWW-Authenticate: {scheme}")), body)
}

fn require_basic() {
    FRONT.set_rule(|request| match request.header("authorization").unwrap_or_default() {
        sent if sent == format!("Basic {}", encoded(PASSWORD)) => Reply::Forward,
        sent => challenge("Basic realm=\"test\"".into(), sent),
    });
}

fn require_token() {
    let scheme = format!("Bearer realm=\"http://{}/token\",service=\"test\"", FRONT.address);
    let (mut uses, mut may_push) = (0, false);
    FRONT.set_rule(move |request| {
        let sent = request.header("authorization").unwrap_or_default();
        let current = format!("{TOKEN}-{}", uses / TOKEN_LIFE);
        if request.is("GET", "/token") && sent == format!("Basic {}", encoded(PASSWORD)) {
            may_push |= request.path.contains("push");
            Reply::Answer(200, None, json!({ "token": current }).to_string())
        } else if sent == format!("Bearer {current}") && (may_push || !request.writes()) {
            uses += 1;
            Reply::Forward
        } else {
            challenge(scheme.clone(), sent)
        }
    });
}

#[track_caller]
fn assert_no_secret(text: &str) {
    for secret in [PASSWORD, WRONG_PASSWORD, TOKEN, &encoded(PASSWORD), &encoded(WRONG_PASSWORD)] {
        assert!(!text.contains(secret), "`{secret}` is in:\n{text}");
    }
}

#[track_caller]
fn discreet(run: Run) -> Run {
    assert_no_secret(&format!("{}{}", run.stdout, run.stderr));
    run
}

#[test]
#[ignore = "needs Docker and the test tools: run `cargo xtask ci`"]
fn a_push_needs_the_right_login_and_never_shows_it() {
    for require in [require_basic, require_token] {
        let stage = Stage::new();
        require();
        stage.publish(&[]).fails_with(&["no credentials are stored", "docker login"]);
        log_in(&stage, DOCKER_FILE, &FRONT.address, WRONG_PASSWORD);
        discreet(stage.publish(&["--json"]))
            .fails_with(&["did not accept the credentials from", DOCKER_FILE]);
        assert!(stage.tags().is_empty());

        log_in(&stage, DOCKER_FILE, &FRONT.address, PASSWORD);
        discreet(Run::of(stage.publisher().arg("--json").env("GITHUB_TOKEN", TOKEN))).succeeds();
        assert_eq!(stage.tags().len(), 6);
        assert_no_secret(&stage.statement("latest", PROVENANCE).to_string());
    }
}

#[test]
#[ignore = "needs Docker and the test tools: run `cargo xtask ci`"]
fn podmans_files_are_read_too() {
    let stage = Stage::new();
    require_basic();
    let file = "home/run/containers/auth.json";
    log_in(&stage, file, &repository(), PASSWORD);
    stage.publish(&["--dry-run"]).succeeds();

    log_in(&stage, file, &repository(), WRONG_PASSWORD);
    log_in(&stage, "elsewhere.json", &FRONT.address, PASSWORD);
    Run::of(stage.publisher().arg("--dry-run").env("REGISTRY_AUTH_FILE", "elsewhere.json"))
        .succeeds();
}

#[test]
#[ignore = "needs Docker and the test tools: run `cargo xtask ci`"]
fn a_credential_helper_is_asked_and_its_output_is_not_shown() {
    let stage = Stage::new();
    require_token();
    let dry_run = |config: serde_json::Value, script: &str| {
        let helper = "bin/docker-credential-test";
        stage.workspace.write(DOCKER_FILE, config.to_string());
        stage.workspace.write(helper, format!("#!/bin/sh\nserver=$(cat)\n{script}\n"));
        fs::set_permissions(stage.workspace.path(helper), fs::Permissions::from_mode(0o755))
            .unwrap();
        let path = format!("{}:/usr/bin:/bin", stage.workspace.path("bin").display());
        discreet(Run::of(stage.publisher().arg("--dry-run").env("PATH", path)))
    };
    let answer = json!({ "Username": "releaser", "Secret": PASSWORD });
    let working = format!("[ \"$1 $server\" = 'get {}' ] && echo '{answer}'", FRONT.address);
    let store = || json!({ "credsStore": "test" });
    dry_run(store(), &working).succeeds();
    dry_run(json!({ "credsStore": "absent", "credHelpers": { &FRONT.address: "test" } }), &working)
        .succeeds();
    dry_run(json!({ "credsStore": "absent" }), "")
        .fails_with(&["cannot run docker-credential-absent"]);
    dry_run(store(), &format!("echo {PASSWORD}; exit 3"))
        .fails_with(&["docker-credential-test gave no login"]);
    dry_run(store(), "echo credentials not found in native keychain; exit 1")
        .fails_with(&["no credentials are stored"]);
    dry_run(json!({ "auths": { &FRONT.address: PASSWORD } }), "")
        .fails_with(&["malformed at line 1"]);
}

#[test]
#[ignore = "needs Docker and the test tools: run `cargo xtask ci`"]
fn an_identity_token_is_exchanged_and_never_sent_as_a_password() {
    let stage = Stage::new();
    let scheme = format!("Bearer realm=\"http://{}/token\",service=\"test\"", FRONT.address);
    FRONT.set_rule(move |request| {
        let sent = request.header("authorization").unwrap_or_default();
        let fields =
            ["grant_type=refresh_token", "refresh_token=right%3Asecret", "service=test", "push"];
        if request.is("POST", "/token") && fields.iter().all(|field| request.form.contains(field)) {
            Reply::Answer(200, None, json!({ "access_token": TOKEN }).to_string())
        } else if sent == format!("Bearer {TOKEN}") {
            Reply::Forward
        } else {
            challenge(scheme.clone(), sent)
        }
    });
    // As `az acr login` leaves it.
    let entry = json!({ "auth": encoded(""), "identitytoken": PASSWORD });
    stage.workspace.write(DOCKER_FILE, json!({ "auths": { &FRONT.address: entry } }).to_string());
    discreet(stage.publish(&[])).succeeds();
    let mut sent = FRONT.requests().into_iter();
    assert!(sent.all(|it| it.header("authorization").is_none_or(|it| it.starts_with("Bearer"))));
}

#[test]
#[ignore = "needs Docker and the test tools: run `cargo xtask ci`"]
fn a_first_dry_run_passes_where_a_new_repository_answers_401() {
    let stage = Stage::new();
    let scheme = format!("Bearer realm=\"http://{}/token\"", FRONT.address);
    FRONT.set_rule(move |request| {
        let sent = request.header("authorization").unwrap_or_default();
        if request.is("GET", "/token") && sent == format!("Basic {}", encoded(PASSWORD)) {
            Reply::Answer(200, None, json!({ "token": TOKEN }).to_string())
        } else if request.path == "/v2/" && sent == format!("Bearer {TOKEN}") {
            Reply::Forward
        } else {
            challenge(scheme.clone(), sent)
        }
    });
    log_in(&stage, DOCKER_FILE, &FRONT.address, WRONG_PASSWORD);
    stage.publish(&["--dry-run"]).fails_with(&["did not accept the credentials"]);
    log_in(&stage, DOCKER_FILE, &FRONT.address, PASSWORD);
    stage.publish(&["--dry-run"]).succeeds().logs(&["does not exist yet", "nothing was compared"]);
    // Asking Quay for that scope would create the repository.
    assert!(
        FRONT.requests().iter().all(|request| !request.writes() && !request.path.contains("push"))
    );
}

#[test]
#[ignore = "needs Docker and the test tools: run `cargo xtask ci`"]
fn gitlabs_variable_counts_where_no_file_has_a_login() {
    let stage = Stage::new();
    require_basic();
    let with = |password: &str| {
        let config = json!({ "auths": { &FRONT.address: { "auth": encoded(password) } } });
        let mut publisher = stage.publisher();
        discreet(Run::of(publisher.arg("--dry-run").env("DOCKER_AUTH_CONFIG", config.to_string())))
    };
    with(PASSWORD).succeeds();
    with(WRONG_PASSWORD).fails_with(&["DOCKER_AUTH_CONFIG"]);
    log_in(&stage, DOCKER_FILE, &FRONT.address, PASSWORD);
    with(WRONG_PASSWORD).succeeds();
}
