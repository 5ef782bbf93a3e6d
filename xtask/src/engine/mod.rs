//! Docker or Podman, driven through its command line.

mod borrow;
mod build;
mod capture;
mod container;
mod load;

use std::io::Read;
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use xshell::Shell;

use crate::oci::spec::{Platform, RunConfig};
use crate::oci::{Image, Layout, archive};
use crate::support::hint::hinted;

pub use archfit::cli::batch::Output;
pub use build::Dockerfile;
pub use container::{Container, ContainerConfig};

/// For commands that only ask or name something.
const QUICK: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default, clap::Args)]
pub struct EngineChoice {
    /// The container engine [default: docker, or else podman]
    #[arg(long = "engine", env = "ARCHFIT_ENGINE", value_name = "PROGRAM")]
    program: Option<String>,

    /// Give up on loading an image after this long [default: 300, and 1 more for each MB]
    #[arg(long, env = "ARCHFIT_LOAD_TIMEOUT", value_name = "SECONDS")]
    load_timeout: Option<u64>,

    #[arg(skip)]
    found: OnceLock<Engine>,
}

#[derive(Clone, Debug)]
pub struct Engine {
    program: String,
    is_podman: bool,
    load_timeout: Option<Duration>,
}

impl EngineChoice {
    /// The first engine that answers.
    pub fn find(&self) -> Result<&Engine> {
        if let Some(engine) = self.found.get() {
            return Ok(engine);
        }
        let mut refusals = Vec::new();
        for program in self
            .program
            .as_deref()
            .filter(|program| !program.is_empty())
            .map_or(vec!["docker", "podman"], |program| vec![program])
        {
            let load_timeout = self.load_timeout.map(Duration::from_secs);
            let engine = Engine { program: program.to_owned(), is_podman: false, load_timeout };
            match engine.ask(&["version"]) {
                Ok(version) => {
                    return Ok(self.found.get_or_init(|| Engine {
                        is_podman: version.contains("Podman"),
                        ..engine
                    }));
                }
                Err(error) => refusals.push(format!("{error:#}")),
            }
        }
        bail!(hinted(
            format!("no container engine answers ({})", refusals.join("; ")),
            "install Docker or Podman, start it, and check that this user may use it"
        ))
    }
}

impl Engine {
    pub fn has(&self, name: &str) -> bool {
        self.id_of(name).is_ok()
    }

    fn id_of(&self, name: &str) -> Result<String> {
        self.ask(&["image", "inspect", "--format={{.Id}}", "--", name])
    }

    /// Copies one of the engine's images into `layout`.
    pub fn save(&self, name: &str, layout: &Layout, platform: &Platform) -> Result<Image> {
        self.with_archive(name, |archive| archive::read(archive, layout, platform))
    }

    /// Gives `read` the archive of one of the engine's images, as a stream.
    pub fn with_archive<T>(
        &self,
        name: &str,
        read: impl FnOnce(&mut dyn Read) -> Result<T>,
    ) -> Result<T> {
        // For a name without a tag, `save` would write every tag of the repository.
        self.with_output(&["save", "--", &self.id_of(name)?], read)
    }

    /// The platform and the settings of one of the engine's images, without reading its layers.
    pub fn describe(&self, name: &str) -> Result<(Platform, RunConfig)> {
        let format =
            r#"--format=[{"os":"{{.Os}}","architecture":"{{.Architecture}}"},{{json .Config}}]"#;
        Ok(serde_json::from_str(&self.ask(&["image", "inspect", format, "--", name])?)?)
    }

    fn with_output<T>(
        &self,
        arguments: &[&str],
        read: impl FnOnce(&mut dyn Read) -> Result<T>,
    ) -> Result<T> {
        let mut client = self.command(arguments)?.stdout(Stdio::piped()).spawn()?;
        let mut stdout = client.stdout.take().context("no stdout")?;
        let result = read(&mut stdout);
        std::io::copy(&mut stdout, &mut std::io::sink())?;
        ensure!(client.wait()?.success(), "`{} {}` failed", self.program, arguments.join(" "));
        result
    }

    fn command(&self, arguments: &[&str]) -> Result<Command> {
        Ok(Shell::new()?.cmd(&self.program).args(arguments).into())
    }

    fn ask(&self, arguments: &[&str]) -> Result<String> {
        let output = capture::start(self.command(arguments)?, Stdio::null())?.finish(QUICK)?;
        ensure!(
            output.code == Some(0),
            "{} {}: {}",
            self.program,
            arguments[0],
            output.stderr.trim()
        );
        Ok(output.stdout.trim().to_owned())
    }
}
