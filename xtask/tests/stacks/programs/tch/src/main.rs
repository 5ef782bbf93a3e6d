//! Fits a small network to a parabola. Prints the device, and the loss before and after.

use anyhow::Result;
use tch::nn::{self, Module, OptimizerConfig};
use tch::{Device, Kind, Reduction, Tensor};

fn main() -> Result<()> {
    let device = Device::cuda_if_available();
    println!("{device:?}");
    tch::manual_seed(1);
    let weights = nn::VarStore::new(device);
    let layer = |name, from, to| nn::linear(weights.root() / name, from, to, Default::default());
    let network = nn::seq().add(layer("in", 1, 64)).add_fn(Tensor::tanh).add(layer("out", 64, 1));
    let x = Tensor::linspace(-1, 1, 256, (Kind::Float, device)).unsqueeze(1);
    let loss = || network.forward(&x).mse_loss(&x.square(), Reduction::Mean);

    let before = f32::try_from(loss())?;
    let mut optimizer = nn::Adam::default().build(&weights, 0.01)?;
    for _ in 0..300 {
        optimizer.backward_step(&loss());
    }
    println!("{:?}", [before, f32::try_from(loss())?]);
    Ok(())
}
