//! Asynchronous copies. Each lands as late as PTX allows, so a kernel that does not wait for one
//! reads what was there before.

use super::spaces::{Access, Cell, Spaces, Verb};
use super::warp::Warp;
use super::{LaneResult, fail};
use crate::error::Code;
use crate::formula::{WARP, lanes};
use crate::program::{Address, Copying, Slot};

#[derive(Default)]
pub struct Copies {
    pending: Vec<Pending>,
    /// How many groups each lane has committed.
    committed: [u64; WARP],
}

struct Pending {
    lane: usize,
    group: u64,
    to: Cell,
    data: [u8; 16],
}

impl Copies {
    /// The next block must not get the copies that nobody waited for.
    pub fn reset(&mut self) {
        self.pending.clear();
    }

    fn commit(&mut self, mask: u32) {
        lanes(mask).for_each(|lane| self.committed[lane] += 1);
    }

    fn wait(&mut self, mask: u32, newest: u64) {
        self.pending.retain(|copy| {
            let is_due =
                mask >> copy.lane & 1 == 1 && self.committed[copy.lane] - copy.group > newest;
            if is_due {
                copy.to.write(&copy.data);
            }
            !is_due
        });
    }
}

impl Warp {
    pub fn copy(&mut self, copying: &Copying, mask: u32, spaces: &mut Spaces) -> LaneResult<()> {
        match copying {
            Copying::Start { to, from, bytes, read } => {
                self.start_copy([to, from], *bytes, *read, mask, spaces)?
            }
            Copying::Commit => self.copies.commit(mask),
            Copying::WaitForAllBut(newest) => self.copies.wait(mask, *newest),
            Copying::WaitForAll => {
                self.copies.commit(mask);
                self.copies.wait(mask, 0);
            }
        }
        Ok(())
    }

    fn start_copy(
        &mut self,
        [to, from]: [&Address; 2],
        bytes: usize,
        read: Slot,
        mask: u32,
        spaces: &mut Spaces,
    ) -> LaneResult<()> {
        for lane in lanes(mask) {
            let (read, mut data) = (self.registers[read][lane] as u32 as usize, [0; 16]);
            if read > bytes {
                let reason = format!("a copy of {bytes} bytes cannot read {read}");
                return fail(lane, Code::LAUNCH_FAILED, reason);
            }
            if read > 0 {
                let access = Access { verb: Verb::Read, bytes: read, alignment: bytes };
                self.cell(from, access, lane, spaces)?.read(&mut data);
            }
            let to = self.cell(to, Access::aligned(Verb::Write, bytes), lane, spaces)?;
            self.copies.pending.push(Pending {
                lane,
                group: self.copies.committed[lane],
                to,
                data,
            });
        }
        Ok(())
    }
}
