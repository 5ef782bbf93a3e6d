use std::fs;

use archfit_xtask::config::Config;

use crate::support::{Workspace, repository_root, ways_to_save};

const GOOD: &str = "\
schema: 1
repository: app
packages: [zlib]
variants:
  cuda:
    toolkit: \"13.0\"
    archs: [86, 120+PTX]
  cpu:
    suffix: \"\"
";

fn meaning(text: impl AsRef<[u8]>) -> String {
    format!("{:#?}", Config::parse(text.as_ref()).unwrap())
}

#[test]
fn each_mistake_gets_its_line_and_a_hint() {
    let mistakes = [
        ("packages:", "pakages:", 3),
        ("    archs:", "    arch:", 7),
        ("  cpu:", "  cuda:", 8),
        ("    suffix: \"\"", "    suffix: \"\"\n    suffix: -x", 10),
        ("[86, 120+PTX]", "\n      - 86\n      - 61", 9),
        ("\"13.0\"", "\"12.6\"", 7),
        ("86,", "86a,", 7),
        ("86,", "86, 8.6,", 7),
        ("86,", "ampere,", 7),
        ("[86, 120+PTX]", "[]", 7),
        ("suffix: \"\"", "suffix: -cuda", 9),
        ("suffix: \"\"", "suffix: a/b", 9),
        ("\"13.0\"", "12.10", 6),
        ("\"13.0\"", "\"12.10\"", 6),
        ("    toolkit: \"13.0\"\n", "", 6),
        ("  cpu:", "  ../cpu:", 8),
        ("repository: app", "repository: App:1", 2),
        ("schema: 1", "schema: 2", 1),
        ("[zlib]", "[\"bioconda::zlib\"]", 3),
        ("[zlib]", "zlib", 3),
        ("packages: [zlib]", "image: { user: app }", 3),
        ("packages: [zlib]", "image: { max-size: 45 }", 3),
        ("packages: [zlib]", "base: { image: a, dockerfile: b }", 3),
        ("packages: [zlib]", "kernels: [a/probe.cu]", 3),
        ("packages: [zlib]", "cargo:\n  env:\n    A: ${prefx}", 5),
        ("  cpu:", "\tcpu:", 8),
    ];
    let mut report = String::new();
    for (from, to, line) in mistakes {
        let error = Config::parse(GOOD.replacen(from, to, 1).as_bytes()).unwrap_err().to_string();
        assert!(
            error.starts_with(&format!("docker/images.yaml:{line}: "))
                && error.contains("\nhint: "),
            "{to}: {error}"
        );
        report += &format!("{error}\n\n");
    }
    insta::assert_snapshot!(report);
}

#[test]
fn a_config_means_the_same_however_it_was_saved() {
    let with_anchors = "x-a: &a { toolkit: \"13.0\" }\nx-b: &b { <<: *a }\n".to_owned()
        + &GOOD.replace("toolkit: \"13.0\"", "<<: *b");
    for text in [
        format!("---\n# a comment\n{GOOD}\n\n"),
        GOOD.replace("[86, 120+PTX]", "[8.6, 12.0+PTX]"),
        GOOD.replace("[86, 120+PTX]", "[\"120+ptx\", sm_86]"),
        with_anchors,
    ] {
        assert_eq!(meaning(&text), meaning(GOOD), "{text}");
    }
    for bytes in ways_to_save(GOOD) {
        assert_eq!(meaning(bytes), meaning(GOOD));
    }
}

#[test]
fn hostile_files_are_refused() {
    let levels = (1..12).map(|level| {
        format!("x-{level}: &l{level} [{}]\n", format!("*l{}, ", level - 1).repeat(9))
    });
    let bomb = format!("x-0: &l0 a\n{}", levels.collect::<String>());
    for (bytes, message) in [
        (vec![b'#'; 300 << 10], "larger than 256 KiB"),
        (vec![b'['; 100_000], "nests more than"),
        ("- ".repeat(1000).into_bytes(), "recursion limit"),
        (bomb.into_bytes(), "repetition limit"),
        ([b"# caf\xe9\n", GOOD.as_bytes()].concat(), "save it as UTF-8"),
        (Vec::new(), "hint:"),
    ] {
        let error = Config::parse(&bytes).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn a_variant_adds_to_the_shared_settings() {
    let shared =
        "cargo: { package: app, features: [a], env: { X: 1, Y: 1 } }\nkernels: [k.cu]\nvariants:";
    let own = "    cargo: { features: [b], env: { Y: 2 } }\n    toolkit:";
    let config =
        Config::parse(GOOD.replace("variants:", shared).replace("    toolkit:", own).as_bytes())
            .unwrap();
    let [cuda, cpu] = &config.variants[..] else { panic!("two variants") };
    assert_eq!(
        (cuda.cargo.features.join(","), &*cuda.cargo.env["X"], &*cuda.cargo.env["Y"]),
        ("a,b".to_owned(), "1", "2")
    );
    assert_eq!(
        (cpu.cargo.features.join(","), cpu.fatbins().len(), cuda.fatbins().len()),
        ("a".to_owned(), 0, 2)
    );
}

#[test]
fn one_per_arch_makes_a_variant_of_each_newest_first() {
    let config =
        Config::parse(GOOD.replace("    archs:", "    one-per-arch: true\n    archs:").as_bytes())
            .unwrap();
    let tags: Vec<String> =
        config.catalog("1.0.0+b").variants.iter().map(|variant| variant.tags[1].clone()).collect();
    assert_eq!(tags, ["app:1.0.0_b-cuda-120", "app:1.0.0_b-cuda-86", "app:1.0.0_b"]);
}

#[test]
fn bad_config_stops_images_before_any_download() {
    let workspace = Workspace::gate_only("");
    workspace.edit("docker/images.yaml", "[60, 86]", "[60, 120]");
    let cache = workspace.path("cache");
    crate::support::Run::of(workspace.tool().arg("images").env("XDG_CACHE_HOME", &cache))
        .fails_with(&["CUDA 12.6 cannot compile sm_120"]);
    assert!(!cache.exists());
}

#[test]
fn init_writes_a_config_that_fits_the_workspace_and_never_overwrites_one() {
    let workspace = Workspace::empty();
    workspace.run(&["check"]).fails_with(&["no docker/images.yaml", "init"]);
    workspace.write(
        "Cargo.toml",
        "[package]\nname = \"My_App\"\nversion = \"1.0.0\"\n[features]\ncuda = []\n",
    );
    workspace.write("src/main.rs", "fn main() {}");
    workspace.run(&["init", "-C", "src"]).succeeds();
    let config = Config::parse(&fs::read(workspace.path("docker/images.yaml")).unwrap()).unwrap();
    assert_eq!(
        (&*config.repository, &config.variants[0].cargo.features[..]),
        ("my_app", &["cuda".to_owned()][..])
    );
    assert_eq!(config.variants[2].image.command, ["My_App"]);
    workspace.run(&["init"]).fails_with(&["left as it is"]);
}

#[test]
fn the_readmes_table_is_checked_and_repaired() {
    let workspace = Workspace::gate_only("");
    workspace.write(
        "README.md",
        "before\n<!-- archfit:tags -->\nstale\n<!-- /archfit:tags -->\nafter\n",
    );
    workspace.run(&["check"]).fails_with(&["README.md is out of date", "cargo archfit generate"]);
    workspace.run(&["generate"]).succeeds();
    workspace.run(&["check"]).succeeds();
    let readme = workspace.read("README.md");
    assert!(
        readme.contains("| Pascal | 6.0, 6.1 | P100, GTX 1080, P40 | no | driver 525 to 580 |")
            && readme.ends_with("-->\nafter\n"),
        "{readme}"
    );
}

#[test]
fn the_config_reference_shows_a_valid_config() {
    let page = fs::read_to_string(repository_root().join("docs/config.md")).unwrap();
    let example = page.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
    assert!(Config::parse(example.as_bytes()).unwrap().variants.len() > 1);
}

#[test]
fn a_value_that_is_text_stays_as_it_was_typed() {
    let with = |values: [&str; 6]| {
        let [mask, phone, flag, word, wanted, port] = values;
        meaning(format!(
            "x-env: &env {{ MASK: {mask}, TEL: {phone} }}\n{GOOD}image:\n  env: {{ <<: *env }}\n  \
             labels: {{ t: {flag} }}\n  command: [a, {word}]\n  ca-certificates: {wanted}\n  \
             ports: [{port}]\n"
        ))
    };
    assert_eq!(
        with(["0xFF", "+15", "True", "0o17", "True", "0x50"]),
        with(["'0xFF'", "'+15'", "'True'", "'0o17'", "true", "80"])
    );
}

#[test]
fn a_server_needs_something_that_says_when_it_is_ready() {
    let parse = |more: &str| Config::parse(format!("{GOOD}smoke-server: true\n{more}").as_bytes());
    assert!(parse("").unwrap_err().to_string().contains("when the server is ready"));
    parse("smoke: [app]").unwrap();
}
