//! Shuffles, votes and the other instructions in which the lanes of a warp meet.

use std::mem::discriminant;

use super::warp::Warp;
use super::{LaneResult, fail};
use crate::error::Code;
use crate::formula::{WARP, lanes};
use crate::memory::POISON;
use crate::program::{Action, Collective, Exchange, Program, Shuffle, Vote};

impl Warp {
    /// The usual shuffle, in which the whole warp is present and takes part. Says whether it was one.
    #[inline(always)]
    pub fn shuffle_at_once(&mut self, collective: &Collective, mask: u32) -> bool {
        let Exchange::Shuffle(shuffle) = collective.exchange else { return false };
        if self.registers[collective.members].iter().fold(mask, |all, &own| all & own as u32)
            != u32::MAX
        {
            return false;
        }
        let [offered, steps, bounds] = collective.from.map(|slot| &self.registers[slot]);
        let (mut sources, mut values, mut flags) = ([0; WARP], [0; WARP], [0; WARP]);
        for lane in 0..WARP {
            let source = shuffle.source(lane as i32, steps[lane] as i32, bounds[lane] as i32);
            (sources[lane], flags[lane]) = (source.unwrap_or(lane), source.is_some().into());
        }
        for lane in 0..WARP {
            values[lane] = offered[sources[lane] % WARP];
        }
        (self.registers[collective.to[0]], self.registers[collective.to[1]]) = (values, flags);
        true
    }

    /// The lanes in `mask` arrive. Each goes on once all of its members are at an instruction of
    /// this kind, which need not be the same one.
    pub fn gather(&mut self, arrived: &Collective, mask: u32, program: &Program) -> LaneResult<()> {
        self.paths.leave(mask, self.current);
        self.paths.gathering |= mask;
        let (mut at, mut present) = ([arrived; WARP], 0_u32);
        let mut offered = [0; WARP];
        for lane in lanes(self.paths.gathering) {
            if let Action::Collective(own) = &program.steps[self.paths.steps[lane]].action
                && discriminant(&own.exchange) == discriminant(&arrived.exchange)
            {
                (at[lane], offered[lane]) = (own, self.registers[own.from[0]][lane]);
                present |= 1 << lane;
            }
        }

        let (alive, mut released) = (self.paths.alive(), 0);
        for lane in lanes(present) {
            let members = self.registers[at[lane].members][lane] as u32 & alive;
            if members >> lane & 1 == 0 {
                return fail(lane, Code::LAUNCH_FAILED, "a lane is not in its own member mask");
            }
            if members & !present == 0 {
                let (value, flag) = self.exchange(at[lane], lane, members, &offered);
                self.registers[at[lane].to[0]][lane] = value;
                self.registers[at[lane].to[1]][lane] = flag.into();
                released |= 1 << lane;
            }
        }
        self.paths.release(released);
        Ok(())
    }

    /// The instruction's two results for one lane.
    fn exchange(
        &self,
        own: &Collective,
        lane: usize,
        members: u32,
        offered: &[u64; WARP],
    ) -> (u64, bool) {
        let those_with = |value: u64, mask: u64| {
            let same = lanes(members).filter(|&other| (offered[other] ^ value) & mask == 0);
            same.fold(0_u32, |set, other| set | 1 << other)
        };
        match &own.exchange {
            Exchange::Wait => (0, false),
            Exchange::Shuffle(shuffle) => {
                let [_, step, bounds] = own.from.map(|slot| self.registers[slot][lane] as i32);
                let source = shuffle.source(lane as i32, step, bounds);
                let value = match source {
                    Some(source) if members >> source & 1 == 0 => u64::from_ne_bytes([POISON; 8]),
                    _ => offered[source.unwrap_or(lane)],
                };
                (value, source.is_some())
            }
            Exchange::Vote(Vote::Ballot) => (those_with(1, 1).into(), false),
            Exchange::Vote(vote) => {
                (vote.outcome(those_with(1, 1).count_ones(), members.count_ones()), false)
            }
            &Exchange::Match { wants_all, mask } => match those_with(offered[lane], mask) {
                same if wants_all && same != members => (0, false),
                same => (same.into(), true),
            },
            Exchange::Reduce(update) => {
                let values = lanes(members).map(|other| offered[other]);
                (values.reduce(|total, value| update(total, value, 0)).unwrap_or_default(), false)
            }
        }
    }
}

impl Shuffle {
    /// The lane to read, unless it is outside this lane's segment.
    #[inline(always)]
    fn source(self, lane: i32, step: i32, bounds: i32) -> Option<usize> {
        let (step, segment) = (step & 31, bounds >> 8 & 31);
        let limit = lane & segment | bounds & 31 & !segment;
        let source = match self {
            Self::Up => return (lane - step >= limit).then_some((lane - step) as usize),
            Self::Down => lane + step,
            Self::Butterfly => lane ^ step,
            Self::Index => lane & segment | step & !segment,
        };
        (source <= limit).then_some(source as usize)
    }
}

impl Vote {
    pub fn outcome(self, in_favour: u32, voters: u32) -> u64 {
        match self {
            Self::All => (in_favour == voters).into(),
            Self::Any => (in_favour > 0).into(),
            Self::Uniform => (in_favour == 0 || in_favour == voters).into(),
            Self::Count | Self::Ballot => in_favour.into(),
        }
    }
}
