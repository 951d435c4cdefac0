//! Replicas with sessions, over a network that delays, reorders, duplicates and partitions.
//!
//! `SCENELOG_RUNS` sets how many seeds run, and `SCENELOG_SEED` the first.

use fastrand::Rng;
use scenelog::{Error, Message, Options, Session};

use crate::support::{Place, model, random, setting};

struct Replica {
    session: Session,
    /// For each of its messages, the peers that have confirmed it, as bits.
    confirmed: std::collections::HashMap<String, u32>,
    /// Which side of the partition it is on.
    side: bool,
    place: Place,
}

enum Packet {
    Message(Message),
    Confirmation(String),
}

struct Network {
    rng: Rng,
    replicas: Vec<Replica>,
    /// Sender, receiver and content.
    in_flight: Vec<(usize, usize, Packet)>,
    /// Everything that any replica committed.
    written: Vec<Message>,
}

fn open(place: &Place, index: usize) -> Session {
    let store = Options::new().checkpoint_entries(60).open(&place.path).unwrap();
    store.session(format!("peer{index}")).unwrap()
}

impl Network {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let replica = |index| {
            let place = Place::new();
            Replica {
                session: open(&place, index),
                confirmed: Default::default(),
                side: false,
                place,
            }
        };
        let replicas = (0..rng.usize(3..=5)).map(replica).collect();
        Self { rng, replicas, in_flight: Vec::new(), written: Vec::new() }
    }

    fn send_outbox(&mut self, from: usize, most: usize) {
        for message in self.replicas[from].session.outbox().unwrap().into_iter().rev().take(most) {
            let peers = (0..self.replicas.len()).filter(|to| *to != from);
            self.in_flight.extend(peers.map(|to| (from, to, Packet::Message(message.clone()))));
        }
    }

    /// Delivers any one packet, unless the partition swallows it.
    fn deliver(&mut self) {
        let Some(index) = self.rng.choice(0..self.in_flight.len()) else { return };
        let (from, to, packet) = self.in_flight.swap_remove(index);
        if self.replicas[from].side != self.replicas[to].side {
            return;
        }
        let (peers, replica) = (self.replicas.len() as u32 - 1, &mut self.replicas[to]);
        match packet {
            Packet::Message(message) => {
                self.in_flight.push((to, from, Packet::Confirmation(message.id().into())));
                replica.session.receive(message).unwrap();
            }
            Packet::Confirmation(id) => {
                let confirmed = replica.confirmed.entry(id.clone()).or_default();
                *confirmed |= 1 << from;
                if confirmed.count_ones() == peers {
                    replica.session.ack(&id).unwrap();
                }
            }
        }
    }

    fn step(&mut self) {
        let (rng, index) = (&mut self.rng.fork(), self.rng.usize(..self.replicas.len()));
        let Replica { session, confirmed, side, place } = &mut self.replicas[index];
        let mut written = Vec::new();
        match rng.u8(..100) {
            0..30 => match session.edit(random::edit(rng)) {
                Ok(()) | Err(Error::CannotApply { .. }) => {}
                Err(error) => panic!("{error}"),
            },
            30..48 => written.push(session.commit()),
            48..54 => written.extend([session.commit(), session.undo()]),
            54..58 => written.push(session.redo()),
            58..60 => session.cancel(),
            60..62 => session.store().checkpoint().unwrap(),
            62 => {
                let before = (session.outbox().unwrap(), session.can_redo().unwrap());
                session.store().close().unwrap();
                (*session, *confirmed) = (open(place, index), Default::default());
                assert!((session.outbox().unwrap(), session.can_redo().unwrap()) == before);
            }
            63 => *side = !*side,
            64..76 => self.send_outbox(index, 3),
            _ => (0..8).for_each(|_| self.deliver()),
        }
        self.written.extend(written.into_iter().filter_map(|w| Some(w.unwrap()?.message)));
    }

    fn heal(&mut self) {
        for index in 0..self.replicas.len() {
            self.replicas[index].side = false;
            self.replicas[index].session.cancel();
            self.send_outbox(index, usize::MAX);
        }
        while !self.in_flight.is_empty() {
            self.deliver();
        }
    }
}

#[test]
fn replicas_end_with_the_model_s_graph_and_empty_outboxes() {
    for seed in (setting("SCENELOG_SEED", 1)..).take(setting("SCENELOG_RUNS", 5) as usize) {
        let mut network = Network::new(seed);
        (0..800).for_each(|_| network.step());
        network.heal();
        let expected = model::graph(&network.written);
        assert!(network.written.len() > 50, "seed {seed}");
        for Replica { session, .. } in &network.replicas {
            assert!(session.graph() == expected, "seed {seed}");
            assert_eq!(session.graph().content_hash(), expected.content_hash(), "seed {seed}");
            assert_eq!(session.store().position(), network.written.len() as u64, "seed {seed}");
            assert_eq!(session.outbox().unwrap(), [], "seed {seed}");
        }
    }
}
