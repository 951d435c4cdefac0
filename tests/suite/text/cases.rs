//! One conflict at a time, each with either author first in the message order.

use scenelog::{CommitOptions, Divergence, Object, OpType, Operation, Retention, Session, Value};

use super::{delete, init, insert, note, replicas, write};
use crate::support::{Place, message, stored};

/// Gives each replica what the others have, and returns the text that they then agree on.
#[track_caller]
pub(super) fn merged(all: &[&Session]) -> String {
    for (from, to) in all.iter().flat_map(|from| all.iter().map(move |to| (from, to))) {
        to.store().append_batch(stored(from.store())).unwrap();
    }
    assert!(all.iter().all(|session| session.graph() == all[0].graph()));
    note(&all[0].graph())
}

/// Each makes its edits after `first`, a commit for each.
#[track_caller]
fn outcomes(first: Operation, ours: &[Operation], theirs: &[Operation]) -> [String; 2] {
    [["a", "b"], ["b", "a"]].map(|names| {
        let [mut left, mut right] = replicas(names, first.clone());
        ours.iter().for_each(|op| drop(write(&mut left, op.clone())));
        theirs.iter().for_each(|op| drop(write(&mut right, op.clone())));
        merged(&[&left, &right])
    })
}

fn append(operand: impl Into<Value>) -> Operation {
    Operation::new(OpType::StringConcat, "scene", "note", operand)
}

pub(super) fn set(text: &str) -> Operation {
    Operation::string_set("scene", "note", text)
}

#[test]
fn concurrent_edits_keep_their_places() {
    for (ours, theirs, expected) in [
        (insert(0, "Oh, "), delete(5, 6), "Oh, hello"),
        (insert(5, ","), insert(11, "!"), "hello, world!"),
        (delete(0, 6), delete(3, 5), "rld"),
        (delete(2, 3), delete(2, 3), "he world"),
        (delete(0, 11), insert(5, "🙂"), "🙂"),
        (delete(6, 99), insert(11, "!"), "hello !"),
        (delete(11, 1), insert(11, "!"), "hello world!"),
        (insert(0, "é🙂"), Operation::text_delete("scene", "note", -1, 1), "é🙂hello worl"),
        (insert(0, "Oh, "), delete(0, 0).with_value(6), "Oh, world"),
        (insert(0, "Oh, "), insert(0, "").with_value("!"), "Oh, hello world!"),
    ] {
        for first in [init("hello world"), set("hello world"), insert(0, "hello world")] {
            let found = outcomes(first, std::slice::from_ref(&ours), std::slice::from_ref(&theirs));
            assert_eq!(found, [expected; 2], "{ours:?} and {theirs:?}");
        }
    }
}

#[test]
fn two_people_at_one_spot_do_not_interleave() {
    let forwards =
        |word: &str| Vec::from_iter(word.char_indices().map(|(n, c)| insert(1 + n, c.to_string())));
    let backwards =
        |word: &str| Vec::from_iter(word.chars().rev().map(|c| insert(1, c.to_string())));
    let mended =
        |word: &str| [insert(1, "?"), delete(1, 1)].into_iter().chain(forwards(word)).collect();
    let ways: [&dyn Fn(&str) -> _; 3] = [&forwards, &backwards, &mended];
    for first in [init("[]"), insert(0, "[]")] {
        for (ours, theirs) in ways.iter().flat_map(|a| ways.iter().map(move |b| (a, b))) {
            for text in outcomes(first.clone(), &ours("left"), &theirs("RIGHT")) {
                assert!(text == "[leftRIGHT]" || text == "[RIGHTleft]", "{text}");
            }
        }
    }
}

#[test]
fn pending_and_deferred_edits_keep_their_places_when_a_message_arrives() {
    let [mut left, mut right] = replicas(["a", "b"], init("hello world"));
    right.edit(delete(5, 6)).unwrap();
    right.commit_deferred(CommitOptions::new()).unwrap();
    right.edit_batch([insert(5, " there"), delete(0, 1), insert(0, "H")]).unwrap();
    right.receive(write(&mut left, insert(0, "Oh, "))).unwrap();
    let shown = note(&right.graph());
    assert!(shown == "Oh, Hello there" || shown == "HOh, ello there", "{shown}");
    right.commit().unwrap();
    assert_eq!(merged(&[&left, &right]), shown);
}

#[test]
fn what_was_typed_into_an_insert_stays_there_when_that_is_undone() {
    let [mut left, mut right] = replicas(["a", "b"], init("one four"));
    right.receive(write(&mut left, insert(4, "two three "))).unwrap();
    write(&mut right, insert(8, "2½ "));
    write(&mut right, delete(4, 1));
    left.undo().unwrap();
    assert_eq!(merged(&[&left, &right]), "one 2½ four");
    write(&mut right, insert(7, "and "));
    left.redo().unwrap();
    assert_eq!(merged(&[&left, &right]), "one wo 2½ and three four");

    // A character that two have deleted comes back only when both have undone that.
    [&mut left, &mut right].into_iter().for_each(|session| drop(write(session, delete(0, 4))));
    left.undo().unwrap();
    assert_eq!(merged(&[&left, &right]), "wo 2½ and three four");
    right.undo().unwrap();
    assert_eq!(merged(&[&left, &right]), "one wo 2½ and three four");
}

#[test]
fn an_edit_that_did_not_see_a_set_deletes_nothing_else_of_it() {
    for replace in [init, |text: &str| set(text)] {
        let late = [insert(0, ""), delete(0, 3), insert(0, "a "), insert(2, "new ")];
        assert_eq!(outcomes(init("cat"), &[replace("dog")], &late), ["a new dog"; 2]);
        // Both start from the same text, though neither knows of the other's.
        let ours = [replace("hello world"), insert(0, "Oh, ")];
        assert_eq!(
            outcomes(init(""), &ours, &[replace("hello world"), delete(5, 6)]),
            ["Oh, hello"; 2]
        );
    }
}

#[test]
fn appends_go_last_and_can_be_edited_before_they_are_committed() {
    let [mut left, mut right] = replicas(["a", "b"], init("log:"));
    right.edit_batch([append(" two"), insert(5, "t")]).unwrap();
    right.commit().unwrap();
    write(&mut left, append(" one"));
    assert_eq!(merged(&[&left, &right]), "log: one ttwo");

    let [mut plain] = replicas(["a"], set("log:"));
    assert_eq!(write(&mut plain, append(" one")).ops(), [append(" one")]);
}

#[test]
fn an_edit_without_ids_goes_by_its_position_and_shifts_no_other() {
    let [mut ours] = replicas(["b"], init("hello world"));
    write(&mut ours, delete(5, 6));
    ours.receive(message("a", 1, 2, [insert(0, "Oh, ")])).unwrap();
    assert_eq!(note(&ours.graph()), "Oh, hello");
    write(&mut ours, insert(2, "hh"));
    ours.receive(message("a", 2, 9, [delete(0, 1), insert(0, "A")])).unwrap();
    assert_eq!(note(&ours.graph()), "Ahhh, hello");
    ours.receive(message("a", 3, 10, [Operation::meta_undo("a:1")])).unwrap();
    assert_eq!(note(&ours.graph()), "Ahhello");
}

#[test]
fn a_separator_has_its_author_s_ids() {
    let line = |text| append(Object::from([("value", text), ("separator", "\n")]));
    let [mut left, mut right] = replicas(["a", "b"], init("x"));
    right.edit_batch([line("B"), delete(1, 2)]).unwrap();
    right.receive(write(&mut left, line("A"))).unwrap();
    right.commit().unwrap();
    assert_eq!(merged(&[&left, &right]), "x\nA");
}

#[test]
fn edits_beside_a_character_without_ids_stay_with_it_when_an_earlier_one_arrives() {
    let [mut ours] = replicas(["z"], init("abcd"));
    ours.receive(message("b", 1, 2, [insert(2, " ")])).unwrap();
    write(&mut ours, delete(2, 1));
    ours.receive(message("a", 1, 2, [insert(0, " ")])).unwrap();
    assert_eq!(note(&ours.graph()), " abcd");

    for name in ["u", "v", "w", "x", "y", "z"] {
        let [mut ours] = replicas([name], init("[]"));
        ours.receive(message("b", 1, 2, [insert(1, "world")])).unwrap();
        write(&mut ours, insert(1, "hello "));
        ours.receive(message("a", 1, 2, [insert(1, "!")])).unwrap();
        assert_eq!(note(&ours.graph()), "[hello world!]");
    }
}

#[test]
fn a_writer_who_was_offline_is_not_too_late_for_a_prune() {
    let ([mut away], place) = (replicas(["away"], init("hello world")), Place::new());
    let mut home = place.open().session("home").unwrap();
    home.store().append_batch(stored(away.store())).unwrap();
    for (n, letter) in "Oh, ".char_indices() {
        write(&mut home, insert(n, letter.to_string()));
    }
    let early = stored(home.store());
    assert_eq!(home.store().prune(Retention::entries(0).fold_unacknowledged()).unwrap().folded, 5);
    home.store().close().unwrap();

    let (store, late) = (place.open(), [delete(5, 6), insert(5, "!"), insert(6, "?")]);
    store.append_batch(late.map(|op| write(&mut away, op))).unwrap();
    away.edit(insert(7, "?")).unwrap();
    store.append(write(&mut away, delete(6, 2))).unwrap();
    away.store().append_batch(early).unwrap();
    assert_eq!((note(&store.graph()), store.info().divergences), ("Oh, hello!".into(), vec![]));
    assert_eq!(store.graph(), away.graph());

    // A bare position does depend on the order.
    store.append(message("vuer", 1, 2, [insert(1, "x")])).unwrap();
    assert!(matches!(store.info().divergences[..], [Divergence::Late { .. }]));
}
