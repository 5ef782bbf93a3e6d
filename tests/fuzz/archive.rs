#![no_main]

// Zips, tars and each compression. The seeds decide which: see seed.sh.
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    archfit_fuzz::judge("a.whl", &archfit_fuzz::with_tar_checksums(bytes));
});
