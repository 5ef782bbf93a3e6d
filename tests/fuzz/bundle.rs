#![no_main]

// AMD's code, as it is and behind each magic number.
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for magic in [&b""[..], b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB"] {
        archfit_fuzz::judge("TensileLibrary_gfx1030.co", &[magic, bytes].concat());
    }
    archfit_fuzz::judge("libamdhip64.so.6", bytes);
});
