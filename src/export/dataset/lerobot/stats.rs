//! The statistics by which LeRobot normalises a feature.

use crate::Value;

pub(super) const NAMES: [&str; 10] =
    ["min", "max", "mean", "std", "count", "q01", "q10", "q50", "q90", "q99"];
const QUANTILES: [f64; 5] = [0.01, 0.1, 0.5, 0.9, 0.99];
/// Quantiles are exact up to this many numbers, and beyond that come from an even sample of that size.
const SAMPLE: f64 = (1 << 20) as f64;
/// The sample has at least this many vectors, however wide they are.
const LEAST_VECTORS: f64 = 256.0;

#[derive(Clone, Copy)]
struct Moments {
    min: f64,
    max: f64,
    mean: f64,
    /// The sum of the squared distances from the mean.
    squares: f64,
}

/// Of each component of some vectors.
pub(super) struct Stats {
    vectors: u64,
    moments: Vec<Moments>,
    /// The share of the vectors that the sample has: those whose `rank` is below it.
    share: f64,
    ranks: Vec<f64>,
    sample: Vec<f64>,
}

/// Spreads successive numbers evenly over 0 to 1, by the golden ratio.
fn rank(number: u64) -> f64 {
    (number.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 11) as f64 / (1_u64 << 53) as f64
}

impl Stats {
    /// For about that many `vectors` in all.
    pub(super) fn new(width: usize, vectors: u64) -> Self {
        let none = Moments { min: f64::INFINITY, max: f64::NEG_INFINITY, mean: 0.0, squares: 0.0 };
        let share = (SAMPLE / width as f64).max(LEAST_VECTORS) / vectors as f64;
        Self {
            vectors: 0,
            moments: vec![none; width],
            share,
            ranks: Vec::new(),
            sample: Vec::new(),
        }
    }

    /// `first` numbers the first of these vectors among all of the dataset's.
    pub(super) fn add(&mut self, numbers: &[f64], first: u64) {
        for (number, vector) in (first..).zip(numbers.chunks_exact(self.moments.len())) {
            self.vectors += 1;
            let weight = 1.0 / self.vectors as f64;
            for (own, &item) in self.moments.iter_mut().zip(vector) {
                let distance = item - own.mean;
                own.mean += distance * weight;
                own.squares += distance * (item - own.mean);
                (own.min, own.max) = (own.min.min(item), own.max.max(item));
            }
            self.keep(rank(number), vector);
        }
    }

    fn keep(&mut self, rank: f64, vector: &[f64]) {
        if rank < self.share {
            self.ranks.push(rank);
            self.sample.extend(vector);
        }
    }

    /// `other` must have been made for no more vectors than this.
    fn merge(&mut self, other: &Self) {
        let (ours, theirs) = (self.vectors as f64, other.vectors as f64);
        let weight = theirs / (ours + theirs).max(1.0);
        for (own, other) in self.moments.iter_mut().zip(&other.moments) {
            let distance = other.mean - own.mean;
            own.mean += distance * weight;
            own.squares += other.squares + distance * distance * ours * weight;
            (own.min, own.max) = (own.min.min(other.min), own.max.max(other.max));
        }
        self.vectors += other.vectors;
        let vectors = other.sample.chunks_exact(other.moments.len());
        other.ranks.iter().zip(vectors).for_each(|(rank, vector)| self.keep(*rank, vector));
    }

    /// A value for each of `NAMES`. An image's have the shape channels x 1 x 1.
    pub(super) fn values(&self, rows: u64, is_image: bool) -> [Value; 10] {
        let (mut all, mut sorted) = (NAMES.map(|_| Vec::new()), Vec::new());
        for (at, own) in self.moments.iter().enumerate() {
            sorted.clear();
            sorted.extend(self.sample.iter().skip(at).step_by(self.moments.len()));
            sorted.sort_unstable_by(f64::total_cmp);
            // As numpy does, between the two nearest.
            let quantile = |share: f64| {
                let place = share * sorted.len().saturating_sub(1) as f64;
                let item = |place: f64| sorted.get(place as usize).copied().unwrap_or(own.mean);
                item(place) + (item(place.ceil()) - item(place)) * place.fract()
            };
            let deviation = (own.squares / self.vectors as f64).sqrt();
            let first = [own.min, own.max, own.mean, deviation, 0.0];
            for (list, number) in
                all.iter_mut().zip(first.into_iter().chain(QUANTILES.map(quantile)))
            {
                // Depth may have no finite pixel at all.
                let number = if number.is_finite() { number } else { 0.0 };
                list.push(if is_image { [[number]].into() } else { Value::from(number) });
            }
        }
        all[4] = vec![rows.into()];
        all.map(Value::from)
    }
}

/// Adds each feature's statistics in `other` to those in `all`.
pub(super) fn merge(all: &mut [Option<Stats>], other: &[Option<Stats>]) {
    all.iter_mut().flatten().zip(other.iter().flatten()).for_each(|(all, other)| all.merge(other));
}
