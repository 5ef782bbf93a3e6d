#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    archfit::binary::Binary::parse(bytes);
    archfit_fuzz::inspect(bytes);
});
