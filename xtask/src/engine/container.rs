//! Runs a container, and leaves none behind. Files go in and out as copies, never as bind mounts,
//! because the engine may be on another machine or in another container.

use std::io::{BufWriter, Read, Write};
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};

use super::{Engine, Output, QUICK, capture};
use crate::oci::spec::Platform;
use crate::support::interrupt::{OnInterrupt, on_interrupt};

const OWNER_LABEL: &str = "dev.archfit.smoke";
/// How long the engine gets to finish making a container whose client has just been stopped.
const STILL_CREATING: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, Default)]
pub struct ContainerConfig {
    pub image: String,
    pub entrypoint: Option<String>,
    pub arguments: Vec<String>,
    /// As `--env` takes them. The last one of a name counts.
    pub env: Vec<String>,
    /// The user's own, as `--volume` takes them.
    pub volumes: Vec<String>,
    /// From a folder here to its copy in the container.
    pub folders: Vec<(PathBuf, String)>,
    /// Empty files that every user in the container can write.
    pub logs: Vec<String>,
    pub has_network: bool,
    pub with_gpus: bool,
    /// The image's, where that is not this machine's.
    pub platform: Option<Platform>,
    /// Marks it for [`Engine::remove_leftovers`].
    pub owner: String,
}

/// It is removed when this is dropped.
pub struct Container<'a> {
    engine: &'a Engine,
    name: String,
    _removal: OnInterrupt,
}

impl Engine {
    pub fn create(&self, config: &ContainerConfig) -> Result<Container<'_>> {
        let name = format!("archfit-smoke-{:016x}", fastrand::u64(..));
        let (engine, own) = (self.clone(), name.clone());
        // A container's first process may ignore the signal that the client passes on.
        let _removal = on_interrupt(move || {
            engine.remove(&own);
            thread::sleep(STILL_CREATING);
            engine.remove(&own);
        });
        let container = Container { engine: self, name, _removal };
        let words = self.create_arguments(config, &container.name);
        self.ask(&Vec::from_iter(words.iter().map(String::as_str)))?;
        if !config.folders.is_empty() || !config.logs.is_empty() {
            container.copy_in(config)?;
        }
        Ok(container)
    }

    /// Removes the containers of a run that was killed.
    pub fn remove_leftovers(&self, owner: &str) -> Result<()> {
        let filter = format!("--filter=label={OWNER_LABEL}={owner}");
        self.ask(&["ps", "--all", "--quiet", &filter])?.lines().for_each(|id| self.remove(id));
        Ok(())
    }

    fn create_arguments(&self, config: &ContainerConfig, name: &str) -> Vec<String> {
        let mut words =
            Vec::from(["create", "--pull=never", "--no-healthcheck"].map(str::to_owned));
        words.extend([format!("--name={name}"), format!("--label={OWNER_LABEL}={}", config.owner)]);
        words.extend(config.platform.iter().map(|platform| format!("--platform={platform}")));
        words.extend(config.entrypoint.iter().map(|program| format!("--entrypoint={program}")));
        words.extend(config.env.iter().map(|variable| format!("--env={variable}")));
        words.extend(config.volumes.iter().map(|volume| format!("--volume={volume}")));
        if !config.has_network {
            words.push("--network=none".to_owned());
        }
        if config.with_gpus {
            let gpus = if self.is_podman { "--device=nvidia.com/gpu=all" } else { "--gpus=all" };
            words.extend(["--security-opt=label=disable", gpus].map(str::to_owned));
        }
        words.extend(["--".to_owned(), config.image.clone()]);
        words.extend(config.arguments.iter().cloned());
        words
    }

    fn remove(&self, name: &str) {
        let _ = self.ask(&["rm", "--force", "--volumes", name]);
    }
}

impl Container<'_> {
    /// Runs it to its end. `None` if that took longer than `timeout`.
    pub fn run(&self, timeout: Duration) -> Result<Option<Output>> {
        self.client(&["start", "--attach", &self.name], timeout)
    }

    /// Starts it on the user's own terminal. The client ends as the container does.
    pub fn start_attached(&self) -> Result<(Child, OnInterrupt)> {
        let client = self.engine.command(&["start", "--attach", &self.name])?.spawn()?;
        let stop = stop_on_interrupt(&client);
        Ok((client, stop))
    }

    /// Starts it, and returns at once.
    pub fn start(&self) -> Result<()> {
        self.engine.ask(&["start", &self.name]).map(drop)
    }

    pub fn is_running(&self) -> Result<bool> {
        Ok(self.state("Running")? == "true")
    }

    /// Runs `command` beside its own. `None` if that took longer than `timeout`.
    pub fn exec(&self, command: &[String], timeout: Duration) -> Result<Option<Output>> {
        let words = ["exec", &self.name].into_iter().chain(command.iter().map(String::as_str));
        self.client(&Vec::from_iter(words), timeout)
    }

    /// As `docker stop` does: its stop signal, and a kill after ten seconds.
    pub fn stop(&self) -> Result<Output> {
        self.engine.ask(&["stop", &self.name])?;
        let logs = self.client(&["logs", &self.name], QUICK)?.context("its logs did not come")?;
        Ok(Output { code: self.state("ExitCode")?.parse().ok(), ..logs })
    }

    /// Gives `read` the name and the bytes of each plain file in `folder`.
    pub fn read_files(
        &self,
        folder: &str,
        mut read: impl FnMut(&str, &mut dyn Read) -> Result<()>,
    ) -> Result<()> {
        self.engine.with_output(&["cp", &format!("{}:{folder}", self.name), "-"], |archive| {
            for entry in tar::Archive::new(archive).entries()? {
                let mut entry = entry?;
                if entry.header().entry_type().is_file() {
                    let name = entry
                        .path()?
                        .file_name()
                        .unwrap_or_default()
                        .to_string_lossy()
                        .into_owned();
                    read(&name, &mut entry)?;
                }
            }
            Ok(())
        })
    }

    fn state(&self, field: &str) -> Result<String> {
        self.engine.ask(&[
            "container",
            "inspect",
            &format!("--format={{{{.State.{field}}}}}"),
            &self.name,
        ])
    }

    fn client(&self, arguments: &[&str], timeout: Duration) -> Result<Option<Output>> {
        let running = capture::start(self.engine.command(arguments)?, Stdio::null())?;
        let _stop = stop_on_interrupt(&running.child);
        running.finish_within(timeout)
    }

    fn copy_in(&self, config: &ContainerConfig) -> Result<()> {
        let command = self.engine.command(&["cp", "-", &format!("{}:/", self.name)])?;
        let mut running = capture::start(command, Stdio::piped())?;
        let (stdin, config) = (running.child.stdin.take().context("no stdin")?, config.clone());
        let writer =
            thread::spawn(move || write_archive(&config, BufWriter::with_capacity(1 << 20, stdin)));
        let output = running.finish(QUICK)?;
        ensure!(output.code == Some(0), "{} cp: {}", self.engine.program, output.stderr.trim());
        writer.join().expect("it does not panic")
    }
}

impl Drop for Container<'_> {
    fn drop(&mut self) {
        self.engine.remove(&self.name);
    }
}

fn write_archive(config: &ContainerConfig, to: impl Write) -> Result<()> {
    let mut tar = tar::Builder::new(to);
    tar.mode(tar::HeaderMode::Deterministic);
    tar.follow_symlinks(false);
    tar.sparse(false);
    for (folder, copy) in &config.folders {
        tar.append_dir_all(copy.trim_start_matches('/'), folder)
            .with_context(|| format!("cannot read {}", folder.display()))?;
    }
    for path in &config.logs {
        let mut header = tar::Header::new_gnu();
        header.set_mode(0o666);
        header.set_size(0);
        tar.append_data(&mut header, path.trim_start_matches('/'), &[][..])?;
    }
    Ok(tar.into_inner()?.flush()?)
}

fn stop_on_interrupt(client: &Child) -> OnInterrupt {
    let client = Pid::from_child(client);
    on_interrupt(move || {
        let _ = kill_process(client, Signal::KILL);
    })
}
