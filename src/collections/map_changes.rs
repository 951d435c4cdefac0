//! What turns one ordered map into another, order included.

use foldhash::HashSet;

use super::Str;
use super::ordered_map::OrderedMap;

/// Remove, put (a new key goes last), and then move each of `places` in turn.
pub(crate) struct Changes<'a, V> {
    /// A key that has moved is removed, and put again.
    pub(crate) removed: Vec<Str>,
    pub(crate) put: Vec<Put<'a, V>>,
    pub(crate) places: Places,
}

/// The new keys that do not belong last, each with its index.
pub(crate) type Places = Vec<(Str, usize)>;

pub(crate) struct Put<'a, V> {
    pub(crate) key: &'a Str,
    /// The value that it replaces.
    pub(crate) old: Option<&'a V>,
    pub(crate) new: &'a V,
}

impl<V> Changes<'_, V> {
    pub(crate) fn is_empty(&self) -> bool {
        self.removed.is_empty() && self.put.is_empty()
    }
}

impl<V: Clone> OrderedMap<V> {
    /// Skips what the two share, so the work mostly follows what differs.
    pub(crate) fn changes_from<'a>(
        &'a self,
        old: &'a Self,
        same: impl Fn(&V, &V) -> bool,
    ) -> Changes<'a, V> {
        let mut changes = Changes { removed: Vec::new(), put: Vec::new(), places: Vec::new() };
        let (mut olds, mut news, mut index) = (old.iter(), self.iter(), 0);
        // The keys that have been dealt with on one side, and are still to come on the other.
        let mut moved = HashSet::default();
        let (mut before, mut after) = (None, None);
        loop {
            if before.is_none() && after.is_none() {
                index += olds.skip_shared(&mut news);
            }
            (before, after) = (before.or_else(|| olds.next()), after.or_else(|| news.next()));
            let removes = match (before, after) {
                (None, None) => break,
                (Some((key, old)), Some((next, new))) if key == next => {
                    changes.put.extend((!same(old, new)).then_some(Put {
                        key,
                        old: Some(old),
                        new,
                    }));
                    (before, after, index) = (None, None, index + 1);
                    continue;
                }
                (Some((key, _)), Some((next, _))) => {
                    let is_new = || old.get(next).is_none() || moved.contains(next);
                    self.get(key).is_none()
                        || moved.contains(key)
                        || !(is_new() || self.has_stayed(old, key))
                }
                (before, _) => before.is_some(),
            };
            if let Some((key, _)) = before.take_if(|_| removes) {
                moved.extend(self.get(key).map(|_| key));
                changes.removed.push(key.clone());
            } else if let Some((key, new)) = after.take() {
                moved.extend(old.get(key).map(|_| key));
                changes.put.push(Put { key, old: None, new });
                changes.places.extend(before.map(|_| (key.clone(), index)));
                index += 1;
            }
        }
        changes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_map_matches_a_list_and_its_changes_are_few_and_lead_to_it() {
        let mut rng = fastrand::Rng::with_seed(2);
        for size in [12, 40, 3000] {
            let (mut map, mut model) = (OrderedMap::default(), Vec::<(Str, u8)>::new());
            let (mut all_edits, mut all_puts) = (0, 0);
            for round in 0..400 {
                let (old, edits) = (map.clone(), rng.usize(..30));
                for _ in 0..edits {
                    let (key, value) = (Str::new(rng.usize(..size).to_string()), rng.u8(..));
                    let found = model.iter().position(|(other, _)| *other == key);
                    found.map(|index| model.remove(index));
                    if rng.u8(..4) == 0 {
                        assert_eq!(map.remove(&key).is_some(), found.is_some());
                        continue;
                    }
                    // Many go into one gap, until the ranks there run out.
                    let index = [1, rng.usize(..size), usize::MAX][rng.usize(..3)];
                    map.insert(key.clone(), value);
                    map.move_to(&key, index);
                    model.insert(index.min(model.len()), (key, value));
                }
                assert!(map.iter().eq(model.iter().map(|(key, value)| (key, value))));

                let (changes, mut patched) = (map.changes_from(&old, u8::eq), old.clone());
                changes.removed.iter().for_each(|key| _ = patched.remove(key));
                changes.put.iter().for_each(|put| patched.insert(put.key.clone(), *put.new));
                changes.places.iter().for_each(|(key, index)| patched.move_to(key, *index));
                assert!(patched.iter().eq(map.iter()), "in round {round} of {size}");
                assert_eq!(map == old, map.matches(&old, u8::eq));
                (all_edits, all_puts) = (all_edits + edits, all_puts + changes.put.len());
            }
            assert!(
                all_puts <= 2 * all_edits,
                "{all_puts} puts for {all_edits} edits among {size}"
            );
        }
    }
}
