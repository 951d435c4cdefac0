//! How figures are written.

#[derive(Clone, Copy)]
pub enum Unit {
    PerSecond,
    Seconds,
    Bytes,
    Count,
    Ratio,
}

impl Unit {
    pub fn show(self, figure: f64) -> String {
        let scales = match self {
            Self::Count => return grouped(figure as usize),
            Self::Ratio => return format!("{}x", rounded(figure)),
            Self::PerSecond => [(1e6, "M/s"), (1e3, "k/s"), (1.0, "/s")],
            Self::Seconds => [(1.0, " s"), (1e-3, " ms"), (1e-6, " µs")],
            Self::Bytes => [(1e6, " MB"), (1e3, " kB"), (1.0, " B")],
        };
        let (scale, name) = scales.into_iter().find(|(s, _)| figure >= *s).unwrap_or(scales[2]);
        format!("{}{name}", rounded(figure / scale))
    }
}

/// Three significant digits, or all that stand before the point.
pub fn rounded(figure: f64) -> String {
    let decimals = (2.0 - figure.log10().floor()).clamp(0.0, 6.0) as usize;
    format!("{figure:.decimals$}")
}

/// With commas between the thousands.
pub fn grouped(count: usize) -> String {
    match count / 1000 {
        0 => count.to_string(),
        thousands => format!("{},{:03}", grouped(thousands), count % 1000),
    }
}
