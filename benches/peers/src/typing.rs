//! Two people typing in one text: a recorded trace, or a synthetic one.

use std::path::Path;

use anyhow::{Result, ensure};
use fastrand::Rng;
use scenelog::Session;
use serde::Deserialize;

use crate::contestants::editors::{Editor, Patch};

#[derive(Clone)]
pub struct Transaction {
    /// 0 or 1.
    pub agent: usize,
    /// How many of the other's transactions its author had.
    pub seen: usize,
    pub patches: Vec<Patch>,
}

#[derive(Clone, Default)]
pub struct Trace {
    pub transactions: Vec<Transaction>,
    /// The text that it must end in, if that is known.
    pub end: Option<String>,
}

/// Two replicas, and what each has written.
pub struct Pair<E: Editor> {
    pub editors: [E; 2],
    pub written: [Vec<E::Update>; 2],
    received: [usize; 2],
}

impl<E: Editor> Pair<E> {
    pub fn new() -> Result<Self> {
        Ok(Self {
            editors: [E::new(0)?, E::new(1)?],
            written: Default::default(),
            received: [0; 2],
        })
    }

    /// Gives `agent` the other's transactions up to the count `seen`.
    pub fn deliver(&mut self, agent: usize, seen: usize) -> Result<()> {
        let due =
            &self.written[1 - agent][std::mem::replace(&mut self.received[agent], seen)..seen];
        if due.is_empty() { Ok(()) } else { self.editors[agent].receive(due) }
    }

    pub fn play(&mut self, Transaction { agent, seen, patches }: &Transaction) -> Result<()> {
        self.deliver(*agent, *seen)?;
        self.written[*agent].push(self.editors[*agent].transact(patches)?);
        Ok(())
    }

    /// Gives each all that the other has written, and returns the text that they agree on.
    pub fn merge(&mut self) -> Result<String> {
        (0..2).try_for_each(|agent| self.deliver(agent, self.written[1 - agent].len()))?;
        let [ours, theirs] = self.editors.each_mut().map(E::text);
        let text = ours?;
        ensure!(text == theirs?, "the replicas differ");
        Ok(text)
    }
}

/// A keystroke at `cursor` in a text of `length` letters. One in 30 jumps first, and one in 8 deletes.
pub fn keystroke(rng: &mut Rng, cursor: &mut usize, length: usize) -> Patch {
    *cursor = if rng.u8(..30) == 0 { rng.usize(..=length) } else { length.min(*cursor) };
    if *cursor > 0 && rng.u8(..8) == 0 {
        *cursor -= 1;
        return (*cursor, 1, String::new());
    }
    *cursor += 1;
    (*cursor - 1, 0, rng.lowercase().into())
}

impl Trace {
    /// Reads a concurrent trace of two agents, in the JSON of josephg/editing-traces.
    pub fn read(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct File {
            end_content: String,
            txns: Vec<Entry>,
        }
        #[derive(Deserialize)]
        struct Entry {
            agent: usize,
            parents: Vec<usize>,
            patches: Vec<Patch>,
        }
        let File { end_content, txns } = serde_json::from_slice(&std::fs::read(path)?)?;
        let (mut clocks, mut transactions) = (Vec::<[usize; 2]>::new(), Vec::new());
        for Entry { agent, parents, patches } in txns {
            ensure!(
                agent < 2 && parents.iter().all(|it| *it < clocks.len()),
                "not a trace of two agents"
            );
            let mut clock =
                [0, 1].map(|n| parents.iter().map(|it| clocks[*it][n]).max().unwrap_or(0));
            clock[agent] += 1;
            clocks.push(clock);
            transactions.push(Transaction { agent, seen: clock[1 - agent], patches });
        }
        Ok(Self { transactions, end: Some(end_content) })
    }

    /// Each agent types in bursts, and at first has all but the other's last few keystrokes.
    pub fn synthetic(count: usize) -> Result<Self> {
        let (rng, mut cursors, mut pair) =
            (&mut Rng::with_seed(1), [0; 2], Pair::<Session>::new()?);
        let mut transactions = Vec::new();
        while transactions.len() < count {
            let agent = rng.usize(..2);
            let seen = pair.written[1 - agent]
                .len()
                .saturating_sub(rng.usize(..8))
                .max(pair.received[agent]);
            pair.deliver(agent, seen)?;
            let mut length = pair.editors[agent].text()?.len();
            for _ in 0..rng.usize(1..20).min(count - transactions.len()) {
                let patch = keystroke(rng, &mut cursors[agent], length);
                length = length + patch.2.len() - patch.1;
                let transaction = Transaction { agent, seen, patches: vec![patch] };
                pair.play(&transaction)?;
                transactions.push(transaction);
            }
        }
        Ok(Self { transactions, end: None })
    }

    /// Each agent makes `count` keystrokes, and sees none of the other's.
    pub fn offline(count: usize) -> Self {
        let of = |agent| {
            let (mut rng, mut cursor, mut length) = (Rng::with_seed(agent as u64), 0, 0);
            (0..count).map(move |_| {
                let patch = keystroke(&mut rng, &mut cursor, length);
                length = length + patch.2.len() - patch.1;
                Transaction { agent, seen: 0, patches: vec![patch] }
            })
        };
        Self { transactions: (0..2).flat_map(of).collect(), end: None }
    }

    /// It is typed `times` over, each time after the text so far, of which one time leaves `length`.
    pub fn repeated(&self, times: usize, length: usize) -> Self {
        let counts =
            [0, 1].map(|agent| self.transactions.iter().filter(|it| it.agent == agent).count());
        let again = |time: usize| {
            self.transactions.iter().cloned().map(move |mut transaction| {
                transaction.seen += time * counts[1 - transaction.agent];
                transaction.patches.iter_mut().for_each(|patch| patch.0 += time * length);
                transaction
            })
        };
        Self {
            transactions: (0..times).flat_map(again).collect(),
            end: self.end.as_ref().map(|it| it.repeat(times)),
        }
    }
}
