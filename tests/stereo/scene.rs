//! Stereo pairs whose disparity is known.

use opencv::prelude::*;

pub const FAR: usize = 6;
pub const NEAR: usize = 13;

pub struct Scene {
    pub left: Mat,
    pub right: Mat,
}

impl Scene {
    /// The pair that most tests use: just large enough for the default search.
    pub fn small() -> Self {
        Self::two_planes(120, 60)
    }

    /// Noise at disparity `FAR` in the top half, and `NEAR` in the bottom half.
    pub fn two_planes(width: usize, height: usize) -> Self {
        let shift = |y| if y < height / 2 { FAR } else { NEAR };
        Self {
            left: image(width, height, noise),
            right: image(width, height, |x, y| noise(x + shift(y), y)),
        }
    }

    /// Patches that each strain one rule of the matcher, at disparities across the whole range.
    pub fn awkward(width: usize, height: usize, disparities: usize) -> Self {
        let surface = |x: usize, y: usize| match (x / 37 + y / 23) % 6 {
            // Flat, and nearly flat: the texture test.
            0 => 90,
            1 => 90 + u8::from(noise(x, y) < 8),
            // Repeating, exactly and nearly: ties and the uniqueness test.
            2 => noise(x % 7, y),
            3 => noise(x % 9, y) / 8 + noise(x, y) / 64,
            // Below the prefilter's cap, and far above it.
            4 => noise(x / 3, y / 2) / 16,
            _ => noise(x, y),
        };
        let shifts = [0, disparities - 1, 1, disparities / 2, disparities - 2, 15, 16];
        let right = |x, y: usize| {
            let x = x + shifts[y * shifts.len() / height];
            // A blend of two columns moves the match by a fraction of a pixel.
            let blend = x + x / 50 % 2;
            surface(x, y).midpoint(surface(blend, y)).saturating_add((noise(y, x) < 3).into())
        };
        Self { left: image(width, height, surface), right: image(width, height, right) }
    }

    pub fn map(&self, change: impl Fn(&Mat) -> Mat) -> Self {
        Self { left: change(&self.left), right: change(&self.right) }
    }
}

fn noise(x: usize, y: usize) -> u8 {
    fastrand::Rng::with_seed((y as u64) << 32 | x as u64).u8(..)
}

fn image(width: usize, height: usize, pixel: impl Fn(usize, usize) -> u8) -> Mat {
    let pixels: Vec<u8> = (0..width * height).map(|at| pixel(at % width, at / width)).collect();
    Mat::new_rows_cols_with_data(height as i32, width as i32, &pixels).unwrap().clone_pointee()
}
