"""The names, arguments and plain data of vuer.rtc."""

import copy
import dataclasses
import importlib
import inspect
import pickle

import pytest
import vuer.rtc
from support import add, commit, count, insert, message, put

import scenelog
from scenelog.operations.dispatcher import OperationMeta, rebuild_graph

MODULES = ["", ".types", ".store", ".operations", ".operations.dispatcher", ".operations.registry"]


def public_names(module):
    defined = [k for k, v in vars(module).items() if getattr(v, "__module__", 0) == module.__name__]
    names = getattr(module, "__all__", defined)
    return [name for name in names if name[0] != "_" and name not in OUT_OF_SCOPE]


OUT_OF_SCOPE = {"SceneStore", "SubscriptionContext"}


def assert_takes_the_same_arguments(theirs, ours):
    def arguments(function):
        parameters = inspect.signature(function).parameters.values()
        return [(p.name, p.default is p.empty) for p in parameters if p.kind != p.KEYWORD_ONLY]

    assert arguments(ours) == arguments(theirs), theirs


@pytest.mark.parametrize("suffix", MODULES)
def test_every_name_is_there_with_the_same_arguments(suffix):
    theirs, ours = (importlib.import_module(top + suffix) for top in ("vuer.rtc", "scenelog"))
    for name in public_names(theirs):
        expected, found = getattr(theirs, name), getattr(ours, name)
        if name == "SceneGraph":  # vuer.rtc exports SceneStore's class over this one.
            expected = vuer.rtc.types.SceneGraph
        if inspect.isfunction(expected):
            assert_takes_the_same_arguments(expected, found)
        elif inspect.isclass(expected):
            for member, value in vars(expected).items():
                if member == "__init__" or not member.startswith("_"):
                    assert hasattr(found, member), (name, member)
                    if inspect.isfunction(value) or isinstance(value, classmethod):
                        pair = getattr(expected, member), getattr(found, member)
                        assert_takes_the_same_arguments(*pair)


def test_operation_types_match():
    assert {t.name: t.value for t in scenelog.OType} == {t.name: t.value for t in vuer.rtc.OType}
    assert [t.value for t in scenelog.OType] == scenelog._native.OPERATION_TYPES
    assert set(scenelog.registry.registered_types) == set(vuer.rtc.registry.registered_types)


def test_vuer_objects_and_dicts_are_taken(store):
    store.edit(vuer.rtc.Operation("a", vuer.rtc.OType.NODE_INSERT, "", tag="Box"))
    store.edit({"key": "b", "otype": "node.insert", "parentKey": "a"})
    store.commit()
    store.receive(vuer.rtc.CRDTMessage.from_dict(message(1).to_dict()))
    store.receive(message(2).to_dict())
    store.receive(dataclasses.asdict(message(3)))
    assert [node.key for node in store.graph.get_children("a")] == ["b"]
    assert count(store.graph) == 3


def test_state_goes_to_vuer_and_back(store):
    commit(store, insert("a", color="red"))
    commit(store)
    store.undo()
    store.edit(add(5))
    data = store.get_state().to_dict()
    assert vuer.rtc.ClientState.from_dict(data).to_dict() == data
    assert scenelog.ClientState.from_dict(data).to_dict() == data
    assert scenelog.ClientState.from_dict(data) == store.get_state()


def test_a_graph_is_the_callers_own_copy(store):
    commit(store, insert("a", tags=[1]), insert("b"))
    graph = store.graph
    graph.get_node("a").get_property("tags").append(2)
    graph.remove_node("b")
    graph.set_node(scenelog.SceneNode("c", "Box"))
    commit(store, insert("d"))

    assert list(graph.nodes) == list(graph.to_dict()["nodes"]) == ["scene", "a", "c"]
    assert len(graph.nodes) == 3
    assert scenelog.Snapshot(graph, {}, 0, 0).to_dict()["graph"]["nodes"]["a"]["tags"] == [1, 2]
    assert list(store.graph.nodes) == ["scene", "a", "b", "d"]
    assert store.graph.get_node("a").get_property("tags") == [1]


def test_reading_one_node_converts_one_node(store, monkeypatch):
    commit(store, *(insert(f"n{i}") for i in range(100)))
    built, init = [], scenelog.SceneNode.__init__
    monkeypatch.setattr(
        scenelog.SceneNode, "__init__", lambda node, *a: (built.append(a[0]), init(node, *a))[1]
    )
    store.subscribe(lambda state: state.graph.nodes["n3"])
    store.edit(put("n3", "x", 1))
    assert store.graph.copy().get_node("n7").tag == "Box"
    assert store.graph.has_node("n8") and len(store.graph.nodes) == 101
    assert built == ["n3", "n7"]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda item: pickle.loads(pickle.dumps(item))])
def test_graphs_and_states_can_be_copied_and_pickled(store, clone):
    commit(store, insert("a"))
    graph, state = clone(store.graph), clone(store.get_state())
    assert graph == state.graph == store.graph
    commit(store, insert("b"))
    assert len(state.journal) == 1 and not state.graph.has_node("b")


def test_a_property_named_like_a_field_survives_the_dict_form():
    node = scenelog.SceneNode("a", "Box", properties={"children": 3, "tag": "mine"})
    assert scenelog.SceneNode.from_dict(node.to_dict()) == node


def test_apply_changes_the_nodes_that_the_caller_holds():
    graph = scenelog.create_empty_graph()
    root = graph.get_node("scene")
    root.set_property("size", size := (1, 2))
    scenelog.apply_message_mut(graph, message(1, insert("z"), insert("a"), add(2)))
    assert list(graph.nodes) == ["scene", "z", "a"]
    scenelog.apply_operation(graph, {"key": "z", "otype": "node.remove"}, OperationMeta(2))
    assert (root.children, root.get_property("count")) == (["a"], 2)
    assert root.get_property("size") is size
    assert graph.get_node("z").is_deleted()


def test_a_failed_apply_changes_nothing():
    graph = scenelog.create_empty_graph()
    with pytest.raises(scenelog.CannotApplyError, match="ghost"):
        scenelog.apply_message_mut(graph, message(1, add(), insert("a"), put("ghost", "x", 1)))
    assert graph == scenelog.create_empty_graph()


def test_rebuild_skips_undone_entries():
    entries = [scenelog.JournalEntry(message(1)), scenelog.JournalEntry(message(2), deleted_at=1)]
    assert count(rebuild_graph(scenelog.create_empty_graph(), entries, [add(10)], 3)) == 11


def test_a_type_of_ones_own_applies_but_is_not_stored(store, monkeypatch):
    module = importlib.import_module("scenelog.operations.registry")
    monkeypatch.setattr(module, "_functions", dict(module._functions))

    @scenelog.register_apply_fn("number.square")
    def square(node, op, lamport_time):
        node.set_property(op.path, node.get_property(op.path) ** 2)

    op = scenelog.Operation("scene", "number.square", "count")
    assert count(scenelog.apply_message(store.graph, message(1, add(3), op, add()))) == 10
    with pytest.raises(scenelog.MalformedError, match="number.square"):
        store.edit(op)
    with pytest.raises(ValueError, match="built in"):
        scenelog.register_apply_fn("number.add")
