fn main() {
    println!("cargo::rerun-if-changed=src/square.cu");
    if cfg!(feature = "cuda") {
        cc::Build::new().cuda(true).file("src/square.cu").compile("square");
    }
}
