//! The stand-in that lets a program which links libcuda run on the CPU where there is no driver.

use anyhow::{Context, Result};
use xshell::Shell;

use crate::config::Variant;
use crate::image::contents::Contents;
use crate::image::conventions::{LIBCUDA, stand_in_folder};
use crate::oci::{Node, Tree};
use crate::support::{cache, files, tool};
use crate::toolchain::Prefix;

const SOURCE: &str = include_str!("no_driver.c");
const EXPORTS: &str = "exports/libcuda.txt";

/// Empty unless the variant is for a GPU, and one of its files links libcuda.
pub(super) fn tree(variant: &Variant, below: &Contents, shared: &Prefix) -> Result<Tree> {
    let mut tree = Tree::default();
    if variant.gpu.is_some() && below.links(|soname| soname == LIBCUDA) {
        tree.insert(format!("{}/{LIBCUDA}", stand_in_folder()), Node::data(compile(shared)?));
    }
    Ok(tree)
}

fn compile(shared: &Prefix) -> Result<Vec<u8>> {
    let exports = archfit_simulator::FILES.iter().find(|(path, _)| *path == EXPORTS);
    let mut source = SOURCE.to_owned();
    for call in exports.context("the simulator lists no exports")?.1.lines() {
        // A line such as `cudbgApiClientPid data` is a variable of the debugger's.
        let is_call = call.starts_with("cu") && !call.contains(' ');
        if is_call && !SOURCE.contains(&format!("int {call}(")) {
            source += &format!("ANSWER({call})\n");
        }
    }
    let key = cache::key(&(tool::identity()?, shared.tool("gcc")), &source);
    let folder = cache::entry("no-driver", &key, |folder| {
        let shell = Shell::new()?;
        let gcc = shell.cmd(shared.tool("gcc")).arg(shared.no_rpath_argument());
        let gcc =
            gcc.args(["-shared", "-fPIC", "-nostdlib", "-O2", "-s", "-xc", "-"]).stdin(&source);
        let gcc = gcc.arg(format!("-Wl,-soname,{LIBCUDA}")).arg("-o").arg(folder.join(LIBCUDA));
        Ok(gcc.quiet().run()?)
    })?;
    files::read(&folder.join(LIBCUDA))
}
