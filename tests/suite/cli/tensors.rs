//! Tensors through the command.

use scenelog::{DictForm, Dtype, Message, Object, Value};

use super::{Shell, lines, message};
use crate::scene::tensors::{assorted, floats, set, tensor};

#[test]
fn a_tensor_shows_its_dtype_and_shape_and_a_short_one_its_numbers() {
    let image = tensor(Dtype::Uint8, &[48, 64, 3], &[9; 48 * 64 * 3]);
    let values = [floats(&[1.0, 0.5, 0.0]), image.clone()];
    let messages =
        Vec::from_iter((1..).zip(values).map(|(n, value)| message("a", n, [set(value)])));
    let shell = Shell::with_store(&messages);
    let (short, long) = ("<float32 tensor [3]> [1.0, 0.5, 0.0]", "<uint8 tensor [48, 64, 3]>");
    assert!(shell.ok("scenelog show s").contains(&format!("p = {long}\n")));
    assert!(shell.ok("scenelog log s").contains(short));
    assert!(shell.ok("scenelog diff s 1 2").contains(&format!("{short} → {long}")));
    assert!(shell.ok("scenelog show s --full").contains(&image.to_json()));
}

#[test]
fn export_and_append_keep_tensors_and_what_looks_like_them() {
    let fields = [("dtype", "uint8".into()), ("shape", [9].into()), ("data", Value::bytes([]))];
    let lookalike = Object::from([("$tensor", Object::from(fields))]);
    let messages: [Message; 2] =
        [message("a", 1, [set(lookalike)]), message("a", 2, [set(assorted())])];
    let shell = Shell::with_store(&messages);
    for format in ["jsonl", "msgpack"] {
        shell.ok(&format!("scenelog export s --format {format} | scenelog append {format}"));
        assert_eq!(shell.ok(&format!("scenelog export {format}")), lines(&messages));
    }
    shell.ok("scenelog export s --format snapshot > saved.json && scenelog import t saved.json");
    assert_eq!(shell.info("t")["contentHash"], shell.info("s")["contentHash"]);
}
