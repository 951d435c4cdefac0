//! Series and tables against a plain replay, on tracks that are busy enough to be stored as columns.
//! `SCENELOG_CASES` sets how many recordings there are.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use fastrand::Rng;
use scenelog::{
    Column, Dtype, Message, Moment, Object, OpType, Operation, OperationMeta, Retention,
    SceneGraph, Store, TableOptions, Tensor, Value, VectorClock, apply_operation,
};

use crate::support::{Place, copy_folder, model, setting, unscheduled};

const NODES: [&str; 2] = ["elbow", "wrist"];
const PATHS: [&str; 2] = ["p", "q"];
const KEYS: [&[&str]; 7] =
    [&[], &["0"], &["-1"], &["right"], &["right", "1"], &["1", "0"], &["state", "on"]];
const STYLES: u8 = 14;
/// Later than anything in the golden stores.
const START: (u64, f64) = (1_000_000, 1.8e12);

fn float(rng: &mut Rng) -> f64 {
    match rng.u8(..40) {
        0 => f64::from_bits(0x7ff0_0000_0000_0001 | rng.u64(..)),
        1 => -0.0,
        2 => f64::INFINITY,
        _ => rng.f64(),
    }
}

fn value(rng: &mut Rng, style: u8) -> Value {
    let floats = |rng: &mut Rng, len| Value::from(Vec::from_iter((0..len).map(|_| float(rng))));
    let mixed =
        |rng: &mut Rng| if rng.bool() { rng.i64(-3..3).into() } else { Value::from(float(rng)) };
    match style {
        0 | 1 => floats(rng, 3),
        2 => float(rng).into(),
        3 => rng.i64(-100..100).into(),
        4 => [mixed(rng), mixed(rng), mixed(rng)].into(),
        5 => [floats(rng, 2), floats(rng, 2)].into(),
        6 | 7 => {
            let dtype = [Dtype::Float32, Dtype::Int16][usize::from(style - 6)];
            let data = Vec::from_iter((0..4 * dtype.size()).map(|_| rng.u8(..)));
            Tensor::new(dtype, &[2, 2], data).unwrap().into()
        }
        8 => {
            let state = Object::from([("on", Value::from(rng.bool())), ("at", rng.u64(..).into())]);
            let right = (rng.u8(..8) > 0).then(|| ("right", floats(rng, 4)));
            Object::from_iter([("state", state.into())].into_iter().chain(right)).into()
        }
        9 => {
            let len = rng.usize(..24);
            floats(rng, len)
        }
        10 => [Value::from(float(rng)), "XYZ".into()].into(),
        11 => [Value::Null, "a".into(), Value::bytes([1, 2]), rng.bool().into()][rng.usize(..4)]
            .clone(),
        12 => Object::from([("right", Value::bytes(vec![rng.u8(..3); 17_000]))]).into(),
        _ => {
            let style = rng.u8(..STYLES - 2);
            value(rng, style)
        }
    }
}

/// Writes one recording, and keeps all its messages.
struct Writer {
    rng: Rng,
    messages: Vec<Message>,
    sequences: HashMap<&'static str, u64>,
    styles: BTreeMap<(&'static str, &'static str), u8>,
    /// No undo names an earlier message.
    first_target: usize,
    jitter: u32,
}

impl Writer {
    fn message(&mut self, session: &'static str, ops: Vec<Operation>) -> Message {
        let sequence = *self.sequences.entry(session).and_modify(|last| *last += 1).or_insert(1);
        let (count, clock) = (self.messages.len() as u64, VectorClock::from([(session, sequence)]));
        let jitter = if count > 100 { self.rng.u32(..=self.jitter) } else { 0 };
        // Successive messages often share a time, and the message order must break that tie.
        let stamp = START.1 + (count / 2 * 10) as f64 + f64::from(jitter);
        let id = if self.rng.u16(..500) == 0 {
            format!("free{count}")
        } else {
            format!("{session}:{sequence}")
        };
        self.messages.push(Message::new(id, session, clock, START.0 + count, stamp, ops).unwrap());
        self.messages[count as usize].clone()
    }

    fn operation(&mut self, (node, path): (&'static str, &'static str), noise: u16) -> Operation {
        let rng = &mut self.rng;
        let style = *self.styles.entry((node, path)).or_insert_with(|| rng.u8(..STYLES));
        let with_value =
            |rng: &mut Rng, op: Operation| op.with_value(Object::from([(path, value(rng, style))]));
        match rng.u16(..noise) {
            0 => Operation::node_remove(node),
            1 => Operation::node_replace(node, "Box"),
            2 | 3 => with_value(rng, Operation::node_replace(node, "Box")),
            4 => with_value(rng, Operation::node_insert(node, "Box")),
            5..9 => Operation::vector3_add(node, path, [1.0, 2.0, 3.0]),
            9..12 => Operation::number_add(node, path, 1),
            _ => Operation::new(OpType::NumberSet, node, path, value(rng, style)),
        }
    }

    fn burst(&mut self) -> Vec<Message> {
        let rng = &mut self.rng;
        self.styles.retain(|_, _| rng.u8(..4) > 0);
        let (noise, sessions) = ([20, 600, u16::MAX][rng.usize(..3)], rng.usize(1..=2));
        let (count, most_ops, undoes) = (rng.usize(30..200), rng.usize(1..=4), rng.u8(..3) == 0);
        let tracks =
            Vec::from_iter(NODES.into_iter().flat_map(|node| PATHS.map(|path| (node, path))));
        let message = |_| {
            let (session, first) =
                (["one", "two"][self.rng.usize(..sessions)], self.rng.usize(..4));
            let targets = &self.messages[self.first_target..];
            let target = self.rng.choice(targets).filter(|_| undoes && self.rng.u8(..20) == 0);
            let ops = match target.map(Message::id) {
                Some(id) if self.rng.u8(..4) > 0 => vec![Operation::meta_undo(id)],
                Some(id) => vec![Operation::meta_redo(id)],
                None => {
                    let step = usize::from(self.rng.u16(..noise) > 3);
                    let own =
                        (0..self.rng.usize(1..=most_ops)).map(|n| tracks[(first + n * step) % 4]);
                    Vec::from_iter(own).into_iter().map(|it| self.operation(it, noise)).collect()
                }
            };
            self.message(session, ops)
        };
        (0..count).map(message).collect()
    }
}

/// Returns the messages, and whether some are folded.
fn record(place: &Place, seed: u64) -> (Store, Vec<Message>, bool) {
    let mut rng = Rng::with_seed(seed);
    if rng.u8(..5) == 0 {
        let golden =
            ["0001_create/golden.scenelog", "0002_volumes/golden.scenelog"][rng.usize(..2)];
        copy_folder(
            &Path::new(env!("CARGO_MANIFEST_DIR")).join("migrations").join(golden),
            &place.path,
        );
    }
    let (store, mut late, mut is_pruned) =
        (unscheduled().open(&place.path).unwrap(), Vec::new(), false);
    let (messages, sequences, styles) = Default::default();
    let jitter = [0, 30][rng.usize(..2)];
    let mut writer =
        Writer { rng: rng.fork(), messages, sequences, styles, first_target: 0, jitter };
    // The second node is missing for the first writes.
    store.append(writer.message("one", vec![Operation::node_insert(NODES[0], "Box")])).unwrap();
    writer.first_target = 1;
    for round in 0..rng.usize(2..8) {
        let mut burst = writer.burst();
        if round == 0 {
            burst.push(writer.message("two", vec![Operation::node_insert(NODES[1], "Box")]));
        }
        match rng.u8(..8) {
            0 => late.extend(burst.extract_if(.., |message| message.session_id() == "two")),
            1 => late.append(&mut burst),
            2 => rng.shuffle(&mut burst),
            3 | 4 => burst.append(&mut late),
            _ => {}
        }
        store.append_batch(burst).unwrap();
        if late.is_empty() && rng.u8(..4) == 0 {
            is_pruned |= store.prune(Retention::entries(rng.u64(..150))).unwrap().folded > 0;
            writer.first_target = writer.messages.len();
        } else if rng.u8(..4) > 0 {
            store.checkpoint().unwrap();
        }
    }
    store.append_batch(late).unwrap();
    (store, writer.messages, is_pruned)
}

/// What one entry does to one column.
struct Step {
    /// `None` if it is folded.
    position: Option<u64>,
    time: f64,
    /// The inner `None` means that there is no value after it.
    written: Option<Option<Value>>,
    /// Whether it writes by changing the value before it.
    is_edit: bool,
    was_removed: bool,
    is_removed: bool,
}

fn descend(value: &Value, key: &str) -> Option<Value> {
    let items = match value {
        Value::Array(items) => Vec::from_iter(items.iter()),
        Value::Tensor(tensor) if tensor.shape().len() == 1 => tensor.elements().collect(),
        Value::Tensor(tensor) => {
            let row =
                |data| Tensor::new(tensor.dtype(), &tensor.shape()[1..], data).unwrap().into();
            tensor.data().chunks(tensor.data().len() / tensor.shape()[0]).map(row).collect()
        }
        other => return other.get(key).cloned(),
    };
    let index: isize = key.parse().ok()?;
    items
        .get(usize::try_from(if index < 0 { index + items.len() as isize } else { index }).ok()?)
        .cloned()
}

fn replay(store: &Store, messages: &[Message], node: &str, path: &str, keys: &[&str]) -> Vec<Step> {
    let entries = store.entries(..).map(Result::unwrap);
    let positions: HashMap<_, _> =
        entries.map(|it| (it.message.id().to_owned(), it.position)).collect();
    let (sorted, mut graph) = (model::sorted(messages), SceneGraph::new());
    let undone = model::undone(&sorted);
    let step = |message: &&Message| {
        let is_removed = |graph: &SceneGraph| graph.node(node).is_some_and(|it| it.is_deleted());
        let (had, was_removed) = (graph.property(node, path).is_some(), is_removed(&graph));
        let (meta, mut wrote) = (OperationMeta::new(message.lamport_time(), "any"), false);
        for op in message.ops() {
            wrote |= apply_operation(&mut graph, op, &meta).is_ok()
                && op.key() == node
                && op.names_path(path);
        }
        let value = graph.property(node, path).cloned();
        let is_written = if value.is_some() { wrote } else { had };
        let part = value.and_then(|value| keys.iter().try_fold(value, |it, key| descend(&it, key)));
        let (position, time) = (positions.get(message.id()).copied(), message.timestamp());
        Step {
            position,
            time,
            written: is_written.then_some(part),
            is_edit: message.ops().iter().any(|op| {
                op.key() == node && op.path() == path && op.otype().as_str().ends_with(".add")
            }),
            was_removed,
            is_removed: is_removed(&graph),
        }
    };
    sorted.iter().filter(|message| !undone.contains_key(message.id())).map(step).collect()
}

/// Unlike `==`, this tells one NaN from another.
fn exact(value: &Value) -> String {
    match value {
        Value::Float(float) => format!("{:x}", float.to_bits()),
        Value::Array(items) => format!("{:?}", Vec::from_iter(items.iter().map(|it| exact(&it)))),
        Value::Object(all) => {
            String::from_iter(all.iter().map(|(k, it)| format!("{{{k} {}}}", exact(it))))
        }
        Value::Tensor(tensor) => format!("{tensor:?} {:?}", tensor.data()),
        Value::Bytes(bytes) => format!("{} bytes {:?}", bytes.len(), bytes.first()),
        other => format!("{other:?}"),
    }
}

/// A range, as the store takes it and as the model does.
struct Range {
    ends: (Option<Moment>, Option<Moment>),
    positions: [u64; 2],
    times: [f64; 2],
}

impl Range {
    fn new(rng: &mut Rng, store: &Store, steps: &[Step]) -> Self {
        let mut range =
            Self { ends: (None, None), positions: [0, u64::MAX], times: [f64::MIN, f64::MAX] };
        let live =
            Vec::from_iter(steps.iter().filter_map(|step| Some((step.position?, step.time))));
        let live = Vec::from_iter(
            live.into_iter().filter(|it| it.0 > store.info().earliest_position + 20),
        );
        let Some((a, b)) = rng.choice(&live).zip(rng.choice(&live)) else { return range };
        match rng.u8(..3) {
            0 => {
                range.positions = [a.0.min(b.0), a.0.max(b.0)];
                range.ends = range.positions.map(|end| Some(Moment::Entry(end))).into();
            }
            1 => {
                range.times = [a.1.min(b.1), a.1.max(b.1)];
                range.ends = range.times.map(|end| Some(Moment::Time(end))).into();
            }
            _ => {}
        }
        range
    }

    fn samples<'a>(&'a self, steps: &'a [Step]) -> impl Iterator<Item = (&'a Step, &'a Value)> {
        let has = |step: &&Step| {
            step.position.is_some_and(|own| (self.positions[0]..=self.positions[1]).contains(&own))
                && (self.times[0]..=self.times[1]).contains(&step.time)
        };
        steps.iter().filter(has).filter_map(|step| Some((step, step.written.as_ref()?.as_ref()?)))
    }

    /// The cell at `time`, by a search of every step.
    fn cell(&self, steps: &[Step], time: f64, max_age: f64) -> Value {
        let time_of = |step: &Step| if step.position.is_some() { step.time } else { f64::MIN };
        let known = || {
            steps.iter().filter(|it| it.position <= Some(self.positions[1]) && time_of(it) <= time)
        };
        let is_removed =
            known().rfind(|it| it.is_removed != it.was_removed).is_some_and(|it| it.is_removed);
        let written = known().filter(|it| it.written.is_some());
        let step = written.max_by(|a, b| time_of(a).total_cmp(&time_of(b)));
        let step = step.filter(|it| !is_removed && time - it.time <= max_age);
        step.and_then(|step| step.written.clone()?).unwrap_or_default()
    }
}

/// Each number of a value, as a float.
fn numbers(value: &Value) -> Vec<u64> {
    match value {
        Value::Array(items) => items.iter().flat_map(|item| numbers(&item)).collect(),
        Value::Tensor(tensor) => tensor.elements().flat_map(|item| numbers(&item)).collect(),
        Value::Bool(flag) => numbers(&u8::from(*flag).into()),
        other => {
            Vec::from_iter(other.as_f64().map(|it| if it.is_nan() { 0 } else { it.to_bits() }))
        }
    }
}

fn numbers_of(array: scenelog::Stacked) -> Vec<u64> {
    numbers(&Tensor::new(array.dtype, &array.shape, array.data).unwrap().into())
}

/// Returns whether the series made one array.
fn check_series(
    store: &Store,
    steps: &[Step],
    range: &Range,
    (node, path, keys): (&str, &str, &[&str]),
    is_pruned: bool,
) -> bool {
    let series = store.series_between(node, path, range.ends.0.clone(), range.ends.1.clone());
    let series = keys.iter().fold(series.unwrap(), |series, key| series.at(key));
    let stacked = series.stack().unwrap();
    let found = Vec::from_iter(series.map(Result::unwrap));
    // A prune empties a tombstone, which changes what an edit of it gives. And once it has folded a
    // later write or removal, an edit's result cannot be known.
    let overwrites = |it: &Step| it.written.is_some() || (it.is_removed && !it.was_removed);
    let last_folded = steps.iter().rposition(|it| it.position.is_none() && overwrites(it));
    let is_sure = |position| {
        let own = || steps.iter().enumerate().find(|(_, it)| it.position == Some(position));
        !is_pruned
            || own()
                .is_some_and(|(at, it)| !(it.is_removed || it.is_edit && Some(at) < last_folded))
    };
    let ours = found.iter().map(|sample| (sample.position, sample.timestamp, exact(&sample.value)));
    let expected =
        range.samples(steps).map(|(step, value)| (step.position.unwrap(), step.time, exact(value)));
    let [ours, expected] = [Vec::from_iter(ours), expected.collect()].map(|mut all| {
        all.retain(|sample| is_sure(sample.0));
        all
    });
    assert_eq!(ours, expected, "{node} {path} {keys:?} {:?}", range.ends);
    let Some([positions, _, values]) = stacked else { return false };
    assert_eq!(positions.shape, [found.len()]);
    assert_eq!(numbers_of(values), Vec::from_iter(found.iter().flat_map(|it| numbers(&it.value))));
    !found.is_empty()
}

/// Returns how many of its cells have values.
fn check_table(
    rng: &mut Rng,
    store: &Store,
    columns: &[(Column, Vec<Step>)],
    range: &Range,
    is_pruned: bool,
) -> usize {
    let (mode, max_age) = (rng.u8(..3), if is_pruned || rng.bool() { f64::INFINITY } else { 25.0 });
    let options =
        TableOptions::new().between(range.ends.0.clone(), range.ends.1.clone()).max_age(max_age);
    let of_rows = if mode == 0 { &columns[..1] } else { columns };
    let times =
        of_rows.iter().flat_map(|(_, steps)| range.samples(steps)).map(|(step, _)| step.time);
    let mut times = Vec::from_iter(times);
    times.sort_by(f64::total_cmp);
    let options = match (mode, &times[..]) {
        (0, _) => options.on("c0"),
        (1, &[first, .., last]) => {
            times = (0..)
                .map(|n| first + f64::from(n) * 1000.0 / 30.0)
                .take_while(|it| *it <= last)
                .collect();
            options.rate(30.0)
        }
        _ => {
            times.dedup();
            options
        }
    };
    let asked = Vec::from_iter(columns.iter().map(|(column, _)| column.clone()));
    let table = store.table(&asked, options.clone()).unwrap();
    let rows = Vec::from_iter(table.rows().unwrap().map(Result::unwrap));
    assert_eq!(Vec::from_iter(rows.iter().map(|row| row.time)), times, "{options:?}");
    for (index, (column, steps)) in columns.iter().enumerate() {
        // The model cannot say what a removal does that arrives after the range, but sorts within it.
        let is_beyond = |step: &&Step| step.position > Some(range.positions[1]);
        let mut within = steps.iter().rev().skip_while(is_beyond).filter(is_beyond);
        let is_sure = within.all(|step| step.is_removed == step.was_removed);
        for row in rows.iter().filter(|_| is_sure) {
            let expected = exact(&range.cell(steps, row.time, max_age));
            assert_eq!(
                exact(&row.cells[index]),
                expected,
                "{column:?} at {} of {options:?}",
                row.time
            );
        }
        if let Some(array) = table.stack(Some(index)).unwrap() {
            let width = array.shape[1..].iter().product();
            let cell = |it: &Value| if it.is_null() { vec![0; width] } else { numbers(it) };
            assert_eq!(
                numbers_of(array),
                Vec::from_iter(rows.iter().flat_map(|row| cell(&row.cells[index])))
            );
        }
    }
    #[cfg(feature = "arrow")]
    {
        let mut left = &rows[..];
        for batch in table.batches().unwrap().map(Result::unwrap) {
            let own = left.split_off(..batch.num_rows()).unwrap();
            for (index, array) in batch.columns()[1..].iter().enumerate() {
                let nulls = own.iter().filter(|row| row.cells[index].is_null()).count();
                assert_eq!(array.logical_null_count(), nulls);
            }
        }
        assert!(left.is_empty());
    }
    rows.iter().flat_map(|row| &row.cells).filter(|cell| !cell.is_null()).count()
}

#[test]
fn series_and_tables_agree_with_a_plain_replay() {
    let (first, mut arrays, mut cells) = (setting("SCENELOG_SEED", 0), 0, 0);
    // The further seeds have a removal, or a tie, on either side of a range's start, or a folded removal
    // after a kept edit.
    for seed in (first..first + setting("SCENELOG_CASES", 16)).chain([3058, 3076, 5023, 1572]) {
        println!("seed {seed}");
        let (place, rng) = (Place::new(), &mut Rng::with_seed(!seed));
        let (store, messages, is_pruned) = record(&place, seed);
        // The model knows nothing of runs or set-ups, which shuffled stamps can make by chance.
        let axis = store.axis().unwrap();
        let is_in_place = |it: &Message| {
            axis.place(it.session_id(), it.lamport_time(), it.timestamp()) == it.timestamp()
        };
        let has_one_run = messages.iter().all(is_in_place);
        let mut columns = Vec::new();
        for (node, path) in NODES.into_iter().flat_map(|node| PATHS.map(|path| (node, path))) {
            for keys in [KEYS[0], KEYS[rng.usize(1..KEYS.len())]] {
                let steps = replay(&store, &messages, node, path, keys);
                let range = Range::new(rng, &store, if has_one_run { &steps } else { &[] });
                arrays += usize::from(check_series(
                    &store,
                    &steps,
                    &range,
                    (node, path, keys),
                    is_pruned,
                ));
                // A table leaves out a sample that the base has overwritten, as a scene does.
                let writes = steps
                    .iter()
                    .filter(|it| it.written.is_some() || it.is_removed != it.was_removed);
                let edits_a_tombstone = |it: &Step| it.is_edit && it.is_removed;
                if writes.is_sorted_by_key(|it| it.position.is_some())
                    && !(is_pruned && steps.iter().any(edits_a_tombstone))
                    && steps.iter().any(|it| {
                        it.position.is_some()
                            && !it.is_removed
                            && matches!(it.written, Some(Some(_)))
                    })
                {
                    let column = Column::new(format!("c{}", columns.len()), node, path);
                    columns.push((keys.iter().fold(column, Column::at), steps));
                }
            }
        }
        for _ in 0..if has_one_run && !columns.is_empty() { 3 } else { 0 } {
            let (count, range) =
                (rng.usize(1..=columns.len()), Range::new(rng, &store, &columns[0].1));
            cells += check_table(rng, &store, &columns[..count], &range, is_pruned);
        }
        store.close().unwrap();
        Store::verify(&place.path).unwrap();
    }
    assert!(arrays > 0 && cells > 0);
}

/// Long enough for several threads, and for tracks that are passed over by their summaries.
#[test]
fn a_long_recording_agrees_with_a_plain_replay() {
    let (place, rng) = (Place::new(), &mut Rng::with_seed(1));
    let store = unscheduled().open(&place.path).unwrap();
    let (messages, sequences, styles) = Default::default();
    let mut writer =
        Writer { rng: rng.fork(), messages, sequences, styles, first_target: 0, jitter: 0 };
    let (node, path) = (NODES[0], PATHS[0]);
    writer.message("one", vec![Operation::node_insert(node, "Box")]);
    for n in 0..30_000 {
        // The type widens late, and an edit needs the last value of a track that was passed over.
        let x = if n < 9000 { Value::from(n) } else { rng.f64().into() };
        let op = match n {
            20_479 => Operation::vector3_add(node, path, [1.0, 2.0, 3.0]),
            _ => Operation::array_set(node, path, [x.clone(), x.clone(), x]),
        };
        writer.message("one", vec![op]);
    }
    store.append_batch(writer.messages.clone()).unwrap();
    store.checkpoint().unwrap();
    let steps = replay(&store, &writer.messages, node, path, &[]);
    let range = Range::new(rng, &store, &[]);
    assert!(check_series(&store, &steps, &range, (node, path, &[]), false));

    let columns = [Column::new("a", node, path), Column::new("b", node, path).at(2)];
    let table = store.table(&columns, TableOptions::new().rate(0.2)).unwrap();
    let times = (0..=30).map(|tick| START.1 + 5000.0 * f64::from(tick));
    let expected = times.flat_map(|time| numbers(&range.cell(&steps, time, f64::INFINITY)));
    let expected = Vec::from_iter(expected);
    assert_eq!(numbers_of(table.stack(Some(0)).unwrap().unwrap()), expected);
    let third = Vec::from_iter(expected.into_iter().skip(2).step_by(3));
    assert_eq!(numbers_of(table.stack(Some(1)).unwrap().unwrap()), third);
}
