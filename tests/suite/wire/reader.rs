//! `MessageReader`: every input form, and what it says of bad input.

use std::io::{self, Read};

use scenelog::{
    ClientState, DictForm, Error, JournalEntry, Malformed, Message, MessageReader, Operation,
    Snapshot, Value,
};

use super::{assert_mentions, json, message, refusal};

fn messages() -> Vec<Message> {
    vec![
        message(1, [Operation::node_insert("n", "Box").with_parent("scene")]),
        message(2, [Operation::string_set("n", "label", "}]\"\\ é🙂\n")]),
        message(
            3,
            [Operation::vector3_set("n", "p", [0.5, -1.0, 1e-9]), Operation::meta_undo("a:2")],
        ),
    ]
}

fn joined(separator: &str) -> String {
    Vec::from_iter(messages().iter().map(Message::to_json)).join(separator)
}

fn packed() -> Vec<u8> {
    messages().iter().flat_map(Message::to_msgpack).collect()
}

/// Gives at most this many bytes at a time.
struct Pieces<'a>(&'a [u8], usize);

impl Read for Pieces<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = buffer.len().min(self.1);
        self.0.read(&mut buffer[..len])
    }
}

/// A pipe whose writer is still there: a read would wait.
struct Open;

impl Read for Open {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::ErrorKind::WouldBlock.into())
    }
}

/// The messages and the error, which must not depend on how the input is cut up.
fn read(input: impl AsRef<[u8]>) -> (Vec<Message>, Option<Malformed>) {
    let [whole, rest @ ..] = [usize::MAX, 1, 7].map(|size| {
        let mut results = Vec::from_iter(MessageReader::new(Pieces(input.as_ref(), size)));
        let fault = results.pop_if(|last| last.is_err()).map(refusal);
        (Vec::from_iter(results.into_iter().map(Result::unwrap)), fault)
    });
    for (messages, fault) in rest {
        assert_eq!(messages, whole.0);
        assert_eq!(fault.map(|f| f.line()), whole.1.as_ref().map(Malformed::line));
    }
    whole
}

fn forms() -> Vec<Vec<u8>> {
    let pretty = messages().iter().map(|m| serde_json::to_string_pretty(m).unwrap()).collect();
    let entries = messages().into_iter().map(|m| JournalEntry::new(m).to_json()).collect();
    let texts = [
        joined("\n") + "\n",
        joined(""),
        format!("\r\n{}\r\n\r\n", joined("\r\n \r\n")),
        joined("\n\u{feff}"),
        format!("[{}]", joined(",")),
        format!("[]\n[\n{}\n]\n", joined("\n,\n")),
        format!("[{}]", joined("]\n[")),
        pretty,
        entries,
    ];
    let mut forms = vec![packed(), [b"\x90\x93", &packed()[..]].concat()];
    forms.push([b"\xdd\0\0\0\x03", &packed()[..]].concat());
    for text in texts.into_iter().flat_map(|text| [format!("\u{feff}{text}"), text]) {
        forms.push(text.encode_utf16().flat_map(u16::to_le_bytes).collect());
        forms.push(text.encode_utf16().flat_map(u16::to_be_bytes).collect());
        forms.push(text.into_bytes());
    }
    forms
}

#[test]
fn every_form_gives_the_same_messages() {
    for form in forms() {
        assert_eq!(read(&form), (messages(), None), "{}", form.escape_ascii());
    }
    for nothing in ["", "\n", "\u{feff}", "[]"] {
        assert_eq!(read(nothing), (vec![], None));
    }
}

#[test]
fn a_message_that_has_arrived_is_returned_without_waiting() {
    for form in forms() {
        for size in [1, usize::MAX] {
            let mut reader = MessageReader::new(Pieces(&form, size).chain(Open));
            assert_eq!(Vec::from_iter(reader.by_ref().take(3).map(Result::unwrap)), messages());
            assert!(!reader.is_ready());
            assert!(matches!(reader.next(), Some(Err(Error::Io { .. }))));
            assert!(reader.next().is_none());
        }
    }
}

#[test]
fn the_reader_tells_its_place_and_what_is_ready() {
    let text = joined("\n\n");
    let (most, last) = text.as_bytes().split_at(text.len() - 1);
    let mut reader = MessageReader::new(most.chain(last));
    assert!(!reader.is_ready());
    for (line, ready, bytes) in
        [(1, true, most.len()), (3, false, most.len()), (5, false, text.len())]
    {
        reader.next().unwrap().unwrap();
        assert_eq!(reader.is_ready(), ready);
        assert_eq!((reader.line(), reader.bytes_read()), (Some(line), bytes as u64));
    }
}

#[test]
fn a_message_larger_than_the_buffer_is_read_among_small_ones() {
    let large = message(9, [Operation::string_set("n", "p", "é".repeat(4 << 20))]);
    let all = [messages(), vec![large], messages()].concat();
    let text = all.iter().flat_map(|m| m.to_json().into_bytes()).collect();
    for input in [text, Vec::from_iter(all.iter().flat_map(Message::to_msgpack))] {
        let reader = MessageReader::new(Pieces(&input, 999));
        assert!(reader.map(Result::unwrap).eq(all.clone()));
    }
}

#[test]
fn loose_spellings_and_unknown_fields_are_accepted() {
    let text = r#"{"msg":"hi","graph":{},"ack":"?","ops":[
        {"key":"n","otype":"node.insert","value":null,"tag":"Box","parent_key":"p","x":[{}]},
        {"key":"_meta","otype":"meta.redo","path":null,"tag":null,"target_msg_id":"b:1"}],
        "id":"a:3","session_id":"a","clock":{"a":3.0},"lamport_time":3.0,"timestamp":3}"#;
    let ops = [Operation::node_insert("n", "Box").with_parent("p"), Operation::meta_redo("b:1")];
    let expected = (vec![message(3, ops)], None);
    assert_eq!(read(text), expected);
    assert_eq!(read(json(text).to_msgpack()), expected);
}

/// A valid message on one line, with `from` replaced.
fn altered(from: &str, to: &str) -> String {
    let ops = [Operation::node_remove("m"), Operation::number_add("n", "p", 5)];
    let text = message(4, ops).to_json();
    assert!(text.contains(from), "{from}");
    text.replace(from, to)
}

#[test]
fn an_error_names_the_line_message_operation_field_and_cause() {
    for (from, to, expected) in [
        (r#""sessionId":"a","#, "", "sessionId: missing"),
        (r#"{"a":4}"#, "[]", "clock: expected an object of counts, found an array"),
        (r#""a":4"#, r#""a":-1"#, "clock: expected a whole number from 0 to 2^53, found -1"),
        ("Time\":4", "Time\":4.5", "lamportTime: expected a whole number"),
        ("Time\":4", "Time\":18014398509481985", "lamportTime: expected a whole number"),
        ("4.0", "NaN", "timestamp: expected a finite number"),
        (r#""ops""#, r#""opz""#, "ops: missing"),
        ("[{", "[7,{", "ops[0]: expected an operation, found 7"),
        (r#""n""#, "1", "ops[1].key: expected a string, found 1"),
        (r#""path":"p","#, "", "ops[1].path: missing"),
        ("number.add", "number.pow", "ops[1].otype: unknown operation type \"number.pow\""),
        (":5", ":\"5\"", "ops[1].value: number.add takes a number, found a string"),
    ] {
        let bad = altered(from, to);
        let (kept, fault) = read(format!("{0}\n\n{bad}\n{0}", joined("\n")));
        assert_eq!(kept, messages());
        assert_mentions(&fault.unwrap(), &format!("line 5: message \"a:4\": {expected}"));

        let (kept, fault) = read([packed(), json(&bad).to_msgpack()].concat());
        assert_eq!(kept, messages());
        assert_mentions(&fault.unwrap(), &format!("message \"a:4\": {expected}"));
    }
}

#[test]
fn a_fault_before_the_id_still_names_the_message() {
    let fault = read(r#"{"ops":[{"otype":1}],"clock":{"a":"x"},"id":"late"}"#).1.unwrap();
    assert_eq!(fault.message_id(), Some("late"));
}

#[test]
fn a_line_cut_anywhere_is_refused_without_waiting_for_the_end() {
    let line = altered("p", "p");
    for cut in 1..line.len() {
        let text = format!("{0}\n{1}\n{0}\n", joined("\n"), &line[..cut]);
        let mut reader = MessageReader::new(text.as_bytes().chain(Open));
        assert_eq!(refusal(reader.nth(3).unwrap()).line(), Some(4), "{}", &line[..cut]);
    }
}

#[test]
fn input_cut_short_keeps_the_whole_messages() {
    for whole in [joined("\n").into_bytes(), packed()] {
        let (kept, fault) = read(&whole[..whole.len() - 1]);
        assert_eq!(kept, messages()[..2]);
        assert_mentions(&fault.unwrap(), "the input ends");
    }
    for array in [format!("[{}", joined(",")).into_bytes(), [b"\x94", &packed()[..]].concat()] {
        let (kept, fault) = read(array);
        assert_eq!(kept, messages());
        assert_mentions(&fault.unwrap(), "the input ends before its array");
    }
}

#[test]
fn what_is_no_message_is_refused() {
    let utf16 = |units: &[u16]| Vec::from_iter(units.iter().flat_map(|unit| unit.to_le_bytes()));
    for (input, cause) in [
        (&b"id,key\n1,2"[..], "line 1: expected a message, found `id,key`"),
        (b"[[", "expected a message"),
        (b"\x89PNG\r\n", "invalid MessagePack"),
        (b"\x91\x01", "(after 0 messages)"),
        (b"{'id': 1}", "key must be a string"),
        (b"{\"id\":\"\xe9\"}", "not valid UTF-8"),
        (&utf16(&[0x7b, 0x22, 0xd800, 0x22]), "not valid UTF-8 or UTF-16"),
        (format!("[{}]", joined(" ")).as_bytes(), "expected `,` or `]`"),
    ] {
        assert_mentions(&read(input).1.unwrap(), cause);
    }
}

#[test]
fn damaged_input_never_panics() {
    let mut rng = fastrand::Rng::with_seed(1);
    let refused = forms().into_iter().cycle().take(600).filter_map(|mut form| {
        let at = rng.usize(..form.len());
        form[at] = rng.u8(..);
        MessageReader::new(Pieces(&form, rng.usize(1..200))).find_map(Result::err)
    });
    assert!(refused.count() > 300);
}

/// The reader has a short cut for the usual layout, which `from_json` does not take.
#[test]
fn the_reader_and_from_json_agree_on_every_small_change() {
    let operand = r#"[0,-0,10,-0.0,1.5,1e5,-2E-3,999999999999999999,"a\u00e9","long and é",
        {"$bytes":"AA=="},{"a":[true,false,null],"b":{}},[]]"#;
    let insert = Operation::node_insert("n", "Box").with_parent("p").with_value(7.25);
    let ops = [insert, Operation::array_push("n", "p", "OPERAND"), Operation::meta_undo("a:1")];
    let line =
        message(10, ops).to_json().replace("\"OPERAND\"", &operand.replace("\n        ", ""));
    for line in [line.replace(',', ", ").replace("\":", "\": "), line] {
        for (at, old) in line.char_indices() {
            let (before, after) = (&line[..at], &line[at + old.len_utf8()..]);
            for new in ["", "0", "9", "-", "+", ".", "e", ",", " ", "\t", "\"", "\\", "]", "}"] {
                for text in [format!("{before}{new}{after}"), format!("{before}{new}{old}{after}")]
                {
                    let read = MessageReader::new(text.as_bytes()).collect::<Result<Vec<_>, _>>();
                    assert_eq!(
                        read.ok(),
                        Message::from_json(&text).ok().map(|m| vec![m]),
                        "{text}"
                    );
                }
            }
        }
    }
}

#[test]
fn the_successors_dialect_is_refused_by_name_before_any_other_fault() {
    let beside = ["position", "length", "separator", "order", "intrinsic", "rm", "ot"];
    let ops = beside.map(|sign| format!(r#"{{"otype":"text.replace","{sign}":0}}"#));
    let children = [r#""node.insert","value":{"key":"c"}"#, r#""node.remove","value":"c""#];
    let children = children.map(|op| format!(r#"{{"key":"p","path":"children","otype":{op}}}"#));
    let in_ops = ops.iter().chain(&children).map(|op| format!(r#"{{"clock":1,"ops":[7,{op}]}}"#));
    let outside = [r#"{"ops":[7],"client":"a"}"#, r#"{"msg":{"id":1,"lt":1}}"#];
    for text in in_ops.chain(outside.map(String::from)) {
        assert_mentions(&read(&text).1.unwrap(), "vuer-rtc");
        assert_mentions(&read(json(&text).to_msgpack()).1.unwrap(), "vuer-rtc");
    }
}

#[test]
fn an_undo_mark_needs_a_meta_message() {
    let marked = |index: usize| {
        let mut entries = Vec::from_iter(messages().into_iter().map(JournalEntry::new));
        entries[index].deleted_at = Some(3.0);
        read(String::from_iter(entries.iter().map(|entry| entry.to_json() + "\n")))
    };
    assert_eq!(marked(1), (messages(), None));
    let (kept, fault) = marked(0);
    let fault = fault.unwrap();
    assert_eq!((kept, fault.line(), fault.message_id()), (messages(), Some(1), Some("a:1")));
    assert_mentions(&fault, "`import`");
}

#[test]
fn a_whole_state_points_to_import() {
    let state = ClientState::new("a", Snapshot::default());
    for dict in [state.to_value(), state.snapshot.to_value(), state.graph.to_value()] {
        assert_mentions(&read(Value::to_json(&dict)).1.unwrap(), "`import`");
        assert_mentions(&read(dict.to_msgpack()).1.unwrap(), "`import`");
    }
}
