//! Several typists on a network that reorders. No character is typed twice, so what each edit meant can
//! be checked without a model of the merge.
//!
//! `SCENELOG_RUNS` sets how many seeds run, and `SCENELOG_SEED` the first.

use std::collections::{HashMap, HashSet};

use fastrand::Rng;
use scenelog::{CommitOptions, Message, Operation, Options, Retention, Session, Store};

use super::{delete, init, insert, note};
use crate::support::{Place, message, model, setting, stored};

/// What happens beside typing, undos and restarts.
#[derive(Clone, Copy, Debug)]
struct Habits {
    /// Whether a message may come before one that its author had.
    has_gaps: bool,
    has_sets: bool,
    has_vuer: bool,
    prunes: bool,
}

/// The characters that edits inserted, and those that they deleted.
type Meant = [Vec<char>; 2];

struct Typist {
    session: Session,
    place: Place,
    cursor: usize,
    pending: Meant,
    /// The indexes of the messages that it has.
    has: HashSet<usize>,
}

struct Room {
    rng: Rng,
    habits: Habits,
    typists: Vec<Typist>,
    /// Each message, with what it meant.
    written: Vec<(Message, Meant)>,
    /// Each text that a typist saw.
    views: HashSet<String>,
    letters: u32,
}

fn open(place: &Place, index: usize) -> Session {
    let store = Options::new().checkpoint_entries(40).open(&place.path).unwrap();
    store.session(format!("typist{index}")).unwrap()
}

impl Room {
    fn new(seed: u64, habits: Habits) -> Self {
        let (mut rng, (written, views, letters)) = (Rng::with_seed(seed), Default::default());
        let typist = |index| {
            let (place, (cursor, pending, has)) = (Place::new(), Default::default());
            Typist { session: open(&place, index), place, cursor, pending, has }
        };
        let typists = (0..rng.usize(3..=4)).map(typist).collect();
        Self { rng, habits, typists, written, views, letters }
    }

    fn fresh(&mut self) -> String {
        let first = self.letters;
        self.letters += [1, 1, 1, 2, 9][self.rng.usize(..5)];
        (first..self.letters).map(|n| char::from_u32(0x4e00 + n).unwrap()).collect()
    }

    fn edit(&mut self, index: usize) {
        let (fresh, rng) = (self.fresh(), &mut self.rng);
        let Typist { session, cursor, pending: [inserted, deleted], .. } = &mut self.typists[index];
        let mut text = Vec::from_iter(note(&session.graph()).chars());
        *cursor = if rng.u8(..4) == 0 { rng.usize(..=text.len()) } else { text.len().min(*cursor) };
        let (op, span, piece) = match rng.u8(..40) {
            0 if self.habits.has_sets => (init(&fresh), 0..text.len(), &*fresh),
            1 if self.habits.has_sets => {
                (Operation::string_set("scene", "note", &fresh), 0..text.len(), &*fresh)
            }
            2..12 => {
                let start = cursor.saturating_sub([1, 1, 6][rng.usize(..3)]);
                (delete(start, *cursor - start), start..*cursor, "")
            }
            _ => (insert(*cursor, &fresh), *cursor..*cursor, &*fresh),
        };
        *cursor = span.start + piece.chars().count() * usize::from(rng.u8(..8) > 0);
        inserted.extend(piece.chars());
        deleted.extend(text.splice(span, piece.chars()));
        session.edit(op).unwrap();
        let text = String::from_iter(text);
        assert_eq!(note(&session.graph()), text);
        self.views.insert(text);
    }

    fn record(&mut self, index: usize, message: Message, meant: Meant) {
        self.typists[index].has.insert(self.written.len());
        self.written.push((message, meant));
    }

    fn commit(&mut self, index: usize) {
        let Typist { session, pending, .. } = &mut self.typists[index];
        let (receipts, meant) = (session.deferred_receipts(), std::mem::take(pending));
        session.commit_deferred(CommitOptions::new()).unwrap();
        session.store().flush().unwrap();
        receipts.try_iter().for_each(|receipt| self.record(index, receipt.message, meant.clone()));
    }

    /// Delivers some messages. Without gaps, they are the oldest that it lacks.
    fn deliver(&mut self, index: usize, most: usize) {
        let Typist { session, has, .. } = &mut self.typists[index];
        let mut lacking = Vec::from_iter((0..self.written.len()).filter(|n| !has.contains(n)));
        if self.habits.has_gaps {
            self.rng.shuffle(&mut lacking);
        }
        lacking.truncate(most);
        for some in lacking.chunks(self.rng.usize(1..6)) {
            session.store().append_batch(some.iter().map(|n| self.written[*n].0.clone())).unwrap();
        }
        has.extend(lacking);
    }

    /// vuer sends bare positions, here into the text that the typist `index` has stored.
    fn vuer_edits(&mut self, index: usize) {
        let (fresh, store) = (self.fresh(), self.typists[index].session.store());
        let position = self.rng.usize(..=note(&store.graph()).chars().count());
        let own = Vec::from_iter(
            self.written.iter().map(|it| &it.0).filter(|it| it.session_id() == "vuer"),
        );
        let op = match (self.rng.u8(..6), self.rng.choice(&own)) {
            (0, Some(earlier)) => Operation::meta_undo(earlier.id()),
            (1, _) => delete(position, 2),
            _ => insert(position, fresh),
        };
        let time = own.last().map_or(0, |last| last.lamport_time()).max(store.info().lamport_time);
        self.written
            .push((message("vuer", own.len() as u64 + 1, time + 1, [op]), Meant::default()));
    }

    fn step(&mut self) {
        let (index, Habits { has_vuer, prunes, .. }) =
            (self.rng.usize(..self.typists.len()), self.habits);
        match self.rng.u8(..100) {
            0..45 => self.edit(index),
            45..70 => self.commit(index),
            // No replica can undo what it has folded.
            step @ 70..77 if !prunes => {
                self.commit(index);
                let session = &mut self.typists[index].session;
                let receipt = if step < 74 { session.undo() } else { session.redo() };
                receipt
                    .unwrap()
                    .into_iter()
                    .for_each(|it| self.record(index, it.message, Meant::default()));
            }
            70..73 => {
                let keep = Retention::entries(self.rng.u64(..20)).fold_unacknowledged();
                self.typists[index].session.store().prune(keep).unwrap();
            }
            77 => {
                let Typist { session, place, pending, .. } = &mut self.typists[index];
                session.store().close().unwrap();
                (*session, *pending) = (open(place, index), Meant::default());
            }
            78..83 if has_vuer => self.vuer_edits(index),
            // One typist is mostly offline.
            _ if index == 0 && self.rng.u8(..8) > 0 => {}
            _ => self.deliver(index, 12),
        }
    }

    /// Returns the text that all end in.
    fn run(&mut self, context: &str) -> String {
        (0..500).for_each(|_| self.step());
        (0..self.typists.len()).for_each(|index| self.commit(index));
        (0..self.typists.len()).for_each(|index| self.deliver(index, usize::MAX));
        let expected = model::graph(self.written.iter().map(|(message, _)| message));
        let Habits { has_gaps, has_sets, has_vuer, prunes } = self.habits;
        for Typist { session, place, .. } in &self.typists {
            let store = session.store();
            if store.info().divergences.is_empty() {
                assert_eq!(note(&store.graph()), note(&expected), "{context}");
                assert!(
                    store.graph() == expected && store.graph().texts() == expected.texts(),
                    "{context}"
                );
            } else {
                assert!(prunes && (has_gaps || has_sets || has_vuer), "{context}");
            }
            check_past(store, place, &mut self.rng, context);
            store.close().unwrap();
            Store::verify(&place.path).unwrap();
        }
        note(&expected)
    }

    fn check_meaning(&self, text: &str, context: &str) {
        let undone = model::undone(&model::sorted(self.written.iter().map(|(message, _)| message)));
        let live = || self.written.iter().filter(|(message, _)| !undone.contains_key(message.id()));
        let [inserted, deleted] =
            [0, 1].map(|n| HashSet::<char>::from_iter(live().flat_map(|it| it.1[n].clone())));
        assert_eq!(HashSet::from_iter(text.chars()), &inserted - &deleted, "{context}");
        // Behind a gap, a typist may see characters in the wrong place for a while.
        let places = HashMap::<char, usize>::from_iter(text.chars().zip(0..));
        for view in self.views.iter().filter(|_| !self.habits.has_gaps) {
            assert!(view.chars().filter_map(|char| places.get(&char)).is_sorted(), "{context}");
        }
    }
}

/// Seeks, playback, a series and a clip all give the texts that a plain replay does.
fn check_past(store: &Store, place: &Place, rng: &mut Rng, context: &str) {
    let (first, last, all) = (store.info().earliest_position, store.position(), stored(store));
    let start = rng.u64(first..last.max(first + 1));
    store.clip(place.beside("clip"), start + 1..).unwrap();
    assert!(Store::open(place.beside("clip")).unwrap().graph() == store.graph(), "{context}");
    if store.info().folded > 0 {
        return;
    }
    for (position, frame) in (1..).zip(store.playback(0).unwrap()) {
        let frame = frame.unwrap();
        if position % 20 == start % 20 {
            let expected = model::graph(&all[..position as usize]);
            assert!(
                frame.graph == expected && store.graph_at(position).unwrap() == expected,
                "{context}"
            );
        }
    }
    let sample = store.series("scene", "note", ..).unwrap().last().unwrap().unwrap();
    assert_eq!(sample.value.as_str().unwrap(), note(&store.graph()), "{context}");
}

fn seeds() -> impl Iterator<Item = u64> {
    (setting("SCENELOG_SEED", 1)..).take(setting("SCENELOG_RUNS", 4) as usize)
}

#[test]
fn every_edit_does_what_its_author_meant() {
    for seed in seeds() {
        let habits = Habits {
            has_gaps: seed & 1 == 0,
            prunes: seed & 2 == 0,
            has_sets: false,
            has_vuer: false,
        };
        let (mut room, context) = (Room::new(seed, habits), format!("seed {seed}"));
        let text = room.run(&context);
        room.check_meaning(&text, &context);
        assert!(text.chars().count() > 20, "{context}");
    }
}

#[test]
fn replicas_agree_beside_sets_and_a_vuer_peer() {
    for seed in seeds() {
        let [has_gaps, prunes, has_sets] = [1, 2, 4].map(|bit| seed & bit == 0);
        let habits = Habits { has_gaps, prunes, has_sets, has_vuer: !has_sets || seed % 3 > 0 };
        Room::new(seed, habits).run(&format!("seed {seed}"));
    }
}
