//! Real programs and libraries, from this machine's C compiler, and images that can start them.

use std::fs;
use std::process::Command;

use archfit_xtask::oci::Node;
use serde_json::json;

use super::foreign::Foreign;
use super::{Run, Workspace};

pub const LOADER: &str = "/lib64/ld-linux-x86-64.so.2";
/// C for a module of PTX that runs on 7.5 and later.
pub const KERNEL: &str = r#"const char ptx[] = "//\n.version 7.8\n.target sm_75\n.address_size 64\n.visible .entry k()\n{\n ret;\n}\n";"#;

/// What `cc` makes of `source`. It links each of `links`, which need not exist.
pub fn compile(source: &str, links: &[&str], flags: &[&str]) -> Vec<u8> {
    let folder = Workspace::empty();
    let cc = |source: &str, arguments: &[&str]| {
        folder.write("a.c", source);
        let mut command = Command::new("cc");
        command.args(["-fPIC", "a.c", "-Wl,--no-as-needed"]).args(arguments);
        Run::of(command.current_dir(folder.path(""))).succeeds();
    };
    for link in links {
        cc("", &["-shared", &format!("-Wl,-soname,{link}"), "-o", link]);
    }
    cc(source, &[links, flags, &["-o", "out"]].concat());
    fs::read(folder.path("out")).unwrap()
}

pub fn shared(soname: &str, source: &str, links: &[&str], flags: &[&str]) -> Vec<u8> {
    compile(source, links, &[&["-shared", &format!("-Wl,-soname,{soname}")], flags].concat())
}

impl Foreign {
    /// With this machine's glibc, and no entrypoint.
    pub fn glibc() -> Self {
        let mut image = Self::default().set("Entrypoint", json!([])).set("Cmd", json!([]));
        for name in ["libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1"] {
            let found = Run::of(Command::new("cc").arg(format!("-print-file-name={name}"))).stdout;
            let folder = fs::canonicalize(found.trim()).unwrap().with_file_name(name);
            image = image.file(folder.to_str().unwrap(), fs::read(found.trim()).unwrap());
        }
        image
            .program(LOADER, fs::read(LOADER).unwrap())
            .env("LD_LIBRARY_PATH=/usr/local/nvidia/lib64")
    }

    /// With a program that has GPU code, as its entrypoint.
    pub fn server(self, links: &[&str], flags: &[&str]) -> Self {
        let program = compile(&format!("{KERNEL} int main() {{ return 0; }}"), links, flags);
        self.program("/app/server", program).set("Entrypoint", json!(["/app/server"]))
    }

    /// With an empty library of each name.
    pub fn stand_ins(self, folder: &str, sonames: &[&str]) -> Self {
        sonames.iter().fold(self, |image, soname| {
            image.file(&format!("{folder}/{soname}"), shared(soname, "", &[], &[]))
        })
    }

    pub fn link(self, path: &str, target: &str) -> Self {
        self.node(path, Node::Symlink(target.to_owned()))
    }
}
