//! A writer for the benchmark's row `followed`: `timed_writer STORE COUNT BATCH`. It uses only the
//! released API, so that the release can build it too.
//!
//! It opens the store, says so, waits for a line of input, and prints the seconds through `close`.

#[allow(dead_code, reason = "it has other workloads too")]
mod generate;

use std::time::Instant;

use scenelog::Store;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [path, count, batch] = &arguments[..] else { return Err("STORE COUNT BATCH".into()) };
    let messages = Vec::from_iter(generate::Poses::new(1000).take(count.parse()?));
    let (store, batch) = (Store::open(path)?, batch.parse()?);
    println!("ready");
    std::io::stdin().read_line(&mut String::new())?;
    let start = Instant::now();
    for messages in messages.chunks(batch) {
        store.append_batch(messages.iter().cloned())?;
    }
    store.checkpoint()?;
    store.close()?;
    println!("{}", start.elapsed().as_secs_f64());
    Ok(())
}
