//! `https serve` answers `GET /1,2,3` with `1,4,9`. `https request` checks that it does.

mod tls;

use std::io::{Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use tiny_http::{Response, Server};

const PORT: u16 = 8443;

fn main() -> Result<()> {
    match std::env::args().nth(1).as_deref() {
        None | Some("serve") => serve(),
        Some("request") => expect("/1,2,-1.5", "1,4,2.25"),
        Some(other) => bail!("`{other}` is neither serve nor request"),
    }
}

fn serve() -> Result<()> {
    // A container's first process ignores SIGTERM unless it asks for it.
    let is_stopping = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(signal_hook::consts::SIGTERM, Arc::clone(&is_stopping))?;
    let server = Server::https(("0.0.0.0", PORT), tls::identity()?).map_err(|it| anyhow!(it))?;
    while !is_stopping.load(Ordering::Relaxed) {
        let Some(request) = server.recv_timeout(Duration::from_millis(100))? else { continue };
        let (status, body) = answer(request.url());
        if let Err(error) = request.respond(Response::from_string(body).with_status_code(status)) {
            eprintln!("cannot answer: {error}");
        }
    }
    Ok(())
}

fn answer(path: &str) -> (u16, String) {
    let numbers = path.trim_start_matches('/').split(',').map(str::parse);
    match numbers.collect::<Result<Vec<f32>, _>>().map(square) {
        Ok(Ok(squares)) => (200, Vec::from_iter(squares.iter().map(f32::to_string)).join(",")),
        Ok(Err(error)) => (500, error.to_string()),
        Err(_) => (400, "give numbers, as in /1,2,3".to_owned()),
    }
}

fn square(mut values: Vec<f32>) -> Result<Vec<f32>> {
    // `archfit exec` has decided, and says so in the environment.
    #[cfg(feature = "cuda")]
    if std::env::var("ARCHFIT_BACKEND").is_ok_and(|backend| backend == "cuda") {
        unsafe extern "C" {
            fn square_on_gpu(values: *mut f32, count: usize) -> i32;
        }
        // SAFETY: it reads and writes that many values.
        let error = unsafe { square_on_gpu(values.as_mut_ptr(), values.len()) };
        ensure!(error == 0, "CUDA error {error}");
        return Ok(values);
    }
    values.iter_mut().for_each(|value| *value *= *value);
    Ok(values)
}

fn expect(path: &str, body: &str) -> Result<()> {
    let (mut stream, mut response) = (tls::connect(PORT)?, Vec::new());
    write!(stream, "GET {path} HTTP/1.0\r\n\r\n")?;
    // The server closes without TLS's goodbye, which OpenSSL calls an error.
    let _ = stream.read_to_end(&mut response);
    let response = String::from_utf8_lossy(&response);
    ensure!(response.ends_with(&format!("\r\n\r\n{body}")), "the server said: {response}");
    Ok(())
}
