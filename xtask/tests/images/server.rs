//! `smoke-server`, on a small TCP server whose faults a variable chooses.

use crate::own_code::app;
use crate::support::Workspace;

const SERVER: &str = r#"
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

unsafe extern "C" { fn signal(number: i32, handler: extern "C" fn(i32)) -> usize; fn _exit(code: i32) -> !; }
extern "C" fn stop(_: i32) { unsafe { _exit(0) } }

fn main() {
    let fault = std::env::var("FAULT").unwrap_or_default();
    match &*std::env::args().nth(1).unwrap() {
        "serve" => {
            if fault == "ends" { return; }
            if fault != "deaf" { unsafe { signal(15, stop) }; }
            std::thread::sleep(std::time::Duration::from_millis(700));
            let port = if fault == "elsewhere" { 9 } else { 8000 };
            for client in TcpListener::bind(("127.0.0.1", port + 1024)).unwrap().incoming() {
                let _ = client.unwrap().write_all(if fault == "wrong" { b"41" } else { b"42" });
            }
        }
        command => {
            let mut answer = String::new();
            TcpStream::connect("127.0.0.1:9024").unwrap().read_to_string(&mut answer).unwrap();
            assert!(command == "health" || answer == "42", "the answer is {answer}");
        }
    }
}"#;

fn server() -> Workspace {
    let image = "image: { command: [app, serve], healthcheck: { command: [app, health] }, env: { FAULT: none } }";
    app(&format!("smoke: [app, ask]\nsmoke-server: true\n{image}"), SERVER)
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn a_server_must_start_become_healthy_answer_and_stop() {
    let workspace = server();
    let images = || workspace.run(&["images", "cpu", "--json", "--smoke-timeout=10"]);
    assert_eq!(images().succeeds().json()["images"][0]["run"]["result"], "passed");

    let mut last = "none";
    for (fault, expected) in [
        ("ends", &["the server ended by itself"][..]),
        ("elsewhere", &["the server was not healthy after 10s", "Connection refused"]),
        ("wrong", &["it failed beside the healthy server", "the answer is 41"]),
        ("deaf", &["the server ignored the signal to stop, and was killed"]),
    ] {
        workspace.edit("docker/images.yaml", &format!("FAULT: {last}"), &format!("FAULT: {fault}"));
        assert_eq!(images().fails_with(expected).json()["images"][0]["run"]["result"], "failed");
        last = fault;
    }
}
