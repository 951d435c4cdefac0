//! Whether time and memory grow in proportion, for shapes that tend to make them grow faster.
//!
//! `cargo bench --bench growth` runs each shape at two sizes, each in a process of its own: append
//! in batches of 100 (meshes one at a time), checkpoint, close, reopen, and hash the graph.
//!
//! It then runs every operation type on a node that holds large values, in a store in memory: in
//! batches and one commit at a time, without and with a subscriber. `-- --edits SIZE` runs only that.
//!
//! Last it reads the past of stores in the shapes of [`reads`]. `-- --reads` runs only those, and
//! `-- --reads PERCENT` at that share of their sizes.
//!
//! Ten times the size should cost about ten times as much. Each figure is from one run, and the
//! first shape's ratio of times varies between runs. Edits and reads are in processor time.
//! Playback of floats that two replicas add to is known to be quadratic: see docs/late-messages.md.

#[path = "common/reads.rs"]
mod reads;

use std::error::Error;
use std::process::Command;
use std::time::Instant;

use scenelog::{
    Message, Object, OpType, Operation, Store, Value, VectorClock, generate_message_id,
};

/// The session and the operation of message `n`, at `size`.
type Shape = fn(n: u64, size: u64) -> (String, Operation);

const CHILDREN: usize = 0;
const MESHES: usize = 4;
const SHAPES: [(&str, u64, Shape); 7] = [
    ("Children of one parent, then removed one by one", 100_000, |n, size| match n {
        _ if n <= size => ("a".into(), Operation::node_insert(n.to_string(), "Box")),
        _ => ("a".into(), Operation::node_remove((n - size).to_string())),
    }),
    ("Nodes in one chain", 100_000, |n, _| {
        let parent = if n == 1 { "scene".into() } else { (n - 1).to_string() };
        ("a".into(), Operation::node_insert(n.to_string(), "Group").with_parent(parent))
    }),
    ("Session ids", 10_000, |n, _| (format!("s{n}"), Operation::number_add("scene", "x", 1))),
    ("Pushes to one array", 100_000, |n, _| ("a".into(), Operation::array_push("scene", "all", n))),
    ("Meshes of 4 MB, in one property", 25, |n, _| {
        let mut bytes = vec![0; 4_000_000];
        fastrand::Rng::with_seed(n).fill(&mut bytes);
        ("a".into(), Operation::new(OpType::ArraySet, "scene", "mesh", vec![Value::bytes(bytes)]))
    }),
    ("Unions of one item with one array", 2_000, |n, _| {
        ("a".into(), Operation::array_union("scene", "all", [n]))
    }),
    ("Pushes, unions and removes on one array", 20_000, |n, _| match n % 4 {
        0 => ("a".into(), Operation::array_remove("scene", "all", n / 2)),
        1 => ("a".into(), Operation::array_union("scene", "all", [n])),
        _ => ("a".into(), Operation::array_push("scene", "all", n & !1)),
    }),
];

/// The operations of message `n`, on what [`large_node`] made at `size`.
type Edit = fn(n: u64, size: u64) -> Vec<Operation>;

const EDITS: [(&str, Edit); 17] = [
    ("`array.push`", |n, _| vec![Operation::array_push("scene", "array", n)]),
    ("`array.union`", |n, size| vec![Operation::array_union("scene", "array", [size + n])]),
    ("`array.remove`, from the front", |n, _| vec![Operation::array_remove("scene", "array", n)]),
    ("`array.remove`, from the back", |n, size| {
        vec![Operation::array_remove("scene", "array", size + 1 - n)]
    }),
    ("`array.remove`, of an absent item", |_, _| {
        vec![Operation::array_remove("scene", "array", 0)]
    }),
    ("An item moved to the end", |n, size| {
        let item = scattered(n, size);
        vec![
            Operation::array_remove("scene", "array", item),
            Operation::array_push("scene", "array", item),
        ]
    }),
    ("`object.merge`, of a new key", |n, size| vec![merge(size + n, 0)]),
    ("`object.merge`, of an old key", |n, size| vec![merge(scattered(n, size), n)]),
    ("`string.concat`", |_, _| vec![Operation::string_concat("scene", "text", "more")]),
    ("`text.insert`", |n, size| vec![insert(10 * scattered(n, size), "more")]),
    ("`text.delete`", |n, size| vec![delete(5 * scattered(n, size))]),
    ("A character replaced", |n, size| {
        vec![delete(9 * scattered(n, size)), insert(9 * scattered(n, size), "!")]
    }),
    ("`color.blend`, skipped on a text", |n, _| match n {
        1 => vec![insert(0, "more")],
        _ => vec![Operation::color_blend("scene", "text", "#ff8800")],
    }),
    ("`node.insert` and `node.remove`", |n, _| match n % 3 {
        0 => vec![Operation::node_remove((n - 1).to_string())],
        _ => vec![Operation::node_insert(n.to_string(), "Box")],
    }),
    ("`node.move`", |n, _| match n % 2 {
        0 => {
            vec![Operation::node_move((n - 1).to_string()).with_value(Object::from([("index", 0)]))]
        }
        _ => vec![Operation::node_insert(n.to_string(), "Box")],
    }),
    ("`node.replace`", |n, _| match n % 2 {
        0 => vec![Operation::node_replace(scattered(n, n).to_string(), "Mesh")],
        _ => vec![Operation::node_insert(n.to_string(), "Box")],
    }),
    ("`meta.undo` and `meta.redo`, of the last union", |n, size| match n % 3 {
        1 => vec![Operation::array_union("scene", "array", [size + n])],
        2 => vec![Operation::meta_undo(generate_message_id("a", n - 1))],
        _ => vec![Operation::meta_redo(generate_message_id("a", n - 2))],
    }),
];

/// How many messages a commit takes, and whether there is a subscriber.
const MODES: [(usize, bool); 4] = [(100, false), (100, true), (1, false), (1, true)];

fn scattered(n: u64, size: u64) -> u64 {
    fastrand::Rng::with_seed(n).u64(1..=size)
}

fn merge(key: u64, value: u64) -> Operation {
    Operation::object_merge("scene", "object", [(key.to_string(), value)])
}

fn insert(position: u64, text: &str) -> Operation {
    Operation::text_insert("scene", "text", position as i64, text)
}

fn delete(position: u64) -> Operation {
    Operation::text_delete("scene", "text", position as i64, 1)
}

fn large_node(size: u64) -> Operation {
    Operation::node_insert("scene", "Scene").with_value(Object::from([
        ("bytes", Value::bytes(vec![0; 100 * size as usize])),
        ("array", Vec::from_iter(1..=size).into()),
        ("object", Object::from_iter((1..=size).map(|n| (n.to_string(), 0))).into()),
        ("text", "0123456789".repeat(size as usize).into()),
    ]))
}

/// All have one timestamp, so that an event must compare values to tell whether a node changed.
fn message(session: &str, n: u64, time: u64, ops: Vec<Operation>) -> scenelog::Result<Message> {
    let clock = VectorClock::from([(session, n)]);
    Message::new(generate_message_id(session, n), session, clock, time, 0.0, ops)
}

/// An operation of this type on a small property, if it takes one of a few usual operands.
fn small_edit(otype: OpType) -> Option<Operation> {
    let (vector, quaternion) = ([1.0; 3].into(), [0.0, 0.0, 0.0, 1.0].into());
    let operands: [Value; 6] =
        ["#ff8800".into(), 1.into(), true.into(), vector, quaternion, Object::new().into()];
    let mut ops = operands.into_iter().map(|value| Operation::new(otype, "scene", "x", value));
    ops.find(|op| message("a", 1, 1, vec![op.clone()]).is_ok())
}

fn processor_seconds() -> Result<f64, Box<dyn Error>> {
    // The count is brought up to date when the thread gives way.
    std::thread::yield_now();
    let stat = std::fs::read_to_string("/proc/thread-self/schedstat")?;
    Ok(stat.split(' ').next().ok_or("no processor time")?.parse::<f64>()? * 1e-9)
}

fn time_edits(
    edit: &dyn Fn(u64, u64) -> Vec<Operation>,
    size: u64,
    (batch, subscribed): (usize, bool),
) -> Result<f64, Box<dyn Error>> {
    let store = Store::in_memory()?;
    store.append(message("first", 1, 0, vec![large_node(size)])?)?;
    let mut events = subscribed.then(|| store.subscribe().1);
    let messages = (1..=size).map(|n| message("a", n, n, edit(n, size)));
    let messages = messages.collect::<Result<Vec<_>, _>>()?;
    let start = processor_seconds()?;
    for messages in messages.chunks(batch) {
        store.append_batch(messages.iter().cloned())?;
        events.as_mut().map(scenelog::Events::try_recv);
    }
    Ok(processor_seconds()? - start)
}

/// For each mode, the microseconds that a message takes, and the ratio of times at ten times the size.
fn measure_edits(
    edit: &dyn Fn(u64, u64) -> Vec<Operation>,
    size: u64,
) -> Result<[(f64, f64); 4], Box<dyn Error>> {
    let mut cells = [(0.0, 0.0); 4];
    for (cell, mode) in cells.iter_mut().zip(MODES) {
        let runs = (0..10).map(|_| time_edits(edit, size, mode));
        let seconds = runs.sum::<Result<f64, _>>()? / 10.0;
        *cell = (seconds * 1e6 / size as f64, time_edits(edit, 10 * size, mode)? / seconds);
    }
    Ok(cells)
}

fn print_edits(size: u64) -> Result<(), Box<dyn Error>> {
    let print = |name: &str, cells: [(f64, f64); 4]| {
        let cells = cells.map(|(micros, slower)| format!("{micros:.1} µs, {slower:.1}x"));
        println!("| {name} | {} |", cells.join(" | "));
    };
    println!("| Operation | In batches | With a subscriber | One by one | With a subscriber |");
    println!("|---|---|---|---|---|");
    for (name, edit) in EDITS {
        print(name, measure_edits(&edit, size)?);
    }
    let mut worst = [(0.0, 0.0); 4];
    let is_covered = |otype| EDITS.iter().any(|(name, _)| name.contains(&format!("`{otype}`")));
    for otype in OpType::ALL.iter().copied().filter(|otype| !is_covered(*otype)) {
        let op = small_edit(otype).ok_or_else(|| format!("{otype} needs a row"))?;
        for (worst, cell) in worst.iter_mut().zip(measure_edits(&|_, _| vec![op.clone()], size)?) {
            *worst = if cell.1 > worst.1 { cell } else { *worst };
        }
    }
    print("The worst of the other types", worst);
    Ok(())
}

/// Prints the seconds that it took, and the peak memory in MB.
fn run(index: usize, size: u64) -> Result<(), Box<dyn Error>> {
    let (folder, shape) = (tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?, SHAPES[index].2);
    let (count, batch) = match index {
        CHILDREN => (2 * size, 100),
        MESHES => (size, 1),
        _ => (size, 100),
    };
    let start = Instant::now();
    let store = Store::open(folder.path())?;
    for first in (1..=count).step_by(batch) {
        let message = |n| {
            let (session, op) = shape(n, size);
            let clock = VectorClock::from([(&session, n)]);
            Message::new(generate_message_id(&session, n), session, clock, n, n as f64, [op])
        };
        store.append_batch(
            (first..=count).take(batch).map(message).collect::<Result<Vec<_>, _>>()?,
        )?;
    }
    store.checkpoint()?;
    store.close()?;
    let hash = store.graph().content_hash();
    drop(store);
    assert_eq!(Store::open(folder.path())?.graph().content_hash(), hash);
    let seconds = start.elapsed().as_secs_f64();
    let status = std::fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    println!("{seconds} {}", peak.ok_or("no peak memory")?.trim().parse::<f64>()? * 1024e-6);
    Ok(())
}

fn measure(index: usize, size: u64) -> Result<(f64, f64), Box<dyn Error>> {
    let arguments = ["--shape".into(), index.to_string(), size.to_string()];
    let output = Command::new(std::env::current_exe()?).args(arguments).output()?;
    let printed = String::from_utf8(output.stdout)?;
    let failure = || String::from_utf8_lossy(&output.stderr).into_owned();
    let (seconds, megabytes) = printed.trim().split_once(' ').ok_or_else(failure)?;
    Ok((seconds.parse()?, megabytes.parse()?))
}

fn spelled(size: u64) -> String {
    match size {
        ..1000 => size.to_string(),
        _ => format!("{},{:03}", size / 1000, size % 1000),
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [flag, index, size] if flag == "--shape" => return run(index.parse()?, size.parse()?),
        [flag, size, ..] if flag == "--edits" => return print_edits(size.parse()?),
        [flag, percent, ..] if flag == "--reads" => {
            return reads::print(percent.parse().unwrap_or(100));
        }
        arguments if !arguments.iter().any(|argument| argument == "--bench") => return Ok(()),
        _ => {}
    }
    println!("<!-- shapes -->\n");
    println!(
        "| Shape | Size | Time | At ten times the size | Peak memory | At ten times the size |"
    );
    println!("|---|---|---|---|---|---|");
    for (index, (name, size, _)) in SHAPES.into_iter().enumerate() {
        let ((seconds, memory), tenfold) = (measure(index, size)?, measure(index, 10 * size)?);
        let size = spelled(size);
        let (slower, larger) = (tenfold.0 / seconds, tenfold.1 / memory);
        println!(
            "| {name} | {size} | {seconds:.2} s | {slower:.1}x | {memory:.0} MB | {larger:.1}x |"
        );
    }
    println!("\n<!-- /shapes -->\n\n<!-- edits -->\n");
    print_edits(2_000)?;
    println!("\n<!-- /edits -->\n\n<!-- reads -->\n");
    reads::print(100)?;
    println!("\n<!-- /reads -->");
    Ok(())
}
