//! The names in a store's folder.

use std::fmt;

pub(crate) const JOURNAL: &str = "journal.redb";
pub(crate) const SNAPSHOT: &str = "snapshot.redb";
/// Format 1's history. A migrated store keeps it until it is rewritten.
pub(crate) const HISTORY: &str = "history.redb";
/// The journal of a store that is being created. It is the creator's lock, and shows that nothing
/// in the folder counts yet.
pub(crate) const NEW_JOURNAL: &str = "journal.new";
pub(crate) const NEW_SNAPSHOT: &str = "snapshot.new";
pub(crate) const NEW_FEED: &str = "feed.new";
pub(crate) const RESERVE: &str = "reserve";
/// An empty file that is never written, so its times tell a copy of the store from the original.
/// Writers also lock ranges of it, as their claims.
pub(crate) const IDENTITY: &str = "identity";
/// Where the owner takes clients, once there are any.
pub(crate) const SOCKET: &str = "socket";

/// Files that desktops, file systems, servers and git leave in a folder that its user sees as
/// empty. They are in lower case, and a `*` at the end matches anything.
#[rustfmt::skip]
const JUNK_FILES: &[&str] = &[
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

/// What a volume holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Role {
    History,
    Values,
    Scene,
    Base,
    Ids,
}

const PREFIXES: [(Role, &str); 5] = [
    (Role::History, "history"),
    (Role::Values, "values"),
    (Role::Scene, "scene"),
    (Role::Base, "base"),
    (Role::Ids, "ids"),
];

/// A volume's file name. No number is used twice, even for different roles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct VolumeName {
    pub(crate) number: u64,
    pub(crate) role: Role,
}

impl VolumeName {
    /// Stands for [`HISTORY`], so that it is kept and removed like a volume.
    pub(crate) const LEGACY: Self = Self { number: 0, role: Role::History };

    pub(crate) fn parse(text: &str) -> Option<Self> {
        if text == HISTORY {
            return Some(Self::LEGACY);
        }
        let (prefix, number) = text.strip_suffix(".vol")?.split_once('.')?;
        let (role, _) = PREFIXES.into_iter().find(|(_, known)| *known == prefix)?;
        Some(Self { number: number.parse().ok()?, role }).filter(|name| name.to_string() == text)
    }
}

impl fmt::Display for VolumeName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::LEGACY {
            return f.write_str(HISTORY);
        }
        write!(f, "{}.{:06}.vol", PREFIXES[self.role as usize].1, self.number)
    }
}

/// The file of the feed that begins with this commit.
pub(crate) fn feed_name(first_commit: u64) -> String {
    format!("feed.{first_commit}")
}

pub(crate) fn parse_feed_name(name: &str) -> Option<u64> {
    name.strip_prefix("feed.")?.parse().ok().filter(|first| feed_name(*first) == name)
}

/// Whether a writer may remove the file when it opens the store. That includes format 1's
/// `history.N.new`, once a migration has dealt with it.
pub(super) fn is_temporary(name: &str) -> bool {
    let epoch = name.strip_prefix("history.").and_then(|rest| rest.strip_suffix(".new"));
    [NEW_JOURNAL, NEW_SNAPSHOT, NEW_FEED].contains(&name)
        || parse_feed_name(name).is_some()
        || epoch.is_some_and(|n| n.parse::<u64>().is_ok())
}

pub(crate) fn is_junk_file(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    JUNK_FILES
        .iter()
        .any(|junk| junk.strip_suffix('*').map_or(name == *junk, |start| name.starts_with(start)))
}
