//! stack-ort MODEL VOCABULARY WORD…: prints the embedding of those lower-case words.

use anyhow::{Context, Result, bail};
use ort::session::Session;
use ort::value::Tensor;

fn main() -> Result<()> {
    let [_, model, vocabulary, words @ ..] = &Vec::from_iter(std::env::args())[..] else {
        bail!("give a model, its vocab.txt and some words");
    };
    let vocabulary = std::fs::read_to_string(vocabulary)?;
    let id = |word: &str| {
        let line = vocabulary.lines().position(|known| known == word);
        Ok(line.with_context(|| format!("the model does not know `{word}`"))? as i64)
    };
    let words = ["[CLS]"].into_iter().chain(words.iter().map(String::as_str)).chain(["[SEP]"]);
    let ids: Vec<i64> = words.map(id).collect::<Result<_>>()?;
    let count = ids.len();

    let providers = match std::env::var("ARCHFIT_BACKEND").as_deref() {
        #[cfg(feature = "cuda")]
        Ok("cuda") => vec![ort::ep::CUDA::default().build().error_on_failure()],
        _ => Vec::new(),
    };
    let environment = ort::init().with_execution_providers(providers).build()?;
    let mut session = Session::builder(&environment)?.commit_from_file(model)?;
    let row = |values: Vec<i64>| Tensor::from_array(([1, count], values));
    let outputs = session.run(ort::inputs![
        "input_ids" => row(ids)?,
        "attention_mask" => row(vec![1; count])?,
        "token_type_ids" => row(vec![0; count])?,
    ])?;
    let (_, states) = outputs[0].try_extract_tensor::<f32>()?;
    let width = states.len() / count;
    let mean = |at: usize| states.iter().skip(at).step_by(width).sum::<f32>() / count as f32;
    println!("{:?}", Vec::from_iter((0..width).map(mean)));
    Ok(())
}
