//! Brings a page's stamps to this machine's clock.
//!
//! A frame's delay is its arrival less its stamp. The least of the recent delays is the offset
//! between the two clocks, and what a frame has beyond it was spent on the way.

use std::collections::VecDeque;

/// Milliseconds since the Unix epoch.
pub(super) type Timestamp = f64;

/// How long a delay counts, in milliseconds. Clocks drift by about 3 ms in this time.
const WINDOW: f64 = 30_000.0;
/// A frame that seems to have waited longer shows that a clock has stepped.
const MAX_WAIT: f64 = 60_000.0;
/// So does a stamp that goes back by more. A page may send events slightly out of order.
const MAX_DISORDER: f64 = 50.0;
/// A delay that rises by more in one frame shows a stall, or a clock that went back in a pause.
const JUMP: f64 = 100.0;
/// Delays that differ by less are taken for the same.
const JITTER: f64 = 10.0;
/// The burst that ends a stall lowers the delay within this time,
const BURST: f64 = 100.0;
/// and even a slow one does so from one span of this length to the next.
const STEADY: f64 = 400.0;
const MAX_DELAYS: usize = 4096;

#[derive(Default)]
pub(super) struct PageClock {
    /// The stamp and the arrival of the last frame.
    last: Option<(f64, Timestamp)>,
    /// The time that has passed by both clocks. It stands still through a stall and through the
    /// burst that ends one, so those are measured against the delays from before.
    age: f64,
    /// Each delay that may yet be the least, with the age at it. Both rise from the front.
    delays: VecDeque<(f64, f64)>,
}

/// `ts` in milliseconds. A date shows its unit, and any other stamp counts in the client's `unit`.
fn milliseconds(ts: f64, unit: f64) -> f64 {
    match ts {
        1e11.. => ts,
        1e9..1e10 => ts * 1000.0,
        _ => ts * unit,
    }
}

/// The least delay of the burst that the first frame begins. `ahead` has each later frame's time
/// since that one, and its delay.
fn least_of_burst(first: f64, ahead: impl Iterator<Item = (f64, f64)>) -> f64 {
    let (mut least, mut fell) = (first, (0.0, first));
    for (since, delay) in ahead.take_while(|(_, delay)| (first - delay).abs() <= MAX_WAIT) {
        least = least.min(delay);
        if delay < fell.1 - JITTER {
            fell = (since, delay);
        } else if since - fell.0 > BURST {
            break;
        }
    }
    least
}

/// The delay that the frames `ahead` keep to, unless they work their way back to the `old` one.
fn steady_delay(old: f64, ahead: impl Iterator<Item = (f64, f64)>) -> Option<f64> {
    let mut least = [f64::INFINITY; 2];
    for (since, delay) in ahead.take_while(|(_, delay)| delay - old > JUMP / 2.0) {
        let Some(span) = least.get_mut((since / STEADY) as usize) else {
            return ((least[0] - least[1]).abs() < JITTER).then_some(least[0].min(least[1]));
        };
        *span = span.min(delay);
    }
    None
}

impl PageClock {
    /// When the page made a frame with this `ts`. It is never after the arrival. `ahead` has the `ts`
    /// and the arrival of the frames that closely follow, and is read only in doubt.
    pub(super) fn time(
        &mut self,
        ts: f64,
        unit: f64,
        arrival: Timestamp,
        ahead: impl Iterator<Item = (f64, Timestamp)>,
    ) -> Timestamp {
        let stamp = milliseconds(ts, unit);
        let delay = arrival - stamp;
        if !delay.is_finite() {
            return arrival;
        }
        let ahead = ahead.map(|(ts, later)| (later - arrival, later - milliseconds(ts, unit)));
        if let Some((last_stamp, last_arrival)) = self.last.replace((stamp, arrival)) {
            self.age += (stamp - last_stamp).min(arrival - last_arrival).max(0.0);
            let last_delay = last_arrival - last_stamp;
            let is_too_late = self.delays.front().is_some_and(|(_, d)| delay - d > MAX_WAIT);
            if is_too_late || stamp < last_stamp - MAX_DISORDER {
                self.delays.clear();
            } else if delay - last_delay > JUMP
                && let Some(steady) = steady_delay(last_delay, ahead)
            {
                self.delays = [(self.age, steady)].into();
            }
        } else {
            self.delays.push_back((self.age, least_of_burst(delay, ahead)));
        }
        while self.delays.front().is_some_and(|(age, _)| self.age - age > WINDOW) {
            self.delays.pop_front();
        }
        while self.delays.back().is_some_and(|(_, later)| *later >= delay) {
            self.delays.pop_back();
        }
        if self.delays.len() < MAX_DELAYS {
            self.delays.push_back((self.age, delay));
        }
        arrival - self.delays.front().map_or(0.0, |(_, least)| delay - least)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: f64 = 1.8e12;

    /// The greatest error over `checked`, of a frame every 20 ms for three minutes. Both functions
    /// are given the milliseconds since the start.
    fn error(ts: impl Fn(f64) -> f64, arrival: impl Fn(f64) -> f64, checked: f64) -> f64 {
        error_of(Vec::from_iter((0..9000).map(|n| f64::from(n) * 20.0)), ts, arrival, checked)
    }

    fn error_of(
        frames: Vec<f64>,
        ts: impl Fn(f64) -> f64,
        arrival: impl Fn(f64) -> f64,
        checked: f64,
    ) -> f64 {
        let mut clock = PageClock::default();
        let errors = frames.iter().enumerate().map(|(index, &made)| {
            let soon =
                frames[index + 1..].iter().take_while(|m| arrival(**m) < arrival(made) + 1e3);
            let ahead = soon.map(|made| (ts(*made), START + arrival(*made)));
            let time = clock.time(ts(made), 1000.0, START + arrival(made), ahead);
            assert!(time <= START + arrival(made));
            if made >= checked { (time - START - made).abs() } else { 0.0 }
        });
        errors.fold(0.0, f64::max)
    }

    /// The link takes 2 ms, and stalls from the 40th second to the 85th.
    fn stalled(made: f64) -> f64 {
        if (40e3..85e3).contains(&made) { 85e3 } else { made + 2.0 }
    }

    #[test]
    fn a_stall_longer_than_the_window_is_undone_in_any_unit_and_at_any_offset() {
        for origin in [START, START - 3.6e6, START + 1e10] {
            assert!(error(|made| origin + made, stalled, 0.0) < 2.1);
            assert!(error(|made| (origin + made) / 1000.0, stalled, 0.0) < 2.1);
        }
        assert!(error(|made| made / 1000.0, stalled, 0.0) < 2.1);
    }

    #[test]
    fn a_step_or_a_wild_stamp_costs_nothing() {
        for step in [-1e9, -5e3, -100.0, 100.0, 5e3, 1e9, f64::MAX, f64::NAN] {
            let once = |made| START + made + if made == 10e3 { step } else { 0.0 };
            assert!(error(once, stalled, 0.0) < 2.1, "{step}");
            let for_good = |made| START + made + if made >= 100e3 { step } else { 0.0 };
            assert!(error(for_good, stalled, 0.0) < 2.1, "{step}");
        }
    }

    #[test]
    fn a_stall_at_the_start_is_undone() {
        let burst = |made: f64| (2400.0 + made / 10.0).max(made + 2.0);
        assert!(error(|made| START - 3.6e6 + made, burst, 0.0) < 2.1);
    }

    #[test]
    fn a_step_back_in_a_pause_is_not_taken_for_a_stall() {
        let frames = (0..3000).map(|n| f64::from(n) * 20.0);
        let frames = Vec::from_iter(frames.filter(|made| !(10e3..20e3).contains(made)));
        // The first frames after the pause are slow, as when a radio wakes.
        let arrival = |made: f64| if made < 20e3 { made + 2.0 } else { (made + 2.0).max(20_080.0) };
        for step in [0.0, 200.0, 5e3, 10e3] {
            let ts = |made| START + made - if made >= 20e3 { step } else { 0.0 };
            assert!(error_of(frames.clone(), ts, arrival, 0.0) < 2.1, "{step}");
        }
    }

    #[test]
    fn a_backlog_that_slowly_shrinks_or_grows_is_not_taken_for_a_step() {
        for rate in [0.9, 1.1] {
            let late = |made: f64| 12e3 + (made - 10e3) * rate;
            let arrival = |made: f64| if made < 10e3 { made } else { late(made).max(made) };
            let frames = Vec::from_iter((0..1500).map(|n| f64::from(n) * 20.0));
            assert!(error_of(frames, |made| START + made, arrival, 0.0) < 0.1, "{rate}");
        }
    }

    #[test]
    fn drift_and_a_small_step_are_forgotten() {
        for rate in [0.9999, 1.0001] {
            assert!(error(|made| START + made * rate, |made| made, 0.0) < 3.1);
        }
        let stepped = |made| START + made - if made > 10e3 { 60.0 } else { 0.0 };
        assert!(error(stepped, |made| made, 41e3) < 0.1);
    }
}
