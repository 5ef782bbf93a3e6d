//! Reuses compiled libraries between target folders, through sccache. It only ever saves time, so a
//! build goes on without it.

use std::env;
use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tempfile::TempDir;
use xshell::Cmd;

use crate::locks::Lock;
use crate::platform::System;
use crate::support::finding::Finding;
use crate::support::{files, progress};
use crate::toolchain::Prefix;
use crate::workspace::Paths;

const LOCK: &str = include_str!("../../kit/sccache.lock");
const WRAPPER: &str = include_str!("rustc_wrapper.sh");
/// The server and its compilers end when our end of stdin closes, however this process ends.
const SUPERVISOR: &str = r#"{ "$0"; kill 0; } & read -r _; kill 0"#;
const START_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Default)]
pub(super) struct Sccache {
    /// For Cargo.
    variables: Vec<(&'static str, OsString)>,
    _server: Option<Server>,
}

/// Private to this run, on a socket that only this user can reach.
struct Server {
    supervisor: Child,
    socket: PathBuf,
    _folder: TempDir,
}

impl Sccache {
    pub fn start(paths: &Paths) -> Self {
        Self::try_start(paths).unwrap_or_else(|error| {
            progress::line(Finding::warning(
                format!("variants will share no compiled crate: {error:#}"),
                "the images are the same; an empty RUSTC_WRAPPER turns sccache off",
            ));
            Self { variables: vec![("RUSTC_WRAPPER", OsString::new())], _server: None }
        })
    }

    pub fn apply<'a>(&self, cargo: Cmd<'a>) -> Cmd<'a> {
        cargo.envs(self.variables.iter().cloned())
    }

    fn try_start(paths: &Paths) -> Result<Self> {
        let lock = Lock::parse(LOCK.as_bytes())?;
        let (host, folder) = (System::host()?, paths.work().join("sccache"));
        let is_off = env::var_os("RUSTC_WRAPPER").is_some_and(|wrapper| wrapper.is_empty());
        let settings = cargo_config2::Config::load_with_cwd(&paths.root)?;
        let (program, server) = match settings.build.rustc_wrapper {
            Some(theirs) if theirs.ends_with("sccache") => (theirs, None),
            None if !is_off && lock.platform == host.conda_subdir => {
                let prefix =
                    Prefix::install("sccache", &Vec::from_iter(&lock.packages), host, host)?;
                let program = prefix.folder.join("bin/sccache");
                let server = Server::start(&program, &folder)?;
                (program, Some(server))
            }
            _ => return Ok(Self::default()),
        };

        ensure!(Path::new("/bin/bash").exists(), "there is no /bin/bash");
        let wrapper = folder.join("rustc-wrapper");
        files::write(&wrapper, WRAPPER.as_bytes())?;
        fs::set_permissions(&wrapper, Permissions::from_mode(0o755))?;
        let mut variables =
            vec![("RUSTC_WRAPPER", wrapper.into()), ("ARCHFIT_SCCACHE", program.into())];
        if let Some(server) = &server {
            variables.push(("SCCACHE_SERVER_UDS", server.socket.clone().into()));
            variables.push(("SCCACHE_IGNORE_SERVER_IO_ERROR", "1".into()));
        }
        Ok(Self { variables, _server: server })
    }
}

impl Server {
    fn start(program: &Path, folder: &Path) -> Result<Self> {
        let private =
            tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir()?;
        let (socket, log) = (private.path().join("socket"), folder.join("log"));
        files::create_folder(folder)?;
        let mut command = Command::new("sh");
        command.args(["-c", SUPERVISOR]).arg(program).process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(File::create(&log)?);
        command.env("SCCACHE_SERVER_UDS", &socket).envs([
            ("SCCACHE_START_SERVER", "1"),
            ("SCCACHE_NO_DAEMON", "1"),
            ("SCCACHE_IDLE_TIMEOUT", "0"),
        ]);
        if !has_users_storage() {
            command.env("SCCACHE_DIR", folder.join("cache"));
        }
        let mut server = Self { supervisor: command.spawn()?, socket, _folder: private };
        let started = Instant::now();
        // A client that found no server would start one that outlives us.
        while !server.socket.exists() {
            std::thread::sleep(Duration::from_millis(2));
            ensure!(
                server.supervisor.try_wait()?.is_none() && started.elapsed() < START_TIMEOUT,
                "sccache did not start: {}",
                String::from_utf8_lossy(&files::read(&log)?).trim()
            );
        }
        Ok(server)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // This closes its stdin first.
        let _ = self.supervisor.wait();
    }
}

/// Whether the user has told sccache of a folder. A remote storage wins over ours by itself.
fn has_users_storage() -> bool {
    let home = env::home_dir().map(|home| home.join(".config"));
    let settings = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).or(home);
    ["SCCACHE_DIR", "SCCACHE_CONF"].iter().any(|name| env::var_os(name).is_some())
        || settings.is_some_and(|folder| folder.join("sccache/config").exists())
}
