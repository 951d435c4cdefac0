//! The released tests, examples and stores stay as they were, so that they go on speaking for
//! their release.

use std::path::Path;

/// A line for each file: its BLAKE3 hash, two spaces, and its path, as `b3sum` prints them.
const LIST: &str = include_str!("../compat/frozen.b3sums");

#[test]
fn no_released_test_example_or_store_has_changed() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    for (hash, path) in LIST.lines().map(|line| line.split_once("  ").unwrap()) {
        // The crate's package leaves the Python package out.
        if path.starts_with("python/") && !root.join("python").exists() {
            continue;
        }
        let found = blake3::hash(&std::fs::read(root.join(path)).unwrap());
        assert_eq!(found.to_string(), hash, "{path} belongs to a release; add a new file instead");
    }
}

#[test]
fn every_released_test_is_built() {
    let paths = LIST.lines().filter_map(|line| line.split_once("  tests/compat/"));
    let modules = paths.filter(|(_, name)| name.ends_with(".rs") && !name.contains('/'));
    let built = modules.map(|(_, name)| include_str!("main.rs").contains(&format!("/{name}\"]")));
    assert_eq!(built.collect::<Vec<_>>(), [true; 20]);
}
