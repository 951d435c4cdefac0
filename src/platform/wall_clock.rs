//! The wall clock.

/// Milliseconds since the Unix epoch.
pub(crate) fn now() -> f64 {
    #[cfg(test)]
    if let Some(now) = crate::simulator::seeded::now() {
        return now;
    }
    let since_epoch = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    since_epoch.as_micros() as f64 / 1000.0
}
