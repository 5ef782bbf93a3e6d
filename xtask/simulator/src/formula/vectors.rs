//! Loops over a warp's lanes, compiled a second time for AVX2 and chosen when the host has it.
#![allow(unsafe_code)]

use super::{Lanes, Lanewise, WARP};

/// Defines a function whose body is compiled with and without AVX2. Only what is inlined into the
/// body gains from it.
macro_rules! vectorised {
    (
        $(#[$attribute:meta])*
        $visibility:vis fn $name:ident[$($generic:tt)*]($($parameter:ident: $type:ty),*) -> $result:ty
        $body:block
    ) => {
        $(#[$attribute])*
        #[allow(unsafe_code)]
        $visibility fn $name<$($generic)*>($($parameter: $type),*) -> $result {
            #[cfg(target_arch = "x86_64")]
            if $crate::formula::has_avx2() {
                #[target_feature(enable = "avx2,fma,bmi1,bmi2")]
                fn wide<$($generic)*>($($parameter: $type),*) -> $result $body
                // SAFETY: the host has these instructions.
                return unsafe { wide($($parameter),*) };
            }
            #[inline(never)]
            fn narrow<$($generic)*>($($parameter: $type),*) -> $result $body
            narrow($($parameter),*)
        }
    };
}
pub(crate) use vectorised;

#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub fn has_avx2() -> bool {
    is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("fma")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
}

/// Computes every lane, even the idle ones, which lets the compiler use vector instructions.
pub fn cheap(function: impl Fn([u64; 4]) -> u64 + Send + Sync + 'static) -> Lanewise {
    #[cfg(target_arch = "x86_64")]
    if has_avx2() {
        // SAFETY: the host has these instructions.
        return Box::new(move |from, _, to| unsafe { each_lane_wide(&function, from, to) });
    }
    Box::new(move |from, _, to| each_lane(&function, from, to))
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma,bmi1,bmi2")]
fn each_lane_wide(function: &impl Fn([u64; 4]) -> u64, from: [&Lanes; 4], to: &mut Lanes) {
    each_lane(function, from, to);
}

#[inline(always)]
fn each_lane(function: &impl Fn([u64; 4]) -> u64, [a, b, c, d]: [&Lanes; 4], to: &mut Lanes) {
    for lane in 0..WARP {
        to[lane] = function([a[lane], b[lane], c[lane], d[lane]]);
    }
}
