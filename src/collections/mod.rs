//! Collections whose clones share structure: a map that keeps insertion order, the sorted and
//! ranked lists under it, and a compact set of sequence numbers. The crate's string type is here too.

pub(crate) mod ordered_map;
pub(crate) mod ranked;
pub(crate) mod sequences;
pub(crate) mod sorted_list;

/// Keys, paths and ids: inline when short, shared when long.
pub(crate) type Str = smol_str::SmolStr;

/// A hash map whose clones share structure.
pub(crate) type SharedMap<K, V> =
    imbl::GenericHashMap<K, V, foldhash::fast::RandomState, imbl::shared_ptr::DefaultSharedPtr>;

/// Makes `greatest` at least `value`, which is cloned only if it is greater.
pub(crate) fn raise<T: Ord + Clone>(greatest: &mut Option<T>, value: &T) {
    if greatest.as_ref() < Some(value) {
        *greatest = Some(value.clone());
    }
}

/// Makes `least` at most `value`, which is cloned only if it is less.
pub(crate) fn lower<T: Ord + Clone>(least: &mut Option<T>, value: &T) {
    if least.as_ref().is_none_or(|least| value < least) {
        *least = Some(value.clone());
    }
}
