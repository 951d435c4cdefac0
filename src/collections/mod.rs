//! Collections whose clones share structure.

pub(crate) mod map_changes;
pub(crate) mod ordered_map;
pub(crate) mod sequences;
pub(crate) mod sorted_list;

/// Keys, paths and ids: inline when short, shared when long.
pub(crate) type Str = smol_str::SmolStr;

/// A hash map whose clones share structure.
pub(crate) type SharedMap<K, V> =
    imbl::GenericHashMap<K, V, foldhash::fast::RandomState, imbl::shared_ptr::DefaultSharedPtr>;
