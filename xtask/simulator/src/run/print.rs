//! The functions that the driver gives to kernels: `printf` and `assert`.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int};
use std::io::{self, Write};

use super::spaces::Spaces;
use super::warp::Warp;
use super::{LaneResult, fail};
use crate::error::Code;
use crate::program::Callee;

unsafe extern "C" {
    fn snprintf(text: *mut u8, size: usize, format: *const c_char, ...) -> c_int;
}

/// The longest text that one conversion gives.
const MOST_BYTES: usize = 4096;

impl Warp {
    pub fn call_driver(
        &mut self,
        callee: Callee,
        arguments: &[u64],
        lane: usize,
        spaces: &mut Spaces,
    ) -> LaneResult<u64> {
        match (callee, arguments) {
            (Callee::Print, &[format, values]) => {
                spaces.forbid_second_run();
                self.print(format, values, lane, spaces)
            }
            (Callee::FailAssertion, &[condition, file, line, ..]) => {
                let [condition, file] =
                    [self.text(condition, lane, spaces)?, self.text(file, lane, spaces)?];
                let (condition, file) = (condition.to_string_lossy(), file.to_string_lossy());
                let reason =
                    format!("the assertion `{condition}` failed in {file}:{}", line as u32);
                fail(lane, Code::ASSERT, reason)
            }
            _ => fail(lane, Code::LAUNCH_FAILED, "a call does not fit its function's signature"),
        }
    }

    /// `values` points at the values, each at its own alignment. Returns how many there were.
    fn print(
        &mut self,
        format: u64,
        mut values: u64,
        lane: usize,
        spaces: &mut Spaces,
    ) -> LaneResult<u64> {
        let format = self.text(format, lane, spaces)?;
        let (mut rest, mut printed, mut count) = (format.as_bytes(), Vec::new(), 0);
        while let Some(start) = rest.iter().position(|&byte| byte == b'%') {
            printed.extend(&rest[..start]);
            let after = &rest[start + 1..];
            let flags = after.iter().take_while(|byte| b"#0- +.123456789".contains(byte)).count();
            let sizes = after[flags..].iter().take_while(|byte| b"hlz".contains(byte)).count();
            let (flags, size, letter) =
                (&after[..flags], &after[flags..][..sizes], after.get(flags + sizes));
            rest = after.get(flags.len() + sizes + 1..).unwrap_or_default();
            let is_long = size.iter().any(|&byte| byte != b'h');
            let (size, bytes): (&[u8], u64) = match letter {
                Some(b'%') => {
                    printed.push(b'%');
                    continue;
                }
                Some(b'd' | b'i' | b'o' | b'u' | b'x' | b'X') if is_long => (b"ll", 8),
                Some(b'd' | b'i' | b'o' | b'u' | b'x' | b'X') if sizes <= 2 => (size, 4),
                Some(b'c') => (b"", 4),
                Some(letter) if b"eEfFgGaAps".contains(letter) => (b"", 8),
                _ => return fail(lane, Code::NOT_SUPPORTED, "a conversion of printf is not known"),
            };
            values = values.wrapping_add(bytes - 1) & !(bytes - 1);
            let mut value = 0;
            for byte in 0..bytes {
                value |= u64::from(self.read_byte(values.wrapping_add(byte), lane, spaces)?)
                    << (8 * byte);
            }
            (values, count) = (values.wrapping_add(bytes), count + 1);
            let letter = letter.copied().unwrap_or_default();
            let text =
                if letter == b's' { self.text(value, lane, spaces)? } else { CString::default() };
            printed.extend(convert(&[b"%", flags, size, &[letter, 0]].concat(), value, &text));
        }
        printed.extend(rest);
        let mut stdout = io::stdout().lock();
        _ = stdout.write_all(&printed).and_then(|()| stdout.flush());
        Ok(count)
    }

    fn text(&mut self, address: u64, lane: usize, spaces: &mut Spaces) -> LaneResult<CString> {
        let mut bytes = Vec::new();
        loop {
            match self.read_byte(address.wrapping_add(bytes.len() as u64), lane, spaces)? {
                0 => return Ok(CString::new(bytes).unwrap_or_default()),
                byte => bytes.push(byte),
            }
        }
    }
}

/// `conversion` is one that `print` has checked, with a NUL after it.
fn convert(conversion: &[u8], value: u64, text: &CString) -> Vec<u8> {
    let mut buffer = vec![0; MOST_BYTES];
    let (out, format) = (buffer.as_mut_ptr(), conversion.as_ptr().cast());
    // SAFETY: the buffer is this long, and the one argument has the type that the letter asks for.
    let length = unsafe {
        match conversion[conversion.len() - 2].to_ascii_lowercase() {
            b's' => snprintf(out, MOST_BYTES, format, text.as_ptr()),
            b'e' | b'f' | b'g' | b'a' => snprintf(out, MOST_BYTES, format, f64::from_bits(value)),
            _ => snprintf(out, MOST_BYTES, format, value),
        }
    };
    buffer.truncate((length.max(0) as usize).min(MOST_BYTES - 1));
    buffer
}
