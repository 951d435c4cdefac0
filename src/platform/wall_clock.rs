//! The wall clock, and which numbers look like its readings.

/// Where recent dates begin and end, counted in seconds, milliseconds, microseconds and nanoseconds.
/// They are from 2001 to 2100. In seconds they are only from 2014 to 2039, because a clock that
/// counts milliseconds from a boot gets there within weeks.
const DATE_BOUNDS: [f64; 8] = [1.4e9, 2.2e9, 1e12, 4.1e12, 1e15, 4.1e15, 1e18, 4.1e18];

/// Which of the nine bands between those bounds `number` lies in. The odd ones hold dates.
pub(crate) fn band(number: f64) -> usize {
    DATE_BOUNDS.iter().filter(|bound| **bound <= number).count()
}

pub(crate) fn looks_like_date(number: u64) -> bool {
    band(number as f64) % 2 == 1
}

/// Milliseconds since the Unix epoch.
pub(crate) fn now() -> f64 {
    #[cfg(test)]
    if let Some(now) = crate::simulator::seeded::now() {
        return now;
    }
    let since_epoch = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    since_epoch.as_micros() as f64 / 1000.0
}
