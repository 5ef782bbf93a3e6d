//! Builds the ready binaries of a release: an archive, and a wheel that installs the same two.

mod notices;
mod wheel;

use std::path::{Path, PathBuf};

use anyhow::Result;
use archfit_xtask::internals::{Project, System, cargo, files, print, progress, write_release_kit};
use archfit_xtask::oci::Digest;
use xshell::Shell;

const TOOL: &str = "cargo-archfit";

#[derive(clap::Args)]
pub(super) struct Args {
    /// For a trial: leave the tool unoptimised, and linked against this machine's glibc
    #[arg(long)]
    quick: bool,
}

pub(super) fn run(project: &Project, args: &Args) -> Result<()> {
    let (root, host) = (&project.paths.root, System::host()?);
    let (work, output) = (project.paths.work().join("dist"), project.paths.target.join("dist"));
    let archive = work.join("kit.tar.gz");
    let (gate, portable) = write_release_kit(&work.join("kit"), &archive)?;

    progress::status("Building", TOOL);
    let shell = Shell::new()?;
    let build = (cargo::command(&shell, root).env("ARCHFIT_EMBED_KIT", &archive)).args([
        "build",
        "--locked",
        "--package=archfit-xtask",
    ]);
    let folder = if args.quick {
        build.run()?;
        project.paths.target.join("debug")
    } else {
        let build = build.args(["--release", "--target", host.rust_target, "--target-dir"]);
        portable.apply(build.arg(&work))?.run()?;
        work.join(host.rust_target).join("release")
    };
    let notices = work.join("THIRD-PARTY-NOTICES");
    files::write(&notices, notices::text(root)?.as_bytes())?;
    let programs = vec![folder.join(TOOL), gate];
    let licences = vec![root.join("LICENSE-APACHE"), root.join("LICENSE-MIT"), notices];

    files::remove_folder(&output)?;
    files::create_folder(&output)?;
    let wheel = wheel::write(&programs, &licences, &output)?;
    // Without a version, so that the newest release's has one address.
    let tarball = output.join(format!("archfit-{}.tar.gz", host.rust_target));
    write_tarball(&shell, &[programs, licences].concat(), &tarball)?;
    for file in [wheel, tarball] {
        let (digest, name) = (Digest::of_file(&file)?, name_of(&file));
        let line = format!("{}  {name}\n", digest.hex());
        files::write(&output.join(format!("{name}.sha256")), line.as_bytes())?;
        print(file.display())?;
    }
    Ok(())
}

fn write_tarball(shell: &Shell, members: &[PathBuf], output: &Path) -> Result<()> {
    let same_anywhere = ["--owner=0", "--group=0", "--numeric-owner", "--mtime=@0", "--mode=go=rX"];
    let mut tar = shell.cmd("tar").quiet().args(same_anywhere).arg("-czf").arg(output);
    for member in members {
        tar = tar.arg("-C").args(member.parent()).arg(name_of(member));
    }
    Ok(tar.run()?)
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().display().to_string()
}
