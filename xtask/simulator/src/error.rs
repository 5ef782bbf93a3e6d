//! The driver API's error codes, and a code with its reason.

use std::ffi::CStr;
use std::num::NonZeroU32;

/// An error code. C sees a `Result<(), Code>` as a plain number, with 0 for success.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Code(NonZeroU32);

/// Why a module or a launch failed.
#[derive(Clone, Debug)]
pub struct Failure {
    pub code: Code,
    pub reason: String,
}

macro_rules! codes {
    ($($name:ident = $number:literal, $text:literal;)*) => {
        impl Code {
            $(pub const $name: Self = Self::new($number);)*

            /// CUDA's name for the code, and a description.
            pub(crate) fn texts(self) -> (&'static CStr, &'static CStr) {
                match self.number() {
                    $($number => {
                        let name = concat!("CUDA_ERROR_", stringify!($name), "\0").as_bytes();
                        (CStr::from_bytes_with_nul(name).unwrap_or_default(), $text)
                    })*
                    _ => (c"SIMULATED_ERROR", c"simulated error"),
                }
            }
        }
    };
}

codes! {
    INVALID_VALUE = 1, c"an argument is not valid";
    OUT_OF_MEMORY = 2, c"out of memory";
    NOT_INITIALIZED = 3, c"cuInit has not succeeded";
    NO_DEVICE = 100, c"there is no device";
    INVALID_DEVICE = 101, c"there is no such device";
    INVALID_IMAGE = 200, c"the module is not valid";
    INVALID_CONTEXT = 201, c"there is no current context";
    NO_BINARY_FOR_GPU = 209, c"the module has no code for this GPU";
    INVALID_PTX = 218, c"the PTX cannot be read";
    UNSUPPORTED_PTX_VERSION = 222, c"the PTX is newer than the driver";
    FILE_NOT_FOUND = 301, c"the file cannot be read";
    INVALID_HANDLE = 400, c"the handle is not valid";
    ILLEGAL_STATE = 401, c"the object is in the wrong state for this";
    NOT_FOUND = 500, c"there is no such name";
    ILLEGAL_ADDRESS = 700, c"a kernel accessed memory out of bounds";
    LAUNCH_TIMEOUT = 702, c"a kernel did not end";
    CONTEXT_IS_DESTROYED = 709, c"the context was destroyed or reset";
    ASSERT = 710, c"a kernel's assertion failed";
    HOST_MEMORY_ALREADY_REGISTERED = 712, c"the memory is registered already";
    HOST_MEMORY_NOT_REGISTERED = 713, c"the memory is not registered";
    MISALIGNED_ADDRESS = 716, c"a kernel accessed a misaligned address";
    LAUNCH_FAILED = 719, c"a kernel failed";
    NOT_SUPPORTED = 801, c"the simulated driver does not support this";
    STREAM_CAPTURE_UNSUPPORTED = 900, c"this is not allowed while a stream is captured";
    STREAM_CAPTURE_INVALIDATED = 901, c"an earlier error spoiled the capture";
    STREAM_CAPTURE_MERGE = 902, c"this would merge two captures";
    STREAM_CAPTURE_UNMATCHED = 903, c"the capture began on another stream";
    STREAM_CAPTURE_UNJOINED = 904, c"a stream of the capture was not waited for";
    CAPTURED_EVENT = 907, c"the event was recorded in a capture";
    GRAPH_EXEC_UPDATE_FAILURE = 910, c"the graphs differ in their shape";
    INVALID_CLUSTER_SIZE = 912, c"the GPU cannot launch such a cluster";
    UNKNOWN = 999, c"unknown error";
}

impl Code {
    pub(crate) const fn new(number: u32) -> Self {
        Self(NonZeroU32::new(number).expect("0 is success"))
    }

    /// What C means by `number`.
    pub(crate) fn check(number: u32) -> Result<(), Self> {
        NonZeroU32::new(number).map_or(Ok(()), |number| Err(Self(number)))
    }

    pub fn number(self) -> u32 {
        self.0.get()
    }

    pub(crate) fn because(self, reason: impl Into<String>) -> Failure {
        Failure { code: self, reason: reason.into() }
    }

    /// Whether a real context is unusable after this error.
    pub(crate) fn is_sticky(self) -> bool {
        matches!(self.number(), 700 | 702 | 710 | 714..720)
    }
}
