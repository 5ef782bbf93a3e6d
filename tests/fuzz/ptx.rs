#![no_main]

libfuzzer_sys::fuzz_target!(|parts: (&[u8], &[u8])| {
    archfit_fuzz::inspect(&[b".version ", parts.0, b"\n.target sm_", parts.1].concat());
});
