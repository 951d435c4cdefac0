//! The id of this boot of the machine, and its uptime: a clock that nobody can set.

use std::sync::LazyLock;
use std::time::Duration;

/// A number that is random for each boot. `None` where the system does not tell.
pub(crate) fn id() -> Option<u64> {
    static ID: LazyLock<Option<u64>> = LazyLock::new(|| {
        let id = if cfg!(target_os = "macos") {
            let mut sysctl = std::process::Command::new("/usr/sbin/sysctl");
            sysctl.args(["-n", "kern.bootsessionuuid"]).output().map(|output| output.stdout)
        } else {
            std::fs::read("/proc/sys/kernel/random/boot_id")
        };
        let id = id.ok().filter(|id| !id.trim_ascii().is_empty())?;
        blake3::hash(&id).as_bytes().first_chunk().copied().map(u64::from_le_bytes)
    });
    *ID
}

/// The time since a moment that is the same for all processes of one [`id`], or else for this process.
pub(crate) fn uptime() -> Duration {
    #[cfg(unix)]
    {
        // Only this one counts sleep on Linux.
        #[cfg(target_os = "linux")]
        let clock = rustix::time::ClockId::Boottime;
        #[cfg(not(target_os = "linux"))]
        let clock = rustix::time::ClockId::Monotonic;
        rustix::time::clock_gettime(clock).try_into().unwrap_or_default()
    }
    #[cfg(not(unix))]
    {
        static START: LazyLock<std::time::Instant> = LazyLock::new(std::time::Instant::now);
        START.elapsed()
    }
}
