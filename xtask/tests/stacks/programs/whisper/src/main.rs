//! stack-whisper MODEL WAV: prints what is said in a 16 kHz mono recording.

use anyhow::{Result, bail};
use whisper_rs::{FullParams, SamplingStrategy, WhisperContext};

fn main() -> Result<()> {
    let [_, model, recording] = &Vec::from_iter(std::env::args())[..] else {
        bail!("give a model and a WAV file");
    };
    let samples = hound::WavReader::open(recording)?.into_samples::<i16>();
    let samples = samples.map(|sample| Ok(f32::from(sample?) / 32768.0));
    let samples: Vec<f32> = samples.collect::<Result<_>>()?;

    let context = WhisperContext::new_with_params(model, Default::default())?;
    let mut state = context.create_state()?;
    let mut settings = FullParams::new(SamplingStrategy::Greedy { best_of: 1 });
    settings.set_language(Some("en"));
    settings.set_no_timestamps(true);
    state.full(settings, &samples)?;
    for segment in state.as_iter() {
        println!("{}", segment.to_str()?.trim());
    }
    Ok(())
}
