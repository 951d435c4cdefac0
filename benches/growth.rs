//! Whether time and memory grow in proportion, for shapes that tend to make them grow faster.
//!
//! `cargo bench --bench growth` runs each shape at two sizes, each in a process of its own: append
//! in batches of 100 (meshes one at a time), checkpoint, close, reopen, and hash the graph.

use std::error::Error;
use std::process::Command;
use std::time::Instant;

use scenelog::{Message, OpType, Operation, Store, Value, VectorClock, generate_message_id};

/// The session and the operation of message `n`, at `size`.
type Shape = fn(n: u64, size: u64) -> (String, Operation);

const CHILDREN: usize = 0;
const MESHES: usize = 4;
const SHAPES: [(&str, u64, Shape); 5] = [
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
];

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

fn main() -> Result<(), Box<dyn Error>> {
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [flag, index, size] if flag == "--shape" => return run(index.parse()?, size.parse()?),
        arguments if !arguments.iter().any(|argument| argument == "--bench") => return Ok(()),
        _ => {}
    }
    println!(
        "| Shape | Size | Time | At ten times the size | Peak memory | At ten times the size |"
    );
    println!("|---|---|---|---|---|---|");
    for (index, (name, size, _)) in SHAPES.into_iter().enumerate() {
        let ((seconds, memory), tenfold) = (measure(index, size)?, measure(index, 10 * size)?);
        let (slower, larger) = (tenfold.0 / seconds, tenfold.1 / memory);
        println!(
            "| {name} | {size} | {seconds:.2} s | {slower:.1}x | {memory:.0} MB | {larger:.1}x |"
        );
    }
    Ok(())
}
