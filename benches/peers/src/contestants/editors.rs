//! One text in a replica in memory, as scenelog and each CRDT library edit and merge it.

use anyhow::{Context, Result};
use automerge::transaction::Transactable;
use automerge::{AutoCommit, Change, ObjId, ObjType, ROOT, ReadDoc};
use loro::{ExportMode, LoroDoc, LoroText};
use scenelog::{Message, Operation, Session, Store};
use yrs::updates::decoder::Decode;
use yrs::{Doc, GetString, Text, TextRef, Transact, Update};

/// A position, how many characters to delete there, and what to insert. Texts are ASCII, since Yrs
/// counts bytes.
pub type Patch = (usize, usize, String);

pub trait Editor: Sized {
    /// What it sends for one transaction.
    type Update: Clone;

    fn new(agent: usize) -> Result<Self>;
    fn transact(&mut self, patches: &[Patch]) -> Result<Self::Update>;
    fn receive(&mut self, updates: &[Self::Update]) -> Result<()>;
    fn text(&mut self) -> Result<String>;
}

pub fn operations(patches: &[Patch]) -> impl Iterator<Item = Operation> {
    patches.iter().flat_map(|(at, length, text)| {
        let delete = || Operation::text_delete("scene", "text", *at as i64, *length as u64);
        let insert = || Operation::text_insert("scene", "text", *at as i64, text);
        (*length > 0).then(delete).into_iter().chain((!text.is_empty()).then(insert))
    })
}

impl Editor for Session {
    type Update = Message;

    fn new(agent: usize) -> Result<Self> {
        Ok(Store::in_memory()?.session(format!("typist{agent}"))?)
    }

    fn transact(&mut self, patches: &[Patch]) -> Result<Message> {
        self.edit_batch(operations(patches))?;
        Ok(self.commit()?.context("an empty transaction")?.message)
    }

    fn receive(&mut self, updates: &[Message]) -> Result<()> {
        Ok(self.store().append_stream(updates.iter().cloned().map(Ok)).map(drop)?)
    }

    fn text(&mut self) -> Result<String> {
        let graph = self.graph();
        Ok(graph.property("scene", "text").and_then(|it| it.as_str()).unwrap_or_default().into())
    }
}

pub struct LoroEditor(pub LoroDoc, LoroText);

impl Editor for LoroEditor {
    type Update = Vec<u8>;

    fn new(agent: usize) -> Result<Self> {
        let document = LoroDoc::new();
        document.set_peer_id(agent as u64)?;
        let text = document.get_text("text");
        Ok(Self(document, text))
    }

    fn transact(&mut self, patches: &[Patch]) -> Result<Vec<u8>> {
        let before = self.0.oplog_vv();
        for (at, length, text) in patches {
            self.1.splice(*at, *length, text)?;
        }
        self.0.commit();
        Ok(self.0.export(ExportMode::updates(&before))?)
    }

    fn receive(&mut self, updates: &[Vec<u8>]) -> Result<()> {
        Ok(self.0.import_batch(updates).map(drop)?)
    }

    fn text(&mut self) -> Result<String> {
        Ok(self.1.to_string())
    }
}

pub struct YrsEditor(Doc, TextRef);

impl Editor for YrsEditor {
    type Update = Vec<u8>;

    fn new(agent: usize) -> Result<Self> {
        let document = Doc::with_client_id(agent as u64 + 1);
        let text = document.get_or_insert_text("text");
        Ok(Self(document, text))
    }

    fn transact(&mut self, patches: &[Patch]) -> Result<Vec<u8>> {
        let txn = &mut self.0.transact_mut();
        for (at, length, text) in patches {
            if *length > 0 {
                self.1.remove_range(txn, *at as u32, *length as u32);
            }
            self.1.insert(txn, *at as u32, text);
        }
        Ok(txn.encode_update_v1())
    }

    fn receive(&mut self, updates: &[Vec<u8>]) -> Result<()> {
        let mut txn = self.0.transact_mut();
        updates.iter().try_for_each(|update| Ok(txn.apply_update(Update::decode_v1(update)?)?))
    }

    fn text(&mut self) -> Result<String> {
        Ok(self.1.get_string(&self.0.transact()))
    }
}

pub struct AutomergeEditor(AutoCommit, ObjId);

impl Editor for AutomergeEditor {
    type Update = Change;

    /// All start with the same change, which creates the text.
    fn new(agent: usize) -> Result<Self> {
        let mut document = AutoCommit::new().with_actor([0].into());
        let text = document.put_object(ROOT, "text", ObjType::Text)?;
        document.commit_with(automerge::transaction::CommitOptions::default().with_time(0));
        Ok(Self(document.with_actor([agent as u8 + 1].into()), text))
    }

    fn transact(&mut self, patches: &[Patch]) -> Result<Change> {
        for (at, length, text) in patches {
            self.0.splice_text(&self.1, *at, *length as isize, text)?;
        }
        self.0.commit();
        self.0.get_last_local_change().context("an empty transaction")
    }

    fn receive(&mut self, updates: &[Change]) -> Result<()> {
        Ok(self.0.apply_changes(updates.iter().cloned())?)
    }

    fn text(&mut self) -> Result<String> {
        Ok(self.0.text(&self.1)?)
    }
}
