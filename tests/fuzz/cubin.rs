#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    archfit_fuzz::inspect(&[b"\x7fELF\x02\x01\x01", bytes].concat());
});
