//! The model of the loader, held against this machine's own. Each case is run for real, and then
//! put in an image at the same paths.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use serde_json::json;

use crate::support::compiled::{compile, shared};
use crate::support::foreign::Foreign;
use crate::support::{Run, Workspace};

/// `bin/app` links `liba.so`, which links `libb.so`. The copy of that in `old` lacks a version.
struct Case {
    name: &'static str,
    app: &'static str,
    liba: &'static str,
    env: &'static str,
    starts: bool,
}

const fn case(name: &'static str, [app, liba, env]: [&'static str; 3], starts: bool) -> Case {
    Case { name, app, liba, env, starts }
}

const CASES: [Case; 15] = [
    case("nothing names a folder", ["", "", ""], false),
    case("an RPATH is inherited", ["RPATH=@/a:@/new", "", ""], true),
    case("a RUNPATH is not", ["RUNPATH=@/a:@/new", "", ""], false),
    case("a RUNPATH ends what is inherited", ["RPATH=@/a:@/new", "RUNPATH=@/a", ""], false),
    case("each has its own", ["RUNPATH=$ORIGIN/../a", "RUNPATH=${ORIGIN}/../new", ""], true),
    case("the variable serves both", ["", "", "LD_LIBRARY_PATH=@/a;@/new"], true),
    case("its first folder wins", ["", "", "LD_LIBRARY_PATH=@/a:@/old:@/new"], false),
    case("it beats a RUNPATH", ["", "RUNPATH=@/new", "LD_LIBRARY_PATH=@/a:@/old"], false),
    case("an RPATH beats it", ["", "RPATH=@/new", "LD_LIBRARY_PATH=@/a:@/old"], true),
    case("an empty entry is the working folder", ["", "", "LD_LIBRARY_PATH=@/a:"], true),
    case("an empty variable is not", ["RUNPATH=@/a", "", "LD_LIBRARY_PATH="], false),
    case("a relative entry starts there", ["", "", "LD_LIBRARY_PATH=../a:."], true),
    case("what is preloaded is there", ["RUNPATH=@/a", "", "LD_PRELOAD=@/new/libb.so"], true),
    case("another CPU's is passed over", ["", "", "LD_LIBRARY_PATH=@/a:@/arm:@/new"], true),
    case(
        "a library's origin is its link's",
        ["RUNPATH=@/far/a", "RUNPATH=$ORIGIN/../new", ""],
        false,
    ),
];

#[test]
fn a_program_fails_the_audit_exactly_where_the_real_loader_refuses_it() {
    let folder = tempfile::tempdir().unwrap();
    let root = fs::canonicalize(folder.path()).unwrap().display().to_string();
    let libb = |version: &str| {
        fs::write(format!("{root}/map"), format!("{version} {{ global: b; }};")).unwrap();
        shared("libb.so", "void b() {}", &[], &[&format!("-Wl,--version-script={root}/map")])
    };
    let (old, new) = (libb("B_1"), libb("B_2"));
    let mut arm = new.clone();
    arm[18] = 183;
    let put = |image: Foreign, path: &str, bytes: Vec<u8>| {
        let path = format!("{root}/{path}");
        fs::create_dir_all(path.rsplit_once('/').unwrap().0).unwrap();
        fs::write(&path, &bytes).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        image.program(&path, bytes)
    };
    let mut base = Foreign::glibc().set("WorkingDir", json!(format!("{root}/new")));
    for (path, bytes) in [("old/libb.so", old), ("new/libb.so", new), ("arm/libb.so", arm)] {
        base = put(base, path, bytes);
    }
    fs::create_dir_all(format!("{root}/far/a")).unwrap();
    for (path, target) in [("far/a/liba.so", "../../a/liba.so"), ("far/a/app", "../../bin/app")] {
        symlink(target, format!("{root}/{path}")).unwrap();
        base = base.link(&format!("{root}/{path}"), target);
    }
    let search = |setting: &str| match setting.replace('@', &root).split_once('=') {
        Some(("RPATH", list)) => format!("-Wl,--disable-new-dtags,-rpath,{list}"),
        Some((_, list)) => format!("-Wl,--enable-new-dtags,-rpath,{list}"),
        None => "-O0".to_owned(),
    };

    let (workspace, app) = (Workspace::empty(), format!("{root}/far/a/app"));
    for Case { name, app: own, liba, env, starts } in CASES {
        let flags = [&search(liba), &format!("{root}/new/libb.so")].map(String::to_owned);
        let liba = shared("liba.so", "void b(); void a() { b(); }", &[], &[&flags[0], &flags[1]]);
        let program = compile("int main() { return 0; }", &["liba.so"], &[&search(own)]);
        let image = put(put(base.clone(), "a/liba.so", liba), "bin/app", program);
        let env = env.replace('@', &root);
        let entries = if env.is_empty() { json!([]) } else { json!([env]) };
        image.set("Env", entries).set("Entrypoint", json!([app])).write(&workspace, "image");

        let mut real = Command::new(&app);
        real.env_clear().envs(env.split_once('=')).current_dir(format!("{root}/new"));
        let (real, audit) =
            (Run::of(&mut real), workspace.run_without_engine(&["verify", "image"]));
        assert_eq!(
            (real.code == 0, audit.code == 0),
            (starts, starts),
            "{name}: {real:?} {audit:?}"
        );
    }
}

#[test]
fn a_configured_folder_counts_for_the_libraries_that_ldconfig_saw() {
    let workspace = Workspace::empty();
    workspace.write("root/etc/ld.so.conf", "/opt/lib\n");
    workspace.write("root/opt/lib/libearly.so.1", shared("libearly.so.1", "", &[], &[]));
    Run::of(Command::new("/sbin/ldconfig").arg("-r").arg(workspace.path("root"))).succeeds();
    let base = Foreign::glibc()
        .file("/etc/ld.so.conf", "/opt/lib\n")
        .file("/etc/ld.so.cache", fs::read(workspace.path("root/etc/ld.so.cache")).unwrap())
        .stand_ins("/opt/lib", &["libearly.so.1", "liblate.so.1"]);
    base.clone().server(&["libearly.so.1"], &[]).write(&workspace, "early");
    base.server(&["liblate.so.1"], &[]).write(&workspace, "late");
    workspace.run_without_engine(&["verify", "early", "--no-smoke"]).succeeds();
    workspace
        .run_without_engine(&["verify", "late", "--no-smoke"])
        .fails_with(&["does not look for liblate.so.1 in /opt/lib", "RUN ldconfig"]);
}
