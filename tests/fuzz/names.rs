#![no_main]

// Text: a GPU's name, a library's name, and a Python distribution's list of files.
libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Err(error) = text.parse::<archfit::gpu::AnyCard>() {
        assert!(!error.to_string().contains(char::is_control));
    }
    archfit_fuzz::judge(text, b".version 8.0\n.target sm_80\n");
    archfit_fuzz::judge("a.dist-info/RECORD", text.as_bytes());
});
