//! Records a moving robot arm in a child process, kills it in mid-write, and recovers.
//!
//! `cargo run --release --example crash [-- PATH]`. With a path, the store stays there.

mod scene;

use std::error::Error;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Instant, UNIX_EPOCH};

use scenelog::{Message, Store, VectorClock, generate_message_id};

/// The recorder is killed once it has acknowledged this many messages.
const KILL_AFTER: u64 = 3000;

/// Appends frames until it is killed, and prints each one's number once it is durable.
fn record(path: &Path) -> Result<(), Box<dyn Error>> {
    let store = Store::open(path)?;
    let start = UNIX_EPOCH.elapsed()?.as_secs_f64();
    for n in 1.. {
        let ops = if n == 1 { scene::build() } else { scene::pose(n) };
        let (id, clock) = (generate_message_id("arm", n), VectorClock::from([("arm", n)]));
        let milliseconds = (1000.0 * (start + n as f64 / scene::RATE)).round();
        store.append(Message::new(id, "arm", clock, n, milliseconds, ops)?)?;
        writeln!(std::io::stdout(), "{n}")?;
    }
    Ok(())
}

/// Returns how many messages the recorder had acknowledged when it died.
fn record_and_kill(path: &Path) -> Result<u64, Box<dyn Error>> {
    let mut command = Command::new(std::env::current_exe()?);
    let mut recorder = command.arg("--record").arg(path).stdout(Stdio::piped()).spawn()?;
    let mut acknowledged = 0;
    for line in BufReader::new(recorder.stdout.take().ok_or("no pipe")?).lines() {
        acknowledged = line?.parse()?;
        if acknowledged == KILL_AFTER {
            recorder.kill()?;
        }
    }
    recorder.wait()?;
    if acknowledged < KILL_AFTER { Err("the recorder failed".into()) } else { Ok(acknowledged) }
}

fn main() -> Result<(), Box<dyn Error>> {
    let scratch = tempfile::tempdir()?;
    let path = match &std::env::args_os().skip(1).map(PathBuf::from).collect::<Vec<_>>()[..] {
        [flag, path] if flag.as_os_str() == "--record" => return record(path),
        [path] if path.exists() => return Err(format!("{path:?} exists; give a new path").into()),
        [path] => path.clone(),
        _ => scratch.path().join("arm.scenelog"),
    };
    let acknowledged = record_and_kill(&path)?;
    println!(
        "Killed the recorder in mid-write, after it had acknowledged {acknowledged} messages."
    );

    let start = Instant::now();
    let store = Store::open(&path)?;
    let (graph, elapsed) = (store.graph(), start.elapsed());
    let (messages, nodes) = (store.position(), graph.node_count());
    println!("Recovered {messages} messages and {nodes} nodes in {elapsed:.1?}.");

    let last_pose = scene::pose(messages);
    let is_in_place =
        last_pose.iter().all(|op| graph.property(op.key(), op.path()) == Some(op.value()));
    if messages < acknowledged || !is_in_place {
        return Err("something was lost".into());
    }
    println!("Nothing that was acknowledged is missing, and the arm is in its last pose.");
    Ok(store.close()?)
}
