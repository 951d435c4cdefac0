//! Two peers edit one scene offline, one of them restarts, and then they merge.
//!
//! `cargo run --example two_peers`

use scenelog::{DictForm, Operation, Result, Store};

/// Gives `to` what it lacks. Over a network, `have` goes one way and the messages the other.
fn catch_up(from: &Store, to: &Store) -> Result<usize> {
    let messages = from.messages_since(&to.have())?.collect::<Result<Vec<_>>>()?;
    let receipts = to.append_batch(messages)?;
    for receipt in &receipts {
        from.ack(receipt.message.id())?;
    }
    Ok(receipts.len())
}

fn show(name: &str, store: &Store) {
    let graph = store.graph();
    println!("{name}, content hash {}", graph.content_hash());
    for (depth, node) in graph.walk().skip(1) {
        let properties =
            node.properties().map(|(path, value)| format!(" {path}={}", value.to_json()));
        println!("{}{}{}", "  ".repeat(depth), node.key(), properties.collect::<String>());
    }
}

fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let (robot_path, desk_path) = (folder.path().join("robot"), folder.path().join("desk"));
    let mut robot = Store::open(&robot_path)?.session("robot")?;
    let mut desk = Store::open(&desk_path)?.session("desk")?;

    robot.edit(Operation::node_insert("cart", "Box"))?;
    robot.commit_with("Add the cart")?;
    catch_up(robot.store(), desk.store())?;

    // Offline. The moves add up; of the two colours, both peers will pick the same one.
    robot.edit(Operation::vector3_add("cart", "position", [2.0, 0.0, 0.0]))?;
    robot.edit(Operation::color_set("cart", "color", "#ff8800"))?;
    robot.commit()?;
    robot.edit(Operation::node_remove("cart"))?;
    robot.commit_with("A mistake")?;
    desk.edit(Operation::node_insert("camera", "Box").with_parent("cart"))?;
    desk.edit(Operation::vector3_add("cart", "position", [0.0, 0.0, 1.0]))?;
    desk.edit(Operation::color_set("cart", "color", "#0088ff"))?;
    desk.commit()?;

    // The undo stack and the outbox outlive the process.
    robot.store().close()?;
    let mut robot = Store::open(&robot_path)?.session("robot")?;
    robot.undo()?;
    println!("After a restart and an undo, {} messages wait to be sent.\n", robot.outbox()?.len());
    show("The robot, offline", robot.store());
    show("The desk, offline", desk.store());

    let sent = catch_up(robot.store(), desk.store())?;
    let received = catch_up(desk.store(), robot.store())?;
    println!("\nThe robot sent {sent} messages and received {received}.\n");
    show("The robot, merged", robot.store());
    show("The desk, merged", desk.store());
    assert_eq!(robot.graph(), desk.graph());
    Ok(())
}
