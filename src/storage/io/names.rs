//! The names in a store's folder.

pub(crate) const JOURNAL: &str = "journal.redb";
pub(crate) const SNAPSHOT: &str = "snapshot.redb";
pub(crate) const HISTORY: &str = "history.redb";
/// While a store is being made, this is its lock, and the sign that nothing in it counts yet.
pub(crate) const NEW_JOURNAL: &str = "journal.new";
pub(crate) const NEW_SNAPSHOT: &str = "snapshot.new";

/// What desktops, file systems, servers and git leave in a folder that is empty to its user. In
/// lower case, and a `*` at the end stands for anything.
#[rustfmt::skip]
const LITTER: &[&str] = &[
    // macOS
    ".ds_store", "._*", ".localized", "icon\r", ".spotlight-v100", ".fseventsd", ".temporaryitems",
    ".documentrevisions-v100", ".volumeicon.icns", ".apdisk", ".appledouble", ".metadata_never_index",
    "__macosx",
    // Windows
    "desktop.ini", "thumbs.db*", "ehthumbs.db", "$recycle.bin", "system volume information",
    // Linux; the last is also macOS's `.Trashes`
    "lost+found", ".directory", ".fuse_hidden*", ".trash*",
    // File servers and tools that synchronise folders
    ".nfs*", ".smbdelete*", "@eadir", "#recycle", ".snap*", ".zfs", ".dropbox",
    ".stfolder", ".stignore", ".stversions",
    // Version control, editors and notebooks
    ".git*", ".hg*", ".svn", ".dvc*", ".keep", ".placeholder", ".vscode", ".idea", ".ipynb_checkpoints",
];

/// Where a new history waits until the snapshot that names its epoch is published.
pub(crate) fn new_history(epoch: u64) -> String {
    format!("history.{epoch}.new")
}

pub(super) fn is_temporary(name: &str) -> bool {
    let epoch = name.strip_prefix("history.").and_then(|rest| rest.strip_suffix(".new"));
    [NEW_JOURNAL, NEW_SNAPSHOT].contains(&name) || epoch.is_some_and(|n| n.parse::<u64>().is_ok())
}

pub(super) fn is_litter(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    LITTER.iter().any(|litter| {
        litter.strip_suffix('*').map_or(name == *litter, |start| name.starts_with(start))
    })
}
