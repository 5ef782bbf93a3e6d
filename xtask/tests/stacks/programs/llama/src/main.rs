//! stack-llama MODEL LAYERS PROMPT: prints the next three tokens, with that many layers on the GPU.

use std::io::Write;

use anyhow::{Result, bail};
use llama_cpp_2::context::params::LlamaContextParams;
use llama_cpp_2::llama_backend::LlamaBackend;
use llama_cpp_2::llama_batch::LlamaBatch;
use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::model::params::LlamaModelParams;
use llama_cpp_2::sampling::LlamaSampler;

fn main() -> Result<()> {
    let [_, model, layers, prompt] = &Vec::from_iter(std::env::args())[..] else {
        bail!("give a model, a number of layers and a prompt");
    };
    let backend = LlamaBackend::init()?;
    let settings = LlamaModelParams::default().with_n_gpu_layers(layers.parse()?);
    let model = LlamaModel::load_from_file(&backend, model, &settings)?;
    let settings = LlamaContextParams::default().with_n_threads(1).with_n_threads_batch(1);
    let mut context = model.new_context(&backend, settings)?;

    let (mut tokens, mut position) = (model.vocab().tokenize(prompt.as_bytes(), false, false), 0);
    let mut sampler = LlamaSampler::greedy();
    for _ in 0..3 {
        let mut batch = LlamaBatch::new(tokens.len(), 1);
        for (index, token) in tokens.iter().enumerate() {
            batch.add(*token, position, &[0], index + 1 == tokens.len())?;
            position += 1;
        }
        context.decode(&mut batch)?;
        let next = sampler.sample(&context, batch.n_tokens() - 1);
        std::io::stdout().write_all(&model.vocab().token_to_piece(next, false, None))?;
        tokens = vec![next];
    }
    println!();
    Ok(())
}
