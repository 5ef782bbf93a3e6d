//! Images that lack a library, or have the wrong one, in the shapes of public reports.

use serde_json::json;

use crate::support::compiled::{KERNEL, compile, shared};
use crate::support::foreign::{Foreign, SITE};
use crate::support::transcript::Transcript;

const CLAIM: &str = "=75+PTX";

/// With a library that has GPU code, at `path` in site-packages.
fn with_kernels(image: Foreign, path: &str, strings: &str, links: &[&str]) -> Foreign {
    let source = format!("{KERNEL} const char names[] = \"{strings}\";");
    let library = shared(path.rsplit('/').next().unwrap(), &source, links, &[]);
    image.file(&format!("{SITE}/{path}"), library)
}

#[test]
fn an_entrypoint_that_cannot_start_fails() {
    let (mut log, base) = (Transcript::new(), Foreign::glibc());
    let gomp = base.clone().server(&["libgomp.so.1"], &[]);
    log.case("gomp", gomp.clone(), CLAIM, 1);
    let beside = gomp.clone().stand_ins("/app", &["libgomp.so.1"]);
    log.case("beside", beside.clone(), CLAIM, 1);
    log.case(
        "on-path",
        beside.clone().env("LD_LIBRARY_PATH=/app:/usr/local/nvidia/lib64"),
        CLAIM,
        0,
    );

    let main = |links| compile("int main() { return 0; }", links, &[]);
    let cpu = base.program("/app/server", main(&["libgomp.so.1"])).program("/bin/sh", main(&[]));
    let starting = |words| cpu.clone().program("/tini", main(&[])).set("Cmd", words);
    log.case("cpu", starting(json!(["/app/server"])), "=cpu", 1);
    log.case("shell", starting(json!(["/bin/sh", "-c", "exec /app/server -v"])), "=cpu", 1);
    log.case("tini", starting(json!(["/tini", "--", "/app/server"])), "=cpu", 1);
    log.case("unused", starting(json!(["/bin/sh", "-c", "cd /app && true"])), "=cpu", 0);
    log.case("absent", starting(json!(["/app/serve"])), "=cpu", 1);
    let scripted = starting(json!(["/start", "/app/server"])).program("/start", "#!/bin/sh\n");
    log.case("script", scripted.clone(), "=cpu", 1);
    log.case("no-interpreter", starting(json!(["/start"])).program("/start", "true\n"), "=cpu", 1);
    log.case("script-sets-path", scripted.stand_ins("/opt", &["libgomp.so.1"]), "=cpu", 0);
    let driver = starting(json!(["/app/server"])).program("/app/server", main(&["libcuda.so.1"]));
    log.case("driver", driver, "=cpu", 1);
    log.case("not-started", gomp.set("Entrypoint", json!([])), CLAIM, 1);
    insta::assert_snapshot!(log.text);
}

#[test]
fn a_driver_library_fails_only_where_the_loader_reaches_it() {
    let (mut log, base) = (Transcript::new(), Foreign::glibc());
    let (renamed, stubs) = ("libcuda-1a2b3c4d.so.1", "/usr/local/cuda/lib64/stubs");
    let vendored = base.clone().stand_ins("/app/libs", &[renamed]);
    log.case(
        "vendored",
        vendored.clone().server(&[renamed], &["-Wl,-rpath,$ORIGIN/libs"]),
        CLAIM,
        1,
    );
    log.case(
        "left-over",
        vendored.server(&["libcuda.so.1"], &["-Wl,-rpath,$ORIGIN/libs"]),
        CLAIM,
        0,
    );
    let stub = base.clone().stand_ins(stubs, &["libcuda.so.1"]);
    let runpath = format!("-Wl,-rpath,{stubs}");
    log.case("linked", stub.clone().server(&["libcuda.so.1"], &[&runpath]), CLAIM, 1);
    log.case("opened", stub.clone().server(&[], &[&runpath]), CLAIM, 1);
    let harmless = stub
        .server(&["libcuda.so.1"], &[])
        .stand_ins("/usr/local/cuda-13.2/compat_orin", &["libcuda.so.1"])
        .stand_ins("/opt/conda/cuda-compat", &["libcuda.so.1"])
        .stand_ins("/usr/lib", &["libnvidia-container.so.1"]);
    log.case("harmless", harmless, CLAIM, 0);
    insta::assert_snapshot!(log.text);
}

#[test]
fn a_library_that_is_opened_by_name_must_be_there() {
    let (mut log, base) = (Transcript::new(), Foreign::glibc());
    let names = "libcublas.so.12\\0libnccl.so.2";
    let whisper =
        with_kernels(base.clone(), "ctranslate2.libs/libctranslate2-5a650b64.so.4", names, &[]);
    log.case("ct2", whisper.clone().stand_ins("/usr/lib", &["libcublas.so.13"]), CLAIM, 1);
    assert_eq!(log.report("ct2", 0)["covers"], json!(null));
    log.run("ct2=cpu", 1);
    let wheel = format!("{SITE}/nvidia/cublas/lib");
    log.case("ct2-off-path", whisper.clone().stand_ins(&wheel, &["libcublas.so.12"]), CLAIM, 0);
    let sound = whisper.stand_ins("/usr/lib", &["libcublas.so.12"]);
    log.case("ct2-sound", sound.clone(), CLAIM, 0);
    let front =
        sound.stand_ins(&format!("{SITE}/ctranslate2.libs"), &["libcudnn-74a4c495.so.9.1.0"]);
    log.case("front", front.clone().stand_ins("/usr/lib", &["libcudnn_ops_infer.so.8"]), CLAIM, 1);
    let linker = "ctranslate2.libs/libk.so";
    let front = with_kernels(front, linker, "", &["libcudnn-74a4c495.so.9.1.0"]);
    log.case("parts", front.stand_ins("/usr/lib", &["libcudnn_ops.so.9"]), CLAIM, 0);

    let most = [
        "libcudart.so.12",
        "libcublas.so.12",
        "libcufft.so.11",
        "libcusolver.so.11",
        "libcusparse.so.12",
    ];
    let cuda = base
        .stand_ins(&format!("{SITE}/nvidia/lib"), &most)
        .stand_ins("/usr/lib", &["libcudnn.so.8"]);
    let tensorflow = with_kernels(cuda.clone(), "tensorflow/libtensorflow_cc.so.2", "", &[]);
    log.case("tf-2.18", tensorflow.clone().wheel("tensorflow", "2.18.0"), CLAIM, 1);
    log.case("tf-2.17", tensorflow.wheel("tensorflow", "2.17.0"), CLAIM, 0);
    let cupy =
        with_kernels(cuda.clone(), "cupy/cuda/cub.so", "", &[]).wheel("cupy_cuda12x", "13.6.0");
    log.case("cupy", cupy.clone(), CLAIM, 1);
    log.case(
        "cupy-whole",
        cupy.stand_ins("/usr/lib", &["libnvrtc.so.12.9.86"])
            .link("/usr/lib/libnvrtc.so.12", "libnvrtc.so.12.9.86"),
        CLAIM,
        0,
    );
    let jax = with_kernels(cuda, "jax_cuda12_plugin/_linalg.so", "", &[]);
    log.case("jax", jax.wheel("jax_cuda12_plugin", "0.6.1").wheel("jaxlib", "0.6.1"), CLAIM, 1);
    insta::assert_snapshot!(log.text);
}

#[test]
fn a_package_gets_the_cuda_that_it_was_built_for() {
    let (mut log, base) = (Transcript::new(), Foreign::glibc());
    let wheels = format!("{SITE}/nvidia/cu13/lib");
    let cuda13 = base.clone().stand_ins(&wheels, &["libcudart.so.13"]);
    let wrapper = |links| shared("wrapper.so", "", links, &[]);
    let cupy = with_kernels(cuda13.clone(), "cupy/cub.so", "", &[])
        .file(&format!("{SITE}/cupy/cublas.so"), wrapper(&["libcublas.so.12"]))
        .file(&format!("{SITE}/cupy/cudnn.so"), wrapper(&["libcudnn.so.8"]));
    log.case("cupy", cupy.clone(), CLAIM, 1);
    log.case("cupy-sound", cupy.stand_ins("/usr/lib", &["libcublas.so.12"]), CLAIM, 0);

    let rpath = format!("-Wl,-rpath,{wheels}");
    let torch = cuda13
        .clone()
        .stand_ins(&format!("{SITE}/nvidia/cuda_runtime/lib"), &["libcudart.so.12"])
        .stand_ins(&format!("{SITE}/torch/lib"), &["libc10.so"])
        .file(
            &format!("{SITE}/torch/lib/libtorch_cuda.so"),
            shared("libtorch_cuda.so", KERNEL, &["libcudart.so.13"], &[&rpath]),
        );
    let audio = |cudart| {
        with_kernels(
            torch.clone(),
            "torchaudio/libtorchaudio.so",
            "",
            &["libc10.so", "libtorch_cuda.so", cudart],
        )
    };
    log.case("audio", audio("libcudart.so.12"), CLAIM, 1);
    let sound =
        with_kernels(audio("libcudart.so.13"), "torch/_nccl_ep.so", "", &["libnccl_ep.so.0"]);
    log.case("audio-sound", sound, CLAIM, 0);

    let provider = |image, name: &str, link| {
        with_kernels(image, &format!("onnxruntime/libonnxruntime_providers_{name}.so"), "", &[link])
    };
    let ort = provider(provider(cuda13, "cuda", "libcudart.so.13"), "tensorrt", "libnvinfer.so.10");
    log.case("ort", ort.clone(), CLAIM, 0);
    log.case(
        "ort-sound",
        ort.env(&format!("LD_LIBRARY_PATH={wheels}:/usr/local/nvidia/lib64")),
        CLAIM,
        0,
    );
    insta::assert_snapshot!(log.text);
}

#[test]
fn an_older_copy_on_the_path_may_not_shadow_a_wheels_own() {
    let mut log = Transcript::new();
    let jit = |minors: &[u32]| {
        let source =
            String::from_iter(minors.iter().map(|it| format!("void __nvJitLink_12_{it}() {{}}")));
        shared("libnvJitLink.so.12", &source, &[], &[])
    };
    let source = format!("{KERNEL} void __nvJitLink_12_4(); void f() {{ __nvJitLink_12_4(); }}");
    let flags = ["-Wl,--enable-new-dtags,-rpath,$ORIGIN/jit"];
    let image = Foreign::glibc()
        .file(&format!("{SITE}/k/k.so"), shared("k.so", &source, &["libnvJitLink.so.12"], &flags))
        .file(&format!("{SITE}/k/jit/libnvJitLink.so.12"), jit(&[1, 4, 6]))
        .env("LD_LIBRARY_PATH=/usr/local/cuda/lib64:/usr/local/nvidia/lib64");
    let based =
        |minors| image.clone().file("/usr/local/cuda/lib64/libnvJitLink.so.12", jit(minors));
    log.case("too-old", based(&[1]), CLAIM, 1);
    log.case("older", based(&[1, 4]), CLAIM, 0);
    log.case("newer", based(&[1, 4, 6, 8]), CLAIM, 0);
    insta::assert_snapshot!(log.text);
}

#[test]
fn a_program_with_no_kernels_of_its_own_needs_the_gpu_libraries_that_it_links() {
    let mut log = Transcript::new();
    let program = compile("int main() {}", &["libcublas.so.12"], &[]);
    let image = Foreign::glibc().server(&[], &[]).program("/app/tool", program);
    log.case("absent", image.clone(), CLAIM, 1);
    log.case("off-path", image.clone().stand_ins("/opt/lib", &["libcublas.so.12"]), CLAIM, 0);
    log.case("sound", image.stand_ins("/usr/lib", &["libcublas.so.12"]), CLAIM, 0);
    insta::assert_snapshot!(log.text);
}
