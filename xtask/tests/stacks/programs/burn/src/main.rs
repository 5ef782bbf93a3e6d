//! Prints the product of two matrices.

use burn::tensor::backend::Backend;
use burn::tensor::{Tensor, TensorData};

fn main() {
    match std::env::var("ARCHFIT_BACKEND").as_deref() {
        #[cfg(feature = "cuda")]
        Ok("cuda") => multiply::<burn::backend::Cuda>(),
        _ => multiply::<burn::backend::Flex>(),
    }
}

fn multiply<B: Backend>() {
    let matrix = |rows: usize, columns: usize| {
        let values = (0..rows * columns).map(|index| (index * 7 % 11) as f32 - 5.0);
        let data = TensorData::new(values.collect(), [rows, columns]);
        Tensor::<B, 2>::from_data(data, &Default::default())
    };
    let product = matrix(32, 64).matmul(matrix(64, 48));
    println!("{:?}", product.into_data().to_vec::<f32>().expect("the product is of floats"));
}
